#pragma once

#include <cstdint>
#include <cstdio>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace circlet {

/// Keeps the tasks under way on one line of `stream`, after a moment and only if that is a terminal.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(std::FILE* stream);

  /// As Host::progress.
  void update(std::string_view task, uint64_t done, uint64_t total);

 private:
  void keep_painting(const std::stop_token& stop);
  void paint(const std::string& line);

  std::FILE* stream_;
  std::mutex mutex_;
  /// Each with its percentage, the outermost first.
  std::vector<std::pair<std::string, uint64_t>> tasks_;
  bool is_painted_ = false;
  std::jthread painter_;
};

}  // namespace circlet

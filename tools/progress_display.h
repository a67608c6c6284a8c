#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace circlet {

/// Keeps the tasks under way on one line of `stream`, with a bar and the time left for the outermost. It does so after
/// a moment and only if that is a terminal.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(std::FILE* stream);

  /// As Host::progress.
  void update(std::string_view task, uint64_t done, uint64_t total);

 private:
  using Clock = std::chrono::steady_clock;
  struct Task {
    std::string name;
    Clock::time_point start;
    double share = 0;
  };

  std::string line() const;
  void keep_painting(const std::stop_token& stop);
  void paint(const std::string& line);

  std::FILE* stream_;
  std::mutex mutex_;
  /// The outermost first.
  std::vector<Task> tasks_;
  bool is_painted_ = false;
  std::jthread painter_;
};

}  // namespace circlet

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace circlet {

using TextCallback = std::function<void(const std::string&)>;

/// How the library reaches the program that called it. The library itself never prints or handles signals.
struct Host {
  /// Gets warnings that do not stop the work.
  TextCallback notify = [](const std::string&) {};
  /// Gets the lines that --verbose and --print_after_all ask for.
  TextCallback trace = [](const std::string&) {};
  /// Tasks may nest. The last call for a task has `done == total`, whether it succeeded or not.
  std::function<void(std::string_view task, uint64_t done, uint64_t total)> progress = [](auto...) {};
  /// Get the path of each file before it is read, and before it is written or removed. They may throw to prevent that.
  TextCallback before_read = [](const std::string&) {}, before_write = [](const std::string&) {};
  /// Gets the name under which a file is being written, for removal if the process is killed, and null afterwards.
  std::function<void(const char* path)> track_temporary = [](const char*) {};
};

/// The thread count that uses every core on which the process may run.
int all_cores();

/// Reports one task to the host for as long as it lives.
class Progress {
 public:
  Progress(const Host& host, std::string_view task, uint64_t total) : host_(host), task_(task), total_(total) {
    advance(0);
  }
  ~Progress() {
    if (done_ < total_) advance(total_ - done_);
  }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void advance(uint64_t amount = 1) { host_.progress(task_, done_ += amount, total_); }

 private:
  const Host& host_;
  std::string_view task_;
  uint64_t done_ = 0, total_;
};

}  // namespace circlet

#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <thread>

namespace circlet {

/// Tells how far a task has come, for as long as it lives. Nothing shows without a ProgressDisplay.
class Progress {
 public:
  Progress(std::string task, uint64_t total);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void advance(uint64_t amount = 1) const;

 private:
  uint64_t number_;
};

/// Keeps the tasks under way on one line of `stream`, after a moment and only if that is a terminal.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(std::FILE* stream);

 private:
  std::jthread painter_;
};

}  // namespace circlet

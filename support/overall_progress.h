#pragma once

#include <span>

#include "support/host.h"

namespace circlet {

/// Reports a job that consists of several tasks as one more, around them. Tasks that are skipped leave its total.
class OverallProgress {
 public:
  /// A task that is expected, and its usual share of the time.
  struct Stage {
    std::string_view task;
    uint64_t share;
  };

  /// Without stages it reports nothing. The arguments must outlive it.
  OverallProgress(const Host& caller, std::string_view job, std::span<const Stage> stages);
  ~OverallProgress();
  OverallProgress(const OverallProgress&) = delete;
  OverallProgress& operator=(const OverallProgress&) = delete;

  /// For the tasks to report to.
  const Host& host() const { return host_; }

 private:
  void update(std::string_view task, uint64_t done, uint64_t total);

  const Host& caller_;
  Host host_;
  std::string_view job_;
  /// All, and those from the present one on.
  std::span<const Stage> stages_, ahead_;
  uint64_t finished_shares_ = 0;
};

}  // namespace circlet

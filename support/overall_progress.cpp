#include "support/overall_progress.h"

#include <algorithm>
#include <ranges>

namespace circlet {

OverallProgress::OverallProgress(const Host& caller, std::string_view job, std::span<const Stage> stages)
    : caller_(caller), host_(caller), job_(job), stages_(stages), ahead_(stages) {
  if (stages.empty()) return;
  host_.progress = std::bind_front(&OverallProgress::update, this);
  caller_.progress(job_, 0, 1);
}

OverallProgress::~OverallProgress() {
  if (!stages_.empty()) caller_.progress(job_, 1, 1);
}

void OverallProgress::update(std::string_view task, uint64_t done, uint64_t total) {
  caller_.progress(task, done, total);
  auto stage = std::ranges::find(ahead_, task, &Stage::task);
  if (stage == ahead_.end()) {
    // It comes again, as in a second attempt, so all that follows it is ahead once more.
    const auto again = std::ranges::find(stages_.rbegin(), stages_.rend(), task, &Stage::task);
    if (again == stages_.rend() || done == total) return;
    stage = std::prev(again.base());
  }
  ahead_ = {stage, stages_.end()};
  constexpr uint64_t parts = 1000;
  uint64_t all = finished_shares_;
  for (const Stage& each : ahead_) all += each.share;
  caller_.progress(job_, finished_shares_ * parts + stage->share * parts * done / std::max<uint64_t>(total, 1),
                   all * parts + 1);
  if (done < total) return;
  finished_shares_ += stage->share;
  ahead_ = ahead_.subspan(1);
}

}  // namespace circlet

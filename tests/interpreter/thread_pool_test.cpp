// It needs no other source, so that ./dev sanitize can build it alone under ThreadSanitizer.
#include "interpreter/fast/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>

namespace circlet {
namespace {

TEST(ThreadPool, RunsEachTaskOnceWhetherItsWorkersWakeOrSleep) {
  fast::ThreadPool threads(4);
  for (int round = 0; round < 2000; ++round) {
    std::vector<int> runs(round % 37);
    threads.run(std::ssize(runs), [&](int64_t task, int64_t thread) { runs[task] += thread < threads.size(); });
    ASSERT_EQ(runs, std::vector(runs.size(), 1));
    if (round % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

TEST(ThreadPool, SplitsARangeWithoutGapsAndEndsWhileItsWorkersSpin) {
  for (int round = 0; round < 50; ++round) {
    std::vector<int> visits(1000 + round);
    fast::ThreadPool(2).split(std::ssize(visits), 500, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) ++visits[i];
    });
    ASSERT_EQ(visits, std::vector(visits.size(), 1));
  }
}

}  // namespace
}  // namespace circlet

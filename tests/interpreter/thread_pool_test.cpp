// It needs no other source, so that ./dev sanitize can build it alone under ThreadSanitizer.
#include "interpreter/fast/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>
#include <stdexcept>
#include <string>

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

TEST(ThreadPool, RunsEachTaskOfAShortOrALongJobOnceIfItIsThrifty) {
  fast::ThreadPool threads(2, true);
  for (int round = 0; round < 100; ++round) {
    const std::chrono::microseconds pause(round % 2 * 200);
    std::vector<int> runs(9);
    threads.run(std::ssize(runs), [&](int64_t task, int64_t /*thread*/) {
      std::this_thread::sleep_for(pause);
      ++runs[task];
    });
    EXPECT_EQ(runs, std::vector(runs.size(), 1));
  }
}

TEST(ThreadPool, RethrowsForTheLowestIndexAndStaysUsable) {
  fast::ThreadPool threads(4);
  for (size_t first_failure = 0; first_failure < 40; ++first_failure) {
    try {
      threads.for_each(40, [&](size_t index) {
        if (index >= first_failure) throw std::runtime_error(std::to_string(index));
      });
      FAIL() << "nothing was thrown";
    } catch (const std::runtime_error& error) {
      ASSERT_EQ(error.what(), std::to_string(first_failure));
    }
  }
  std::vector<int> runs(40);
  threads.for_each(runs.size(), [&](size_t index) { ++runs[index]; });
  EXPECT_EQ(runs, std::vector(runs.size(), 1));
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

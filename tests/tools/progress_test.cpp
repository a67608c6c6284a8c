#include <gtest/gtest.h>
#include <pty.h>
#include <unistd.h>

#include <cmath>
#include <optional>
#include <vector>

#include "support/host.h"
#include "support/overall_progress.h"
#include "tools/progress_display.h"

namespace circlet {
namespace {

TEST(Progress, ShowsOnATerminalAndThenClearsItsLine) {
  int screen = -1, terminal = -1;
  ASSERT_EQ(openpty(&screen, &terminal, nullptr, nullptr, nullptr), 0);
  const auto read_until = [&](std::string_view end) {
    std::string text;
    for (char letter = 0; !text.ends_with(end) && read(screen, &letter, 1) == 1;) text += letter;
    return text;
  };
  std::FILE* stream = fdopen(terminal, "w");
  {
    ProgressDisplay display(stream);
    const Host host{.progress = std::bind_front(&ProgressDisplay::update, &display)};
    std::optional<Progress> progress(std::in_place, host, "writing", 8);
    progress->advance(2);
    EXPECT_TRUE(read_until(" s left").starts_with("\r\033[K[#####               ] writing 25 %, "));
    progress.reset();
  }
  std::fclose(stream);
  EXPECT_TRUE(read_until("never").ends_with("\r\033[K\r"));
  close(screen);
}

TEST(Progress, WeighsTheStagesOfAJobAndDropsThoseThatAreSkipped) {
  std::vector<int> percents;
  const Host caller{.progress = [&](std::string_view task, uint64_t done, uint64_t total) {
    if (task == "job")
      percents.push_back(static_cast<int>(std::lround(100.0 * static_cast<double>(done) / static_cast<double>(total))));
  }};
  {
    const std::vector<OverallProgress::Stage> stages{{"first", 2}, {"skipped", 6}, {"last", 2}};
    const OverallProgress job(caller, "job", stages);
    for (const char* task : {"first", "unknown", "last", "last"}) Progress(job.host(), task, 2).advance();
  }
  EXPECT_EQ(percents, (std::vector{0, 0, 10, 20, 50, 75, 100, 67, 83, 100, 100}));
}

}  // namespace
}  // namespace circlet

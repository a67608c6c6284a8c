#include <gtest/gtest.h>
#include <pty.h>
#include <unistd.h>

#include <optional>

#include "support/host.h"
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

}  // namespace
}  // namespace circlet

#include "support/output_file.h"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>

#include "backend/write.h"
#include "ir/text/parser.h"
#include "tests/support/programs.h"
#include "tools/signals.h"

namespace circlet {
namespace {

/// The wait status of a child process that does `work`.
int status_of_child(const std::function<int()>& work) {
  const pid_t child = fork();
  if (child == 0) _exit(work());
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

TEST(OutputFile, LeavesAnEarlierFileWholeAfterASignalOrAFullDisk) {
  const TemporaryFolder folder;
  const std::string path = folder.write("out", "earlier");
  const int killed = status_of_child([&] {
    handle_signals();
    const OutputFile file(path, {.track_temporary = remove_on_signal});
    return std::raise(SIGTERM);
  });
  EXPECT_TRUE(WIFSIGNALED(killed) && WTERMSIG(killed) == SIGTERM);
  const int full = status_of_child([&] {
    handle_signals();
    const rlimit limit{100, 100};
    setrlimit(RLIMIT_FSIZE, &limit);
    return error_of([&] { write_raw(parse_tensor("f32[99]{...}"), path); }).starts_with(path + ": cannot write it") ? 0
                                                                                                                    : 1;
  });
  EXPECT_EQ(full, 0);
  EXPECT_EQ(file_bytes(path), "earlier");
  EXPECT_EQ(folder.entries(), std::vector<std::string>{"out"});
}

TEST(OutputFile, WritesThroughALinkAndKeepsThePermissions) {
  const TemporaryFolder folder;
  std::filesystem::create_symlink("real", folder / "link");
  write_raw(parse_tensor("u8[1]{65}"), folder / "link");
  std::filesystem::permissions(folder / "real", std::filesystem::perms::owner_all);
  write_raw(parse_tensor("u8[1]{66}"), folder / "link");
  EXPECT_EQ(file_bytes(folder / "real"), "B");
  EXPECT_EQ(std::filesystem::status(folder / "real").permissions(), std::filesystem::perms::owner_all);
}

TEST(OutputFile, DoesNotReplaceWhatIsNoRegularFile) {
  const TemporaryFolder folder;
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), S_IRWXU), 0);
  std::FILE* reader = std::fopen((folder / "pipe").c_str(), "r+");
  write_raw(parse_tensor("u8[1]{65}"), folder / "pipe");
  ASSERT_TRUE(std::filesystem::is_fifo(folder / "pipe"));
  EXPECT_EQ(std::fgetc(reader), 'A');
  std::fclose(reader);
}

TEST(WriteCircle, RefusesWhatCircleCannotHold) {
  const TemporaryFolder folder;
  for (const auto& [text, cause] : {std::pair{"input x: f32[2]\n y = NORM(x, axes=[0])\n output y", "must be lowered"},
                                    {"input x: f32[2]\n y = NEG(x, axis=1)\n output y", "no option \"axis\""},
                                    {"input x: f32[3000000000]\n output x", "does not fit the int32"}}) {
    const Model model = parse_model(text);
    EXPECT_NE(error_of([&] { write_circle(model, folder / "m"); }).find(cause), std::string::npos) << text;
  }
  EXPECT_TRUE(folder.entries().empty());
}

}  // namespace
}  // namespace circlet

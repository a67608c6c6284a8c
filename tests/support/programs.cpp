#include "tests/support/programs.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "support/error.h"

namespace circlet {

TemporaryFolder::TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "circlet-test-XXXXXX") {
  require(mkdtemp(path_.data()) != nullptr, "cannot make the folder {}", path_);
}

TemporaryFolder::~TemporaryFolder() { std::filesystem::remove_all(path_); }

std::string TemporaryFolder::operator/(std::string_view name) const { return fmt::format("{}/{}", path_, name); }

std::string TemporaryFolder::write(std::string_view name, std::string_view bytes) const {
  std::ofstream(*this / name, std::ios::binary) << bytes;
  return *this / name;
}

std::vector<std::string> TemporaryFolder::entries() const {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(path_)) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

std::string file_bytes(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  require(file.good(), "cannot read {}", path);
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

ProgramResult run_program(const std::string& name, const std::vector<std::string>& arguments, Errors errors) {
  std::string program = std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
  std::vector<char*> argv{program.data()};
  if (char* emulator = std::getenv("CIRCLET_EMULATOR")) argv.insert(argv.begin(), emulator);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);

  const TemporaryFolder folder;
  const std::string out = folder.write("out", ""), err = folder.write("err", "");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err.c_str(), O_WRONLY, 0);
  std::array<int, 2> unread{};
  require(pipe(unread.data()) == 0 && close(unread[0]) == 0, "cannot make a pipe");
  if (errors == Errors::Unread) posix_spawn_file_actions_adddup2(&actions, unread[1], STDERR_FILENO);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(unread[1]);
  int status = 0;
  require(failure == 0 && waitpid(child, &status, 0) == child, "cannot run {}", program);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), file_bytes(out), file_bytes(err)};
}

std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace circlet

#include "data/hdf5.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "data/tensor_pipe.h"
#include "support/file_format.h"
#include "support/mapped_file.h"

namespace circlet {
namespace {

/// The reader (read_hdf5_main.cpp) is installed beside the library that holds this code.
std::string hdf5_reader_path() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&hdf5_reader_path), &library);
  return std::filesystem::path(library.dli_fname).replace_filename("circlet-read-hdf5");
}

/// Starts the reader on `path`, and gives it `output` to write to.
pid_t start_hdf5_reader(std::string path, int output) {
  std::string program = hdf5_reader_path();
  const std::array<char*, 3> arguments{program.data(), path.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const int error = posix_spawn(&child, program.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(output);
  require(error == 0, "cannot start {}: {}", program, std::strerror(error));
  return child;
}

}  // namespace

void read_hdf5(const std::string& path, const std::function<void(Hdf5Sample)>& visit) {
  in_context(path, [&] { require_format(MappedFile(path).bytes(), Format::Hdf5); });
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("{}: cannot read it: {}", path, std::strerror(errno));
  // The pipe closes first, so that the reader ends even if it has more to say.
  pid_t child = 0;
  const auto reap = [](const pid_t* id) {
    if (*id > 0) waitpid(*id, nullptr, 0);
  };
  const std::unique_ptr<pid_t, decltype(reap)> reaper(&child);
  const TensorPipe pipe(ends[0], "r");
  child = in_context(path, [&] { return start_hdf5_reader(path, ends[1]); });

  const auto number = [&] { return in_context(path, [&] { return pipe.receive_number(); }); };
  const bool is_raw = number() != 0;
  const int64_t count = number();
  require(count > 0, "{}: it holds no sample", path);
  for (int64_t i = 0; i < count; ++i) {
    std::vector<Tensor> tensors(number());
    for (Tensor& tensor : tensors) tensor = in_context(path, [&] { return pipe.receive(); });
    visit({std::move(tensors), is_raw});
  }
}

}  // namespace circlet

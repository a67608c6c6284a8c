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

Hdf5Samples read_hdf5(const std::string& path) {
  return in_context(path, [&] {
    require_format(MappedFile(path).bytes(), Format::Hdf5);
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot read it: {}", std::strerror(errno));
    // The pipe closes first, so that the reader ends even if it has more to say.
    pid_t child = 0;
    const auto reap = [](const pid_t* id) {
      if (*id > 0) waitpid(*id, nullptr, 0);
    };
    const std::unique_ptr<pid_t, decltype(reap)> reaper(&child);
    const TensorPipe pipe(ends[0], "r");
    child = start_hdf5_reader(path, ends[1]);

    Hdf5Samples file{.is_raw = pipe.receive_number() != 0};
    file.samples.resize(pipe.receive_number());
    for (std::vector<Tensor>& sample : file.samples) {
      sample.resize(pipe.receive_number());
      for (Tensor& tensor : sample) tensor = pipe.receive();
    }
    return file;
  });
}

}  // namespace circlet

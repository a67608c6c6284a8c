#include "frontend/isolated.h"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

namespace circlet {
namespace {

/// One end of a pipe that carries tensors.
class TensorPipe {
 public:
  TensorPipe(int descriptor, const char* mode) : stream_(fdopen(descriptor, mode), std::fclose) {}

  void send(const Tensor& tensor) const {
    Head head{static_cast<int64_t>(tensor.dtype()), tensor.rank()};
    std::ranges::copy(tensor.extents(), head.extents.begin());
    std::fwrite(&head, sizeof head, 1, stream_.get());
    std::fwrite(tensor.bytes().data(), 1, tensor.bytes().size(), stream_.get());
  }

  Tensor receive() const {
    Head head{};
    fill(&head, sizeof head);
    Tensor tensor(static_cast<DType>(head.dtype), Ints(head.extents.begin(), head.extents.begin() + head.rank));
    fill(tensor.bytes().data(), tensor.bytes().size());
    return tensor;
  }

 private:
  struct Head {
    int64_t dtype, rank;
    std::array<int64_t, max_rank> extents = {};
  };

  void fill(void* place, size_t size) const {
    require(std::fread(place, 1, size, stream_.get()) == size, "it is damaged");
  }

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_;
};

/// Sends the number of tensors and then each of them, or the text of an error.
void answer(const TensorPipe& pipe, const std::function<std::vector<Tensor>()>& read) {
  try {
    const std::vector<Tensor> tensors = read();
    pipe.send(Tensor::of({}, Ints{std::ssize(tensors)}));
    for (const Tensor& tensor : tensors) pipe.send(tensor);
  } catch (const std::exception& error) {
    const std::string_view text = error.what();
    pipe.send(Tensor::copy_of(DType::U8, {std::ssize(text)}, std::as_bytes(std::span(text))));
  }
}

}  // namespace

std::vector<Tensor> read_isolated(const std::function<std::vector<Tensor>()>& read, unsigned seconds) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) fail("cannot read it: {}", std::strerror(errno));
  pid_t child = fork();
  if (child == 0) {
    close(ends[0]);
    close(STDERR_FILENO);  // Its last words would make no sense to a user.
    alarm(seconds);
    answer(TensorPipe(ends[1], "w"), read);
    _exit(0);
  }
  close(ends[1]);
  const auto reap = [](const pid_t* id) { waitpid(*id, nullptr, 0); };
  const std::unique_ptr<pid_t, decltype(reap)> reaper(child > 0 ? &child : nullptr);
  const TensorPipe answers(ends[0], "r");
  require(child > 0, "cannot start a process to read it");

  const Tensor first = answers.receive();
  if (first.dtype() == DType::U8)
    throw Error({reinterpret_cast<const char*>(first.bytes().data()), first.bytes().size()});
  std::vector<Tensor> tensors(first.to_ints().at(0));
  for (Tensor& tensor : tensors) tensor = answers.receive();
  return tensors;
}

}  // namespace circlet

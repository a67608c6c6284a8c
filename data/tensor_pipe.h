#pragma once

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include "ir/types/tensor.h"
#include "support/text.h"

namespace circlet {

/// One end of a pipe that carries tensors between two of our processes.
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

  void send_number(int64_t number) const { send(Tensor::of({}, Ints{number})); }
  /// Takes the place of a number, and makes `receive_number` throw.
  void send_error(std::string_view text) const {
    send(Tensor::copy_of(DType::U8, {std::ssize(text)}, std::as_bytes(std::span(text))));
  }
  int64_t receive_number() const {
    const Tensor tensor = receive();
    if (tensor.dtype() != DType::U8) return tensor.to_ints().at(0);
    throw InvalidInput(std::string(as_text(tensor.bytes())));
  }

 private:
  struct Head {
    int64_t dtype, rank;
    std::array<int64_t, rank_limit> extents = {};
  };
  /// The stream ends early if the sender has crashed.
  void fill(void* place, size_t size) const {
    require(std::fread(place, 1, size, stream_.get()) == size, "it is damaged");
  }

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_;
};

}  // namespace circlet

#include "backend/circle/constant_loader.h"

#include <numeric>

namespace circlet::circle_writer {
namespace {

bool is_large(int64_t bytes) { return bytes >= 1 << 20; }

}  // namespace

Tensor loaded(const Value* value) {
  Tensor data = in_context([&] { return "tensor " + quote(value->name); },
                           [&] { return pack(value->constant->load_unaligned(), value->type.quantization.get()); });
  require(std::ssize(data.bytes()) == value->constant->byte_size(), "the data of {} is not {}", quote(value->name),
          value->type);
  return data;
}

bool ConstantLoader::has_room_for(int64_t bytes) const {
  constexpr int64_t max_bytes = 64 << 20;
  constexpr size_t max_threads = 2;
  if (!is_large(bytes) || large_.empty()) return true;
  return large_.size() < max_threads && std::accumulate(large_.begin(), large_.end(), bytes) <= max_bytes;
}

Tensor ConstantLoader::next() {
  const auto ask_ahead = [&] {
    for (; !waiting_.empty() && has_room_for(waiting_[0]->constant->byte_size()); waiting_ = waiting_.subspan(1)) {
      const int64_t bytes = waiting_[0]->constant->byte_size();
      if (is_large(bytes)) large_.push_back(bytes);
      const auto policy = is_large(bytes) ? std::launch::async | std::launch::deferred : std::launch::deferred;
      coming_.push_back(std::async(policy, loaded, waiting_[0]));
    }
  };
  ask_ahead();
  Tensor data = coming_.front().get();
  coming_.pop_front();
  if (is_large(std::ssize(data.bytes()))) large_.pop_front();
  ask_ahead();
  return data;
}

}  // namespace circlet::circle_writer

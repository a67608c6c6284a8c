#pragma once

#include <deque>
#include <future>
#include <span>

#include "ir/graph.h"

namespace circlet::circle_writer {

/// The bytes of one constant, at any alignment. Errors name it.
Tensor loaded(const Value* value);

/// Loads the data of constants in order. Loading a weight may mean transposing and scaling it, so the next large
/// ones are prefetched, each on its own thread.
class ConstantLoader {
 public:
  explicit ConstantLoader(std::span<const Value* const> constants) : waiting_(constants) {}

  Tensor next();

 private:
  bool has_room_for(int64_t bytes) const;

  std::span<const Value* const> waiting_;
  std::deque<std::future<Tensor>> coming_;
  /// The byte sizes of the large constants in `coming_`.
  std::deque<int64_t> large_;
};

}  // namespace circlet::circle_writer

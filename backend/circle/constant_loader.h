#pragma once

#include <deque>
#include <future>
#include <span>

#include "ir/graph.h"

namespace circlet::circle_writer {

/// Hands out the data of constants in turn. Loading a weight may mean transposing and scaling it, so the next large
/// ones are loaded meanwhile, each by a thread of its own.
class ConstantLoader {
 public:
  explicit ConstantLoader(std::span<const Value* const> constants) : waiting_(constants) {}

  Tensor next();

 private:
  bool has_room_for(int64_t bytes) const;

  std::span<const Value* const> waiting_;
  std::deque<std::future<Tensor>> coming_;
  /// The sizes of the large ones among them.
  std::deque<int64_t> large_;
};

}  // namespace circlet::circle_writer

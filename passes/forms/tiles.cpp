// The hidden layer of a transformer's block and its attention scores are several times as large as the tensors around
// them, and spill into the slow memory. A few hidden units, tokens or heads at a time do not.

#include <map>

#include "passes/forms/forms.h"
#include "passes/legalize/dimensions/parallel_axes.h"

namespace circlet {
namespace {

constexpr int64_t max_tiles = 16;

int64_t elements_of(const Value& value) { return value.type.shape.elements().value(); }

/// One tile of a tensor, from tiles of those before it that are about as large as the `widest`.
class Tile {
 public:
  Tile(Builder& builder, const Value& widest, int64_t begin, int64_t end, CopyObserver on_copy = {})
      : builder_(builder), widest_(widest), begin_(begin), end_(end), on_copy_(std::move(on_copy)) {}

  Expr computed(const Node& node, int64_t axis) {
    const std::optional<Ints> axes = node.outputs.size() == 1 ? parallel_axes(node, axis) : std::nullopt;
    if (!axes) return sliced(*node.output(), axis);
    std::vector<Expr> operands;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool is_whole = !node.inputs[i] || (*axes)[i] == no_axis;
      operands.push_back(is_whole ? builder_(node.inputs[i]) : of(*node.inputs[i], (*axes)[i]));
    }
    const Expr copy = builder_.add_like(node, operands, node.attributes)[0];
    if (on_copy_ && copy.value()->producer) on_copy_(node, *copy.value()->producer);
    return copy;
  }

  Expr of(const Value& value, int64_t axis) {
    if (const auto known = tiles_.find({&value, axis}); known != tiles_.end()) return known->second;
    // One number for each row is a reduction of such a tensor, or follows from one.
    const bool is_inside = value.producer && value.producer->is_pure() &&
                           (2 * elements_of(value) > elements_of(widest_) || value.type.shape.back() == 1);
    return tiles_[{&value, axis}] = is_inside ? computed(*value.producer, axis) : sliced(value, axis);
  }

 private:
  Expr sliced(const Value& value, int64_t axis) const { return slice(builder_(&value), axis, begin_, end_); }

  Builder& builder_;
  const Value& widest_;
  int64_t begin_, end_;
  CopyObserver on_copy_;
  std::map<std::pair<const Value*, int64_t>, Expr> tiles_;
};

/// Where tiles of about equal length begin and end, in whole `unit`s. Empty unless the operator ends a chain of large
/// tensors, and a few tiles have room.
Ints bounds_of_tiles(const Node& end, int64_t length, int64_t unit, int64_t max_elements) {
  const int64_t elements = elements_of(*end.inputs[0]);
  if (elements <= max_elements || 2 * elements_of(*end.output()) > elements || length % unit != 0) return {};
  const int64_t units = length / unit, longest = units * max_elements / elements;
  if (longest * max_tiles < units) return {};
  const int64_t count = (units + longest - 1) / longest;
  Ints bounds = iota(0, count + 1);
  for (int64_t& bound : bounds) bound = bound * units / count * unit;
  return bounds;
}

Rewrite in_tiles_of_rows(const Match& m, int64_t max_bytes) {
  const Shape& shape = m.result().shape();
  const int64_t axis = std::ranges::find_if(shape, [](const Dim& dim) { return dim != 1; }) - shape.begin();
  if (axis >= shape.rank() - 1 || !parallel_axes(m.root(), axis)) return {};
  const Ints bounds = bounds_of_tiles(m.root(), shape[axis].value(), 1, max_bytes / byte_width(m.input(0).dtype()));
  std::vector<Expr> tiles;
  for (size_t i = 1; i < bounds.size(); ++i)
    tiles.push_back(Tile(m.builder(), *m.root().inputs[0], bounds[i - 1], bounds[i]).computed(m.root(), axis));
  return tiles.empty() ? Expr() : concat(tiles, axis);
}

Rewrite in_tiles_of_units(const Match& m, int64_t max_bytes, const CopyObserver& on_copy) {
  constexpr int64_t unit = 16;
  const Value &hidden = *m.root().inputs[0], &weights = *m.root().inputs[1];
  if (!weights.constant || !weights.has_one_use() || m.input(0).dim(-1) != m.input(1).dim(1)) return {};
  const Ints bounds = bounds_of_tiles(m.root(), m.input(0).dim(-1).value(), unit, max_bytes / byte_width(DType::I16));
  Expr sum;
  for (size_t i = 1; i < bounds.size(); ++i) {
    Tile tile(m.builder(), hidden, bounds[i - 1], bounds[i], on_copy);
    const Expr part = m.builder().add(
        Op::FullyConnected, {tile.of(hidden, m.input(0).rank() - 1), tile.of(weights, 1), sum ? Expr() : m.input(2)},
        m.root().attributes);
    sum = sum ? sum + part : part;
  }
  return sum;
}

}  // namespace

Rule tile_rows(int64_t max_bytes) {
  return {"tile_rows", m_any_op({Op::FullyConnected, Op::BatchMatMul}),
          [=](const Match& m) { return in_tiles_of_rows(m, max_bytes); }};
}

Rule tile_hidden_units(int64_t max_bytes, const CopyObserver& on_copy) {
  return {"tile_hidden_units", m_op(Op::FullyConnected),
          [=](const Match& m) { return in_tiles_of_units(m, max_bytes, on_copy); }};
}

}  // namespace circlet

// The scores of a decoder's long step fill an NPU's fast memory to the brim. They then spill, and Vela fails to place
// the tensors of some thirty such layers at all. A few heads at a time have room.

#include "passes/quantize/quantize.h"
#include "passes/quantize/state.h"
#include "target/cost.h"

namespace circlet {
namespace {

/// One of some equal parts of an attention, whose tensors all have their heads along axis 1.
class HeadTile {
 public:
  HeadTile(Builder& builder, QuantizationState& state, int64_t index, int64_t count)
      : builder_(builder), state_(state), index_(index), count_(count) {}

  /// The products with the values, and the scores before them, are computed anew.
  Expr computed(const Node& node, bool is_behind_softmax) {
    if (copies_.contains(&node)) return copies_[&node];
    const Shape& shape = node.output()->type.shape;
    std::vector<Expr> operands;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value& operand = *node.inputs[i];
      const bool is_factor = node.op == Op::BatchMatMul && (i == 1 || !is_behind_softmax);
      const bool is_inside = !is_factor && keeps_heads(operand) && operand.type.shape[1] != 1;
      operands.push_back(is_inside ? computed(*operand.producer, is_behind_softmax && node.op != Op::Softmax)
                                   : sliced(operand));
    }
    const Expr copy = node.op == Op::Reshape ? reshape(operands[0], shape.with({1}, shape[1] / count_))
                                             : builder_.add_like(node, operands, node.attributes)[0];
    require<Unsupported>(copy.shape() == shape.with({1}, shape[1] / count_), "{} mixes the heads", describe(node));
    inherit(*node.output(), *copy.value());
    return copies_[&node] = copy;
  }

 private:
  bool keeps_heads(const Value& value) const {
    using enum Op;
    const Node* node = value.producer;
    const auto has_heads = [&](const Value& x) {
      return x.type.shape.rank() == 4 && x.type.shape[0] == 1 && x.type.shape[1].value() % count_ == 0;
    };
    if (!node || !has_heads(value)) return false;
    if (node->op == Reshape) return has_heads(*node->inputs[0]);
    if (node->op == Concatenation || node->op == StridedSlice)
      return value.type.shape[1] == node->inputs[0]->type.shape[1];
    return node->op == Softmax || node->op == BatchMatMul || has(node->op, Trait::Elementwise);
  }

  Expr sliced(const Value& value) {
    const Expr x = builder_(&value);
    if (x.rank() < 3 || x.dim(-3) == 1) return x;
    const int64_t heads = x.dim(-3).value();
    require<Unsupported>(heads % count_ == 0, "{} heads have no {} parts", heads, count_);
    return slice(x, -3, heads / count_ * index_, heads / count_ * (index_ + 1));
  }

  void inherit(const Value& whole, const Value& part) {
    if (state_.precisions.lists(whole.producer))
      state_.precisions.operators[part.name] = state_.precisions.operators.at(whole.name);
    if (const quantizer::TensorStatistics* seen = state_.statistics.of(whole))
      state_.statistics.tensors[part.name] = *seen;
  }

  Builder& builder_;
  QuantizationState& state_;
  int64_t index_, count_;
  std::map<const Node*, Expr> copies_;
};

}  // namespace

Rule tile_attention(const PassContext& context) {
  const Pattern cache = m_any().where([](const Value& x) { return !x.producer && !x.constant; });
  const Pattern weights = m_op(Op::StridedSlice), of_cache = m_op(Op::BatchMatMul, {weights, cache});
  const int64_t max_bytes = context.target().costs ? context.target().costs->largest_fast_tensor() : element_limit;
  return {"tile_attention", of_cache + m_op(Op::BatchMatMul),
          [=, state = context.quantization](const Match& m) -> Rewrite {
            constexpr int64_t max_tiles = 16;
            const Shape& scores = m.node(weights).inputs[0]->type.shape;
            const int64_t bytes = scores.elements().value() * byte_width(state->precisions.of(&m.node(of_cache)));
            if (scores.rank() != 4 || scores[0] != 1 || bytes <= max_bytes) return {};
            const int64_t heads = scores[1].value();
            int64_t count = 1;
            for (int64_t each = 2; each <= std::min(heads, max_tiles) && bytes > count * max_bytes; ++each)
              count = heads % each == 0 ? each : count;
            std::vector<Expr> tiles;
            for (int64_t index = 0; count > 1 && index < count; ++index)
              tiles.push_back(HeadTile(m.builder(), *state, index, count).computed(m.root(), true));
            return tiles.empty() ? Expr() : concat(tiles, 1);
          }};
}

}  // namespace circlet

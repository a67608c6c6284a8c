#include <algorithm>

#include "interpreter/evaluate.h"
#include "ir/analysis/constants.h"
#include "ir/build/graph_mapper.h"
#include "ir/build/op_builders.h"
#include "ir/ops/slicing.h"
#include "passes/decoder/attention.h"
#include "passes/decoder/decoder.h"

namespace circlet {
namespace {

InputRole role_in_decoder(const Value& input, bool has_tokens) {
  if (appending_to(input)) return InputRole::Cache;
  if (input.name == "attention_mask" || input.name == "decoder_attention_mask") return InputRole::Mask;
  if (input.name == "position_ids" || input.name == "cache_position") return InputRole::Positions;
  const bool is_sequence =
      input.type.shape.rank() >= 2 && !input.name.starts_with("encoder") && !input.name.starts_with("past");
  return is_sequence && !has_tokens ? InputRole::Tokens : InputRole::Other;
}

/// With a batch of 1, and `length` along `axis` if there is one.
Shape shape_in_step(const Value& input, std::optional<int64_t> axis = {}, const Dim& length = 0) {
  Shape shape = input.type.shape;
  for (int64_t i = 0; i < shape.rank(); ++i) {
    if (i == axis) {
      require<Unsupported>(may_equal(shape[i], length), "input {} is {}, and cannot hold {} tokens", quote(input.name),
                           input.type, length);
    } else if (!shape[i].is_static()) {
      require<Unsupported>(i == 0, "input {} has the dynamic dimension {}: fix it with {}", quote(input.name),
                           quote(label_of(shape[i])), is_named(shape[i]) ? "--dim" : "--input_shapes");
    }
    shape[i] = i == axis ? length : shape[i].is_static() ? shape[i] : 1;
  }
  return shape;
}

class GrowingStepBuilder {
 public:
  GrowingStepBuilder(const Graph& decoder, int64_t tokens, int64_t rows)
      : decoder_(decoder), tokens_(tokens), rows_(rows), mapper_(decoder, evaluate) {}

  Graph build() {
    add_inputs();
    for (const Node* node : decoder_.nodes()) {
      mapper_.map_node(*node, [&] { return translated(*node); });
    }
    for (const auto& [name, value] : decoder_.outputs()) {
      // A decoder hands the encoder's caches on as they came, or gives placeholders for them.
      if (value->producer || !name.starts_with("present")) mapper_.graph().add_output(name, mapper_(value).value());
    }
    return mapper_.finish();
  }

 private:
  void add_inputs() {
    std::map<InputRole, std::vector<const Value*>> inputs;
    for (size_t i = 0; const InputRole role : input_roles(decoder_)) inputs[role].push_back(decoder_.inputs()[i++]);
    require<Unsupported>(inputs.contains(InputRole::Cache),
                         "it has no cache, which is an input that new rows are appended to and that then is an output. "
                         "Export the model with its past_key_values");
    require<Unsupported>(inputs.contains(InputRole::Tokens), "it has no input for the tokens");
    const auto declare = [&](const Value* input, Shape shape) {
      mapper_.map_input(*input, input->type.with(std::move(shape)));
    };
    for (const Value* input : inputs[InputRole::Tokens]) declare(input, shape_in_step(*input, 1, tokens_));
    for (const Value* input : inputs[InputRole::Cache]) {
      const int64_t axis = resolve_axis(appending_to(*input)->attributes[attr::axis], input->type.shape.rank());
      require<Unsupported>(!input->type.shape[axis].is_static(),
                           "the length of cache {} is fixed already: leave it dynamic", quote(input->name));
      declare(input, shape_in_step(*input, axis, past_length()));
    }
    for (const Value* input : inputs[InputRole::Other]) declare(input, shape_in_step(*input));

    for (const Value* input : inputs[InputRole::Mask]) {
      require<Unsupported>(input->type.shape.rank() == 2, "input {} is {}, and no mask of each token",
                           quote(input->name), input->type);
      builder_.set_scope(input->name, {input->name});
      const Expr sizes = sizes_of(builder_, {1, past_length() + tokens_});
      mapper_.map(*input, builder_.add(Op::Fill, {sizes, builder_.scalar(1, input->type.dtype)}));
    }
    for (const Value* input : inputs[InputRole::Positions]) {
      builder_.set_scope(input->name, {input->name});
      const Expr places = cast(numbers(past_length(), tokens_), input->type.dtype);
      mapper_.map(*input, reshape(places, shape_in_step(*input, input->type.shape.rank() - 1, tokens_)));
    }
  }

  Expr numbers(const Dim& first, const Dim& count, int64_t step = 1) {
    const auto number = [&](const Dim& dim) { return reshape(sizes_of(builder_, {dim}), {}); };
    return builder_.add(Op::Range, {number(first), number(first + count * step), number(step)});
  }

  /// A slice that depends on the past length becomes a GATHER. A table, as of positions, is taken to be long enough.
  Expr gathered_slice(const Node& node, const std::vector<Expr>& operands) {
    Expr x = operands[0];
    const Value unbounded{.type = x.type().with(without_ends(x.shape(), node, operands))};
    std::vector<const Value*> inputs{&unbounded};
    for (size_t i = 1; i < operands.size(); ++i) inputs.push_back(operands[i].value());
    std::vector<AxisRange> ranges = slice_ranges({node.op, inputs, node.attributes});
    if (node.op == Op::StridedSlice) resolve_tails(ranges, node, operands);
    Ints dropped;
    for (int64_t axis = 0; const auto& [begin, count, step, is_dropped] : ranges) {
      if (is_dropped) dropped.push_back(axis);
      if (begin != 0 || count != x.dim(axis) || step != 1) x = gather(x, numbers(begin, count, step), axis);
      ++axis;
    }
    return squeeze(x, dropped);
  }

  /// ALiBi takes the last P + n elements of a table. Where that slice begins is known once the cache bounds P.
  void resolve_tails(std::vector<AxisRange>& ranges, const Node& slice, const std::vector<Expr>& operands) const {
    const Shape begins = known_dims(*operands[1].value()).value_or(Shape());
    for (int64_t axis = 0; axis < begins.rank(); ++axis) {
      const auto is_masked = [&](const Key<int64_t>& mask) { return (slice.attributes[mask] >> axis & 1) != 0; };
      const Dim &size = operands[0].dim(axis), at_empty_cache = begins[axis] + past_length();
      if (!size.is_static() || !at_empty_cache.is_static() || ranges[axis].step != 1 || ranges[axis].dropped ||
          is_masked(attr::begin_mask) || !is_masked(attr::end_mask))
        continue;
      const int64_t first = at_empty_cache.value() + (at_empty_cache.value() < 0 ? size.value() : 0);
      require<Unsupported>(rows_ - tokens_ <= first && first <= size.value(), "the model knows only {} positions",
                           size);
      ranges[axis] = {first - past_length(), size - first + past_length()};
    }
  }

  /// A static axis that is sliced up to a growing end gets that end for its length, so that nothing is clamped.
  static Shape without_ends(Shape shape, const Node& slice, const std::vector<Expr>& operands) {
    const Shape ends = slice.op == Op::StridedSlice ? known_dims(*operands[2].value()).value_or(Shape()) : Shape();
    for (size_t axis = 0; axis < ends.size(); ++axis) {
      const bool is_masked = (slice.attributes[attr::end_mask] >> axis & 1) != 0;
      if (shape[axis].is_static() && !ends[axis].is_static() && !is_masked) shape[axis] = ends[axis];
    }
    return shape;
  }

  std::vector<Expr> translated(const Node& node) {
    require<Unsupported>(node.is_pure(), "a step has no such operator{}",
                         node.op == Op::If ? ". For a merged decoder, add --fix_input use_cache_branch=true" : "");
    std::vector<Expr> operands;
    operands.reserve(node.inputs.size());
    for (const Value* input : node.inputs) operands.push_back(mapper_(input));
    if (node.op == Op::Attention) return {lowered_attention(operands, node.attributes)};
    const auto grows = [](Expr x) {
      return x && (!x.shape().is_static() || !x.value()->symbolic.value_or(Shape()).is_static());
    };
    const bool is_slice = (node.op == Op::Slice || node.op == Op::StridedSlice) && !operands[0].value()->symbolic;
    if (is_slice && std::ranges::any_of(operands, grows)) return {gathered_slice(node, operands)};
    return builder_.add_like(node, operands, node.attributes);
  }

  const Graph& decoder_;
  int64_t tokens_, rows_;
  GraphMapper mapper_;
  Builder& builder_ = mapper_.builder();
};

}  // namespace

std::vector<InputRole> input_roles(const Graph& decoder) {
  std::vector<InputRole> roles;
  for (const Value* input : decoder.inputs())
    roles.push_back(role_in_decoder(*input, std::ranges::count(roles, InputRole::Tokens) > 0));
  return roles;
}

const Node* appending_to(const Value& input) {
  const auto appends = [](const Use& use) {
    return use.node->op == Op::Concatenation && use.operand == 0 && use.node->inputs.size() == 2 &&
           use.node->output()->output_count > 0;
  };
  const auto found = std::ranges::find_if(input.uses, appends);
  return found == input.uses.end() ? nullptr : found->node;
}

Graph growing_step(const Graph& decoder, int64_t tokens, int64_t rows) {
  return GrowingStepBuilder(decoder, tokens, rows).build();
}

}  // namespace circlet

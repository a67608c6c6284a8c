// A table has a row for each position. A step of many tokens would repeat itself in it, since the angles of one token
// come back at the next position, and a mask is made of few kinds of runs. Such a table is stored as its distinct
// pieces, and a first GATHER finds their numbers.

#include <algorithm>
#include <list>
#include <ranges>
#include <unordered_map>

#include "interpreter/evaluate.h"
#include "ir/build/op_builders.h"
#include "ir/metadata/states.h"
#include "passes/decoder/positions.h"
#include "support/text.h"

namespace circlet {
namespace {

/// The operators and the bytes of a second lookup, as the bytes of a table that would be as good.
constexpr int64_t bytes_of_a_second_lookup = 64 << 10;
/// Of all positions together. More would take minutes.
constexpr int64_t max_tabulated_elements = int64_t{1} << 30;

/// One way to store a table: each line along the last axis is cut into pieces of one width, the last of them padded.
class DistinctPieces {
 public:
  /// Without a width, the table is stored whole.
  DistinctPieces(const Type& type, std::optional<int64_t> width)
      : type_(type),
        line_(type.shape.empty() ? 1 : type.shape.back().value()),
        lines_(type.shape.elements().value() / line_),
        width_(width) {}

  int64_t bytes() const {
    return std::ssize(elements_) +
           (width_ ? std::ssize(numbers_) * byte_width(DType::I32) + bytes_of_a_second_lookup : 0);
  }

  /// Takes the value at the next position.
  void add(const Tensor& value) {
    ++positions_;
    const std::string_view all = as_text(value.bytes());
    if (!width_) return void(elements_ += all);
    const size_t line = all.size() / lines_, size = *width_ * byte_width(type_.dtype);
    std::string piece;
    for (size_t start = 0; start < all.size(); start += line) {
      for (size_t offset = 0; offset < line; offset += size) {
        (piece = all.substr(start + offset, std::min(size, line - offset))).resize(size);
        const auto [entry, is_new] = known_.try_emplace(piece, known_.size());
        if (is_new) elements_ += piece;
        numbers_.push_back(entry->second);
      }
    }
  }

  /// The tables of elements have rank 3, which tells them from the embeddings that --weights rounds.
  Expr looked_up(Expr position) const {
    Builder& builder = position.builder();
    const auto table = [&](const Ints& extents) {
      return builder.constant(Tensor::copy_of(type_.dtype, extents, std::as_bytes(std::span(elements_))));
    };
    if (!width_) return reshape(gather(table({positions_, lines_, line_}), position, 0), type_.shape);
    const int64_t count = std::ssize(numbers_) / positions_;
    const Expr numbers = gather(builder.constant(Tensor::of({positions_, count}, numbers_)), position, 0);
    const Expr pieces = gather(table({std::ssize(known_), 1, *width_}), numbers, 0);
    return reshape(slice(reshape(pieces, {lines_, count / lines_ * *width_}), 1, 0, line_), type_.shape);
  }

 private:
  Type type_;
  int64_t line_, lines_;
  std::optional<int64_t> width_;
  int64_t positions_ = 0;
  std::string elements_;
  std::unordered_map<std::string, int32_t> known_;
  std::vector<int32_t> numbers_;
};

/// Computes one positional value at any position.
class PositionalValue {
 public:
  PositionalValue(const Graph& step, const Value& value, const Value& position) : value_(value), position_(position) {
    std::set<const Value*> needed{&value};
    const std::vector<const Node*> nodes = step.nodes();
    for (const Node* node : std::views::reverse(nodes)) {
      if (std::ranges::none_of(node->outputs, [&](const Value* x) { return needed.contains(x); })) continue;
      nodes_.insert(nodes_.begin(), node);
      for (const Value* operand : node->inputs) {
        if (needed.insert(operand).second && operand && operand->constant) known_[operand] = operand->constant->load();
      }
    }
  }

  /// Whether it is worth a table and can have one. A lookup by the position is one already.
  bool suits_a_table() const {
    const auto is_lookup = [&](const Node* node) {
      return node->op == Op::Reshape || (node->op == Op::Gather && node->inputs[1] == &position_);
    };
    const auto is_plain = [](const Node* node) { return info(node->op).infer && !node->is_quantized(); };
    return value_.type.shape.elements() != 0 && !std::ranges::all_of(nodes_, is_lookup) &&
           std::ranges::all_of(nodes_, is_plain);
  }

  Tensor at(int64_t position) {
    known_[&position_] = Tensor::filled(position_.type.dtype, {1}, static_cast<double>(position));
    for (const Node* node : nodes_) {
      std::vector<Tensor> operands;
      for (const Value* operand : node->inputs) operands.push_back(known_[operand]);
      const std::vector<Tensor> results =
          in_context([&] { return fmt::format("at position {}: {}", position, describe(*node)); },
                     [&] { return evaluate(node->op, operands, node->attributes); });
      for (size_t i = 0; i < results.size(); ++i) known_[node->outputs[i]] = results[i];
    }
    return known_[&value_];
  }

 private:
  const Value &value_, &position_;
  std::vector<const Node*> nodes_;
  std::unordered_map<const Value*, Tensor> known_;
};

/// In the form with the fewest bytes. Empty if each is too large.
Expr tabulated(const Value& value, PositionalValue& computed, Expr position, int64_t positions) {
  if (value.type.shape.elements().value() * positions > max_tabulated_elements) return {};
  const int64_t line = value.type.shape.empty() ? 1 : value.type.shape.back().value();
  std::list<DistinctPieces> forms{{value.type, std::nullopt}, {value.type, line}};
  for (const int64_t width : {32, 256}) {
    if (width < line) forms.emplace_back(value.type, width);
  }
  const Tensor first = computed.at(0);
  bool varies = false;
  for (int64_t at = 0; at < positions && !forms.empty(); ++at) {
    const Tensor row = computed.at(at);
    varies = varies || !identical(row, first);
    for (DistinctPieces& form : forms) form.add(row);
    forms.remove_if([](const DistinctPieces& form) { return form.bytes() > max_folded_growth; });
  }
  if (forms.empty()) return {};
  return varies ? std::ranges::min_element(forms, {}, &DistinctPieces::bytes)->looked_up(position)
                : position.builder().constant(first);
}

bool tabulate(Graph& step, const std::string& position_name, int64_t positions, PassContext& context) {
  const Value& position = *input_named(step, position_name);
  std::vector<const Value*> wanted = positional_results(step, positional_values(step, {position_name}));
  Builder builder(step, evaluate);
  bool changed = false;
  for (std::set<const Value*> seen; !wanted.empty();) {
    const Value& value = *wanted.back();
    wanted.pop_back();
    if (!seen.insert(&value).second || (!context.options().quantize && !is_float(value.type.dtype))) continue;
    PositionalValue computed(step, value, position);
    if (!computed.suits_a_table()) continue;
    builder.set_scope(value.name, value.producer->origins);
    if (const Expr table = tabulated(value, computed, builder(&position), positions)) {
      step.replace(&value, table.value());
      changed = true;
      continue;
    }
    context.remarks.push_back({Remark::Kind::Declined, value.producer->origins,
                               fmt::format("tabulate_positions: the table of {} would be too large", value.type)});
    std::ranges::copy_if(value.producer->inputs, std::back_inserter(wanted),
                         [](const Value* x) { return x && x->producer; });
  }
  step.eliminate_dead_code();
  return changed;
}

}  // namespace

bool tabulate_positions(Model& model, PassContext& context) {
  const States states = states_of(model);
  bool changed = false;
  for (const auto& [tokens, graph] : decoder_steps(model)) {
    Graph& step = model.graphs[graph];
    int64_t rows = element_limit;
    for (const State& state : states.pairs) {
      const Value* cache = input_named(step, state.input);
      if (cache && state.axis) rows = std::min(rows, cache->type.shape.at(*state.axis).value());
    }
    changed |= in_context("--kv_cache", [&] { return tabulate(step, states.position, rows - tokens + 1, context); });
  }
  return changed;
}

}  // namespace circlet

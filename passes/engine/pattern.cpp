#include "passes/engine/pattern.h"

#include <algorithm>
#include <array>

#include "ir/analysis/constants.h"

namespace circlet {

struct Pattern::Part {
  Test test = {};
  /// If there are any, the value must match one of them.
  std::vector<Pattern> alternatives = {};
  bool needs_producer = false;
  std::vector<Op> ops = {};
  std::vector<Pattern> operands = {};
};

Pattern::Pattern(Part part) : part_(std::make_shared<const Part>(std::move(part))) {}

Pattern Pattern::where(Test test) const { return Pattern({.test = std::move(test), .alternatives = {*this}}); }

std::vector<Op> Pattern::ops() const {
  std::vector<Op> all = part_->ops;
  for (const Pattern& alternative : part_->alternatives) {
    if (alternative.ops().empty()) return {};
    all = concatenated(std::move(all), alternative.ops());
  }
  return all;
}

Pattern m_any() { return Pattern(Pattern::Part{}); }

Pattern m_constant() {
  return m_any().where([](const Value& value) { return value.constant.has_value(); });
}

Pattern m_scalar() {
  return m_any().where([](const Value& value) { return constant_scalar(value).has_value(); });
}

Pattern m_splat(double number) {
  return m_any().where([number](const Value& value) { return uniform_value(value) == number; });
}

Pattern m_either(Pattern first, Pattern second) {
  return Pattern({.alternatives = {std::move(first), std::move(second)}});
}

Pattern m_op(std::vector<Op> ops, std::vector<Pattern> operands) {
  return Pattern({.test = [](const Value& value) { return is_unfused(*value.producer); },
                  .needs_producer = true,
                  .ops = std::move(ops),
                  .operands = std::move(operands)});
}

Pattern m_any_op(std::vector<Op> ops) { return Pattern({.needs_producer = true, .ops = std::move(ops)}); }

bool Match::find(const Pattern& pattern, const Node& root, Builder& builder,
                 const std::function<bool(const Match&)>& accept) {
  Match match(root, builder);
  return match.bind(pattern, root.output(), [&] { return accept(match); });
}

Expr Match::operator[](const Pattern& pattern) const {
  const Capture* capture = last_capture_;
  while (capture && capture->part != pattern.part_.get()) capture = capture->earlier;
  return builder_(capture ? capture->value : nullptr);
}

std::vector<Expr> Match::inputs(const Node& node) const {
  std::vector<Expr> operands;
  for (const Value* value : node.inputs) operands.push_back(builder_(value));
  return operands;
}

bool Match::bind(const Pattern& pattern, const Value* value, const Rest& rest) {
  if (!value) return false;
  if (const Expr captured = (*this)[pattern]) return captured.value() == value && rest();
  const Pattern::Part& part = *pattern.part_;
  if (part.needs_producer && !value->producer) return false;
  if (!part.ops.empty() && std::ranges::count(part.ops, value->producer->op) == 0) return false;
  const Capture capture{&part, value, last_capture_};
  last_capture_ = &capture;
  const auto test_and_go_on = [&] { return (!part.test || part.test(*value)) && rest(); };
  const bool is_accepted = bind_parts(part, value, std::cref(test_and_go_on));
  last_capture_ = capture.earlier;
  return is_accepted;
}

bool Match::bind_parts(const Pattern::Part& part, const Value* value, const Rest& rest) {
  if (!part.alternatives.empty()) {
    return std::ranges::any_of(part.alternatives, [&](const Pattern& choice) { return bind(choice, value, rest); });
  }
  if (part.operands.empty()) return rest();
  const Node& node = *value->producer;
  if (bind_operands(part.operands, node.inputs, rest)) return true;
  return has(node.op, Trait::Commutative) &&
         bind_operands(part.operands, std::array{node.inputs[1], node.inputs[0]}, rest);
}

bool Match::bind_operands(std::span<const Pattern> patterns, std::span<const Value* const> values, const Rest& rest) {
  if (patterns.empty()) return rest();
  const auto bind_others = [&] { return bind_operands(patterns.subspan(1), values.subspan(1), rest); };
  return !values.empty() && bind(patterns[0], values[0], std::cref(bind_others));
}

}  // namespace circlet

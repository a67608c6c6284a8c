#include "passes/legalize/masks.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>

#include "ir/analysis/constants.h"

namespace circlet {
namespace {

/// Where all the paths from a value end.
enum class MaskFate : uint8_t { Elsewhere, InSoftmax, AddedToScores };

/// Follows the masks of one graph.
class MaskAnalysis {
 public:
  explicit MaskAnalysis(const Graph& graph) : is_indicator_(graph.value_count()), fates_(graph.value_count()) {
    const std::vector<const Node*> nodes = graph.nodes();
    for (const Value* input : graph.inputs()) is_indicator_[input->id] = true;
    for (const Node* node : nodes) {
      for (const Value* result : node->outputs) is_indicator_[result->id] = gives_indicator(*node);
    }
    for (const Node* node : std::views::reverse(nodes)) {
      MaskFate fate = MaskFate::AddedToScores;
      for (const Value* result : node->outputs) {
        if (result->output_count > 0) fate = MaskFate::Elsewhere;
        for (const Use& use : result->uses) fate = std::min(fate, fate_of(use));
      }
      for (const Value* result : node->outputs) fates_[result->id] = fate;
    }
  }

  MaskFate fate_of(const Use& use) const {
    using enum Op;
    const Node& node = *use.node;
    if (!node.is_pure() || !is_unfused(node) || !is_data_operand(node.op, use.operand)) return MaskFate::Elsewhere;
    const MaskFate next = fates_[node.output()->id];
    const auto only_if = [&](bool condition) { return condition ? next : MaskFate::Elsewhere; };
    const auto other = [&]() -> const Value& { return *node.inputs[1 - use.operand]; };
    const auto scales = [&] { return constant_scalar(other()).value_or(0) > 0; };
    switch (node.op) {
      case Softmax: return MaskFate::InSoftmax;
      case Attention: return use.operand == 3 ? MaskFate::AddedToScores : MaskFate::Elsewhere;
      case Shape: return MaskFate::AddedToScores;
      case Equal:
      case LessEqual: return ignores_mask_value(use) ? MaskFate::AddedToScores : MaskFate::Elsewhere;
      case Add: return next == MaskFate::Elsewhere ? next : MaskFate::AddedToScores;
      case Sub: return only_if(use.operand == 0);
      case Div: return only_if(use.operand == 0 && scales());
      case Mul: return only_if(scales() || (next == MaskFate::AddedToScores && is_indicator(other())));
      case Cast: return only_if(is_float(node.output()->type.dtype));
      case Select:
      case SelectV2:
      case Maximum:
      case Minimum:
      case ReduceMax:
      case Pad:
      case PadV2:
      case Fill: return next;
      default: return only_if(has(node.op, Trait::MovesData));
    }
  }

  /// Whether it compares the maximum of each row with a mask, to find the rows that are masked entirely.
  static bool is_row_test(const Node& node) {
    if (node.op != Op::Equal && node.op != Op::LessEqual) return false;
    const Node* maximum = node.inputs[0]->producer;
    return maximum && maximum->op == Op::ReduceMax && constant_scalar(*node.inputs[1]).value_or(0) <= mildest_mask;
  }

 private:
  static bool ignores_mask_value(const Use& use) {
    if (use.operand != 0 || use.node->inputs[0]->constant || use.node->output()->output_count > 0) return false;
    return is_row_test(*use.node) || constant_scalar(*use.node->inputs[1]) == 0.0;
  }

  /// Whether it can be the zeros and ones that say where a mask applies: no arithmetic but 1 - x and products made it.
  bool is_indicator(const Value& value) const {
    if (!value.constant) return is_indicator_[value.id];
    return std::ranges::all_of(value.constant->load().to_doubles(), [](double x) { return x == 0 || x == 1; });
  }

  bool gives_indicator(const Node& node) const {
    if (!node.is_pure()) return false;
    if (!is_float(node.output()->type.dtype)) return !node.is_quantized();
    const bool combines = node.op == Op::Cast || node.op == Op::Sub || node.op == Op::Mul || node.op == Op::SelectV2;
    const bool is_embedding = node.op == Op::Gather && node.inputs[0]->constant;
    if (is_embedding || (!combines && !has(node.op, Trait::MovesData))) return false;
    return std::ranges::all_of(iota(0, std::ssize(node.inputs)), [&](int64_t i) {
      return !is_data_operand(node.op, i) || is_indicator(*node.inputs[i]);
    });
  }

  /// By value id.
  std::vector<bool> is_indicator_;
  std::vector<MaskFate> fates_;
};

/// The lowest element of each constant that was replaced, with how many such constants there were.
using ReplacedMasks = std::map<float, int>;

/// The constant with `mask_value` for its masks. Null if it has none.
const Value* with_mask_value(Graph& graph, const Value& old, double mask_value, ReplacedMasks& replaced) {
  std::vector<double> elements = old.constant->load().to_doubles();
  double lowest = 0;
  for (double& x : elements) {
    if (x <= mildest_mask && x < mask_value) lowest = std::min(lowest, std::exchange(x, mask_value));
  }
  if (lowest == 0) return nullptr;
  ++replaced[static_cast<float>(lowest)];
  return graph.add_constant(old.name + "#mask",
                            Tensor::of(old.constant->extents(), elements).converted(old.type.dtype));
}

void replace_masks_in(Graph& graph, double mask_value, ReplacedMasks& replaced) {
  const MaskAnalysis analysis(graph);
  std::vector<bool> carries_mask(graph.value_count());
  std::unordered_map<const Value*, const Value*> replacements;
  std::vector<std::pair<Use, const Value*>> edits;
  for (const Node* node : graph.nodes()) {
    bool carries = false;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const Value* input = node->inputs[i];
      if (!input || !is_float(input->type.dtype) || !input->is_modeled()) continue;
      carries |= carries_mask[input->id] && node->op != Op::Softmax && node->op != Op::Attention;
      const bool is_threshold = carries && MaskAnalysis::is_row_test(*node);
      if (!input->constant || (!is_threshold && analysis.fate_of({node, i}) == MaskFate::Elsewhere)) continue;
      const auto [entry, is_new] = replacements.try_emplace(input);
      if (is_new) entry->second = with_mask_value(graph, *input, mask_value, replaced);
      if (entry->second) edits.emplace_back(Use{node, i}, entry->second);
      carries |= entry->second != nullptr;
    }
    for (const Value* result : node->outputs) carries_mask[result->id] = carries;
  }
  for (const auto& [use, value] : edits) graph.set_input(use.node, use.operand, value);
}

}  // namespace

bool replace_masks_by(double mask_value, Graph& graph) {
  ReplacedMasks replaced;
  replace_masks_in(graph, mask_value, replaced);
  return !replaced.empty();
}

bool replace_masks(Model& model, PassContext& context) {
  const std::optional<double> mask_value = context.options().mask_value;
  if (!mask_value) fail<UsageError>("pass replace_masks needs --mask_value");
  ReplacedMasks replaced;
  for (Graph& graph : model.graphs) replace_masks_in(graph, *mask_value, replaced);
  std::string list;
  for (const auto& [lowest, count] : replaced) {
    list += fmt::format("{}{} in {} constant{}", list.empty() ? "" : ", ", lowest, count, count == 1 ? "" : "s");
  }
  context.remarks.push_back(
      {Remark::Kind::Notice,
       {},
       replaced.empty() ? "--mask_value found no huge negative constant that only reaches a softmax"
                        : fmt::format("--mask_value replaced {} by {}: rows that are masked entirely get other weights",
                                      list, *mask_value)});
  return !replaced.empty();
}

}  // namespace circlet

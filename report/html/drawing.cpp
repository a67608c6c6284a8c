#include "report/html/drawing.h"

#include <algorithm>
#include <set>

namespace circlet {
namespace {

/// A norm takes under 20, but a model may give all its nodes one name.
constexpr size_t max_drawn = 40;

// In pixels. A row is as high as a caption in page.css.
constexpr int row_height = 30, box_height = 20, box_left = 30, box_width = 128;
constexpr int box_middle = box_left + box_width / 2;

int middle_of(ptrdiff_t row) { return static_cast<int>(row) * row_height + row_height / 2; }

/// Straight down between neighbours, and otherwise an arc that swings wider the more rows it passes.
Html edge(ptrdiff_t from, ptrdiff_t to) {
  if (to == from + 1) return Html(R"(<path d="M{} {}V{}"/>)", box_middle, middle_of(from), middle_of(to));
  const int swing = std::min(6 + 6 * static_cast<int>(to - from), box_left + 6);
  return Html(R"(<path d="M{0} {1}C{2} {1} {2} {3} {0} {3}"/>)", box_left, middle_of(from) + 3, box_left - swing,
              middle_of(to) - 3);
}

Html box(const Node& node, ptrdiff_t row) {
  constexpr size_t max_letters = 18;
  return Html(R"(<g class="{}"><rect x="{}" y="{}" width="{}" height="{}" rx="5"/><text x="{}" y="{}">{}</text></g>)",
              colour_of(op_name(node)), box_left, middle_of(row) - box_height / 2, box_width, box_height, box_middle,
              middle_of(row), shortened(op_name(node), max_letters));
}

}  // namespace

OriginIndex::OriginIndex(const Model& model) {
  for (const Graph& graph : model.graphs) nodes_ = concatenated(std::move(nodes_), graph.nodes());
  for (size_t position = 0; position < nodes_.size(); ++position) {
    for (const std::string& origin : nodes_[position]->origins) {
      if (positions_[origin].size() < max_drawn) positions_[origin].push_back(position);
    }
  }
}

std::vector<const Node*> OriginIndex::nodes_from(const Origins& origins) const {
  std::set<size_t> positions;
  for (const std::string& origin : origins) {
    const auto found = positions_.find(origin);
    if (found != positions_.end()) positions.insert(found->second.begin(), found->second.end());
  }
  std::vector<const Node*> nodes;
  for (const size_t position : positions) {
    if (nodes.size() < max_drawn) nodes.push_back(nodes_[position]);
  }
  return nodes;
}

Html drawing(const std::vector<const Node*>& nodes, std::string (*caption)(const Node&)) {
  Html edges, boxes, captions;
  for (ptrdiff_t row = 0; row < std::ssize(nodes); ++row) {
    const Node& node = *nodes[row];
    for (ptrdiff_t above = 0; above < row; ++above) {
      const auto is_its_result = [&](const Value* input) { return input && input->producer == nodes[above]; };
      if (std::ranges::any_of(node.inputs, is_its_result)) edges += edge(above, row);
    }
    boxes += box(node, row);
    captions.add(R"(<li title="{0}"><bdi>{0}</bdi></li>)", caption(node));
  }
  return Html("<div class=\"drawing\"><svg width=\"{}\" height=\"{}\">{}{}</svg><ol>{}</ol></div>\n",
              box_left + box_width + 1, nodes.size() * row_height, edges, boxes, captions);
}

std::string_view colour_of(const std::string& op_name) {
  const Op op = op_named(op_name).value_or(Op::Opaque);
  if (op == Op::Transpose) return "transpose";
  return has(op, Trait::Normalizes) ? "norm" : "plain";
}

}  // namespace circlet

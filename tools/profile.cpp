#include "tools/profile.h"

#include <algorithm>
#include <map>

namespace circlet {
namespace {

struct TimedLine {
  std::string text;
  double time = 0;
};

std::string slowest_first(std::vector<TimedLine> lines, size_t most, double total, int64_t runs) {
  std::ranges::sort(lines, std::greater(), &TimedLine::time);
  lines.resize(std::min(lines.size(), most));
  std::string table;
  for (const auto& [text, time] : lines) {
    table += fmt::format("{:10.3f} ms {:5.1f} %  {}\n", time / static_cast<double>(runs), 100 * time / total, text);
  }
  return table;
}

}  // namespace

Interpreter::Observer Profile::next_run() {
  ++runs_;
  last_ = std::chrono::steady_clock::now();
  return [this, position = size_t{0}](const Node& node, const std::vector<Tensor>&) mutable {
    if (position == nodes_.size()) nodes_.emplace_back(&node, 0);
    const auto now = std::chrono::steady_clock::now();
    nodes_[position++].second += std::chrono::duration<double, std::milli>(now - std::exchange(last_, now)).count();
  };
}

std::string Profile::text() const {
  constexpr size_t most_nodes = 10;
  double total = 0;
  std::map<std::string, std::pair<int64_t, double>> by_kind;
  std::vector<TimedLine> kinds, nodes;
  for (const auto& [node, time] : nodes_) {
    auto& [count, sum] = by_kind[op_name(*node)];
    ++count;
    sum += time;
    total += time;
    nodes.push_back(
        {node->outputs.empty() ? describe(*node) : fmt::format("{}: {}", describe(*node), node->output()->type), time});
  }
  for (const auto& [name, use] : by_kind) kinds.push_back({fmt::format("{} x {}", use.first, name), use.second});
  return fmt::format("By operator:\n{}Slowest nodes:\n{}", slowest_first(kinds, kinds.size(), total, runs_),
                     slowest_first(nodes, most_nodes, total, runs_));
}

}  // namespace circlet

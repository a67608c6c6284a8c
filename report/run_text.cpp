#include <algorithm>
#include <map>

#include "report/text.h"

namespace circlet {
namespace {

using NodeTimes = std::vector<driver::RunResult::NodeTime>;

std::string slowest_first(NodeTimes lines, size_t max_count) {
  double total = 0;
  for (const auto& line : lines) total += line.milliseconds;
  std::ranges::sort(lines, std::greater(), &driver::RunResult::NodeTime::milliseconds);
  lines.resize(std::min(lines.size(), max_count));
  std::string table;
  for (const auto& [op, description, time] : lines)
    table += fmt::format("{:10.3f} ms {:5.1f} %  {}\n", time, 100 * time / total, description);
  return table;
}

std::string profile_text(const NodeTimes& nodes) {
  constexpr size_t max_nodes = 10;
  std::map<std::string, std::pair<int64_t, double>> by_op;
  for (const auto& node : nodes) {
    ++by_op[node.op].first;
    by_op[node.op].second += node.milliseconds;
  }
  NodeTimes ops;
  for (const auto& [op, use] : by_op) ops.push_back({op, fmt::format("{} x {}", use.first, op), use.second});
  return fmt::format("By operator:\n{}Slowest nodes:\n{}", slowest_first(ops, ops.size()),
                     slowest_first(nodes, max_nodes));
}

std::string timing_text(std::vector<double> times) {
  std::ranges::sort(times);
  const double median = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  return fmt::format("{} runs: median {:.4f} ms, fastest {:.4f} ms\n", times.size(), median, times[0]);
}

}  // namespace

std::string run_text(const driver::RunResult& result, const driver::RunOptions& options) {
  std::string rows;
  for (size_t i = 0; i < result.samples.size(); ++i) rows += fmt::format("{}: {}\n", i, quote(result.samples[i]));
  return rows + (options.repeat ? timing_text(result.milliseconds) : "") +
         (options.profile ? profile_text(result.nodes) : "");
}

}  // namespace circlet

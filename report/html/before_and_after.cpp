#include "report/html/before_and_after.h"

#include <algorithm>
#include <cmath>

#include "ir/analysis/statistics.h"
#include "report/html/drawing.h"
#include "report/html/page.h"
#include "report/html/repeats.h"

namespace circlet {
namespace {

Html change_cell(int64_t before, int64_t after) {
  if (before == after) return Html(R"(<td class="number quiet">same</td>)");
  if (before == 0) return Html(R"(<td class="number">new</td>)");
  const double percent = 100.0 * static_cast<double>(after - before) / static_cast<double>(before);
  if (std::abs(percent) < 0.5) return Html(R"(<td class="number quiet">≈ same</td>)");
  if (percent > 0) return Html(R"(<td class="number">+{:.0f}%</td>)", percent);
  // Rounding must not make "all" of "nearly all".
  return Html(R"(<td class="number good">−{:.0f}%</td>)", after == 0 ? 100 : std::min(-percent, 99.0));
}

Html metric_row(std::string_view label, const SymbolicCount& before, const SymbolicCount& after) {
  const auto cell = [](const SymbolicCount& count) {
    return Html(R"(<td class="{}">{}</td>)", count.is_number() ? "number" : "formula", count);
  };
  const bool compares = before.is_number() && after.is_number();
  return Html("<tr><th>{}</th>{}{}{}</tr>\n", label, cell(before), cell(after),
              compares ? change_cell(before.counted().value(), after.counted().value()) : Html("<td></td>"));
}

Html metric_table(const ModelStatistics& before, const ModelStatistics& after) {
  Html rows =
      metric_row("operators", SymbolicCount(total_of(before.operators)), SymbolicCount(total_of(after.operators)));
  rows += metric_row("transposes", SymbolicCount(before.count_of(Op::Transpose)),
                     SymbolicCount(after.count_of(Op::Transpose)));
  for (const Metric& metric : all_metrics) rows += metric_row(metric.label, before.*metric.count, after.*metric.count);
  return table(Html(R"(<th></th><th class="number">before</th><th class="number">after</th><th></th>)"), rows);
}

/// Bars that grow from each operator's name: to the left before, and to the right after.
Html operator_bars(OperatorCounts before, OperatorCounts after) {
  constexpr size_t max_rows = 24;
  constexpr double widest_percent = 75;
  for (const auto& [name, count] : after) before.try_emplace(name);
  std::vector<std::pair<int64_t, std::string>> order;
  for (const auto& [name, count] : before) order.emplace_back(-std::max(count, after[name]), name);
  std::ranges::sort(order);
  const auto bar = [&](int64_t count) {
    const double percent = widest_percent * static_cast<double>(count) / static_cast<double>(-order[0].first);
    return count == 0 ? Html(R"(<span class="quiet">0</span>)")
                      : Html(R"(<i style="width:{:.1f}%"></i>{})", percent, with_commas(count));
  };
  std::vector<Html> rows{Html(R"(<div class="bars quiet"><div>before</div><div></div><div>after</div></div>)")};
  for (const auto& [weight, name] : order) {
    rows.push_back(Html("<div class=\"bars {}\"><div>{}</div><code>{}</code><div>{}</div></div>\n", colour_of(name),
                        bar(before[name]), name, bar(after[name])));
  }
  return first_of(rows, max_rows);
}

Html port_list(const Graph& graph) {
  constexpr size_t max_ports = 8;
  std::vector<Html> ports;
  const auto add = [&](std::string_view direction, const std::string& name, const Type& type) {
    ports.push_back(
        Html(R"(<p class="port"><span class="quiet">{}</span> <code>{}</code> <code class="quiet">{}</code></p>)",
             direction, name, type));
  };
  for (const Value* input : graph.inputs()) add("in", input->name, input->type);
  for (const auto& [name, value] : graph.outputs()) add("out", name, value->type);
  return first_of(ports, max_ports);
}

Html outline_of(const Graph& graph) {
  constexpr size_t max_operators = 100, max_stretches = 16;
  std::vector<std::string> names;
  for (const Node* node : graph.nodes()) names.push_back(op_name(*node));
  std::vector<Html> stretches;
  for (const auto& [first, length, times] : repeats_in(names)) {
    std::vector<Html> chips;
    for (const std::string& name : std::span(names).subspan(first, length)) {
      chips.push_back(Html(R"(<code class="chip {}">{}</code> )", colour_of(name), name));
    }
    const Html body = first_of(chips, max_operators);
    stretches.push_back(times == 1 ? Html("<div class=\"stretch\">{}</div>\n", body)
                                   : Html("<div class=\"stretch layer\"><b>{} ×</b> {}</div>\n", times, body));
  }
  return first_of(stretches, max_stretches);
}

}  // namespace

Html side_by_side(const Html& before, const Html& after) {
  return Html("<div class=\"sides\"><div><h4>before</h4>{}</div><div><h4>after</h4>{}</div></div>\n", before, after);
}

Html compared_statistics(const Model& before, const Model& after) {
  const ModelStatistics old_statistics = statistics_of(before), new_statistics = statistics_of(after);
  return Html("{}<h3>Inputs and outputs</h3>{}<h3>Operators</h3>{}", metric_table(old_statistics, new_statistics),
              side_by_side(port_list(before.main()), port_list(after.main())),
              operator_bars(old_statistics.operators, new_statistics.operators));
}

Html compared_outlines(const Model& before, const Model& after) {
  return side_by_side(outline_of(before.main()), outline_of(after.main()));
}

}  // namespace circlet

#include <fmt/ranges.h>

#include "ir/text/printer.h"
#include "report/text.h"

namespace circlet {
namespace {

/// The most frequent first.
std::string operator_lines(const OperatorCounts& counts) {
  std::vector<std::pair<int64_t, std::string>> rows;
  for (const auto& [name, count] : counts) rows.emplace_back(-count, name);
  std::ranges::sort(rows);
  std::string lines;
  for (const auto& [negated, name] : rows) lines += fmt::format("{:>9}  {}\n", with_commas(-negated), name_text(name));
  return lines;
}

}  // namespace

std::string ports_text(std::string_view direction, const std::vector<driver::Inspection::Port>& ports, size_t most) {
  std::string lines;
  for (const auto& [name, type] : std::span(ports).first(std::min(most, ports.size())))
    lines += fmt::format("{:<7}{}  {}\n", direction, quote(name), type);
  return ports.size() > most ? fmt::format("{}{:<7}and {} more\n", lines, direction, ports.size() - most) : lines;
}

std::string inspection_text(const driver::Inspection& inspection) {
  const ModelStatistics& statistics = inspection.statistics;
  std::string text = ports_text("input", inspection.inputs) + ports_text("output", inspection.outputs) + '\n';
  for (const Metric& metric : all_metrics) text += fmt::format("{:<27}{}\n", metric.label, statistics.*metric.count);
  if (statistics.has_quantized_work())
    text += fmt::format("{:<27}{}\n", "multiply-adds by type", shares_text(statistics.multiply_add_shares));
  if (inspection.cycles) text += cycles_text(*inspection.cycles);
  text += fmt::format("\noperators: {}{}\n{}", with_commas(total_of(statistics.operators)),
                      inspection.graphs > 1 ? fmt::format(" in {} graphs", inspection.graphs) : "",
                      operator_lines(statistics.operators));
  text += inspection.norms.empty() ? "\nnorms: none\n" : "\nnorms:\n";
  for (const auto& [kind, form, count] : inspection.norms) {
    text += fmt::format("{:>9}  {} as {}\n", with_commas(count), kind, form);
  }
  return text;
}

std::string listing_text(const CircleListing& listing, const driver::InspectOptions& options) {
  std::string operators, weights, versions, types, constants, shapes;
  const auto add = [](std::string& list, bool is_wanted, const std::string& line) {
    const std::string escaped = is_wanted ? quote(line) : "";
    if (is_wanted) list += escaped.substr(1, escaped.size() - 2) + '\n';
  };
  std::map<std::string, int32_t> max_versions;
  for (const auto& [name, version, weights_source] : listing.operators) {
    add(operators, options.operators, name);
    add(weights, options.conv2d_weight && !weights_source.empty(), fmt::format("{},{}", name, weights_source));
    max_versions[name] = std::max(max_versions[name], version);
  }
  for (const auto& [name, version] : max_versions)
    add(versions, options.op_version, fmt::format("{},{}", name, version));
  for (const auto& [name, type, shape, is_constant] : listing.tensors) {
    add(types, options.tensor_dtype, fmt::format("{} {}", name, type));
    add(constants, options.constants && is_constant, name);
    add(shapes, options.tensor_shape, fmt::format("{} {}", name, shape));
  }
  return operators + weights + versions + types + constants + shapes;
}

std::string check_text(const std::string& target, const std::vector<std::string>& blockers) {
  if (blockers.empty()) return fmt::format("target {} takes all of it\n", target);
  return fmt::format("{}\ntarget {} cannot run it: {} found\n", fmt::join(blockers, "\n"), target, blockers.size());
}

}  // namespace circlet

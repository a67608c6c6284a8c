#include <fmt/ranges.h>

#include <cmath>
#include <ranges>

#include "ir/text/printer.h"
#include "report/text.h"

namespace circlet {
namespace {

std::string size_text(uint64_t bytes) {
  const auto number = static_cast<double>(bytes);
  return number < 1e6 ? fmt::format("{:.1f} kB", number / 1e3) : fmt::format("{:.1f} MB", number / 1e6);
}

std::string samples_text(int64_t found, int64_t judged) {
  if (judged < found) return fmt::format("found {} samples, and judged on {} that set no range:\n", found, judged);
  return fmt::format("found {} sample{}, too few to hold any out, so judging on {} proves little:\n", found,
                     found == 1 ? "" : "s", found == 1 ? "that 1" : fmt::format("the same {}", found));
}

std::string closing_table(const driver::CompileResult& result) {
  const auto counted = [](const Model& model) {
    return ModelStatistics{.operators = operator_counts(model), .transposed_bytes = transposed_bytes(model)};
  };
  const ModelStatistics before = counted(result.source), after = counted(result.laid_out());
  std::string text;
  const auto row = [&](std::string_view label, const auto& left, const auto& right) {
    text += fmt::format("{:<17}{:>12}{:>12}\n", label, left, right);
  };
  const auto brief = [](const SymbolicCount& count) {
    return count.is_number() ? to_string(count.counted()) : "dynamic";
  };
  row("", "before", "after");
  row("operators", total_of(before.operators), total_of(after.operators));
  row("transposes", before.count_of(Op::Transpose), after.count_of(Op::Transpose));
  row("bytes transposed", brief(before.transposed_bytes), brief(after.transposed_bytes));
  row("file size", size_text(result.source_bytes), size_text(result.result_bytes));
  row("norms found", "", std::ranges::count(result.remarks, Remark::Kind::NormLowered, &Remark::kind));
  row("time", "", fmt::format("{:.2f} s", result.seconds));
  const ModelStatistics work = statistics_of(result.model);
  if (result.pipeline.quantize) {
    constexpr size_t most_ports = 8;
    text += ports_text("input", driver::described_ports(result.model.main(), PortKind::Input), most_ports) +
            ports_text("output", driver::described_ports(result.model.main(), PortKind::Output), most_ports) +
            fmt::format("peak bytes of activations: {}\n", work.peak_activation_bytes);
  }
  if (work.has_quantized_work()) text += fmt::format("multiply-adds: {}\n", shares_text(work.multiply_add_shares));
  if (result.cycles) text += cycles_text(*result.cycles);
  if (const auto& error = result.quantization_error)
    text += samples_text(result.sample_count, error->samples) + quantization_error_text(*error);
  if (result.verification) text += "verify: " + value_test_outcome(*result.verification);
  return text;
}

std::string notes_on_custom_operators(const Model& model) {
  std::string text;
  for (const auto& [name, count] : operator_counts(model)) {
    if (!has(op_named(name).value_or(Op::Opaque), Trait::Custom)) continue;
    text += fmt::format("note: stock runtimes need a further lowering of {} CUSTOM \"{}\": run circle2circle with {}\n",
                        count, name, name == "LayerNorm" ? "--ln_to_instnorm or a --target" : "a --target");
  }
  return text;
}

}  // namespace

std::string cycles_text(const CycleEstimate& estimate) {
  constexpr size_t dearest = 4;
  std::vector<std::string> shares;
  for (const auto& [name, cycles] : estimate.operators | std::views::take(dearest))
    shares.push_back(fmt::format("{:.0f} % {}", 100 * cycles / estimate.total, name_text(name)));
  return fmt::format("estimated cycles on {}: {} ({})\n", name_text(estimate.accelerator),
                     with_commas(std::llround(estimate.total)), fmt::join(shares, ", "));
}

std::string remarks_text(const Remarks& remarks) {
  std::string text;
  for (const Remark& remark : remarks) {
    std::vector<std::string> sources(remark.origins.size());
    std::ranges::transform(remark.origins, sources.begin(), quote);
    text += fmt::format("{}{}\n    from {}\n", remark.kind == Remark::Kind::Declined ? "declined " : "", remark.text,
                        fmt::join(sources, ", "));
  }
  return text;
}

std::string compile_text(const driver::CompileResult& result, const driver::CompileOptions& options) {
  return (options.explain ? remarks_text(result.remarks) : "") + closing_table(result) +
         (options.mute_warnings || result.format == Format::Onnx ? "" : notes_on_custom_operators(result.model));
}

}  // namespace circlet

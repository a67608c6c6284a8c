#include "tools/compile_flags.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <fstream>

#include "passes/layout/layout.h"
#include "tools/census.h"
#include "tools/report/compile_page.h"

namespace circlet {
namespace {

std::string explanation_of(const Journal& journal) {
  std::string text;
  for (const Note& note : journal) {
    std::vector<std::string> sources(note.origins.size());
    std::ranges::transform(note.origins, sources.begin(), quote);
    text += fmt::format("{}{}\n    from {}\n", note.topic == Note::Topic::Declined ? "declined " : "", note.text,
                        fmt::join(sources, ", "));
  }
  return text;
}

std::string closing_table(const Compilation& compilation, double seconds) {
  const Census before = census_of(compilation.source), after = census_of(compilation.model);
  std::string text;
  const auto row = [&](std::string_view label, const auto& left, const auto& right) {
    text += fmt::format("{:<17}{:>12}{:>12}\n", label, left, right);
  };
  const auto brief = [](const Count& count) { return count.is_number() ? to_string(count.counted()) : "open"; };
  row("", "before", "after");
  row("operators", total_of(before.operators), total_of(after.operators));
  row("transposes", before.count_of(Op::Transpose), after.count_of(Op::Transpose));
  row("bytes transposed", brief(before.transposed_bytes), brief(after.transposed_bytes));
  row("norms found", "", std::ranges::count(compilation.journal, Note::Topic::Norm, &Note::topic));
  row("time", "", fmt::format("{:.2f} s", seconds));
  if (!compilation.verification.empty()) text += "verify: " + compilation.verification;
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

CompileFlags::CompileFlags(CommandLine& line) : one_(line, options_) {
  line.option("--target", options_.target, "Do everything for a destination: one, onert or npu");
  import_.emplace(line);
  for (const Flag& flag : all_flags()) {
    line.flag(fmt::format("--{}", flag.name), options_.*flag.member, std::string(flag.help),
              flag.is_common ? CommandLine::Shown::Always : CommandLine::Shown::OnRequest);
  }
  line.flag("--nchw_to_nhwc_input_shape", options_.nchw_to_nhwc_input_shape,
            "Make the inputs of rank 4 channels-last, or with =a,b those named");
  line.flag("--nchw_to_nhwc_output_shape", options_.nchw_to_nhwc_output_shape, "The same for outputs");
  line.flag("--verify", verify_, "Write only if the values held, and otherwise name the pass at fault");
  line.flag("--explain", explain_, "Say what each norm became, what was declined, and what holds each Transpose");
  report_.add_option(line);
}

std::string CompileFlags::run(const ModelSource& source, Format format, const Notify& notify,
                              const std::function<void(const Model&)>& store) const {
  as_usage([&] { check(options_); });
  report_.require_writable({source.name});
  const auto start = std::chrono::steady_clock::now();
  ImportOptions reading = import_->parsed();
  reading.notify = one_.mutes_warnings() ? ImportOptions().notify : notify;
  const Compilation compilation = compile(source, format, options_, reading, one_.watcher(), verify_);
  store(one_.as_stored(compilation.model.clone()));
  if (report_.is_wanted()) report_.write(compile_page(compilation, format, source.name));
  std::string text;
  if (explain_) text += explanation_of(joined(compilation.journal, explain_transposes(compilation.model)));
  text += closing_table(compilation, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  if (!one_.mutes_warnings()) text += notes_on_custom_operators(compilation.model);
  return text;
}

void require_replaceable(const std::string& output) {
  std::array<char, 8> start{};
  // Opening a pipe would wait for a writer.
  if (std::error_code error; std::filesystem::is_regular_file(output, error)) {
    std::ifstream(output, std::ios::binary).read(start.data(), start.size());
  }
  require(!looks_like(std::as_bytes(std::span(start)), Format::Onnx),
          "{}: it is an ONNX model, and would be overwritten: are the arguments swapped?", output);
}

}  // namespace circlet

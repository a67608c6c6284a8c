#include "tools/compile_command.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <fstream>

#include "passes/layout/layout.h"
#include "tools/import_flags.h"
#include "tools/one_options.h"

namespace circlet {
namespace {

/// A Circle file never takes the place of an ONNX model, which may be its owner's only copy.
void require_replaceable(const std::string& output) {
  std::array<char, 8> start{};
  // Opening a pipe would wait for a writer.
  if (std::error_code error; std::filesystem::is_regular_file(output, error)) {
    std::ifstream(output, std::ios::binary).read(start.data(), start.size());
  }
  require(!looks_like(std::as_bytes(std::span(start)), Format::Onnx),
          "{}: it is an ONNX model, and would be overwritten: are the arguments swapped?", output);
}

void print_explanation(const Journal& journal) {
  for (const Note& note : journal) {
    std::vector<std::string> sources(note.origins.size());
    std::ranges::transform(note.origins, sources.begin(), quote);
    fmt::print("{}{}\n    from {}\n", note.topic == Note::Topic::Declined ? "declined " : "", note.text,
               fmt::join(sources, ", "));
  }
}

void print_summary(const Compilation& compilation, double seconds) {
  const Census &before = compilation.before, after = census_of(compilation.model);
  const auto row = [](std::string_view label, const auto& left, const auto& right) {
    fmt::print("{:<17}{:>12}{:>12}\n", label, left, right);
  };
  row("", "before", "after");
  row("operators", before.operators, after.operators);
  row("transposes", before.transposes, after.transposes);
  row("bytes transposed", before.transposed_bytes, after.transposed_bytes);
  row("norms found", "", std::ranges::count(compilation.journal, Note::Topic::Norm, &Note::topic));
  row("time", "", fmt::format("{:.2f} s", seconds));
  if (!compilation.verification.empty()) fmt::print("verify: {}", compilation.verification);
}

void print_notes(const Model& model) {
  for (const auto& [name, count] : census_of(model).custom_operators) {
    fmt::print("note: stock runtimes need a further lowering of {} CUSTOM \"{}\": run circle2circle with {}\n", count,
               name, name == "LayerNorm" ? "--ln_to_instnorm or a --target" : "a --target");
  }
}

}  // namespace

int run_compile_command(int argc, const char* const* argv, Format format) {
  const bool from_onnx = format == Format::Onnx;
  CommandLine line(from_onnx ? "onnx2circle" : "circle2circle",
                   from_onnx ? "Converts an ONNX model to Circle. With no flag it cleans up as --O1 does."
                             : "Rewrites a Circle model. With no flag it changes nothing.");
  std::string input, output;
  Options options;
  bool explain = false, verify = false;
  line.argument("input", input, from_onnx ? "The ONNX file to read" : "The Circle file to read");
  line.argument("output", output, "The Circle file to write");
  line.option("--target", options.target, "Do everything for a destination: one, onert or npu");
  ImportFlags import(line);
  for (const Flag& flag : all_flags()) {
    line.flag(fmt::format("--{}", flag.name), options.*flag.member, std::string(flag.help),
              flag.is_common ? CommandLine::Shown::Always : CommandLine::Shown::OnRequest);
  }
  line.flag("--nchw_to_nhwc_input_shape", options.nchw_to_nhwc_input_shape,
            "Make the inputs of rank 4 channels-last, or with =a,b those named");
  line.flag("--nchw_to_nhwc_output_shape", options.nchw_to_nhwc_output_shape, "The same for outputs");
  line.flag("--verify", verify, "Write only if the values held, and otherwise name the pass at fault");
  line.flag("--explain", explain, "Say what each norm became, what was declined, and what holds each Transpose");
  OneOptions one(line, options);

  return line.run(argc, argv, [&] {
    try {
      check(options);
    } catch (const Error& error) {
      throw UsageError(error.what());
    }
    require_replaceable(output);
    const auto start = std::chrono::steady_clock::now();
    ImportOptions reading = import.parsed();
    if (one.mutes_warnings()) reading.notify = [](const std::string&) {};
    const Compilation compilation = compile(input, format, options, reading, one.watcher(), verify);
    one.write(compilation.model.clone(), output);
    if (explain) print_explanation(joined(compilation.journal, explain_transposes(compilation.model)));
    print_summary(compilation, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    if (!one.mutes_warnings()) print_notes(compilation.model);
    return 0;
  });
}

}  // namespace circlet


#include "report/commands.h"
#include "report/text.h"
#include "tools/command_line.h"
#include "tools/signals.h"

namespace circlet {

int run_compile_command(int argc, const char* const* argv, Format format) {
  const bool from_onnx = format == Format::Onnx;
  driver::CompileRequest request{.format = format, .output = ""};
  const CommandLine line{
      .program = from_onnx ? "onnx2circle" : "circle2circle",
      .description = from_onnx ? "Converts an ONNX model to Circle. With no flag it optimizes as --O1 does."
                               : "Rewrites a Circle model. With no flag it optimizes nothing.",
      .arguments = {{"input", &request.source.name,
                     from_onnx ? "The ONNX file to read" : "The Circle or TFLite file to read"},
                    {"output", &*request.output,
                     "The file to write: Circle, TFLite or ONNX, if its name ends in .circle, .tflite or .onnx"}},
      .options = option_table(request.options)};
  return line.run(argc, argv, [&](const Host& host) {
    std::FILE* const stream = result_stream({*request.output, request.options.report});
    const auto compile = [&] {
      const BrokenPipesIgnored until_written;
      return compile_and_report(request, host);
    };
    // Freeing a large graph would take a fifth of the time, and the process is about to end.
    static const auto* const result = new driver::CompileResult(compile());
    print_result(compile_text(*result, request.options), stream);
    return 0;
  });
}

}  // namespace circlet

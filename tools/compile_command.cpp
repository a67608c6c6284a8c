#include "tools/compile_command.h"

#include "backend/write.h"
#include "tools/compile_flags.h"

namespace circlet {

int run_compile_command(int argc, const char* const* argv, Format format) {
  const bool from_onnx = format == Format::Onnx;
  CommandLine line(from_onnx ? "onnx2circle" : "circle2circle",
                   from_onnx ? "Converts an ONNX model to Circle. With no flag it cleans up as --O1 does."
                             : "Rewrites a Circle model. With no flag it changes nothing.");
  std::string input, output;
  line.argument("input", input, from_onnx ? "The ONNX file to read" : "The Circle file to read");
  line.argument("output", output, "The Circle file to write");
  CompileFlags flags(line);

  const auto store = [&](const Model& model) {
    flags.saves_ops() ? write_operator_list(model, output) : write_circle(model, output);
  };
  return line.run(argc, argv, [&] {
    require_replaceable(output);
    flags.report().require_apart_from(output);
    fmt::print("{}", flags.run(input, format, printing_notices().notify, store));
    return 0;
  });
}

}  // namespace circlet

#include "tools/compile_command.h"

#include <csignal>

#include "backend/write.h"
#include "tools/compile_flags.h"

namespace circlet {
namespace {

/// While it lives, a reader of our messages that stops early, such as `head`, does not end the program.
class BrokenPipesIgnored {
 public:
  ~BrokenPipesIgnored() { std::signal(SIGPIPE, earlier_); }

 private:
  void (*earlier_)(int) = std::signal(SIGPIPE, SIG_IGN);
};

}  // namespace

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
  const auto convert = [&] {
    const BrokenPipesIgnored until_written;
    return flags.run(input, format, printing_notices().notify, store);
  };
  return line.run(argc, argv, [&] {
    require_replaceable(output);
    flags.report().require_apart_from(output);
    fmt::print("{}", convert());
    return 0;
  });
}

}  // namespace circlet

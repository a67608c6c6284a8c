#include "driver/opt.h"
#include "ir/text/printer.h"
#include "passes/registry.h"
#include "report/text.h"
#include "tools/command_line.h"

int main(int argc, char** argv) {
  using namespace circlet;
  std::string path;
  driver::OptOptions options;
  const CommandLine line{
      .program = "circlet-opt",
      .description = "Runs passes and prints the IR. Without --passes it runs the pipeline that the flags ask for.",
      .arguments = {{"FILE", &path, "The text IR, an ONNX model or a Circle model", false}},
      .options = option_table(options)};
  return line.run(argc, argv, [&](const Host& host) {
    if (options.list_passes) {
      for (const PassInfo& pass : registered_passes()) print_result(fmt::format("{:<26}{}\n", pass.name, pass.summary));
      return 0;
    }
    require<UsageError>(!path.empty(), "FILE is required");
    const auto [model, remarks] = driver::opt(path, options, host);
    if (options.explain) fmt::print(stderr, "{}", remarks_text(remarks));
    print_result(to_text(model, options.print_constants ? TextStyle::Complete : TextStyle::Named));
    return 0;
  });
}

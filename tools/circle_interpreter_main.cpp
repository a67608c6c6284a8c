#include "report/text.h"
#include "tools/command_line.h"

int main(int argc, char** argv) {
  using namespace circlet;
  driver::RunRequest request;
  const CommandLine line{.program = "circle-interpreter",
                         .description = "Runs a Circle or ONNX model on tensors in files.",
                         .arguments = {{"MODEL", &request.model.name, "A .circle or .onnx file"},
                                       {"IN", &request.inputs,
                                        "Reads IN0.npy, IN1.npy, ... or raw IN0, IN1, ...; x.npy means itself, or "
                                        "x0.npy, ... A picture, a sound or a folder is read as for --calibration"},
                                       {"OUT", &request.outputs,
                                        "Writes OUT0, OUT1, ... in the same way, as .npy files if an input was one"}},
                         .options = option_table(request.options),
                         .usage_status = 1};
  return line.run(argc, argv, [&](const Host& host) {
    print_result(run_text(driver::run(request, host), request.options));
    return 0;
  });
}

#include <algorithm>
#include <charconv>
#include <chrono>

#include "frontend/read.h"
#include "tools/import_flags.h"
#include "tools/numbered_files.h"
#include "tools/profile.h"
#include "tools/run_flags.h"

namespace circlet {
namespace {

struct InterpreterArguments {
  std::string model, in, out, input_shapes, repeat;
  RunFlags flags;
  bool profile = false;
};

/// Runs the model `count` times, prints how long that took, and returns the last results.
std::vector<Tensor> run_timed(const std::function<std::vector<Tensor>()>& run, int64_t count) {
  std::vector<Tensor> outputs;
  std::vector<double> times;
  for (int64_t i = 0; i < count; ++i) {
    outputs.clear();
    const auto start = std::chrono::steady_clock::now();
    outputs = run();
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  fmt::print("{} runs: median {:.4f} ms, fastest {:.4f} ms\n", count, (times[(count - 1) / 2] + times[count / 2]) / 2,
             times[0]);
  return outputs;
}

int interpret(const InterpreterArguments& arguments) {
  arguments.flags.check();
  int64_t runs = 0;
  const std::string& repeat = arguments.repeat;
  const char* const end = std::from_chars(repeat.data(), repeat.data() + repeat.size(), runs).ptr;
  require<UsageError>(repeat.empty() || (runs > 0 && *end == '\0'), "--repeat takes a positive count");
  const InputShapes shapes = parse_input_shapes(arguments.input_shapes);

  Model model = read_model(arguments.model, printing_notices());
  Interpreter interpreter = in_context(arguments.model, [&] { return arguments.flags.interpreter_for(model); });
  const NumberedInputs inputs = read_numbered_inputs(model.main(), arguments.in, shapes);
  Profile profile;
  const auto run = [&] { return interpreter.run(inputs.tensors, arguments.profile ? profile.next_run() : nullptr); };
  const std::vector<Tensor> outputs =
      in_context(arguments.model, [&] { return runs > 0 ? run_timed(run, runs) : run(); });
  write_numbered_outputs(outputs, arguments.out, inputs.any_npy);
  if (arguments.profile) fmt::print("{}", profile.text());
  return 0;
}

}  // namespace
}  // namespace circlet

int main(int argc, char** argv) {
  circlet::InterpreterArguments arguments;
  circlet::CommandLine line("circle-interpreter", "Runs a Circle or ONNX model on tensors in files.");
  line.argument("MODEL", arguments.model, "A .circle or .onnx file");
  line.argument("IN", arguments.in,
                "Reads IN0.npy, IN1.npy, ... or raw IN0, IN1, ...; x.npy means itself, or x0.npy, ...");
  line.argument("OUT", arguments.out, "Writes OUT0, OUT1, ... in the same way, as .npy files if an input was one");
  line.option("--threads", arguments.flags.threads, "How many threads to use");
  line.option("--repeat", arguments.repeat, "Run this many times after one set-up, and print the median time");
  line.flag("--profile", arguments.profile, "Print the time of each kind of operator, and the slowest nodes");
  line.flag("--no-fuse", arguments.flags.no_fuse, "Run each operator as it is written");
  line.flag("--reference", arguments.flags.reference, "The same, with the plain kernels instead of the fast ones");
  line.option("--input_shapes", arguments.input_shapes,
              "The sizes of raw inputs that the model leaves open: a[1,3],b[2]");
  return line.run(argc, argv, [&] { return circlet::interpret(arguments); });
}

#include <cmath>
#include <thread>

#include "tools/import_flags.h"
#include "tools/value_test.h"

int main(int argc, char** argv) {
  using namespace circlet;
  ValueTestFiles files;
  CompareOptions options{.threads = static_cast<int>(std::max(1U, std::thread::hardware_concurrency()))};
  Tolerance& tolerance = options.tolerance;

  CommandLine command("value-test",
                      "Checks that two models compute the same, or that one gives stored outputs.\n"
                      "Exits with 0 if they are equal, 1 if they differ, and 2 if they could not be compared.");
  command.argument("A", files.first, "An ONNX or Circle model");
  command.argument("B", files.second, "The model that must equal it", false);
  command.option("--data", files.data, "A folder of ONNX test data: the inputs, and without B the outputs");
  command.option("--seed", options.seed, "The seed of the generated inputs");
  command.option("--runs", options.runs, "How many inputs to generate");
  command.option("--rtol", tolerance.relative, "The tolerance, as a fraction of each output's range");
  command.option("--atol", tolerance.absolute, "An absolute error that is tolerated on top");
  ImportFlags import(command);

  const auto work = [&] {
    files.import = import.parsed();
    require<UsageError>(!files.second.empty() || !files.data.empty(), "give a second model, or --data");
    require<UsageError>(options.runs > 0, "--runs must be at least 1");
    for (const double bound : {tolerance.relative, tolerance.absolute}) {
      require<UsageError>(std::isfinite(bound) && bound >= 0, "--rtol and --atol must be finite and not negative");
    }
    const Comparison comparison = value_test(files, options);
    fmt::print("{}", value_test_report(comparison));
    return static_cast<int>(comparison.outcome());
  };
  return command.run(argc, argv, work, static_cast<int>(Outcome::Undecided));
}

#include <cmath>
#include <map>

#include "tools/import_flags.h"
#include "tools/value_test.h"
#include "tools/value_test_report.h"

int main(int argc, char** argv) {
  using namespace circlet;
  ValueTestFiles files;
  CompareOptions options{.threads = all_cores()};
  Tolerance& tolerance = options.tolerance;
  std::string save;
  bool json = false;
  std::map<std::string_view, bool> prints;

  CommandLine command("value-test",
                      "Checks that two models compute the same, or that one gives stored outputs.\n"
                      "Exits with 0 if they are equal, 1 if they differ, and 2 if they could not be compared.");
  command.argument("A", files.first, "An ONNX or Circle model");
  command.argument("B", files.second, "The model that must equal it", false);
  command.option("--data", files.data, "The inputs: a folder, an .npy, .pb, HDF5 or raw file, or a prefix");
  command.option("--expected", files.expected, "Without B, the outputs, unless --data is a folder that has them");
  command.option("--seed", options.seed, "The seed of the generated inputs");
  command.option("--runs", options.runs, "How many inputs to generate");
  command.option("--rtol", tolerance.relative, "The tolerance, as a fraction of each output's range");
  command.option("--atol", tolerance.absolute, "An absolute error that is tolerated on top");
  command.option("--save", save, "A folder for the input that shows a difference, and both models cut down to it");
  command.flag("--json", json, "Print the report as JSON");
  for (const Score& score : all_scores()) {
    command.flag(fmt::format("--print_{}", score.key), prints[score.key],
                 fmt::format("{} of each output, over all inputs", score.title), CommandLine::Shown::OnRequest);
  }
  ImportFlags import(command);

  const auto work = [&] {
    files.import = import.parsed();
    require<UsageError>(!files.second.empty() || !files.data.empty(), "give a second model, or --data");
    require<UsageError>(files.expected.empty() || files.second.empty(), "give a second model or --expected, not both");
    require<UsageError>(options.runs > 0, "--runs must be at least 1");
    for (const double bound : {tolerance.relative, tolerance.absolute}) {
      require<UsageError>(std::isfinite(bound) && bound >= 0, "--rtol and --atol must be finite and not negative");
    }
    for (const Score& score : all_scores()) {
      if (prints[score.key]) options.scores.push_back(score);
    }
    const Examination examination = value_test(files, options);
    fmt::print("{}", (json ? value_test_json : value_test_report)(examination, options.scores));
    if (!save.empty()) save_fault(examination, save);
    return static_cast<int>(examination.outcome());
  };
  return command.run(argc, argv, work, static_cast<int>(Outcome::Undecided));
}

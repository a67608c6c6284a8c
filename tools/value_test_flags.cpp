#include "tools/value_test_flags.h"

#include <cmath>

#include "tools/report/value_test_page.h"
#include "tools/value_test_report.h"

namespace circlet {

ValueTestFlags::ValueTestFlags(CommandLine& line) {
  line.option("--data", data_, "The inputs: a folder, an .npy, .pb, HDF5 or raw file, or a prefix");
  line.option("--expected", expected_, "Without B, the outputs, unless --data is a folder that has them");
  line.option("--seed", options_.seed, "The seed of the generated inputs");
  line.option("--runs", options_.runs, "How many inputs to generate");
  line.option("--rtol", options_.tolerance.relative, "The tolerance, as a fraction of each output's range");
  line.option("--atol", options_.tolerance.absolute, "An absolute error that is tolerated on top");
  line.option("--save", save_, "A folder for the input that shows a difference, and both models cut down to it");
  line.flag("--json", json_, "Print the report as JSON");
  report_.add_option(line);
  for (const Score& score : all_scores()) {
    line.flag(fmt::format("--print_{}", score.key), prints_[score.key],
              fmt::format("{} of each output, over all inputs", score.title), CommandLine::Shown::OnRequest);
  }
  import_.emplace(line);
}

CompareOptions ValueTestFlags::checked_options() const {
  CompareOptions options = options_;
  require<UsageError>(options.runs > 0, "--runs must be at least 1");
  for (const double bound : {options.tolerance.relative, options.tolerance.absolute}) {
    require<UsageError>(std::isfinite(bound) && bound >= 0, "--rtol and --atol must be finite and not negative");
  }
  for (const Score& score : all_scores()) {
    if (prints_.at(score.key)) options.scores.push_back(score);
  }
  return options;
}

Examination ValueTestFlags::examined(const ValueTestFiles& files, const CompareOptions& options) const {
  try {
    return value_test(files, options, report_.is_wanted());
  } catch (const Error& error) {
    if (report_.is_wanted()) report_.write(value_test_page(files, error));
    throw;
  }
}

void ValueTestFlags::run(const ModelSource& first, const ModelSource& second, const Notify& notify,
                         const std::function<void(const Result&)>& show) const {
  ValueTestFiles files{first, second, data_, expected_, import_->parsed()};
  files.import.notify = notify;
  require<UsageError>(!second.name.empty() || !data_.empty(), "give a second model, or --data");
  require<UsageError>(expected_.empty() || second.name.empty(), "give a second model or --expected, not both");
  const CompareOptions options = checked_options();
  report_.require_writable({first.name, second.name, data_, expected_});
  const Examination examination = examined(files, options);
  const std::string json = value_test_json(examination, options.scores);
  show({examination.outcome(), json_ ? json : value_test_report(examination, options.scores), json});
  if (report_.is_wanted()) report_.write(value_test_page(files, options, examination));
  if (!save_.empty()) save_fault(examination, save_);
}

}  // namespace circlet

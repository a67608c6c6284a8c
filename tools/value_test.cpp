#include "tools/value_test.h"

#include "backend/write.h"
#include "frontend/read.h"
#include "ir/channels_last.h"
#include "passes/optimize.h"
#include "tools/data_sets.h"

namespace circlet {
namespace {

Model read_in_source_layout(const ModelSource& source, const ImportOptions& import) {
  Model model = read_model(source, import);
  in_context(source.name, [&] { restore_source_layout(model); });
  return model;
}

/// With no option, the passes only lower what no file can hold.
void write_as_it_is(Model model, const std::string& path) {
  optimize(model, {});
  write_circle(model, path);
}

}  // namespace

Examination value_test(const ValueTestFiles& files, const CompareOptions& options, bool profiles) {
  const Model first = read_in_source_layout(files.first, files.import);
  std::vector<DataSet> data;
  if (!files.data.empty()) data = read_data_sets(first.main(), files.data, files.second.name.empty(), files.expected);
  if (files.second.name.empty()) return {compare_with_data({files.first.name, first}, data, options)};
  const Model second = read_in_source_layout(files.second, {.notify = files.import.notify});
  Examination examination = examine({files.first.name, first}, {files.second.name, second}, options, data);
  examination.locate(options);
  if (profiles)
    examination.profile = profile_errors(first, second, examination.comparison, examination.parting, options);
  return examination;
}

void save_fault(const Examination& examination, const std::string& folder) {
  if (const Trial* trial = examination.comparison.first_fault()) write_inputs(trial->inputs, folder + "/whole");
  if (!examination.fault) return;
  const std::optional<Parting>& parting = examination.parting;
  const Fault& fault = parting && parting->cut_down ? *parting->cut_down : *examination.fault;
  write_inputs(fault.trial().inputs, folder);
  write_as_it_is(fault.models.a.clone(), folder + "/a.circle");
  write_as_it_is(fault.models.b.clone(), folder + "/b.circle");
}

}  // namespace circlet

#include "driver/opt.h"

#include "frontend/read.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "passes/layout/layout.h"
#include "passes/pipelines.h"
#include "support/file_format.h"
#include "support/text.h"

namespace circlet::driver {
namespace {

Model read_text_or_model(const ModelSource& source, const Host& host) {
  const MappedFile file = in_context(source.name, [&] { return source.open(); });
  if (looks_like(file.bytes(), Format::Onnx) || looks_like_circle_or_tflite(file.bytes())) {
    return read_model(source, {.notify = host.notify});
  }
  const std::string_view text = as_text(file.bytes());
  if (text.find("{...}") != text.npos) host.notify("constants written as {...} are filled with seeded random numbers");
  Model model = in_context(source.name, [&] { return parse_model(text); });
  require(!model.main().outputs().empty(), "{}: it has no line `output NAME`", source.name);
  return model;
}

}  // namespace

Remarks opt(Model& model, const OptOptions& options, const Host& host) {
  PipelineOptions pipeline = options.pipeline;
  if (!options.calibration.empty()) pipeline.samples = samples_at(options.calibration, host);
  validate(pipeline);
  const PassObserver print = [&](const Phase& phase, const Pass& pass, const Model& now) {
    if (!options.print_after_all) return;
    const TextStyle style = options.print_constants ? TextStyle::Complete : TextStyle::Named;
    host.trace(fmt::format("// After {} (phase {})\n{}", pass.name, phase.name, to_text(now, style)));
  };
  const Remarks remarks =
      options.passes.empty() ? optimize(model, pipeline, print) : run_passes(model, options.passes, pipeline, print);
  return options.explain ? concatenated(remarks, explain_transposes(model)) : remarks;
}

OptResult opt(const ModelSource& source, const OptOptions& options, const Host& host) {
  const AnonymousDimScope scope;
  OptResult result{read_text_or_model(source, host), {}};
  result.remarks = in_context(source.name, [&] { return opt(result.model, options, host); });
  return result;
}

}  // namespace circlet::driver

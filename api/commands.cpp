// The functions that take the flags of a command line as a map, which they turn into the driver's structs.
#include "report/commands.h"

#include "api/arrays.h"
#include "api/model_state.h"
#include "backend/onnx/write_onnx.h"
#include "report/json.h"
#include "report/text.h"

namespace circlet::api {
namespace {

std::string text_of(const std::string& /*name*/, const auto& value) { return fmt::format("{}", value); }
std::string text_of(const std::string& name, const Goal& /*value*/) {
  fail<UsageError>("--{} takes no function", name);
}

bool is_left_out(const Options::mapped_type& value) {
  return std::holds_alternative<bool>(value) && !std::get<bool>(value);
}

void fill_in(const driver::OptionTable& table, const Options& options) {
  for (const auto& [name, value] : options) {
    const driver::Option& option = find_option(table, name);
    if (is_left_out(value)) continue;
    // In the words of the command line's parser.
    require<UsageError>(!std::holds_alternative<bool>(value) || option.is_switch(), "--{}: 1 required VALUE missing",
                        name);
    option.set(std::visit([&](const auto& held) { return text_of(name, held); }, value));
  }
}

/// It borrows bytes from `source`.
ModelSource file_of(const Source& source) {
  if (const auto* path = std::get_if<std::filesystem::path>(&source)) return path->string();
  if (const auto* model = std::get_if<Model>(&source)) return model->state().file;
  const auto bytes = std::get<std::span<const std::byte>>(source);
  return {"<bytes>", {{bytes.data(), [](const std::byte*) {}}, bytes.size()}};
}

/// The option "verbose" is the one way to make the library print: its lines are promised on standard error.
Host collecting(std::vector<std::string>& notices) {
  return {.notify = [&notices](const std::string& text) { notices.push_back(text); },
          .trace = [](const std::string& line) { std::fputs((line + "\n").c_str(), stderr); }};
}

bool holds(const Goal& goal, const MappedFile& file) {
  const Model candidate(std::make_shared<Model::State>(ModelSource("<candidate>", file)));
  try {
    return goal(candidate);
  } catch (...) {
    throw CallbackFailure{std::current_exception()};
  }
}

driver::CompileResult compile(driver::CompileRequest& request, Options options, const Samples* samples,
                              CompileLog& log) {
  if (const auto given = options.extract("goal"); given && !is_left_out(given.mapped())) {
    const Goal* goal = std::get_if<Goal>(&given.mapped());
    require<UsageError>(goal && *goal, "a goal is a function of a model");
    request.goal = std::bind_front(holds, *goal);
  }
  fill_in(option_table(request.options), options);
  const Host host = collecting(log.notices);
  if (samples) {
    require<UsageError>(request.options.calibration.empty(), "give samples or --calibration, not both");
    request.options.pipeline.samples = sample_source(*samples, (request.options.mute_warnings ? Host() : host).notify);
  }
  driver::CompileResult result = compile_and_report(request, host);
  log.text = compile_text(result, request.options);
  return result;
}

Model compiled(const ModelSource& source, Format format, const Options& options, const Samples* samples = nullptr) {
  driver::CompileRequest request{source, format};
  CompileLog log;
  const MappedFile bytes = *compile(request, options, samples, log).bytes;
  const char* const kind = looks_like(bytes.bytes(), Format::Onnx) ? "ONNX" : "Circle";
  const std::string name = format == Format::Onnx ? fmt::format("<{} from {}>", kind, source.name) : source.name;
  const auto state = std::make_shared<Model::State>(ModelSource(name, bytes));
  state->log = std::move(log);
  state->saves_ops = request.options.save_ops;
  return Model(state);
}

CompileLog compiled_to_file(const ModelSource& source, const std::filesystem::path& output, const Options& options,
                            const Samples* samples = nullptr) {
  driver::CompileRequest request{.source = source, .output = output};
  const MappedFile file = in_context(source.name, [&] { return source.open(); });
  if (looks_like_circle_or_tflite(file.bytes())) request.format = Format::Circle;
  CompileLog log;
  compile(request, options, samples, log);
  return log;
}

ValueTestResult compared(driver::ValueTestRequest request, const Options& options) {
  fill_in(option_table(request.options), options);
  ValueTestResult result;
  value_test_and_report(request, collecting(result.notices), [&](const driver::ValueTestResult& found) {
    result.json = value_test_json(found.report, found.scores);
    result.text = request.options.json ? result.json : value_test_text(found.report, found.scores);
    result.outcome = static_cast<ValueTestResult::Outcome>(found.report.outcome());
  });
  return result;
}

}  // namespace

CompileLog compile_file(const Source& source, const std::filesystem::path& output, const Options& options) {
  return at_the_boundary([&] { return compiled_to_file(file_of(source), output, options); });
}

CompileLog compile_file(const Source& source, const std::filesystem::path& output, const Options& options,
                        const Samples& calibration) {
  return at_the_boundary([&] { return compiled_to_file(file_of(source), output, options, &calibration); });
}

Model convert(const Source& onnx, const Options& options) {
  return at_the_boundary([&] { return compiled(file_of(onnx), Format::Onnx, options); });
}

Model convert(const Source& onnx, const Options& options, const Samples& calibration) {
  return at_the_boundary([&] { return compiled(file_of(onnx), Format::Onnx, options, &calibration); });
}

Model Model::optimize(const Options& options) const {
  return at_the_boundary([&] { return compiled(state_->file, state_->format(), options); });
}

Model Model::optimize(const Options& options, const Samples& calibration) const {
  return at_the_boundary([&] { return compiled(state_->file, state_->format(), options, &calibration); });
}

Model load(const Source& circle) {
  return at_the_boundary([&] {
    const ModelSource source = file_of(circle);
    const auto copy = in_context(source.name, [&] {
      const MappedFile file = source.open();
      if (!looks_like(file.bytes(), Format::Tflite) && !is_own_onnx(file.bytes()))
        require_format(file.bytes(), Format::Circle);
      const auto held = std::make_shared<Tensor>(Tensor::copy_of(DType::U8, {std::ssize(file.bytes())}, file.bytes()));
      return MappedFile({held, held->bytes().data()}, file.bytes().size());
    });
    return Model(std::make_shared<Model::State>(ModelSource(source.name, copy)));
  });
}

ValueTestResult value_test(const Source& a, const Source& b, const Options& options) {
  return at_the_boundary([&] { return compared({file_of(a), file_of(b)}, options); });
}

ValueTestResult value_test(const Source& model, const Options& options) {
  return at_the_boundary([&] { return compared({file_of(model)}, options); });
}

std::string version() { return CIRCLET_VERSION; }

}  // namespace circlet::api

// The functions that take the flags of a command line.
#include "api/model_state.h"
#include "backend/write.h"
#include "tools/compile_flags.h"
#include "tools/value_test_flags.h"

namespace circlet::api {
namespace {

void fill_in(CommandLine& line, const Options& options) {
  for (const auto& [name, value] : options) {
    if (const bool* is_given = std::get_if<bool>(&value)) {
      line.set(name, *is_given);
    } else {
      line.set(name, std::visit([](const auto& held) { return fmt::format("{}", held); }, value));
    }
  }
}

/// It borrows bytes from `source`.
ModelSource file_of(const Source& source) {
  if (const auto* path = std::get_if<std::filesystem::path>(&source)) return path->string();
  if (const auto* model = std::get_if<Model>(&source)) return model->state().file;
  const auto bytes = std::get<std::span<const std::byte>>(source);
  return {"<bytes>", {{bytes.data(), [](const std::byte*) {}}, bytes.size()}};
}

Notify collecting(std::vector<std::string>& notices) {
  return [&notices](const std::string& text) { notices.push_back(text); };
}

Model compiled(const ModelSource& source, Format format, const Options& options) {
  CommandLine line("circlet", "");
  CompileFlags flags(line);
  fill_in(line, options);
  const std::string name = format == Format::Onnx ? fmt::format("<Circle from {}>", source.name) : source.name;
  std::vector<std::string> notices;
  std::shared_ptr<Model::State> state;
  std::string log = flags.run(source, format, collecting(notices), [&](const circlet::Model& model) {
    state =
        std::make_shared<Model::State>(ModelSource(name, in_context(name, [&] { return circle_in_memory(model); })));
  });
  state->log = std::move(log);
  state->notices = std::move(notices);
  state->saves_ops = flags.saves_ops();
  return Model(state);
}

ValueTestResult compared(const ModelSource& a, const ModelSource& b, const Options& options) {
  CommandLine line("circlet", "");
  ValueTestFlags flags(line);
  fill_in(line, options);
  ValueTestResult result;
  flags.run(a, b, collecting(result.notices), [&](const ValueTestFlags::Result& found) {
    result.text = found.text;
    result.json = found.json;
    result.outcome = static_cast<ValueTestResult::Outcome>(found.outcome);
  });
  return result;
}

}  // namespace

Model convert(const Source& onnx, const Options& options) {
  return at_the_boundary([&] { return compiled(file_of(onnx), Format::Onnx, options); });
}

Model Model::optimize(const Options& options) const {
  return at_the_boundary([&] { return compiled(state_->file, Format::Circle, options); });
}

Model load(const Source& circle) {
  return at_the_boundary([&] {
    const ModelSource source = file_of(circle);
    const auto copy = in_context(source.name, [&] {
      const MappedFile file = source.open();
      require_format(file.bytes(), Format::Circle);
      const auto held = std::make_shared<Tensor>(Tensor::copy_of(DType::U8, {std::ssize(file.bytes())}, file.bytes()));
      return MappedFile({held, held->bytes().data()}, file.bytes().size());
    });
    return Model(std::make_shared<Model::State>(ModelSource(source.name, copy)));
  });
}

ValueTestResult value_test(const Source& a, const Source& b, const Options& options) {
  return at_the_boundary([&] { return compared(file_of(a), file_of(b), options); });
}

ValueTestResult value_test(const Source& model, const Options& options) {
  return at_the_boundary([&] { return compared(file_of(model), {}, options); });
}

std::string version() { return CIRCLET_VERSION; }

}  // namespace circlet::api

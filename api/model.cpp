// What a model does by itself.
#include "api/arrays.h"
#include "api/model_state.h"
#include "frontend/read.h"
#include "report/json.h"
#include "report/text.h"
#include "support/output_file.h"

namespace circlet::api {

void rethrow_as_public_error() {
  try {
    rethrow_as_error();
  } catch (const InvalidInput& error) {
    throw Error(error.what(), Error::Kind::InvalidInput);
  } catch (const Unsupported& error) {
    throw Error(error.what(), Error::Kind::Unsupported);
  } catch (const UsageError& error) {
    throw Error(error.what(), Error::Kind::Usage);
  } catch (const OutOfMemory& error) {
    throw Error(error.what(), Error::Kind::OutOfMemory);
  } catch (const circlet::Error& error) {
    throw Error(error.what(), Error::Kind::Internal);
  }
}

Model::State::State(ModelSource source) : file(std::move(source)) {
  const circlet::Model model = read_model(file);
  const auto add = [&](const std::string& key, const Graph& graph) {
    ports.try_emplace(key, input_ports(graph), output_ports(graph));
  };
  add("", model.main());
  for (const Signature& signature : model.signatures) add(signature.key, model.graphs[signature.graph]);
}

const Model::State::Ports& Model::State::ports_of(const std::string& signature) const {
  require(ports.contains(signature), "{}: it has no signature {}", file.name, quote(signature));
  return ports.at(signature);
}

Arrays Model::run(const Arrays& inputs, const RunOptions& options) const {
  return at_the_boundary([&] {
    const driver::RunOptions asked{.threads = options.threads,
                                   .reference = options.reference,
                                   .no_fuse = options.no_fuse,
                                   .signature = options.signature};
    const State::Ports& ports = state_->ports_of(options.signature);
    const std::vector<Tensor> tensors =
        in_context(state_->file.name, [&] { return tensors_for(ports.inputs, inputs); });
    const std::scoped_lock lock(state_->running);
    std::optional<driver::Runner>& runner = state_->runners[options.signature];
    if (!runner || runner->options() != asked) runner.emplace(state_->file, asked);
    return arrays_for(ports.outputs, runner->run(tensors));
  });
}

Report Model::summary() const {
  return at_the_boundary([&] {
    const driver::Inspection inspection = *driver::inspect(state_->file).summary;
    return Report{inspection_text(inspection), inspection_json(inspection)};
  });
}

void Model::save(const std::filesystem::path& path) const {
  at_the_boundary([&] {
    driver::require_replaceable(path);
    if (!state_->saves_ops) driver::require_model_extension(path);
    const std::optional<Format> named = model_format_of(path);
    if (state_->saves_ops) {
      driver::write_operator_list(read_circle(state_->file), path);
    } else if (named && !looks_like(bytes(), *named)) {
      driver::compile({state_->file, state_->format(), path});
    } else {
      write_file(path, {bytes()});
    }
  });
}

std::vector<std::string> Model::signatures() const {
  std::vector<std::string> keys;
  for (const auto& [key, ports] : state_->ports) {
    if (!key.empty()) keys.push_back(key);
  }
  return keys;
}

const std::vector<Port>& Model::inputs(const std::string& signature) const {
  return *at_the_boundary([&] { return &state_->ports_of(signature).inputs; });
}

const std::vector<Port>& Model::outputs(const std::string& signature) const {
  return *at_the_boundary([&] { return &state_->ports_of(signature).outputs; });
}

std::span<const std::byte> Model::bytes() const { return state_->file.in_memory->bytes(); }
const std::vector<Port>& Model::inputs() const { return inputs(""); }
const std::vector<Port>& Model::outputs() const { return outputs(""); }
const std::string& Model::log() const { return state_->log.text; }
const std::vector<std::string>& Model::notices() const { return state_->log.notices; }

}  // namespace circlet::api

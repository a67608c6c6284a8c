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

Model::State::State(ModelSource circle) : file(std::move(circle)) {
  const circlet::Model model = read_circle(file);
  inputs = input_ports(model.main());
  outputs = output_ports(model.main());
}

Arrays Model::run(const Arrays& inputs, const RunOptions& options) const {
  return at_the_boundary([&] {
    const driver::RunOptions asked{options.threads, options.reference, options.no_fuse};
    const std::vector<Tensor> tensors =
        in_context(state_->file.name, [&] { return tensors_for(state_->inputs, inputs); });
    const std::scoped_lock lock(state_->running);
    if (!state_->runner || state_->runner->options() != asked) state_->runner.emplace(state_->file, asked);
    return arrays_for(state_->outputs, state_->runner->run(tensors));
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
    const std::optional<Format> named = model_format_of(path);
    if (state_->saves_ops) {
      driver::write_operator_list(read_circle(state_->file), path);
    } else if (named && !looks_like(bytes(), *named)) {
      driver::compile({state_->file, Format::Circle, path});
    } else {
      write_file(path, {bytes()});
    }
  });
}

std::span<const std::byte> Model::bytes() const { return state_->file.in_memory->bytes(); }
const std::vector<Port>& Model::inputs() const { return state_->inputs; }
const std::vector<Port>& Model::outputs() const { return state_->outputs; }
const std::string& Model::log() const { return state_->log.text; }
const std::vector<std::string>& Model::notices() const { return state_->log.notices; }

}  // namespace circlet::api

// What a model does by itself.
#include "api/arrays.h"
#include "api/model_state.h"
#include "backend/write.h"
#include "frontend/read.h"
#include "tools/compile_flags.h"
#include "tools/inspection.h"

namespace circlet::api {

Model::State::State(ModelSource circle)
    : file(std::move(circle)),
      model(read_circle(file)),
      inputs(input_ports(model.main())),
      outputs(output_ports(model.main())) {}

Arrays Model::run(const Arrays& inputs, const RunOptions& options) const {
  return at_the_boundary([&] {
    const RunFlags flags{options.threads, options.reference, options.no_fuse};
    flags.check();
    return in_context(state_->file.name, [&] {
      const std::vector<Tensor> tensors = tensors_for(state_->inputs, inputs);
      const std::scoped_lock lock(state_->running);
      std::unique_ptr<State::Prepared>& prepared = state_->prepared;
      if (prepared && prepared->flags != flags) prepared.reset();
      if (!prepared) prepared = std::make_unique<State::Prepared>(state_->model, flags);
      return arrays_for(state_->outputs, prepared->interpreter.run(tensors));
    });
  });
}

Report Model::summary() const {
  return at_the_boundary([&] {
    const Inspection inspection = in_context(state_->file.name, [&] { return inspect(state_->model); });
    return Report{inspection_text(inspection), inspection_json(inspection)};
  });
}

void Model::save(const std::filesystem::path& path) const {
  at_the_boundary([&] {
    require_replaceable(path);
    state_->saves_ops ? write_operator_list(state_->model, path) : write_bytes(bytes(), path);
  });
}

std::span<const std::byte> Model::bytes() const { return state_->file.in_memory->bytes(); }
const std::vector<Port>& Model::inputs() const { return state_->inputs; }
const std::vector<Port>& Model::outputs() const { return state_->outputs; }
const std::string& Model::log() const { return state_->log; }
const std::vector<std::string>& Model::notices() const { return state_->notices; }

}  // namespace circlet::api

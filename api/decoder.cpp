#include "interpreter/decoder.h"

#include "api/arrays.h"
#include "api/model_state.h"

namespace circlet::api {

struct Decoder::State {
  State(ModelSource source, const driver::RunOptions& options)
      : file(std::move(source)), model(driver::read_for_running(file, options)), decoder(in_context(file.name, [&] {
          return circlet::Decoder(model, driver::interpreter_options(model, options));
        })) {}

  ModelSource file;
  circlet::Model model;
  circlet::Decoder decoder;
};

Decoder::Decoder(const Model& model, const Arrays& inputs, const RunOptions& options) {
  at_the_boundary([&] {
    state_ = std::make_shared<State>(model.state().file,
                                     driver::RunOptions{options.threads, options.reference, options.no_fuse});
    for (const auto& [name, array] : inputs)
      in_context(state_->file.name, [&] { state_->decoder.set(name, tensors_for({{name}}, {{name, array}})[0]); });
  });
}

Array Decoder::feed(std::span<const int64_t> tokens) {
  return at_the_boundary([&] {
    const Tensor logits = in_context(state_->file.name, [&] {
      const Value& port =
          *input_named(state_->decoder.graph_for(state_->decoder.lengths()[0]), state_->decoder.states().tokens);
      const Tensor ids = Tensor::of({1, std::ssize(tokens)}, Ints(tokens.begin(), tokens.end()));
      require(is_integer(port.type.dtype) && ids.converted(port.type.dtype).to_ints() == ids.to_ints(),
              "input {} is {}, which cannot hold these tokens", quote(port.name), port.type);
      return state_->decoder.feed(ids);
    });
    return arrays_for({{"logits"}}, {logits.reshaped({logits.extents().begin() + 1, logits.extents().end()})})
        .at("logits");
  });
}

int64_t Decoder::capacity() const { return state_->decoder.capacity(); }
int64_t Decoder::position() const { return state_->decoder.position; }
void Decoder::set_position(int64_t position) { state_->decoder.position = position; }

}  // namespace circlet::api

// Optimum's merged decoder has two branches. The one for the first step turns the encoder's hidden states into keys and
// values, and that work joins the encoder. The other reads them, and serves for the first step too, on empty caches.

#include "frontend/encoder_decoder.h"

#include <algorithm>
#include <unordered_map>

#include "frontend/onnx/proto/source.h"
#include "ir/metadata/encoder.h"
#include "ir/verify.h"

namespace circlet {
namespace {

const std::string hidden_states_port = "encoder_hidden_states", branch_port = "use_cache_branch";

using ValuesByName = std::map<std::string, const Value*>;

/// Adds the nodes of `part` to `graph`, in which its inputs are `given`. Returns its outputs there.
std::vector<Output> inline_part(Graph& graph, const Model& part, const ValuesByName& given) {
  require<Unsupported>(part.graphs.size() == 1, "--encoder: neither model may have a branch or a loop left");
  std::unordered_map<const Value*, const Value*> copies{{nullptr, nullptr}};
  for (const Value* input : part.main().inputs()) {
    if (!input->is_used()) continue;
    require<Unsupported>(given.contains(input->name), "--encoder: the encoder's keys and values depend on input {}",
                         quote(input->name));
    copies[input] = given.at(input->name);
  }
  const auto copy_of = [&](const Value* value) {
    return copies.contains(value) ? copies[value] : copies[value] = graph.add_value(*value);
  };
  for (const Node* node : part.main().nodes()) {
    Node copied = *node;
    std::ranges::transform(node->inputs, copied.inputs.begin(), copy_of);
    std::vector<Value> results;
    for (const Value* result : node->outputs) results.push_back(*result);
    for (size_t i = 0; const Value* result : graph.add_node(std::move(copied), std::move(results))->outputs)
      copies[node->outputs[i++]] = result;
  }
  std::vector<Output> outputs = part.main().outputs();
  for (Output& output : outputs) output.value = copy_of(output.value);
  return outputs;
}

class EncoderLinker {
 public:
  EncoderLinker(const ModelSource& decoder, const ImportOptions& options)
      : source_(decoder), options_(options), encoder_(read_encoder()) {
    const from_onnx::SourceModel declared =
        in_context(decoder.name, [&] { return from_onnx::parse_model_file(decoder); });
    for (const from_onnx::Port& input : declared.graph.inputs) inputs_.push_back(input.name);
    for (const from_onnx::Port& output : declared.graph.outputs) outputs_.push_back(output.name);
    require<Unsupported>(takes(hidden_states_port),
                         "{}: --encoder: it has no input {}: give the merged decoder of Optimum's export", decoder.name,
                         quote(hidden_states_port));
    shapes_[hidden_states_port] = static_extents(encoder_.main().outputs()[0]);
    for (const Value* input : encoder_.main().inputs()) {
      if (takes(name_beside_decoder(*input))) shapes_[name_beside_decoder(*input)] = input->type.shape.extents();
    }
  }

  Model link() {
    std::vector<State> results = cross_caches();
    std::optional<Model> projections;
    if (!results.empty()) {
      std::vector<std::string> names;
      std::ranges::transform(results, std::back_inserter(names), &State::output);
      projections = read_decoder(false, names);
      for (size_t i = 0; i < results.size(); ++i) {
        shapes_[results[i].input] = static_extents(projections->main().outputs()[i]);
        std::erase(outputs_, results[i].output);
      }
    }
    Model model = read_decoder(true, options_.outputs.empty() ? outputs_ : options_.outputs);
    model.had_half_weights |= encoder_.had_half_weights;
    Graph& graph = model.main();
    require<Unsupported>(model.graphs.size() == 1, "--encoder: neither model may have a branch or a loop left");

    ValuesByName fed = add_encoder_inputs(graph), by_own_names;
    for (const Value* input : encoder_.main().inputs()) by_own_names[input->name] = fed[name_beside_decoder(*input)];
    const Output hidden = inline_part(graph, encoder_, by_own_names)[0];
    fed[hidden_states_port] = hidden.value;
    std::vector<Output> encoded = projections ? inline_part(graph, *projections, fed) : std::vector<Output>();
    encoded.push_back(hidden);
    results.push_back({hidden.name, hidden_states_port});
    std::erase_if(results, [&](const State& result) { return !input_named(graph, result.input); });
    require<Unsupported>(!results.empty(), "--encoder: the decoder reads nothing of the encoder");
    for (const State& result : results)
      graph.add_output(result.output, std::ranges::find(encoded, result.output, &Output::name)->value);
    graph.eliminate_dead_code();
    record_encoder_results(model, results);
    verify(model);
    return model;
  }

 private:
  bool takes(const std::string& input) const { return std::ranges::count(inputs_, input) > 0; }

  static Ints static_extents(const Output& output) {
    require<Unsupported>(output.value->type.shape.is_static(), "--encoder: output {} is {}, and needs a static shape",
                         quote(output.name), output.value->type);
    return output.value->type.shape.extents();
  }

  /// The flags for shapes are the encoder's, since the decoder's shapes follow from those.
  Model read_encoder() const {
    require<UsageError>(options_.inputs.empty(), "--encoder does not go with --inputs");
    ModelSource file(options_.encoder);
    file.before_read = source_.before_read;
    ImportOptions own = options_;
    own.encoder.clear(), own.fix_input.clear(), own.outputs.clear();
    own.dynamic_batch_to_single_batch = true;
    Model encoder = read_onnx(file, own);
    std::vector<const Value*> inputs = encoder.main().inputs();
    std::erase_if(inputs, std::not_fn(&Value::is_used));
    encoder.main().set_inputs(inputs);
    for (const Value* input : inputs) {
      require<Unsupported>(input->type.shape.is_static(),
                           "{}: input {} is {}: fix its shape with --dim or --input_shapes", file.name,
                           quote(input->name), input->type);
    }
    return encoder;
  }

  Model read_decoder(bool has_past, std::vector<std::string> outputs) const {
    ImportOptions own = options_;
    own.encoder.clear(), own.dims.clear();
    own.input_shapes = shapes_;
    own.outputs = std::move(outputs);
    if (takes(branch_port)) own.fix_input.push_back(fmt::format("{}={}", branch_port, has_past));
    return read_onnx(source_, own);
  }

  /// The encoder's keys and values, as the first step gives them and as the later ones take them.
  std::vector<State> cross_caches() const {
    constexpr std::string_view past = "past_key_values";
    std::vector<State> caches;
    for (const std::string& input : inputs_) {
      if (input.starts_with(past) && input.find(".encoder.") != std::string::npos)
        caches.push_back({"present" + input.substr(past.size()), input});
    }
    require<Unsupported>(caches.empty() || takes(branch_port),
                         "{}: --encoder: it has no first step: give the merged decoder of Optimum's export",
                         source_.name);
    return caches;
  }

  /// A name that a decoder has or might have gets a prefix. T5's decoder then shares `encoder_attention_mask`.
  std::string name_beside_decoder(const Value& input) const {
    const std::string& name = input.name;
    const bool is_taken = takes(name) || name == "input_ids" || name == "attention_mask" || name == "position_ids";
    return is_taken || takes("encoder_" + name) ? "encoder_" + name : name;
  }

  /// They come right behind the tokens, and the decoder's unused inputs go.
  ValuesByName add_encoder_inputs(Graph& graph) const {
    std::vector<const Value*> inputs = graph.inputs();
    const auto tokens =
        std::ranges::find_if(inputs, [](const Value* input) { return input->name.ends_with("input_ids"); });
    require<Unsupported>(tokens != inputs.end() && !(*tokens)->name.starts_with("encoder"),
                         "--encoder: the decoder has no input \"input_ids\"");
    std::vector<const Value*> leading{*tokens};
    ValuesByName fed;
    for (const Value* input : encoder_.main().inputs()) {
      const std::string name = name_beside_decoder(*input);
      const Value* shared = input_named(graph, name);
      require(!shared || shared->type == input->type, "--encoder: input {} has another type in the decoder",
              quote(name));
      leading.push_back(fed[name] = shared ? shared : graph.add_value({.name = name, .type = input->type}));
    }
    std::erase_if(inputs,
                  [&](const Value* input) { return !input->is_used() || std::ranges::count(leading, input) > 0; });
    graph.set_inputs(concatenated(leading, inputs));
    return fed;
  }

  const ModelSource& source_;
  const ImportOptions& options_;
  Model encoder_;
  /// As the decoder's file declares them.
  std::vector<std::string> inputs_, outputs_;
  /// Of the decoder's inputs that come from the encoder's side.
  InputShapes shapes_;
};

}  // namespace

Model read_encoder_and_decoder(const ModelSource& decoder, const ImportOptions& options) {
  return EncoderLinker(decoder, options).link();
}

}  // namespace circlet

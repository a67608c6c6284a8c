
#include <queue>

#include "frontend/circle/reader.h"
#include "ir/metadata/dim_names.h"

namespace circlet::circle_reader {
namespace {

class SubgraphReader {
 public:
  SubgraphReader(CircleFile& file, const circle::SubGraph& source, std::optional<std::vector<Origins>> origins)
      : file_(file),
        source_(source),
        operators_(file.list(source.operators())),
        origins_(std::move(origins)),
        slots_(file.list(source.tensors()).size()) {}

  Graph read(std::string_view dim_names) {
    graph_.name = file_.text(source_.name());
    in_context("the graph's inputs", [&] { read_inputs(dim_names); });
    for (const size_t index : execution_order()) in_operator(index, [&] { read_operator(index); });
    in_context("the graph's outputs", [&] {
      for (const int32_t index : file_.list(source_.outputs())) {
        const Value* output = value(index);
        require_defined(index);
        graph_.add_output(output->name, output);
      }
    });
    return std::move(graph_);
  }

 private:
  struct Slot {
    const Value* value = nullptr;
    /// Whether it is an input of the graph or the result of an operator.
    bool is_fed = false;
    std::optional<size_t> producer = {};
  };

  const circle::Tensor& tensor(int32_t index) const { return item_at(source_.tensors(), index, "tensor"); }
  std::string tensor_name(int32_t index) const { return quote(flatbuffers::GetString(tensor(index).name())); }
  Slot& slot(int32_t index) {
    tensor(index);
    return slots_[index];
  }

  Slot& feed(int32_t index) {
    if (std::exchange(slot(index).is_fed, true)) fail("tensor {} is defined twice", tensor_name(index));
    return slot(index);
  }

  const Value* value(int32_t index) {
    Slot& found = slot(index);
    if (!found.value) found.value = graph_.add_value(read_tensor(file_, source_, tensor(index), found.is_fed));
    return found.value;
  }

  void require_defined(int32_t index) {
    const Value& read = *value(index);
    if (!slot(index).is_fed && !read.constant && read.is_modeled()) fail("nothing computes {}", tensor_name(index));
  }

  /// An index of -1 is an operand that is left out.
  std::vector<const Value*> operands(const std::vector<int32_t>& indices) {
    std::vector<const Value*> values;
    values.reserve(indices.size());
    for (const int32_t index : indices) values.push_back(index == -1 ? nullptr : value(index));
    return values;
  }

  /// The inputs of an operator, followed by the other tensors that it names (see `blockwise_details`).
  std::vector<int32_t> named_tensors(const circle::Operator& source) {
    const std::vector<int32_t> inputs = file_.list(source.inputs());
    std::vector<int32_t> named = concatenated(inputs, file_.list(source.intermediates()));
    for (const int32_t index : inputs) {
      const auto* blocks = schema::blockwise_details(index == -1 ? nullptr : &tensor(index));
      if (blocks && !modeled_blocks(file_, source_, tensor(index))) {
        named.insert(named.end(), {blocks->scales(), blocks->zero_points()});
      }
    }
    return named;
  }

  /// Names the operator in errors as `describe` would its node, or by its position if it is too broken for that.
  void in_operator(size_t index, const std::function<void()>& work) {
    const auto context = [&] {
      const circle::Operator& source = *operators_[index];
      try {
        Node named{
            .origins = origins(index),
            .passthrough = std::make_shared<Passthrough>(Passthrough{.name = OperatorReader(file_, source).name()})};
        if (!named.origins.empty()) return describe(named);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the error on its way out says what is wrong.
      }
      return fmt::format("operator {}", index);
    };
    in_context(context, work);
  }

  Origins origins(size_t index) {
    if (origins_) return (*origins_)[index];
    const flatbuffers::Vector<int32_t>* results = operators_[index]->outputs();
    return flatbuffers::VectorLength(results) == 0 ? Origins() : Origins{file_.text(tensor(results->Get(0)).name())};
  }

  void read_inputs(std::string_view dim_names) {
    const std::vector<int32_t> indices = file_.list(source_.inputs());
    std::vector<Value> inputs;
    for (const int32_t index : indices)
      inputs.push_back(read_tensor(file_, source_, tensor(index), feed(index).is_fed));
    restore_dim_names(dim_names, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) slot(indices[i]).value = graph_.add_value(inputs[i]);
    graph_.set_inputs(operands(indices));
  }

  /// The order of the file, except that an operator waits for those that it reads from.
  std::vector<size_t> execution_order() {
    const size_t count = operators_.size();
    for (size_t i = 0; i < count; ++i) {
      in_operator(i, [&] {
        for (const int32_t result : file_.list(operators_[i]->outputs())) feed(result).producer = i;
      });
    }
    std::vector<std::vector<size_t>> readers(count);
    std::vector<size_t> awaited(count), order;
    std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
    for (size_t i = 0; i < count; ++i) {
      in_operator(i, [&] {
        for (const int32_t operand : named_tensors(*operators_[i])) {
          if (operand == -1 || !slot(operand).producer) continue;
          readers[*slot(operand).producer].push_back(i);
          ++awaited[i];
        }
      });
      if (awaited[i] == 0) ready.push(i);
    }
    while (!ready.empty()) {
      order.push_back(ready.top());
      ready.pop();
      for (const size_t reader : readers[order.back()]) {
        if (--awaited[reader] == 0) ready.push(reader);
      }
    }
    for (size_t i = 0; i < count; ++i)
      in_operator(i, [&] { require(awaited[i] == 0, "it depends on a cycle of operators"); });
    return order;
  }

  void read_operator(size_t index) {
    const circle::Operator& source = *operators_[index];
    require_known_tags("Operator", &source);
    const std::vector<int32_t> inputs = file_.list(source.inputs()), outputs = file_.list(source.outputs());
    std::vector<Value> results;
    results.reserve(outputs.size());
    for (const int32_t output : outputs) results.push_back(read_tensor(file_, source_, tensor(output), true));

    OperatorReader reader(file_, source);
    const bool channels_last = !file_.is_channels_first(source_);
    std::optional<Node> node = channels_last ? reader.modelled(graph_, operands(inputs), results) : std::nullopt;
    for (const int32_t input : inputs) {
      if (node && input != -1) require_defined(input);
    }
    if (!node) node = reader.opaque(operands(named_tensors(source)));
    node->origins = origins(index);
    const Node* added = graph_.add_node(std::move(*node), std::move(results));
    for (size_t i = 0; i < outputs.size(); ++i) slot(outputs[i]).value = added->outputs[i];
  }

  CircleFile& file_;
  const circle::SubGraph& source_;
  std::vector<const circle::Operator*> operators_;
  std::optional<std::vector<Origins>> origins_;
  std::vector<Slot> slots_;
  Graph graph_;
};

}  // namespace

Graph read_subgraph(CircleFile& file, const circle::SubGraph& source, std::optional<std::vector<Origins>> origins,
                    std::string_view dim_names) {
  return SubgraphReader(file, source, std::move(origins)).read(dim_names);
}

}  // namespace circlet::circle_reader

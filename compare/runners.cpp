#include "compare/runners.h"

#include <array>
#include <functional>
#include <utility>

namespace circlet {
namespace {

/// Values for dynamic dimensions. A model may silently need equal ones, a batch of 1, or an image that survives its
/// strides.
const std::array<Ints, ModelPair::binding_choices> dims_by_axis{{{2, 5, 7, 6}, {1, 8}, {4}, {1, 32}, {1, 64}, {1}}};

std::vector<Shape> shapes_of(const std::vector<const Value*>& values) {
  std::vector<Shape> shapes;
  for (const Value* value : values) shapes.push_back(value->type.shape);
  return shapes;
}

/// For each port of A, the position of B's: by name if all of A's names are among B's, otherwise by position.
template <class Port, class Name>
Ints match_ports(const std::vector<Port>& a, const std::vector<Port>& b, Name name) {
  std::map<std::string, int64_t> unmatched;
  for (int64_t i = 0; i < std::ssize(b); ++i) unmatched.emplace(std::invoke(name, b[i]), i);
  Ints positions;
  for (const Port& port : a) {
    const auto match = unmatched.extract(std::invoke(name, port));
    if (!match) return iota(0, std::ssize(a));
    positions.push_back(match.mapped());
  }
  return positions;
}

Ints match_inputs(const Graph& a, const Graph& b) {
  require(a.inputs().size() == b.inputs().size(), "the models take {} and {} inputs", a.inputs().size(),
          b.inputs().size());
  Ints positions = match_ports(a.inputs(), b.inputs(), &Value::name);
  for (size_t i = 0; i < positions.size(); ++i) {
    const Type &ours = a.inputs()[i]->type, &theirs = b.inputs()[positions[i]]->type;
    require(ours.dtype == theirs.dtype && may_equal(ours.shape, theirs.shape) && same_quantization(ours, theirs),
            "input {} is {} in one model and {} in the other", quote(a.inputs()[i]->name), ours, theirs);
  }
  return positions;
}

}  // namespace

ModelRunner::ModelRunner(NamedModel subject, const CompareOptions& options, bool keeps_weights)
    : subject_(std::move(subject)),
      options_{.threads = options.threads,
               .max_loop_work = options.max_loop_work,
               .is_thrifty = options.is_thrifty,
               .keeps_weights = keeps_weights} {
  in(Mode::Fast);
}

std::vector<Tensor> ModelRunner::run(Mode mode, const std::vector<Tensor>& inputs,
                                     const Interpreter::Observer& observer) {
  Interpreter& interpreter = in(mode);
  return in_context(subject_.name, [&] { return interpreter.run(inputs, observer); });
}

std::vector<Tensor> ModelRunner::run_node(const Node& node, std::vector<Tensor> operands) {
  Interpreter& interpreter = in(Mode::Fast);
  return in_context(subject_.name, [&] { return interpreter.run_node(node, std::move(operands)); });
}

Interpreter& ModelRunner::in(Mode mode) {
  return in_context(subject_.name, [&]() -> Interpreter& {
    options_.mode = mode;
    return interpreters_.try_emplace(mode, subject_.model, options_).first->second;
  });
}

ModelPair::ModelPair(const NamedModel& a, const NamedModel& b, const CompareOptions& options, bool keeps_weights)
    : a_(a, options, keeps_weights),
      b_(b, options, keeps_weights),
      input_order_(match_inputs(a.model.main(), b.model.main())),
      output_order_(match_ports(a.model.main().outputs(), b.model.main().outputs(), &Output::name)) {}

std::vector<const Value*> ModelPair::inputs(Side side) const {
  return side == Side::Reference ? graph(side).inputs() : gathered(graph(side).inputs(), input_order_);
}

DimBindings ModelPair::dim_bindings(size_t choice) const {
  return {shapes_of(inputs(Side::Reference)), shapes_of(inputs(Side::Candidate)), dims_by_axis.at(choice)};
}

const std::vector<InputDomain>& ModelPair::input_domains(size_t choice) {
  if (!domains_.contains(choice))
    domains_[choice] = circlet::input_domains(graph(Side::Reference), dim_bindings(choice));
  return domains_[choice];
}

std::vector<Tensor> ModelPair::draw_inputs(InputGenerator& generator, size_t choice) {
  const DimBindings dims = dim_bindings(choice);
  std::vector<Tensor> tensors;
  for (const InputDomain& domain : input_domains(choice)) {
    const Type& type = graph(Side::Reference).inputs()[tensors.size()]->type;
    tensors.push_back(generator.draw(type.dtype, dims(type.shape), domain));
  }
  return tensors;
}

std::vector<Output> ModelPair::outputs(Side side) const {
  return side == Side::Reference ? graph(side).outputs() : gathered(graph(side).outputs(), output_order_);
}

std::vector<Tensor> ModelPair::run(Side side, Mode mode, const std::vector<Tensor>& inputs,
                                   const Interpreter::Observer& observer) {
  if (side == Side::Reference) return a_.run(mode, inputs, observer);
  return gathered(b_.run(mode, gathered(inputs, inverse(input_order_)), observer), output_order_);
}

}  // namespace circlet

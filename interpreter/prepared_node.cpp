#include "interpreter/prepared_node.h"

#include <algorithm>
#include <random>

#include "interpreter/evaluate.h"
#include "interpreter/execute.h"
#include "interpreter/integer/kernels.h"
#include "interpreter/quantization.h"
#include "interpreter/reference/kernels.h"

namespace circlet {
namespace {

/// The kernel of a random operator. Each call continues the sequence that the node's seeds start.
Kernel noise_kernel(const Attributes& seeds) {
  std::seed_seq start{seeds[attr::seed], seeds[attr::seed2]};
  return [engine = std::make_shared<std::mt19937>(start)](const KernelCall& call) -> Tensors {
    const TypedTensor<float> y = call.make<float>();
    std::normal_distribution<float> normal;
    std::generate_n(y.data(), y.size(), [&] {
      return call.op == Op::RandomNormal ? normal(*engine) : static_cast<float>((*engine)() >> 8) * 0x1p-24F;
    });
    return {y};
  };
}

bool holds_quantized(const Value* value) { return value && value->type.quantization && is_integer(value->type.dtype); }

/// Whether the node is quantized, and does more than copy the stored integers.
bool reads_scales(const Node& node) {
  if (!node.is_quantized() || node.op == Op::Cast || node.op == Op::Shape) return false;
  if (!has(node.op, Trait::MovesData) || node.attributes[attr::activation] != Activation::None) return true;
  const Type& first = node.output()->type;
  const auto differs = [&](const Value* value) {
    return holds_quantized(value) && !same_quantization(value->type, first);
  };
  return std::ranges::any_of(node.inputs, differs) || std::ranges::any_of(node.outputs, differs);
}

/// A graph of just that node, on the real values of its quantized tensors.
Graph with_real_operands(const Node& node) {
  Graph graph;
  const auto real = [](const Value* value) {
    return holds_quantized(value) ? dequantized_value(*value) : Value{.type = value->type, .constant = value->constant};
  };
  Node copy{node.op, {}, node.attributes};
  for (const Value* input : node.inputs) copy.inputs.push_back(input ? graph.add_value(real(input)) : nullptr);
  std::vector<Value> results;
  std::ranges::transform(node.outputs, std::back_inserter(results), real);
  graph.add_node(std::move(copy), std::move(results));
  return graph;
}

/// Only the rows that are looked up are dequantized.
Tensors gather_blocks(const Value& table, const Tensors& operands, DType real) {
  const Quantization& blocks = *table.type.quantization;
  require<Unsupported>(operands[0].rank() == 2, "a table in blocks must be a matrix");
  const Tensor bytes(DType::I8, operands[0].extents(), {std::shared_ptr<std::byte>(), operands[0].bytes().data()});
  const Tensor codes = evaluate(Op::Gather, Tensors{bytes, operands[1]}, {})[0];
  const int64_t width = operands[0].extents()[1] / blocks.block_size;
  Quantization picked{{}, {0}, codes.rank() - 1, blocks.block_size};
  for (const int64_t row : operands[1].to_ints())
    picked.scales.insert(picked.scales.end(), blocks.scales.begin() + row * width,
                         blocks.scales.begin() + (row + 1) * width);
  return {codes.size() == 0 ? codes.converted(real) : dequantize(codes, picked, real)};
}

bool gathers_blocks(const Node& node) {
  return node.op == Op::Gather && is_ggml(node.inputs[0]->type.dtype) && node.attributes[attr::axis] == 0;
}

std::optional<std::vector<Type>> settled_types(const Node& node) {
  // Integers that are known only at run time may be dimensions or bounds, which inference has to check.
  const auto is_settled = [&](const Value* value) {
    if (!value || value->constant) return true;
    return value->type.shape.is_static() &&
           (!is_integer(value->type.dtype) || value->type.quantization || has(node.op, Trait::Elementwise));
  };
  if (!std::ranges::all_of(node.inputs, is_settled)) return std::nullopt;
  std::vector<Type> types = node.op == Op::Quantize ? std::vector{node.output()->type} : infer_types(node.view());
  if (!std::ranges::all_of(types, &Shape::is_static, &Type::shape)) return std::nullopt;
  return types;
}

}  // namespace

bool Runtime::fits(const Tensor& tensor, const Type& type) const {
  const auto agrees = [](int64_t extent, const Dim& dim) { return !dim.is_static() || dim.value() == extent; };
  return tensor && tensor.dtype() == held_as(type.dtype) && std::ranges::equal(tensor.extents(), type.shape, agrees);
}

PreparedNode::PreparedNode(const Node& node, Runtime& runtime)
    : node_(node), runtime_(runtime), attributes_(node.attributes), kernel_{reference::run} {
  require<Unsupported>(node.op != Op::Opaque, "the interpreter has no kernel for this operator");
  if (gathers_blocks(node)) return;
  if (node.op == Op::Cast || node.op == Op::Dequantize) {
    attributes_.set(attr::cast_type(runtime.held_as(attributes_[attr::cast_type])));
  }
  choose_kernel();
  if (runtime.mode != Mode::Reference64) settled_ = settled_types(*computed_);
  if (kernel_.activates) attributes_.set(attr::activation(Activation::None));
}

void PreparedNode::choose_kernel() {
  const auto take = [&](std::optional<fast::Prepared> kernel) {
    if (kernel) kernel_ = std::move(*kernel);
    return kernel.has_value();
  };
  const bool is_fast = runtime_.mode == Mode::Fast;
  if (has(node_.op, Trait::Random)) kernel_.run = noise_kernel(attributes_);
  if (reads_scales(node_)) {
    if (is_fast && take(fast::prepare_quantized(node_, runtime_.threads))) return;
    if (const auto kernel = runtime_.mode == Mode::Reference64 ? std::nullopt : integer::kernel_for(node_)) {
      kernel_ = {.run = *kernel, .activates = true};
      return;
    }
    in_floats_ = std::make_shared<const Graph>(with_real_operands(node_));
    computed_ = &in_floats_->node(0);
  }
  if (is_fast && node_.op != Op::Quantize) take(fast::prepare(*computed_, runtime_.threads, runtime_.is_thrifty));
}

Tensors PreparedNode::run(Tensors operands) const {
  if (has(node_.op, Trait::Random)) return {run_kernel(operands)[0].converted(runtime_.held_as(DType::F32))};
  if (gathers_blocks(node_)) return gather_blocks(*node_.inputs[0], operands, runtime_.held_as(DType::F32));
  return in_floats_ ? run_dequantized(std::move(operands)) : run_kernel(operands);
}

Tensors PreparedNode::run_kernel(const Tensors& operands) const {
  const OpView view{node_.op, computed_->inputs, attributes_};
  if (settled_) return execute(kernel_.run, {view, operands, *settled_, &runtime_.memory});
  if (node_.op != Op::Quantize) return infer_and_execute(kernel_.run, view, operands, &runtime_.memory);
  return execute(kernel_.run,
                 {view, operands, std::array{node_.output()->type.with(operands[0].extents())}, &runtime_.memory});
}

Tensors PreparedNode::run_dequantized(Tensors operands) const {
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i] || !holds_quantized(node_.inputs[i])) continue;
    operands[i] = dequantize(operands[i], *node_.inputs[i]->type.quantization, runtime_.held_as(DType::F32));
  }
  Tensors results = node_.op == Op::Quantize ? operands : run_kernel(operands);
  for (size_t i = 0; i < results.size(); ++i) {
    const Type& type = node_.outputs[i]->type;
    if (holds_quantized(node_.outputs[i])) results[i] = quantize(results[i], *type.quantization, type.dtype);
  }
  return results;
}

}  // namespace circlet

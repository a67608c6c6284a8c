#include "quantize/rotation.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>
#include <set>

#include "interpreter/evaluate.h"
#include "interpreter/fast/gemm.h"
#include "interpreter/interpreter.h"
#include "ir/build/op_builders.h"
#include "ir/ops/slicing.h"
#include "ir/ops/window.h"
#include "quantize/calibration/observers.h"
#include "quantize/calibration/samples.h"

namespace circlet::quantizer {
namespace {

/// The Hartley transform has any size, and no element above sqrt(2 / size). Random signs keep it from gathering a
/// smooth vector in one place. A reflection then has it keep the vector of ones, and with that a LayerNorm's mean.
Tensor spreading_matrix(int64_t size) {
  const double unit = 1 / std::sqrt(size);
  std::mt19937 signs;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same model must give the same file.
  std::vector<double> q(size * size), normal(size, -unit);
  for (int64_t row = 0; row < size; ++row) {
    const double sign = signs() % 2 == 0 ? unit : -unit;
    for (int64_t column = 0; column < size; ++column) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(row * column % size) / static_cast<double>(size);
      normal[column] += unit * (q[row * size + column] = sign * (std::cos(angle) + std::sin(angle)));
    }
  }
  const double length = std::inner_product(normal.begin(), normal.end(), normal.begin(), 0.0);
  for (auto row = q.begin(); row != q.end() && length > 1e-12; row += size) {
    const double along = 2 * std::inner_product(normal.begin(), normal.end(), row, 0.0) / length;
    std::transform(row, row + size, normal.begin(), row, [&](double x, double n) { return x - along * n; });
  }
  return Tensor::of({size, size}, q).converted(DType::F32);
}

class Rotation {
 public:
  explicit Rotation(int64_t size)
      : size_(size), threads_(all_cores(), true), packed_(spreading_matrix(size), false, nullptr, threads_) {}

  Tensor along_last_axis(const Tensor& x) {
    Tensor y(DType::F32, x.extents());
    const fast::MatrixRows layout(x.size() / size_, size_);
    const fast::PackedMatrices::Product product{layout.at(x.as<float>().data()), 0, y.as<float>().data()};
    packed_.multiply({&product, 1}, threads_);
    return y;
  }

  Tensor along_first_axis(const Tensor& x) {
    const auto transposed = [](const Tensor& matrix) {
      return evaluate(Op::Transpose, std::array{matrix, Tensor::of<int32_t>({2}, {1, 0})}, {})[0];
    };
    return transposed(along_last_axis(transposed(x.reshaped({size_, x.size() / size_})))).reshaped(x.extents());
  }

 private:
  int64_t size_;
  fast::ThreadPool threads_;
  fast::PackedMatrices packed_;
};

bool is_float_constant(const Value* x) { return x && x->constant && x->type.dtype == DType::F32 && x->is_modeled(); }

/// Whether its weights can take a matrix on either side. Shared ones would be stored twice.
bool has_own_weights(const Node& node) {
  const bool is_dense =
      node.op == Op::FullyConnected || (node.op == Op::Conv2D && !is_grouped_convolution(node.view()));
  return is_dense && is_float_constant(node.inputs[1]) && node.inputs[1]->has_one_use() &&
         (!node.input(2) || (is_float_constant(node.inputs[2]) && node.inputs[2]->type.shape.rank() == 1)) &&
         node.inputs[0]->type.dtype == DType::F32;
}

/// A larger window would have zeros around the image, which a norm's shift must not reach.
bool is_reading_layer(const Use& use) {
  if (use.operand != 0 || !has_own_weights(*use.node)) return false;
  const Shape &rows = use.node->inputs[0]->type.shape, &weights = use.node->inputs[1]->type.shape;
  return !rows.empty() && weights.elements() == weights[0] * rows.back();
}

bool normalizes_rows(const Node& node) {
  if (node.op != Op::Norm || node.output()->type.dtype != DType::F32) return false;
  const Shape& shape = node.output()->type.shape;
  const Normalization norm = normalization_of(node.view());
  const auto is_vector = [&](const Value* x) {
    return !x || (is_float_constant(x) && !x->type.shape.empty() && x->type.shape.elements() == shape.back() &&
                  x->type.shape.back() == shape.back());
  };
  return norm.axes == Ints{shape.rank() - 1} && norm.groups == 1 && shape.back().is_static() &&
         shape.back().value() > 1 && is_vector(node.input(1)) && is_vector(node.input(2));
}

/// The operands such that, if they are rotated, the result is. Empty for an operator that has none.
Ints carried_operands(const Node& node) {
  if (!node.is_pure() || node.outputs.size() != 1 || !is_unfused(node) || node.output()->type.shape.empty() ||
      node.output()->type.dtype != DType::F32)
    return {};
  const Shape& shape = node.output()->type.shape;
  const auto has_rows = [&](size_t i) {
    return !node.inputs[i]->type.shape.empty() && node.inputs[i]->type.shape.back() == shape.back();
  };
  const auto is_factor = [&](size_t i) {
    return node.inputs[i]->type.shape.empty() || node.inputs[i]->type.shape.back() == 1;
  };
  const auto first_if = [&](bool condition) { return condition && has_rows(0) ? Ints{0} : Ints(); };
  const auto is_other_axis = [&] {
    const int64_t rank = node.inputs[0]->type.shape.rank();
    return resolve_axis(node.attributes[attr::axis], rank) != rank - 1;
  };
  switch (node.op) {
    case Op::Add:
    case Op::Sub: return has_rows(0) && has_rows(1) ? Ints{0, 1} : Ints();
    case Op::Mul: return is_factor(0) && has_rows(1) ? Ints{1} : first_if(is_factor(1));
    case Op::Reshape: return first_if(true);
    case Op::Transpose:
      return first_if(node.inputs[1]->constant &&
                      node.inputs[1]->constant->load().to_ints().back() == shape.rank() - 1);
    case Op::Concatenation: return is_other_axis() ? iota(0, std::ssize(node.inputs)) : Ints();
    case Op::Gather: return first_if(is_other_axis() && (!node.inputs[0]->constant || node.inputs[0]->has_one_use()));
    case Op::Slice:
    case Op::StridedSlice:
      return first_if(slice_ranges(node.view()).back().step == 1 && !slice_ranges(node.view()).back().dropped);
    case Op::Norm: return first_if(normalizes_rows(node) && !node.input(1) && !node.input(2));
    default: return {};
  }
}

/// The tensors that are rotated together, and what surrounds them.
struct Stream {
  explicit Stream(const Value& start) {
    take(&start);
    for (size_t next = 0; next < tensors.size();) {
      const Value* value = tensors[next++];
      look_before(*value);
      if (value->output_count > 0) exits.insert(value);
      for (const Use& use : value->uses) look_behind(*value, use);
    }
  }

  int64_t channels() const { return tensors[0]->type.shape.back().value(); }

  /// Where no layer can take the matrix, one is added. A norm's scale and shift need one unless layers read it.
  int64_t added_layers() const {
    const auto needs_layer = [](const Node* norm) {
      return (norm->input(1) || norm->input(2)) &&
             (norm->output()->output_count > 0 || !std::ranges::all_of(norm->output()->uses, is_reading_layer));
    };
    return std::ssize(entries) + std::ssize(exits) + std::ranges::count_if(norms, needs_layer);
  }

  std::vector<const Value*> tensors;
  std::vector<const Node*> norms, writers, readers;
  std::vector<Use> constants;
  /// The tensors that come from another operator or an input, and those that go to one or to an output.
  std::vector<const Value*> entries;
  std::set<const Value*> exits;
  std::vector<Use> foreign_uses;

 private:
  void take(const Value* value) {
    if (taken_.insert(value).second) tensors.push_back(value);
  }

  void look_before(const Value& value) {
    const Node* node = value.producer;
    if (node && has_own_weights(*node) && is_unfused(*node)) return writers.push_back(node);
    const Ints carried = node ? carried_operands(*node) : Ints();
    if (carried.empty()) entries.push_back(&value);
    for (const size_t operand : carried)
      node->inputs[operand]->constant ? constants.push_back({node, operand}) : take(node->inputs[operand]);
  }

  void look_behind(const Value& value, const Use& use) {
    const Node& node = *use.node;
    const bool is_norm = use.operand == 0 && normalizes_rows(node);
    if (is_norm) norms.push_back(&node);
    if (contains(carried_operands(node), static_cast<int64_t>(use.operand))) return take(node.output());
    if (is_reading_layer(use)) return readers.push_back(&node);
    if (is_norm || node.op == Op::Shape) return;
    exits.insert(&value);
    foreign_uses.push_back(use);
  }

  std::set<const Value*> taken_;
};

class StreamRotator {
 public:
  StreamRotator(Graph& graph, int64_t channels)
      : graph_(graph), channels_(channels), rotation_(channels), builder_(graph, nullptr) {}

  /// Leaves the NORM without scale and shift, which go into the layers behind it. Returns its new result.
  const Value* strip(const Node& norm) {
    const Value* old = norm.output();
    if (!norm.input(1) && !norm.input(2)) return old;
    builder_.set_scope(old->name, norm.origins);
    const Value* bare = normalize(builder_(norm.inputs[0]), normalization_of(norm.view())).value();
    if (old->output_count > 0 || !std::ranges::all_of(old->uses, is_reading_layer)) {
      const Value* copy = identity_layer(bare);
      graph_.rename(copy, old->name);
      graph_.replace(old, copy);
    } else {
      graph_.rename(bare, old->name);
      graph_.replace(old, bare);
    }
    for (const Use& use : std::vector(bare->uses)) prepend(*use.node, norm.input(1), norm.input(2));
    graph_.erase(&norm);
    return bare;
  }

  /// Its norms must have been stripped.
  void rotate(Stream stream) {
    std::vector<Output> outputs = graph_.outputs();
    for (const Value* value : stream.tensors) {
      const std::vector<Use> uses = value->uses;
      const bool enters = std::ranges::count(stream.entries, value) > 0;
      const auto is_foreign = [&](const Use& use) {
        return std::ranges::any_of(
            stream.foreign_uses, [&](const Use& each) { return each.node == use.node && each.operand == use.operand; });
      };
      if (!enters && !stream.exits.contains(value)) continue;
      // What enters is still at hand as it was, for those that need it so.
      builder_.set_scope(value->name, value->producer ? value->producer->origins : Origins{value->name});
      const Value* copy = identity_layer(value);
      (enters ? stream.writers : stream.readers).push_back(copy->producer);
      for (const Use& use : uses) {
        if (is_foreign(use) != enters) graph_.set_input(use.node, use.operand, copy);
      }
      for (Output& output : outputs) output.value = output.value == value && !enters ? copy : output.value;
    }
    graph_.set_outputs(outputs);
    for (const auto& [node, operand] : stream.constants) edit(*node, operand, &Rotation::along_last_axis);
    for (const Node* layer : stream.readers) edit(*layer, 1, &Rotation::along_last_axis);
    for (const Node* layer : stream.writers) {
      edit(*layer, 1, &Rotation::along_first_axis);
      if (layer->input(2)) edit(*layer, 2, &Rotation::along_last_axis);
    }
  }

 private:
  const Value* identity_layer(const Value* x) {
    Tensor weights = Tensor::filled(DType::F32, {channels_, channels_}, 0);
    for (int64_t i = 0; i < channels_; ++i) weights.as<float>()[i * channels_ + i] = 1;
    return fully_connected(builder_(x), builder_.constant(weights)).value();
  }

  void edit(const Node& node, size_t operand, Tensor (Rotation::*rotated)(const Tensor&)) {
    const Value* old = node.inputs[operand];
    graph_.set_input(&node, operand, graph_.add_constant(old->name, (rotation_.*rotated)(old->constant->load())));
    graph_.release_if_unused(old);
  }

  /// Makes the layer compute `layer(x * scale + shift)`.
  void prepend(const Node& layer, const Value* scale, const Value* shift) {
    const auto vector_of = [&](const Value* x, double otherwise, int64_t size) {
      return x ? x->constant->load().to_doubles() : std::vector(size, otherwise);
    };
    const Tensor old = layer.inputs[1]->constant->load();
    const Tensor weights(DType::F32, old.extents());
    const int64_t units = old.extents()[0];
    const std::vector<double> scales = vector_of(scale, 1, channels_), shifts = vector_of(shift, 0, channels_);
    std::vector<double> bias = vector_of(layer.input(2), 0, units);
    const float* from = old.as<float>().data();
    float* to = weights.as<float>().data();
    for (int64_t i = 0; i < old.size(); i += channels_) {
      double& sum = bias[i / channels_];
      for (int64_t c = 0; c < channels_; ++c)
        sum += from[i + c] * shifts[c], to[i + c] = from[i + c] * static_cast<float>(scales[c]);
    }
    builder_.set_scope(layer.output()->name, layer.origins);
    const Expr shifted =
        shift ? builder_.constant(Tensor::of({units}, bias).converted(DType::F32)) : builder_(layer.input(2));
    const Expr scaled = builder_.constant(weights, nullptr, layer.inputs[1]->name);
    const Value* result =
        builder_.add(layer.op, {builder_(layer.inputs[0]), scaled, shifted}, layer.attributes).value();
    graph_.rename(result, layer.output()->name);
    graph_.replace(layer.output(), result);
    graph_.erase(&layer);
  }

  Graph& graph_;
  int64_t channels_;
  Rotation rotation_;
  Builder builder_;
};

using NormObservers = std::map<const Node*, NormObserver>;

NormObservers observed_norms(const Model& model, const std::vector<Stream>& streams, const SampleSource& samples,
                             const Recipe::Rotation& recipe) {
  NormObservers seen;
  for (const Stream& stream : streams) {
    for (const Node* norm : stream.norms) seen[norm] = {};
  }
  Interpreter interpreter(model, {.threads = all_cores(), .is_thrifty = true});
  int64_t count = 0;
  for_each_sample(model, samples, [&](const DataSet& sample, int64_t /*count*/) {
    if (count++ >= recipe.samples) return;
    interpreter.run(sample.inputs, {}, [&](const Node& node, const std::vector<Tensor>& operands) {
      if (seen.contains(&node) && operands[0].size() > 0) seen[&node].add(operands[0], normalization_of(node.view()));
    });
  });
  return seen;
}

/// Estimates the noise of 16 bits in the quietest row that each norm reads, as the stream is and once it is rotated.
bool gains_by_rotation(const Stream& stream, const NormObservers& seen, const Recipe& recipe) {
  double before = 0, after = 0;
  for (const Node* norm : stream.norms) {
    const NormObserver& rows = seen.at(norm);
    if (rows.largest_deviation == 0 || rows.variances.low <= 0) continue;
    const auto noise = [&](double peak) {
      return std::pow(peak * recipe.ranges.wide_headroom / INT16_MAX, 2) / 12 / rows.variances.low;
    };
    before += noise(rows.largest_deviation);
    after += noise(recipe.rotation.crest_factor * std::sqrt(rows.variances.high));
  }
  return before > recipe.rotation.tolerable_noise && before > recipe.rotation.least_gain * after;
}

bool adds_little_work(const Stream& stream, const Recipe::Rotation& recipe) {
  std::set<const Node*> layers(stream.writers.begin(), stream.writers.end());
  for (const Node* norm : stream.norms) {
    for (const Use& use : norm->output()->uses) {
      if (is_reading_layer(use)) layers.insert(use.node);
    }
  }
  double weights = 0;
  for (const Node* layer : layers) weights += static_cast<double>(layer->inputs[1]->constant->size());
  return static_cast<double>(stream.added_layers() * stream.channels() * stream.channels()) <=
         recipe.max_added_work * weights;
}

std::vector<Stream> streams_in(const Graph& graph) {
  std::vector<Stream> streams;
  std::set<const Node*> seen;
  for (const Node* node : graph.nodes()) {
    if (!normalizes_rows(*node) || seen.contains(node) || node->inputs[0]->constant) continue;
    const Stream& stream = streams.emplace_back(*node->inputs[0]);
    seen.insert(stream.norms.begin(), stream.norms.end());
  }
  return streams;
}

}  // namespace

std::vector<RotatedStream> rotate_residual_streams(Model& model, const SampleSource& samples, const Recipe& recipe) {
  Graph& graph = model.main();
  std::vector<Stream> streams = streams_in(graph);
  if (samples) std::erase_if(streams, [&](const Stream& stream) { return !adds_little_work(stream, recipe.rotation); });
  if (samples && !streams.empty()) {
    const NormObservers seen = observed_norms(model, streams, samples, recipe.rotation);
    std::erase_if(streams, [&](const Stream& stream) { return !gains_by_rotation(stream, seen, recipe); });
  }
  std::vector<RotatedStream> rotated;
  for (const Stream& stream : streams) {
    rotated.push_back({stream.channels(), std::ssize(stream.norms), stream.added_layers()});
    StreamRotator rotator(graph, rotated.back().channels);
    const Value* start = nullptr;
    for (const Node* norm : stream.norms) start = rotator.strip(*norm);
    rotator.rotate(Stream(*start));
  }
  return rotated;
}

}  // namespace circlet::quantizer

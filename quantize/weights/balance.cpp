// Weights that share a scale all get the same noise, which grows with their energy. So with x the size of each input
// channel, w that of its column and f its factor, a block adds noise in proportion to sum (w f)^2 * sum (x / f)^2. By
// Cauchy and Schwarz that is least for f^2 = x / w. A runtime that rounds the input to 8 bits adds noise of the same
// form. A norm's scale is one such factor, so this also decides how much of it belongs in the weights.

#include "quantize/weights/balance.h"

#include <algorithm>
#include <cmath>

#include "interpreter/evaluate.h"
#include "interpreter/quantization.h"
#include "ir/build/op_builders.h"
#include "ir/types/packing.h"
#include "quantize/weights/readers.h"
#include "quantize/weights/rounding.h"

namespace circlet::quantizer {
namespace {

using ColumnFactors = std::vector<float>;

bool can_scale_columns(const SharedWeights& weights) {
  const int64_t depth = weights.constant.extents().back();
  return depth % ggml_block_size == 0 && std::ranges::all_of(weights.readers, [&](const SharedWeights::Reader& reader) {
           return reader.is_lookup() || (reader.node->op == Op::FullyConnected && reader.is_layer() &&
                                         reader.node->inputs[0]->type.shape.back() == depth);
         });
}

Tensor with_scaled_columns(const Tensor& matrix, const ColumnFactors& factors) {
  Tensor scaled(DType::F32, matrix.extents());
  const std::span<const float> from = matrix.as<const float>();
  const std::span<float> to = scaled.as<float>();
  for (size_t row = 0; row < from.size(); row += factors.size())
    std::transform(factors.begin(), factors.end(), &from[row], &to[row], std::multiplies());
  return scaled;
}

/// Every so many rows of the layers, one below the other.
Tensor some_rows(const std::vector<const SharedWeights*>& layers, int64_t count) {
  const int64_t depth = layers[0]->constant.extents()[1];
  int64_t total = 0;
  for (const SharedWeights* layer : layers) total += layer->constant.size();
  std::vector<float> rows;
  for (const SharedWeights* layer : layers) {
    const Tensor all = layer->constant.load();
    for (int64_t first = 0; first < all.size(); first += depth * (total / depth / count + 1))
      std::ranges::copy(all.as<float>().subspan(first, depth), std::back_inserter(rows));
  }
  return Tensor::of({std::ssize(rows) / depth, depth}, rows);
}

ColumnFactors balancing_factors(const Tensor& rows, const std::vector<float>& input_squares, float limit) {
  const size_t depth = input_squares.size();
  ColumnFactors factors(depth);
  for (size_t i = 0; const float weight : rows.as<float>()) factors[i++ % depth] += weight * weight;
  constexpr float tiny = 1e-15F;
  for (size_t i = 0; i < depth; ++i) factors[i] = std::pow((input_squares[i] + tiny) / (factors[i] + tiny), 0.25F);
  ColumnFactors sorted = factors;
  std::ranges::sort(sorted);
  for (float& factor : factors) factor = std::clamp(factor / sorted[depth / 2], 1 / limit, limit);
  return factors;
}

/// In the layers' results, if the input channels are independent.
double noise_of_rounding(const Tensor& rows, const ColumnFactors& factors, std::vector<float> input_squares,
                         const Recipe& recipe) {
  for (size_t i = 0; i < factors.size(); ++i) input_squares[i] /= factors[i] * factors[i];
  const Tensor exact = with_scaled_columns(rows, factors);
  const Quantization blocks = weight_parameters(exact, 0, {DType::I4, Granularity::Block}, recipe, input_squares);
  const Tensor rounded = dequantize(quantize(exact, blocks, DType::I4), blocks, DType::F32);
  double noise = 0;
  for (size_t i = 0; const float weight : exact.as<float>()) {
    const float error = rounded.as<float>()[i] - weight;
    noise += error * error * input_squares[i++ % factors.size()];
  }
  return noise;
}

/// A norm's scale takes the factors in, so that they cost nothing.
Expr times_factors(Expr x, Expr factors) {
  const Node* source = x.value()->producer;
  Builder& builder = x.builder();
  if (!source || (source->op != Op::Mul && source->op != Op::RmsNorm) || !is_unfused(*source) ||
      !source->inputs[1]->constant || source->inputs[1]->constant->size() > factors.shape().elements().value())
    return x * factors;
  const Expr scale = builder(source->inputs[1]) * factors;
  return builder.add(source->op, {builder(source->inputs[0]), scale}, source->attributes);
}

/// Layers that read the same vectors, and the factors that they share.
struct Balance {
  std::vector<const SharedWeights*> layers;
  ColumnFactors factors = {};
  /// For each of the layers.
  std::vector<Constant> scaled = {};

  void apply_to(Graph& graph, Builder& builder) const {
    const Expr inverses = 1 / builder.constant(Tensor::of({std::ssize(factors)}, factors));
    std::map<const Value*, Expr> inputs;
    for (size_t i = 0; i < layers.size(); ++i) {
      const Value* weights = graph.add_constant(layers[i]->name, scaled[i]);
      for (const auto& [its_graph, node, operand] : layers[i]->readers) {
        if (its_graph != &graph) continue;
        builder.set_scope(node->output()->name, node->origins);
        if (node->op == Op::Gather) {
          graph.replace(node->output(), (gather(builder(weights), builder(node->inputs[1]), 0) * inverses).value());
          continue;
        }
        Expr& input = inputs[node->inputs[0]];
        if (!input) input = times_factors(builder(node->inputs[0]), inverses);
        graph.set_input(node, 0, input.value());
        graph.set_input(node, operand, weights);
      }
    }
  }
};

std::vector<Balance> by_shared_input(const std::vector<SharedWeights>& all, const WeightMoments& moments) {
  std::vector<Balance> balances;
  std::map<const InputMoments*, size_t> positions;
  for (const SharedWeights& weights : all) {
    const auto found = moments.find(weights.constant.identity());
    if (found == moments.end() || !can_scale_columns(weights)) continue;
    const auto [entry, is_new] = positions.try_emplace(found->second.get(), balances.size());
    if (is_new) balances.emplace_back();
    balances[entry->second].layers.push_back(&weights);
  }
  return balances;
}

}  // namespace

void balance_layers(const std::vector<Graph*>& graphs, WeightMoments& moments, const Recipe& recipe) {
  const std::vector<SharedWeights> all = shared_weights({graphs.begin(), graphs.end()}, recipe.weights.min_elements);
  std::vector<Balance> balances = by_shared_input(all, moments);
  for (auto& [layers, factors, scaled] : balances) {
    const std::shared_ptr<const InputMoments> seen = moments.at(layers[0]->constant.identity());
    const std::vector<float> squares = seen->mean_squares();
    const Tensor rows = some_rows(layers, recipe.weights.rows_for_balance);
    factors = balancing_factors(rows, squares, recipe.weights.largest_factor);
    // Weights that were trained for 4 bits lie on a grid, which any factor would spoil.
    if (!(noise_of_rounding(rows, factors, squares, recipe) * recipe.weights.least_gain_of_balance <
          noise_of_rounding(rows, ColumnFactors(factors.size(), 1), squares, recipe)))
      continue;
    const auto divided = std::make_shared<const InputMoments>(seen->divided_by(factors));
    for (const SharedWeights* layer : layers) {
      const Constant& source = layer->constant;
      const auto make = [source, factors = factors] { return with_scaled_columns(source.load(), factors); };
      moments.erase(source.identity());
      moments[scaled.emplace_back(DType::F32, source.extents(), make, source.steps() + 1).identity()] = divided;
    }
  }
  std::erase_if(balances, [](const Balance& balance) { return balance.scaled.empty(); });
  for (Graph* graph : graphs) {
    Builder builder(*graph, evaluate);
    for (const Balance& balance : balances) balance.apply_to(*graph, builder);
    graph->eliminate_dead_code();
  }
}

}  // namespace circlet::quantizer

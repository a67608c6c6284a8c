// An axis of P + n elements, where P is the past length, gets S + n places, where S is the size of the cache. The
// first `position` places hold the past, the places up to S are unused, and the last n hold the rest. Unused places are
// computed like all others, and are masked wherever an operator combines the places of an axis.

#include <algorithm>
#include <limits>

#include "interpreter/evaluate.h"
#include "ir/analysis/constants.h"
#include "ir/build/graph_mapper.h"
#include "ir/build/op_builders.h"
#include "ir/ops/normalization.h"
#include "passes/decoder/decoder.h"

namespace circlet {
namespace {

/// Its factor and its constant term, if it is linear in the past length.
std::pair<int64_t, int64_t> as_line(const Dim& dim) {
  const int64_t offset = dim.terms()[{}];
  const Dim factor = (dim - offset) / past_length();
  require<Unsupported>(factor.is_static(), "{} does not follow from the length of the cache", quote(label_of(dim)));
  return {factor.value(), offset};
}

/// The n of P + n.
int64_t new_places(const Dim& dim) {
  const auto [factor, offset] = as_line(dim);
  require<Unsupported>(factor == 1 && offset >= 0, "an axis of {} elements does not grow as the cache does", dim);
  return offset;
}

Ints growing_axes(const Shape& shape) {
  Ints axes = iota(0, shape.rank());
  std::erase_if(axes, [&](int64_t axis) { return shape[axis].is_static(); });
  return axes;
}

class FixedStepBuilder {
 public:
  FixedStepBuilder(const Graph& step, int64_t rows, const Masking& masking)
      : step_(step), rows_(rows), masking_(masking), mapper_(step, evaluate) {}

  Graph build() {
    for (const Value* input : step_.inputs()) {
      mapper_.map_input(*input, input->type.with(places_of(input->type.shape)));
      if (!position_) position_ = builder_(mapper_.graph().add_input("position", {DType::I32, {1}}));
    }
    for (const Node* node : step_.nodes()) {
      // Arithmetic on dimensions is computed only where it is needed as data.
      if (!node->output()->symbolic) mapper_.map_node(*node, [&] { return fixed(*node); });
    }
    for (const auto& [name, value] : step_.outputs()) {
      const Node* source = value->producer;
      const bool is_cache = source && source->op == Op::Concatenation && !source->inputs[0]->producer &&
                            appending_to(*source->inputs[0]) == source;
      const Value* result = is_cache ? source->inputs[1] : value;
      require<Unsupported>(result->type.shape.is_static(),
                           "output {} grows with the cache: leave it out with --outputs", quote(name));
      mapper_.graph().add_output(name, (*this)(result).value());
    }
    return mapper_.finish();
  }

 private:
  Expr operator()(const Value* value) {
    if (!value || !value->symbolic || mapper_.is_mapped(*value)) return mapper_(value);
    Ints factors, offsets;
    for (const Dim& dim : *value->symbolic) std::tie(factors.emplace_back(), offsets.emplace_back()) = as_line(dim);
    const Expr numbers = value->symbolic->is_static() ? builder_.ints(offsets, DType::I64)
                                                      : position_ * builder_.ints(factors) + builder_.ints(offsets);
    return mapper_.map(*value, reshape(cast(numbers, value->type.dtype), value->type.shape));
  }

  Shape places_of(Shape shape) const {
    for (Dim& dim : shape) dim = dim.is_static() ? dim : rows_ + new_places(dim);
    return shape;
  }

  /// For each place of an axis, the index that it stands for.
  Expr indices_along(const Dim& dim) {
    if (dim.is_static()) return builder_.ints(iota(0, dim.value()));
    Ints is_new(rows_);
    is_new.resize(rows_ + new_places(dim), 1);
    return position_ * builder_.ints(is_new) + builder_.ints(concatenated(iota(0, rows_), iota(0, new_places(dim))));
  }

  /// `x` with `neutral` in the unused places of these axes of `shape`.
  Expr masked(Expr x, const Shape& shape, const Ints& axes, double neutral) {
    for (const int64_t axis : axes) {
      if (shape[axis].is_static()) continue;
      const Expr places = builder_.ints(concatenated(iota(0, rows_), Ints(new_places(shape[axis]), -1)));
      const Expr is_used = reshape(places, Shape(Ints(x.rank(), 1)).with({axis}, x.dim(axis))) < position_;
      x = x.dtype() == DType::Bool ? x & is_used : select(is_used, x, neutral);
    }
    return x;
  }

  Expr gathered_places(const Node& node, Expr x, Expr indices) {
    const int64_t axis = resolve_axis(node.attributes[attr::axis], x.rank());
    require<Unsupported>(node.attributes[attr::batch_dims] == 0, "it has batch dimensions");
    if (const std::optional<double> only = uniform_value(*x.value()))
      return builder_.filled(places_of(node.output()->type.shape).extents(), *only, x.dtype());
    if (node.inputs[0]->type.shape[axis].is_static() && node.inputs[1]->type.shape.is_static())
      return gather(x, indices, axis);
    const Expr wanted = cast(indices, DType::I32), first_new = reshape(position_, {});
    const bool grows = !node.inputs[0]->type.shape[axis].is_static();
    const Expr place =
        grows ? wanted + cast(wanted >= first_new, DType::I32) * (static_cast<double>(rows_) - first_new) : wanted;
    // The indices in unused places may be any.
    const Expr raised = place * cast(place > 0, DType::I32);
    return gather(x, minimum(raised, static_cast<double>(x.dim(axis).value() - 1)), axis);
  }

  static bool is_zero_where_unused(const Value* x) {
    while (x->producer && (x->producer->op == Op::Cast || x->producer->op == Op::Reshape)) x = x->producer->inputs[0];
    return x->producer && x->producer->op == Op::Softmax;
  }

  /// Each growing axis must stay an axis, with as many elements before it.
  static void require_axes_kept(const Shape& from, const Shape& to) {
    const auto outline = [](const Shape& shape) {
      Shape parts;
      for (const int64_t axis : growing_axes(shape))
        parts.insert(parts.end(), {shape.part(0, axis).elements(), shape[axis]});
      return parts;
    };
    require<Unsupported>(outline(from) == outline(to), "it merges the axis of the cache with another, from {} to {}",
                         from, to);
  }

  /// For a node that has a growing axis. It may only edit the operands, and then gives nothing.
  Expr translated(const Node& node, std::vector<Expr>& x) {
    constexpr double lowest = std::numeric_limits<float>::lowest();
    const Shape &from = node.inputs[0]->type.shape, &to = node.output()->type.shape;
    const auto axes = [&] { return resolve_axes(x[1].ints(), from.rank()); };
    const auto require_static = [&](const Shape& shape, const Ints& along) {
      require<Unsupported>(gathered(shape, along).is_static(), "it works along the axis of the cache");
    };
    switch (node.op) {
      case Op::Range: return reshape(x[0], {1}) + cast(indices_along(to[0]), x[0].dtype()) * x[2].scalar();
      case Op::Fill:
        return x[1].is_constant() ? builder_.filled(places_of(to).extents(), x[1].scalar(), x[1].dtype())
                                  : broadcast_to(x[1], places_of(to));
      case Op::BroadcastTo: return broadcast_to(x[0], places_of(to));
      case Op::Reshape:
      case Op::Squeeze:
      case Op::ExpandDims: require_axes_kept(from, to); return reshape(x[0], places_of(to));
      case Op::Gather: return gathered_places(node, x[0], x[1]);
      case Op::Softmax: x[0] = masked(x[0], from, {from.rank() - 1}, masking_.score); break;
      case Op::Sum:
      case Op::Cumsum:
      case Op::ReduceAny: x[0] = masked(x[0], from, axes(), 0); break;
      case Op::ReduceMax: x[0] = masked(x[0], from, axes(), lowest); break;
      case Op::ReduceMin: x[0] = masked(x[0], from, axes(), -lowest); break;
      case Op::BatchMatMul:
        if (!masking_.gives_zeros || !is_zero_where_unused(node.inputs[0]))
          x[0] = masked(x[0], from, {from.rank() - (node.attributes[attr::adjoint_lhs] ? 2 : 1)}, 0);
        break;
      case Op::Concatenation:
        for (const Value* later : std::span(node.inputs).subspan(1))
          require_static(later->type.shape, {resolve_axis(node.attributes[attr::axis], to.rank())});
        break;
      case Op::Mean: require_static(from, axes()); break;
      case Op::Norm: require_static(from, normalization_of(node.view()).axes); break;
      case Op::FullyConnected: require_static(from, {from.rank() - 1}); break;
      case Op::Transpose:
      case Op::Tile:
      case Op::Split:
      case Op::Pack: break;
      default: require<Unsupported>(has(node.op, Trait::Elementwise), "it works on a tensor that grows with the cache");
    }
    return {};
  }

  std::vector<Expr> fixed(const Node& node) {
    std::vector<Expr> operands;
    operands.reserve(node.inputs.size());
    for (const Value* input : node.inputs) operands.push_back((*this)(input));
    const auto grows = [](const Value* x) { return x && !x->type.shape.is_static(); };
    const bool is_special = node.op == Op::Range || std::ranges::any_of(concatenated(node.inputs, node.outputs), grows);
    const Expr special = is_special ? translated(node, operands) : Expr();
    std::vector<Expr> results = special ? std::vector{special} : builder_.add_like(node, operands, node.attributes);
    for (size_t i = 0; i < results.size(); ++i) {
      require<Unsupported>(results[i].shape() == places_of(node.outputs[i]->type.shape),
                           "its result {} has no fixed form", node.outputs[i]->type);
    }
    return results;
  }

  const Graph& step_;
  int64_t rows_;
  Masking masking_;
  GraphMapper mapper_;
  Builder& builder_ = mapper_.builder();
  Expr position_;
};

/// A GATHER from a static axis by growing indices, or by the position, reads a table with a row for each position.
void require_long_tables(const Graph& step, int64_t rows) {
  for (const Node* node : step.nodes()) {
    if (node->op != Op::Gather || node->inputs[0]->symbolic) continue;
    const Value* indices = node->inputs[1];
    while (indices->producer && (indices->producer->op == Op::Cast || indices->producer->op == Op::Reshape))
      indices = indices->producer->inputs[0];
    const Dim& length =
        node->inputs[0]->type.shape[resolve_axis(node->attributes[attr::axis], node->inputs[0]->type.shape.rank())];
    const bool counts_tokens =
        indices->producer && indices->producer->op == Op::Range && !indices->producer->inputs[1]->constant;
    require<Unsupported>(!counts_tokens || !length.is_static() || length.value() >= rows,
                         "{}: the model knows only {} positions", describe(*node), length);
  }
}

}  // namespace

Graph fixed_step(const Graph& step, int64_t rows, const Masking& masking) {
  require_long_tables(step, rows);
  return FixedStepBuilder(step, rows, masking).build();
}

}  // namespace circlet

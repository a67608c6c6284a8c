// The op builders that only move data.
#include <algorithm>
#include <limits>

#include "ir/build/op_builders.h"

namespace circlet {
namespace {

/// Reads `dim` from the first source that has it, as a vector of one element.
Expr read_dim(const Dim& dim, const std::vector<Expr>& sources) {
  for (const Expr& source : sources) {
    const int64_t axis = std::ranges::find(source.shape(), dim) - source.shape().begin();
    if (axis < source.rank()) return slice(apply(Op::Shape, source, {attr::shape_type(DType::I32)}), 0, axis, axis + 1);
  }
  return {};
}

/// Reads a product of symbols from a source with a dimension that is a multiple of it, plus a number.
Expr solve_for(const std::vector<std::string>& symbols, const std::vector<Expr>& sources) {
  const Dim wanted(Dim::Terms{{symbols, 1}});
  if (const Expr whole = read_dim(wanted, sources)) return whole;
  for (const Expr& source : sources) {
    for (const Dim& dim : source.shape()) {
      Dim::Terms terms = dim.terms();
      const int64_t factor = terms[symbols], offset = terms[{}];
      if (factor == 0 || terms.size() != 2) continue;
      const Expr multiple =
          offset == 0 ? read_dim(dim, {source}) : read_dim(dim, {source}) - static_cast<double>(offset);
      return factor == 1 ? multiple : apply(Op::FloorDiv, multiple, static_cast<double>(factor));
    }
  }
  return {};
}

Expr read_product(const std::vector<std::string>& symbols, const std::vector<Expr>& sources) {
  Expr product;
  for (const std::string& symbol : symbols) {
    const Expr factor = solve_for({symbol}, sources);
    if (!factor) {
      if (const Expr whole = solve_for(symbols, sources)) return whole;
      refuse_dynamic(Dim::symbol(symbol));
    }
    product = product ? product * factor : factor;
  }
  return product;
}

/// Reads `dim` as a multiple of a product of one source's dimensions. A size such as (H + 2) * (W / 2) has symbols that
/// may be found nowhere.
Expr read_merged_dim(const Dim& dim, Expr source) {
  Shape dynamic = source.shape();
  std::erase_if(dynamic, [](const Dim& each) { return each.is_static(); });
  for (size_t subset = 1; subset < size_t{1} << dynamic.size(); ++subset) {
    Shape factors;
    for (size_t i = 0; i < dynamic.size(); ++i) {
      if ((subset >> i & 1) != 0) factors.push_back(dynamic[i]);
    }
    const Dim product = factors.elements();
    const int64_t multiple = dim.terms().rbegin()->second / product.terms().rbegin()->second;
    if (product * multiple != dim) continue;
    Expr size = multiple == 1 ? Expr() : source.builder().ints({multiple});
    for (const Dim& factor : factors) size = size ? size * read_dim(factor, {source}) : read_dim(factor, {source});
    return size;
  }
  return {};
}

Expr compute_dim(Builder& builder, const Dim& dim, const std::vector<Expr>& sources) {
  if (dim.is_static()) return builder.ints({dim.value()});
  if (const Expr whole = read_dim(dim, sources)) return whole;
  for (const Expr& source : sources) {
    if (const Expr product = read_merged_dim(dim, source)) return product;
  }
  Expr total;
  for (const auto& [symbols, coefficient] : dim.terms()) {
    Expr term = coefficient != 1 || symbols.empty() ? builder.ints({coefficient}) : Expr();
    if (const Expr product = read_product(symbols, sources)) term = term ? term * product : product;
    total = total ? total + term : term;
  }
  return total;
}

}  // namespace

Expr sizes_of(Builder& builder, const Shape& dims, const std::vector<Expr>& sources) {
  if (dims.is_static()) return builder.ints(dims.extents());
  // The inputs come first: reading a dimension there keeps no inner tensor alive, and CSE merges the reads.
  std::vector<Expr> candidates;
  for (const Value* input : builder.graph().inputs()) candidates.push_back(builder(input));
  candidates = concatenated(std::move(candidates), sources);
  std::vector<Expr> parts;
  for (const Dim& dim : dims) parts.push_back(compute_dim(builder, dim, candidates));
  return concat(parts, 0);
}

Expr reshape(Expr x, const Shape& shape, std::vector<Expr> sources) {
  if (x.shape() == shape) return x;
  Shape written = shape;
  const auto is_dynamic = [](const Dim& dim) { return !dim.is_static() || dim == -1; };
  if (std::ranges::count_if(shape, is_dynamic) == 1 && std::ranges::count(shape, Dim(0)) == 0) {
    // -1 costs no operator, but the result must still be known to have the dimension that was asked for.
    Dim& inferred = *std::ranges::find_if(written, is_dynamic);
    const Dim wanted = std::exchange(inferred, 1);
    inferred = x.shape().elements() / written.elements() == wanted ? -1 : wanted;
  }
  sources.push_back(x);
  return x.builder().add(Op::Reshape, {x, sizes_of(x.builder(), written, sources)});
}

Expr unsqueeze(Expr x, const Ints& axes) {
  Shape shape = x.shape();
  const Ints resolved = resolve_axes(axes, x.rank() + std::ssize(axes));
  require(resolved.size() == axes.size(), "axes {} repeat", axes);
  for (const int64_t axis : resolved) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Expr squeeze(Expr x, const Ints& axes) {
  require(may_equal(x.shape().with(axes, 1), x.shape()), "axes {} of {} are not all of size 1", axes, x.shape());
  return reshape(x, gathered(x.shape(), other_axes(resolve_axes(axes, x.rank()), x.rank())));
}

Expr broadcast_to(Expr x, const Shape& shape, std::vector<Expr> sources) {
  if (x.shape() == shape) return x;
  sources.push_back(x);
  return x.builder().add(Op::BroadcastTo, {x, sizes_of(x.builder(), shape, sources)});
}

Expr transpose(Expr x, const Ints& perm) {
  return perm == iota(0, x.rank()) ? x : x.builder().add(Op::Transpose, {x, x.builder().ints(perm)});
}

Expr concat(const std::vector<Expr>& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to concatenate");
  if (parts.size() == 1) return parts[0];
  return parts[0].builder().add(Op::Concatenation, parts, {attr::axis(resolve_axis(axis, parts[0].rank()))});
}

Expr slice(Expr x, int64_t axis, std::optional<int64_t> begin, std::optional<int64_t> end, int64_t step) {
  axis = resolve_axis(axis, x.rank());
  if (step == 1 && begin.value_or(0) == 0 && (!end || x.dim(axis) == *end)) return x;
  const auto with = [&](int64_t elsewhere, int64_t here) {
    constexpr int64_t far = std::numeric_limits<int32_t>::max();
    Ints values(x.rank(), elsewhere);
    values[axis] = std::clamp(here, -far, far);
    return x.builder().ints(values);
  };
  const auto mask = [&](bool given) { return (int64_t{1} << x.rank()) - 1 - (given ? int64_t{1} << axis : 0); };
  return x.builder().add(Op::StridedSlice, {x, with(0, begin.value_or(0)), with(0, end.value_or(0)), with(1, step)},
                         {attr::begin_mask(mask(begin.has_value())), attr::end_mask(mask(end.has_value()))});
}

std::vector<Expr> split(Expr x, int64_t axis, int64_t parts) {
  if (parts == 1) return {x};
  const Expr along = x.builder().scalar(static_cast<double>(resolve_axis(axis, x.rank())), DType::I32);
  return x.builder().add_many(Op::Split, {along, x}, {attr::num_splits(parts)});
}

Expr gather(Expr x, Expr indices, int64_t axis) {
  return x.builder().add(Op::Gather, {x, indices}, {attr::axis(resolve_axis(axis, x.rank()))});
}

Expr pad_table(Builder& builder, const Ints& pads) {
  return builder.constant(builder.ints(pads).tensor().reshaped({std::ssize(pads) / 2, 2}));
}

Expr pad(Expr x, const Ints& pads, double value) {
  if (pads == Ints(2 * x.rank(), 0)) return x;
  Builder& builder = x.builder();
  if (value == 0) return builder.add(Op::Pad, {x, pad_table(builder, pads)});
  return builder.add(Op::PadV2, {x, pad_table(builder, pads), builder.scalar(value, x.dtype())});
}

}  // namespace circlet

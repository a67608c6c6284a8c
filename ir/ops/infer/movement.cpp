#include <algorithm>
#include <cmath>

#include "ir/analysis/constants.h"
#include "ir/ops/infer/infer.h"
#include "ir/ops/slicing.h"

namespace circlet::infer {
namespace {

/// The type of data that was only moved. Scales along an axis cannot follow it in general.
Type moved(const Type& source, Shape shape) {
  require<Unsupported>(!source.quantization || !source.quantization->is_per_axis(),
                       "its input is quantized along an axis");
  return source.with(std::move(shape));
}

Shape inserted(Shape shape, int64_t axis, const Dim& size) {
  shape.insert(shape.begin() + resolve_axis(axis, shape.rank() + 1), size);
  return shape;
}

Dim divided(const Dim& size, int64_t parts) {
  require(parts > 0 && may_equal(size / parts * parts, size), "dimension {} does not divide into {} parts", size,
          parts);
  return size / parts;
}

/// The shape of what `indices` gathers from `source`: each of its rows addresses leading axes.
Shape gather_nd_shape(const Shape& source, const Shape& indices) {
  require(indices.rank() > 0, "its indices are a scalar");
  return concatenated(indices.part(0, indices.rank() - 1), source.part(indices.back().value(), source.rank()));
}

}  // namespace

Types reshape(const Operands& x) {
  Shape shape = x.dims(1);
  const Dim elements = x.shape(0).elements();
  require(std::ranges::count(shape, Dim(-1)) <= 1, "the new shape {} has more than one -1", shape);
  if (const auto inferred = std::ranges::find(shape, Dim(-1)); inferred != shape.end()) {
    *inferred = 1;
    *inferred = elements / shape.elements();
  }
  require(may_equal(shape.elements(), elements), "shape {} cannot become {}", x.shape(0), x.dims(1));
  return {moved(x.type(0), shape)};
}

Types squeeze(const Operands& x) {
  const Shape& shape = x.shape(0);
  Ints axes = resolve_axes(x[attr::squeeze_dims], shape.rank());
  if (axes.empty()) {
    axes = iota(0, shape.rank());
    std::erase_if(axes, [&](int64_t axis) { return shape[axis].value() != 1; });
  }
  require(may_equal(shape.with(axes, 1), shape), "axes {} of {} are not all of size 1", axes, shape);
  return {moved(x.type(0), gathered(shape, other_axes(axes, shape.rank())))};
}

Types expand_dims(const Operands& x) {
  return {moved(x.type(0), inserted(x.shape(0), x.axis(1, x.shape(0).rank() + 1), 1))};
}

Types transpose(const Operands& x) {
  const Ints perm = x.ints(1);
  require(perm.size() == x.shape(0).size() && is_permutation(perm), "{} is not a permutation of the axes of {}", perm,
          x.shape(0));
  Type result = x.type(0).with(gathered(x.shape(0), perm));
  if (result.quantization && result.quantization->is_per_axis()) {
    result.quantization = shared(result.quantization->transposed(x.shape(0), perm));
  }
  return {result};
}

Types concatenation(const Operands& x) {
  Shape shape = x.shape(0);
  const int64_t axis = resolve_axis(x[attr::axis], shape.rank());
  for (size_t i = 1; i < x.inputs.size(); ++i) {
    x.require_same_dtype(0, i);
    const Shape& next = x.shape(i, shape.rank());
    require(may_equal(next.with({axis}, 0), shape.with({axis}, 0)),
            "shapes {} and {} cannot be concatenated along axis {}", x.shape(0), next, axis);
    for (int64_t a = 0; a < shape.rank(); ++a) {
      if (a == axis || next[a].is_static()) shape[a] = a == axis ? shape[a] + next[a] : next[a];
    }
  }
  return {moved(x.type(0), shape)};
}

Types pack(const Operands& x) {
  for (size_t i = 1; i < x.inputs.size(); ++i) {
    x.require_same_dtype(0, i);
    require(may_equal(x.shape(i), x.shape(0)), "shapes {} and {} differ", x.shape(0), x.shape(i));
  }
  return {moved(x.type(0), inserted(x.shape(0), x[attr::axis], std::ssize(x.inputs)))};
}

Types split(const Operands& x) {
  constexpr int64_t max_parts = 1 << 16;
  const int64_t axis = x.axis(0, x.shape(1).rank());
  const int64_t parts = x[attr::num_splits];
  require(parts <= max_parts, "{} parts are above the limit of {}", parts, max_parts);
  const Type part = moved(x.type(1), x.shape(1).with({axis}, divided(x.shape(1)[axis], parts)));
  return Types(parts, part);
}

Types split_v(const Operands& x) {
  const int64_t axis = x.axis(2, x.shape(0).rank());
  const Ints sizes = x.ints(1);
  Dim rest = x.shape(0)[axis];
  for (const int64_t size : sizes) rest = rest - std::max<int64_t>(size, 0);
  const int64_t inferred = std::ranges::count(sizes, -1);
  require(inferred == 1 || (inferred == 0 && may_equal(rest, 0)), "sizes {} do not add up to {}", sizes,
          x.shape(0)[axis]);
  Types parts;
  for (const int64_t size : sizes) parts.push_back(moved(x.type(0), x.shape(0).with({axis}, size == -1 ? rest : size)));
  return parts;
}

Types slice(const Operands& x) {
  Shape shape;
  for (const AxisRange& range : slice_ranges(x)) {
    if (!range.dropped) shape.push_back(range.count);
  }
  return {moved(x.type(0), shape)};
}

Types strided_slice(const Operands& x) { return slice(x); }

Types gather(const Operands& x) {
  require<Unsupported>(x[attr::batch_dims] == 0, "batch_dims is not supported");
  x.require_integer(1);
  const Shape& shape = x.shape(0);
  const int64_t axis = resolve_axis(x[attr::axis], shape.rank());
  const Shape result = concatenated(concatenated(shape.part(0, axis), x.shape(1)), shape.part(axis + 1, shape.rank()));
  // The rows of a table in GGML blocks are dequantized as they are looked up.
  return {is_ggml(x.type(0).dtype) ? Type{DType::F32, result} : moved(x.type(0), result)};
}

Types gather_nd(const Operands& x) {
  x.require_integer(1);
  return {moved(x.type(0), gather_nd_shape(x.shape(0), x.shape(1)))};
}

Types scatter_nd(const Operands& x) {
  x.require_integer(0);
  const Shape shape = x.dims(2);
  require(may_equal(gather_nd_shape(shape, x.shape(0)), x.shape(1)), "updates {} do not fit indices {} into {}",
          x.shape(1), x.shape(0), shape);
  return {x.type(1).with(shape)};
}

Types update_slice(const Operands& x) {
  x.require_same_dtype(0, 1);
  x.require_integer(2);
  const Shape &whole = x.shape(0), &part = x.shape(1, whole.rank());
  require(may_equal(x.shape(2, 1)[0], whole.rank()), "it needs a start for each of {} axes", whole.rank());
  for (int64_t axis = 0; axis < whole.rank(); ++axis) {
    require(!part[axis].is_static() || !whole[axis].is_static() || part[axis].value() <= whole[axis].value(),
            "update {} does not fit into {}", part, whole);
  }
  return {x.type(0)};
}

Types broadcast_to(const Operands& x) {
  const Shape shape = x.dims(1);
  require(may_equal(broadcast(x.shape(0), shape), shape), "shape {} does not broadcast to {}", x.shape(0), shape);
  return {moved(x.type(0), shape)};
}

Types tile(const Operands& x) {
  Shape shape = x.dims(1);
  std::ranges::transform(shape, x.shape(0, shape.rank()), shape.begin(), std::multiplies<>());
  return {moved(x.type(0), shape)};
}

Types pad(const Operands& x) {
  Shape shape = x.shape(0);
  const Shape pads = x.dims(1);
  require(pads.size() == 2 * shape.size(), "it needs two pads for each axis of {}", shape);
  if (x.has(2)) {
    x.require_same_dtype(0, 2);
    require(x.shape(2).elements() == 1, "it takes one value to pad with");
  }
  for (size_t i = 0; i < pads.size(); ++i) {
    const Dim& size = x.shape(0)[i / 2];
    require(!pads[i].is_static() || pads[i].value() >= 0, "a pad is negative");
    if (x.op == Op::MirrorPad && pads[i].is_static() && size.is_static() && pads[i] != 0) {
      const int64_t max_pad = size.value() - (x[attr::mirror_mode] == MirrorMode::Reflect ? 1 : 0);
      require(pads[i].value() <= max_pad, "a pad of {} is too long to mirror an axis of {}", pads[i], size);
    }
    shape[i / 2] = shape[i / 2] + pads[i];
  }
  return {moved(x.type(0), shape)};
}

Types depth_to_space(const Operands& x) {
  const Shape& s = x.shape(0, 4);
  const int64_t block = x[attr::block_size];
  return {moved(x.type(0), {s[0], s[1] * block, s[2] * block, divided(divided(s[3], block), block)})};
}

Types space_to_depth(const Operands& x) {
  const Shape& s = x.shape(0, 4);
  const int64_t block = x[attr::block_size];
  return {moved(x.type(0), {s[0], divided(s[1], block), divided(s[2], block), s[3] * block * block})};
}

Types shape(const Operands& x) {
  return {{x[attr::shape_type] == DType::I64 ? DType::I64 : DType::I32, Ints{x.shape(0).rank()}}};
}

Types fill(const Operands& x) {
  require(x.shape(1).elements() == 1, "it takes one value to fill with");
  return {x.type(1).with(x.dims(0))};
}

Types range(const Operands& x) {
  for (size_t i = 0; i < 3; ++i) {
    x.require_same_dtype(0, i);
    require(x.shape(i).elements() == 1, "input {} must be a scalar", i);
  }
  const auto start = constant_scalar(*x.inputs[0]), limit = constant_scalar(*x.inputs[1]);
  const auto step = constant_scalar(*x.inputs[2]);
  require(step != 0.0, "its step is zero");
  Dim count = Dim::unknown();
  if (step && is_integer(x.type(0).dtype)) {
    const Dim limit_dim = x.bounds(1)[0], span = limit_dim - x.bounds(0)[0], stride = x.dims(2)[0];
    count = *step > 0 ? ceil_div(max(span, 0), stride) : ceil_div(max(span * -1, 0), stride * -1);
  } else if (start && limit && step) {
    // In float32, as the runtimes count.
    const float steps = std::ceil(static_cast<float>(*limit - *start) / static_cast<float>(*step));
    require(steps < static_cast<float>(element_limit), "its length is above the limit of {}", element_limit);
    count = static_cast<int64_t>(std::max(steps, 0.0F));
  }
  return {{x.type(0).dtype, {count}}};
}

}  // namespace circlet::infer

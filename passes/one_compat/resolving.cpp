#include <algorithm>
#include <limits>

#include "ir/ops/window.h"
#include "ir/verify.h"
#include "passes/layout/permutations.h"
#include "passes/one_compat/rules.h"
#include "passes/qdq/qdq.h"

namespace circlet {
namespace {

/// The rule for an opaque operator of that name, on `count` ordinary operands. It declines if the results
/// of `formula` are not what the file declares.
Rule resolving(std::string rule, const std::string& name, size_t count, Rewrite (*formula)(const Match&)) {
  return {std::move(rule), m_any_op({Op::Opaque}), [=](const Match& m) -> Rewrite {
            const Node& node = m.root();
            if (op_name(node) != name || node.inputs.size() != count) return {};
            const auto is_usable = [&](const Value* value) { return is_ordinary(value, m.builder().graph()); };
            if (!std::ranges::all_of(concatenated(node.inputs, node.outputs), is_usable)) return {};
            const Rewrite rewrite = formula(m);
            const bool fits = std::ranges::equal(rewrite.results, node.outputs, compatible, &Expr::type, &Value::type);
            return fits ? rewrite : Rewrite();
          }};
}

bool option_of(const Match& m, std::string_view name) { return m.root().attributes[Key<bool>{name}]; }

Rewrite resolve_add(const Match& m) { return m.input(0) + m.input(1); }

Rewrite fold_add(const Match& m) {
  return m.input(0).is_constant() && m.input(1).is_constant() ? resolve_add(m) : Rewrite();
}

Rewrite resolve_batch_matmul(const Match& m) {
  return matmul(m.input(0), m.input(1), option_of(m, "adj_x"), option_of(m, "adj_y"));
}

Rewrite resolve_matmul(const Match& m) {
  return fully_connected(transposed_if(option_of(m, "transpose_a"), m.input(0)),
                         transposed_if(!option_of(m, "transpose_b"), m.input(1)));
}

Rewrite resolve_split_v(const Match& m) {
  return m.builder().add_many(Op::SplitV, {m.input(0), cast(m.input(1), DType::I32), m.input(2)});
}

Rewrite resolve_broadcast_to(const Match& m) { return m.builder().add(Op::BroadcastTo, m.inputs()); }

/// For each placement of a pool over an image, the pixels that it covers, row by row. In place of padding stands the
/// nearest pixel, which the window covers too.
Ints covered_pixels(const Node& pool) {
  constexpr int64_t max_entries = 1 << 24;
  const Shape &image = pool.inputs[0]->type.shape, &pooled = pool.output()->type.shape;
  const std::array<Window, 2> windows = windows_of(pool.view());
  require<Unsupported>(product({pooled[1].value(), pooled[2].value(), windows[0].size, windows[1].size}) <= max_entries,
                       "its windows are too many");
  const auto covered = [&](size_t axis, int64_t placement) {
    const Window& window = windows[axis - 1];
    const int64_t size = image[axis].value();
    const int64_t first = placement * window.stride - window.pads(size, pool.attributes[attr::padding])[0];
    Ints positions = iota(first, first + window.size);
    for (int64_t& position : positions) position = std::clamp<int64_t>(position, 0, size - 1);
    return positions;
  };
  Ints pixels;
  for (int64_t place = 0, across = pooled[2].value(); place < pooled[1].value() * across; ++place) {
    for (const int64_t row : covered(1, place / across)) {
      for (const int64_t column : covered(2, place % across)) pixels.push_back(row * image[2].value() + column);
    }
  }
  return pixels;
}

/// The second result has the flat index of each window's first maximum, within its image or within the batch.
Rewrite resolve_pool_with_argmax(const Match& m) {
  const Attributes& options = m.root().attributes;
  const Ints size = options[Key<Ints>{"ksize"}], stride = options[Key<Ints>{"strides"}];
  const std::string padding = options[Key<std::string>{"padding"}];
  const auto is_planar = [](const Ints& sizes) { return sizes.size() == 4 && sizes[0] == 1 && sizes[3] == 1; };
  const Expr x = m.input(0);
  if (!is_planar(size) || !is_planar(stride) || (padding != "SAME" && padding != "VALID")) return {};
  if (x.rank() != 4 || x.dtype() != DType::F32 || x.is_constant() || m.root().outputs.size() != 2) return {};
  const int64_t images = option_of(m, "include_batch_in_index") ? x.dim(0).value() : 1;
  const int64_t channels = x.dim(3).value(), image_size = x.shape().part(1, 4).elements().value();
  if (image_size == 0 || images * image_size > std::numeric_limits<int32_t>::max()) return {};
  const Expr y = apply(Op::MaxPool2D, x,
                       {attr::padding(padding == "SAME" ? Padding::Same : Padding::Valid), attr::stride_h(stride[1]),
                        attr::stride_w(stride[2]), attr::filter_height(size[1]), attr::filter_width(size[2])});

  Builder& builder = m.builder();
  const auto counting = [&](int64_t count, int64_t step) {
    return builder.ints(iota(0, count)) * static_cast<double>(step);
  };
  const int64_t places = (y.dim(1) * y.dim(2)).value(), taps = size[1] * size[2];
  const Expr pixels = builder.ints(covered_pixels(*y.value()->producer));
  const Expr flat = reshape(x, {x.dim(0), image_size / channels, channels});
  const Expr windows = gather(flat, reshape(pixels, {places, taps}), 1);
  const Expr tap = builder.add(Op::ArgMax, {windows, builder.scalar(2, DType::I32)}, {attr::index_type(DType::I32)});
  const Expr pixel = gather(pixels, tap + unsqueeze(counting(places, taps), {1}), 0);
  const Expr offsets = unsqueeze(counting(images, image_size), {1, 2}) + counting(channels, 1);
  const Expr index = reshape_like(pixel * static_cast<double>(channels) + offsets, y);
  return std::vector{y, cast(index, m.root().outputs[1]->type.dtype)};
}

/// The operands are the indices, the shape, the elements at those indices, and the element everywhere else.
Rewrite fold_sparse_to_dense(const Match& m) {
  const Ints at = m.input(0).ints(), extents = m.input(1).ints(), strides = strides_of(extents);
  const Tensor given = m.input(2).tensor(), rest = m.input(3).tensor();
  const int64_t rank = std::ssize(extents), width = byte_width(given.dtype());
  const Type& type = m.result().type();
  if (rank == 0 || type != Type{given.dtype(), extents} || nominal_bytes(type) > max_folded_growth) return {};
  const int64_t count = std::ssize(at) / rank;
  require(count * rank == std::ssize(at) && (given.size() == 1 || given.size() == count) && rest.size() == 1 &&
              rest.dtype() == given.dtype(),
          "its operands do not fit each other");
  const Tensor dense(given.dtype(), extents);
  const auto put = [&](int64_t position, const Tensor& source, int64_t index) {
    std::ranges::copy(source.bytes().subspan(index * width, width), dense.bytes().begin() + position * width);
  };
  for (int64_t i = 0; i < dense.size(); ++i) put(i, rest, 0);
  for (int64_t i = 0; i < count; ++i) {
    int64_t position = 0;
    for (int64_t axis = 0; axis < rank; ++axis) {
      const int64_t index = at[i * rank + axis];
      require(0 <= index && index < extents[axis], "index {} is out of range", index);
      position += index * strides[axis];
    }
    put(position, given, i % given.size());
  }
  return m.builder().constant(dense);
}

Rule fold_densify() {
  return {"fold_densify", m_any_op({Op::Opaque}), [](const Match& m) -> Rewrite {
            const Value* sparse = m.root().input(0);
            if (op_name(m.root()) != "DENSIFY" || m.root().outputs.size() != 1 || !sparse || !sparse->passthrough)
              return {};
            const std::optional<Constant>& dense = sparse->passthrough->dense;
            return dense && sparse->type == m.result().type() ? m.builder().constant(*dense, sparse->type.quantization)
                                                              : Expr();
          }};
}

Rule fold_dequantize() {
  return {"fold_dequantize", m_any_op({Op::Dequantize}), [](const Match& m) -> Rewrite {
            const Value& stored = *m.root().inputs[0];
            if (!stored.constant || !stored.type.quantization || m.result().dtype() != DType::F32) return {};
            return quantizer::dequantized_constant(m.input(0));
          }};
}

}  // namespace

bool is_ordinary(const Value* value, const Graph& graph) {
  if (!value || value->type.quantization) return false;
  if (!value->passthrough) return true;
  // An opaque operator may read a tensor that nothing defines, and ours may not.
  return value->is_modeled() && (value->constant || value->producer || std::ranges::count(graph.inputs(), value) > 0);
}

Rules resolving_rules() {
  return {resolving("resolve_add", "AddV2", 2, resolve_add),
          resolving("fold_add", "AddV2", 2, fold_add),
          resolving("resolve_batch_matmul", "BatchMatMulV2", 2, resolve_batch_matmul),
          resolving("resolve_matmul", "MatMul", 2, resolve_matmul),
          resolving("resolve_split_v", "SplitV", 3, resolve_split_v),
          resolving("resolve_broadcast_to", "BroadcastTo", 2, resolve_broadcast_to),
          resolving("fold_sparse_to_dense", "SPARSE_TO_DENSE", 4, fold_sparse_to_dense),
          resolving("resolve_pool_with_argmax", "MaxPoolWithArgmax", 1, resolve_pool_with_argmax),
          unroll_lstm(),
          fold_densify(),
          fold_dequantize()};
}

}  // namespace circlet

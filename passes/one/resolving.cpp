#include <algorithm>

#include "interpreter/quantization.h"
#include "ir/fold.h"
#include "ir/verify.h"
#include "passes/layout/orders.h"
#include "passes/one/rules.h"

namespace circlet {
namespace {

bool is_ordinary(const Value* value) {
  return value && !value->type.quantization && (!value->foreign || value->foreign->name.empty());
}

/// The rule for an opaque operator of that name, on `count` ordinary operands. It declines if the results
/// of `formula` are not what the file declares.
Rule resolving(std::string rule, const std::string& name, size_t count, Rewrite (*formula)(const Match&)) {
  return {std::move(rule), any_node({Op::Opaque}), [=](const Match& m) -> Rewrite {
            const Node& node = m.root();
            if (op_name(node) != name || node.inputs.size() != count) return {};
            if (!std::ranges::all_of(joined(node.inputs, node.outputs), is_ordinary)) return {};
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
  return {"fold_densify", any_node({Op::Opaque}), [](const Match& m) -> Rewrite {
            const Value* sparse = m.root().input(0);
            if (op_name(m.root()) != "DENSIFY" || m.root().outputs.size() != 1 || !sparse || !sparse->foreign)
              return {};
            const std::optional<Constant>& dense = sparse->foreign->dense;
            return dense && sparse->type == m.result().type() ? m.builder().constant(*dense, sparse->type.quantization)
                                                              : Expr();
          }};
}

Rule fold_dequantize() {
  return {"fold_dequantize", any_node({Op::Dequantize}), [](const Match& m) -> Rewrite {
            const Value& stored = *m.root().inputs[0];
            if (!stored.constant || !stored.type.quantization || m.result().dtype() != DType::F32) return {};
            const auto make = [integers = *stored.constant, quantization = stored.type.quantization] {
              return dequantize(integers.load(), *quantization, DType::F32);
            };
            return m.builder().constant(
                Constant(DType::F32, stored.constant->extents(), make, stored.constant->steps() + 1));
          }};
}

}  // namespace

Rules resolving_rules() {
  return {resolving("resolve_add", "AddV2", 2, resolve_add),
          resolving("fold_add", "AddV2", 2, fold_add),
          resolving("resolve_batch_matmul", "BatchMatMulV2", 2, resolve_batch_matmul),
          resolving("resolve_matmul", "MatMul", 2, resolve_matmul),
          resolving("resolve_split_v", "SplitV", 3, resolve_split_v),
          resolving("resolve_broadcast_to", "BroadcastTo", 2, resolve_broadcast_to),
          resolving("fold_sparse_to_dense", "SPARSE_TO_DENSE", 4, fold_sparse_to_dense),
          fold_densify(),
          fold_dequantize()};
}

}  // namespace circlet

// A few queries at a time, so that their scores never leave the cache.
#include "interpreter/batches.h"
#include "interpreter/fast/gemm.h"
#include "interpreter/fast/kernels.h"
#include "interpreter/reference/kernels.h"
#include "interpreter/reference/strided.h"

namespace circlet::fast {
namespace {

/// One for each head, or none.
std::vector<Operand> masks_of(const KernelCall& call, const Ints& heads) {
  if (!call.has(3)) return {};
  const Ints strides = reference::broadcast_strides(call.operand(3).extents(), std::ssize(heads) + 2);
  const float* const mask = call.operand(3).as<float>().data();
  std::vector<Operand> masks;
  reference::for_each_element(heads, strides, [&](int64_t, int64_t start) {
    masks.push_back({{mask + start, strides[heads.size()]}, strides.back() == 0});
  });
  return masks;
}

Tensors attend(const KernelCall& call, const Simd& loops, ThreadPool& threads) {
  if (call.operand(2).size() == 0) return reference::run(call);
  const TypedTensor<float> queries = call.read<float>(0), y = call.make<float>();
  const PackedMatrices keys(call.operand(1), call[attr::adjoint_rhs], call.memory, threads);
  const PackedMatrices values(call.operand(2), false, call.memory, threads);
  const Ints heads = batch_extents(y.extents());
  const std::vector<Operand> masks = masks_of(call, heads);
  const float factor = call[attr::beta];
  const int64_t sharers = product(heads) / product(batch_extents(call.operand(2).extents()));

  constexpr int64_t max_rows = 128;
  const int64_t rows = y.extents()[heads.size()], depth = queries.extents().back(), length = keys.columns();
  const int64_t height = parts_of(rows, parts_of(rows, max_rows)), blocks = parts_of(rows, height);
  const MatrixRows query_rows(height, depth), score_rows(height, length);
  const TypedTensor<float> scratch(call.allocate(DType::F32, {threads.size(), height, length}));
  threads.run(product(heads) * blocks, [&](int64_t task, int64_t thread) {
    const int64_t head = task / blocks, top = task % blocks * height, count = std::min(height, rows - top);
    const Rows<float> scores{&scratch[thread * height * length], length};
    keys.multiply({query_rows.at(&queries[(head * rows + top) * depth]).part(0, count), head / sharers, scores.data});
    const auto combine_with = [&](Op op, const Operand& other) {
      loops.combine_loop(op)({{scores}, other, scores, count, length});
    };
    if (factor != 1) combine_with(Op::Mul, {{&factor, 0}, true});
    if (!masks.empty()) combine_with(Op::Add, {masks[head].rows.from(top), masks[head].repeats});
    loops.softmax_rows(scores.data, scores.data, count, length);
    values.multiply(
        {score_rows.at(scores.data).part(0, count), head / sharers, &y[(head * rows + top) * values.columns()]});
  });
  return {y};
}

}  // namespace

std::optional<Prepared> attention(const Node&, ThreadPool& threads) {
  return Prepared{[&threads, loops = simd()](const KernelCall& call) { return attend(call, loops, threads); }};
}

}  // namespace circlet::fast

// Products of quantized matrices. The integers, less their zero points, are multiplied as pairs of int16. A pair takes
// the room of a float, as do the four bytes that some processors multiply at once. So the float kernels' patches and
// panels serve for them too.
#include <bit>
#include <numeric>

#include "interpreter/batches.h"
#include "interpreter/fast/gemm.h"
#include "interpreter/fast/kernels.h"
#include "interpreter/fast/patches.h"
#include "interpreter/integer/kernels.h"
#include "ir/ops/window.h"

namespace circlet::fast {
namespace {

/// [..., n] becomes [..., (n + 1) / 2] pairs. There is a zero point for each index of the first axis, or one for all.
Tensor as_pairs(const Tensor& x, const Ints& zero_points, MemoryPool* memory, ThreadPool& threads) {
  Ints extents = x.extents();
  const int64_t length = extents.back(), stride = 2 * (extents.back() = parts_of(length, 2));
  Tensor pairs = allocate(memory, DType::F32, extents);
  auto* const y = reinterpret_cast<int16_t*>(pairs.bytes().data());
  const int64_t rows = x.size() / length, rows_of_a_zero_point = rows / std::ssize(zero_points);
  threads.split(rows, length, [&, loops = simd()](int64_t first, int64_t last) {
    const int64_t run = stride == length && zero_points.size() == 1 ? last - first : 1;
    for (int64_t row = first; row < last; row += run) {
      y[row * stride + stride - 1] = 0;
      loops.widen_codes(codes_of(x).from(row * length), static_cast<int32_t>(zero_points[row / rows_of_a_zero_point]),
                        y + row * stride, run * length);
    }
  });
  return pairs;
}

/// [..., n] becomes [..., (n + 3) / 4] quads. `flip` is 128 to make signed bytes unsigned, or else 0.
Tensor as_quads(const Tensor& x, uint8_t flip, MemoryPool* memory, ThreadPool& threads) {
  Ints extents = x.extents();
  const int64_t length = extents.back(), stride = 4 * (extents.back() = parts_of(length, 4));
  Tensor quads = allocate(memory, DType::F32, extents);
  const auto* const from = reinterpret_cast<const uint8_t*>(x.bytes().data());
  auto* const to = reinterpret_cast<uint8_t*>(quads.bytes().data());
  threads.split(x.size() / length, length, [=](int64_t first, int64_t last) {
    const int64_t run = stride == length ? last - first : 1;
    for (int64_t row = first; row < last; row += run) {
      std::fill_n(to + (row + 1) * stride - 4, 4, 0);
      std::transform(from + row * length, from + (row + run) * length, to + row * stride,
                     [flip](uint8_t code) { return code ^ flip; });
    }
  });
  return quads;
}

/// Sums of 16-bit data could overflow, so its low and high bytes are multiplied apart.
Tensors digits_of(const Tensor& x) {
  if (x.dtype() != DType::I16) return {x};
  Tensors digits{Tensor(DType::U8, x.extents()), Tensor(DType::I8, x.extents())};
  std::ranges::transform(x.as<int16_t>(), digits[0].as<uint8_t>().begin(), [](int16_t code) { return code & 255; });
  std::ranges::transform(x.as<int16_t>(), digits[1].as<int8_t>().begin(), [](int16_t code) { return code >> 8; });
  return digits;
}

class IntegerProduct {
 public:
  IntegerProduct(const Node& node, ThreadPool& threads) : node_(node), threads_(threads), rescale_(node) {
    const int64_t columns = node.output()->type.shape.back().value();
    if (node.input(2)) bias_ = node.inputs[2]->constant->load().to_ints();
    bias_.resize(columns + widest_panel);
    if (takes_quads_) {
      // The rows keep their zero point, so the bias takes its products away.
      const Tensor weights = node.inputs[1]->constant->load();
      const int64_t depth = weights.size() / columns;
      for (int64_t i = 0; i < columns; ++i) {
        const std::span<const int8_t> row = weights.as<const int8_t>().subspan(i * depth, depth);
        bias_[i] -= unsigned_zero() * std::accumulate(row.begin(), row.end(), int64_t{0});
      }
    }
    for (size_t i = 0; i < bias_.size(); ++i) {
      const size_t channel = std::min(i, rescale_.factors.size() - 1);
      narrow_bias_.push_back(is_wide_ ? 0 : static_cast<int32_t>(bias_[i]));
      factors_.push_back(rescale_.factors[channel]);
      mantissas_.push_back(rescale_.multipliers[channel].mantissa);
      exponents_.push_back(rescale_.multipliers[channel].exponent);
    }
    if (node.op != Op::BatchMatMul) weights_ = packed(node.inputs[1]->constant->load(), nullptr);
  }

  Tensors operator()(const KernelCall& call) const {
    const Tensor y = call.make();
    const bool is_batched = node_.op == Op::BatchMatMul;
    const PackedMatrices rhs =
        is_batched ? packed(transposed_if(!call[attr::adjoint_rhs], call, call.operand(1)), call.memory) : *weights_;
    Tensor x = transposed_if(is_batched && call[attr::adjoint_lhs], call, call.operand(0));
    if (node_.op == Op::FullyConnected)
      x = x.reshaped({y.size() / rhs.columns(), x.size() / (y.size() / rhs.columns())});
    const std::vector<Factors> products = is_batched ? factors_of(call, rhs.extents()) : std::vector<Factors>(1);
    const int64_t rows = y.size() / rhs.columns() / std::ssize(products), depth = rhs.extents().back();

    const MatrixRows layout(node_.op == Op::Conv2D ? 0 : rows, depth);
    Tensors digits = digits_of(x);
    std::vector<ImagePatches> images;
    for (Tensor& digit : digits) {
      digit = takes_quads_ ? as_quads(digit, digit.dtype() == DType::I8 ? 128 : 0, call.memory, threads_)
                           : as_pairs(digit, node_.inputs[0]->type.quantization->zero_points, call.memory, threads_);
      const auto border = std::bit_cast<float>(takes_quads_ ? static_cast<uint32_t>(unsigned_zero()) * 0x01010101 : 0);
      if (node_.op == Op::Conv2D) images.emplace_back(call, digit, border, threads_);
    }
    rhs.for_each_tile(std::ssize(products), rows, threads_, [&](const PackedMatrices::Tile& tile) {
      constexpr int64_t strip = 192;
      const Factors& product = products[tile.product];
      for (int64_t top = tile.top, end = top + tile.rows; top < end; top += strip) {
        std::array<std::array<int32_t, strip * widest_panel>, 2>
            sums;  // NOLINT(cppcoreguidelines-pro-type-member-init)
        const int64_t count = std::min(strip, end - top), left = tile.panel * loops_.panel_width;
        for (size_t i = 0; i < digits.size(); ++i) {
          const Patches all =
              images.empty() ? layout.at(digits[i].as<float>().data() + product.lhs * rows * depth) : images[i].all();
          PanelTask task = rhs.task_for(all.part(top, count), product.rhs, tile.panel);
          task.bias = reinterpret_cast<const float*>(&narrow_bias_[left]);
          task.y = {reinterpret_cast<float*>(sums[i].data()), task.columns = loops_.panel_width};
          (takes_quads_ ? loops_.multiply_quads : loops_.multiply_pairs)(task);
        }
        const Codes corner = codes_of(y).from((product.result * rows + top) * rhs.columns() + left);
        finish(sums[0].data(), sums[1].data(), {corner.data, rhs.columns() * byte_width(y.dtype())}, count, left,
               std::min(loops_.panel_width, rhs.columns() - left));
      }
    });
    return {y};
  }

 private:
  int64_t unsigned_zero() const {
    return zero_point_of(node_.inputs[0]->type) + (node_.inputs[0]->type.dtype == DType::I8 ? 128 : 0);
  }

  /// `matrices` has the depth last.
  PackedMatrices packed(const Tensor& matrices, MemoryPool* memory) const {
    const Tensor pairs = takes_quads_
                             ? as_quads(matrices, 0, memory, threads_)
                             : as_pairs(matrices, node_.inputs[1]->type.quantization->zero_points, memory, threads_);
    const int64_t units = pairs.extents()[0];
    return {node_.op == Op::Conv2D ? pairs.reshaped({units, pairs.size() / units}) : pairs, true, memory, threads_};
  }

  void finish(const int32_t* low, const int32_t* high, Rows<std::byte> y, int64_t rows, int64_t left,
              int64_t columns) const {
    if (!is_wide_) {
      const double* const factors = rescale_.method == integer::Rescaling::Method::Real ? &factors_[left] : nullptr;
      return loops_.rescale_sums(
          {low, factors, &mantissas_[left], &exponents_[left], rescale_.saturate, y, rows, columns});
    }
    for (int64_t row = 0; row < rows; ++row, low += loops_.panel_width, high += loops_.panel_width) {
      for (int64_t i = 0; i < columns; ++i) {
        const int64_t sum = int64_t{high[i]} * 256 + low[i] + bias_[left + i];
        reinterpret_cast<int16_t*>(y[row])[i] = static_cast<int16_t>(rescale_(sum, left + i));
      }
    }
  }

  const Node& node_;
  ThreadPool& threads_;
  Simd loops_ = simd();
  integer::Rescaling rescale_;
  bool is_wide_ = node_.output()->type.dtype == DType::I16;
  bool takes_quads_ = loops_.multiply_quads && !is_wide_ && node_.op != Op::BatchMatMul &&
                      unpacked(node_.inputs[1]->type.dtype) == DType::I8 &&
                      node_.inputs[1]->type.quantization->is_symmetric();
  std::optional<PackedMatrices> weights_;
  // For each column, and on to the end of the last panel.
  Ints bias_;
  std::vector<int32_t> narrow_bias_, mantissas_, exponents_;
  std::vector<double> factors_;
};

}  // namespace

std::optional<Prepared> integer_product(const Node& node, ThreadPool& threads) {
  const Value &rhs = *node.inputs[1], *bias = node.input(2);
  if (!integer::has_integer_weights(node) || byte_width(rhs.type.dtype) > 1 || !rhs.type.shape.is_static())
    return std::nullopt;
  // So many products of 9-bit numbers fit an int32.
  constexpr int64_t max_depth = 1 << 15;
  const Shape& shape = rhs.type.shape;
  const bool depth_is_last = node.op != Op::BatchMatMul || node.attributes[attr::adjoint_rhs];
  const int64_t terms =
      (node.op == Op::Conv2D ? shape.part(1, 4).elements() : shape[shape.rank() - (depth_is_last ? 1 : 2)]).value();
  if (terms == 0 || terms > max_depth || rhs.type.shape.elements() == 0) return std::nullopt;
  if (node.op == Op::BatchMatMul) return Prepared{.run = IntegerProduct(node, threads)};
  if (!rhs.constant || (bias && !bias->constant)) return std::nullopt;
  if (node.op == Op::Conv2D && (!ImagePatches::suit(node) || is_grouped_convolution(node.view()))) return std::nullopt;
  return Prepared{IntegerProduct(node, threads), {1}, true};
}

}  // namespace circlet::fast

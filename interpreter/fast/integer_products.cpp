// Products of quantized matrices. The integers, less their zero points, are multiplied as pairs of int16. A pair takes
// the room of a float, as do the four bytes that some processors multiply at once. So the float kernels' patches and
// panels serve for them too.
#include <bit>
#include <cstring>
#include <numeric>

#include "interpreter/batches.h"
#include "interpreter/fast/epilogue.h"
#include "interpreter/fast/gemm.h"
#include "interpreter/fast/kernels.h"
#include "interpreter/fast/patches.h"
#include "interpreter/fast/shared_weights.h"
#include "interpreter/fast/winograd.h"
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

/// [..., n] becomes [..., (n + 3) / 4] quads. `flip` is 128 to change their signedness, or else 0.
Tensor as_quads(const Tensor& x, uint8_t flip, MemoryPool* memory, ThreadPool& threads) {
  Ints extents = x.extents();
  const int64_t length = extents.back(), stride = 4 * (extents.back() = parts_of(length, 4));
  Tensor quads = allocate(memory, DType::F32, extents);
  const auto* const from = reinterpret_cast<const uint8_t*>(x.bytes().data());
  auto* const to = reinterpret_cast<uint8_t*>(quads.bytes().data());
  threads.split(x.size() / length, length, [=, size = x.size(), loops = simd()](int64_t first, int64_t last) {
    if (stride == length)
      return loops.flip_bytes(from + first * length, flip, to + first * length, (last - first) * length);
    // Such rows are mostly the three colors of a pixel. Their last word is read whole, unless the tensor ends in it.
    const uint32_t flips = flip * 0x01010101U, kept = ~0U >> 8 * (stride - length);
    for (int64_t row = first; row < last; ++row) {
      const int64_t tail = row * length + stride - 4;
      if (stride > 4) loops.flip_bytes(from + row * length, flip, to + row * stride, stride - 4);
      uint32_t word = 0;
      tail + 4 <= size ? std::memcpy(&word, from + tail, 4) : std::memcpy(&word, from + tail, size - tail);
      word = (word ^ flips) & kept;
      std::memcpy(to + (row + 1) * stride - 4, &word, 4);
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
  IntegerProduct(const Node& node, ThreadPool& threads) : node_(node), threads_(threads) {
    if (node.op == Op::BatchMatMul) return;
    const Value& weights = *node.inputs[1];
    const std::string form =
        takes_quads_ ? "quads" : fmt::format("pairs less {}", weights.type.quantization->zero_points);
    weights_ = shared_weights(*weights.constant, form, [&] { return packed(weights.constant->load(), nullptr); });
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
      digit = as_words(digit, call.memory);
      if (node_.op == Op::Conv2D) images.emplace_back(call, digit, border(), threads_);
    }
    rhs.for_each_tile(std::ssize(products), rows, threads_, [&](const PackedMatrices::Tile& tile) {
      constexpr int64_t strip = 96;
      const Factors& product = products[tile.product];
      for (int64_t top = tile.top, end = top + tile.rows; top < end; top += strip) {
        std::array<std::array<int32_t, strip * widest_panel>, 2>
            sums;  // NOLINT(cppcoreguidelines-pro-type-member-init)
        const int64_t count = std::min(strip, end - top), left = tile.panel * loops_.panel_width;
        for (size_t i = 0; i < digits.size(); ++i) {
          const Patches all =
              images.empty() ? layout.at(digits[i].as<float>().data() + product.lhs * rows * depth) : images[i].all();
          PanelTask task = rhs.task_for(all.part(top, count), product.rhs, tile.panel);
          task.bias = reinterpret_cast<const float*>(epilogue_.starts() + left);
          task.y = {reinterpret_cast<float*>(sums[i].data()), loops_.panel_width};
          (takes_quads_ ? loops_.multiply_quads : loops_.multiply_pairs)(task);
        }
        const Codes corner = codes_of(y).from((product.result * rows + top) * rhs.columns() + left);
        const RescaleTask task{.sums = {sums[0].data(), loops_.panel_width},
                               .y = {corner.data, rhs.columns() * byte_width(y.dtype())},
                               .rows = count,
                               .left = left,
                               .columns = std::min(loops_.panel_width, rhs.columns() - left)};
        is_wide_ ? epilogue_.write_int16(task, {sums[1].data(), loops_.panel_width}) : epilogue_.write_bytes(task);
      }
    });
    return {y};
  }

 private:
  int64_t zero_in_quads() const {
    const auto middle = [](DType dtype) { return dtype == DType::U8 ? 128 : 0; };
    const Type& data = node_.inputs[0]->type;
    return zero_point_of(data) - middle(data.dtype) + middle(loops_.quad_type);
  }

  /// The word that stands for zeros.
  float border() const {
    return std::bit_cast<float>(takes_quads_ ? static_cast<uint8_t>(zero_in_quads()) * 0x01010101U : 0);
  }

  Tensor as_words(const Tensor& data, MemoryPool* memory) const {
    return takes_quads_ ? as_quads(data, data.dtype() == loops_.quad_type ? 0 : 128, memory, threads_)
                        : as_pairs(data, node_.inputs[0]->type.quantization->zero_points, memory, threads_);
  }

  /// `matrices` has the depth last.
  PackedMatrices packed(const Tensor& matrices, MemoryPool* memory) const {
    const Tensor pairs = takes_quads_
                             ? as_quads(matrices, 0, memory, threads_)
                             : as_pairs(matrices, node_.inputs[1]->type.quantization->zero_points, memory, threads_);
    const int64_t units = pairs.extents()[0];
    return {node_.op == Op::Conv2D ? pairs.reshaped({units, pairs.size() / units}) : pairs, true, memory, threads_};
  }

  /// Quads keep their zero point, so the bias takes its products away.
  Ints bias() const {
    Ints bias = bias_of(node_);
    if (!takes_quads_) return bias;
    const Tensor weights = node_.inputs[1]->constant->load();
    const int64_t depth = weights.size() / std::ssize(bias);
    for (int64_t i = 0; i < std::ssize(bias); ++i) {
      const std::span<const int8_t> row = weights.as<const int8_t>().subspan(i * depth, depth);
      bias[i] -= zero_in_quads() * std::accumulate(row.begin(), row.end(), int64_t{0});
    }
    return bias;
  }

  const Node& node_;
  ThreadPool& threads_;
  Simd loops_ = simd();
  bool is_wide_ = node_.output()->type.dtype == DType::I16;
  bool takes_quads_ = loops_.multiply_quads && !is_wide_ && node_.op != Op::BatchMatMul &&
                      unpacked(node_.inputs[1]->type.dtype) == DType::I8 &&
                      node_.inputs[1]->type.quantization->is_symmetric();
  std::shared_ptr<const PackedMatrices> weights_;
  Epilogue epilogue_{node_, bias()};
};

std::optional<Kernel> convolving_by_tiles(const Node& node, ThreadPool& threads) {
  const Value& weights = *node.inputs[1];
  const auto filters = [&] { return integer::without_zero_points(weights.constant->load(), weights.type, DType::F32); };
  const auto tiles =
      node.output()->type.dtype == DType::I16 ? std::nullopt : IntegerWinograd::of(node, filters, threads);
  if (!tiles) return std::nullopt;
  return [=, &node, &threads, epilogue = Epilogue(node, bias_of(node))](const KernelCall& call) -> Tensors {
    const Tensor pairs =
        as_pairs(call.operand(0), node.inputs[0]->type.quantization->zero_points, call.memory, threads);
    const TypedTensor<int32_t> sums(tiles->sums(call, pairs, epilogue.starts(), threads));
    const Tensor y = call.make();
    const int64_t units = y.extents()[3];
    threads.split(y.size() / units, units, [&](int64_t first, int64_t last) {
      epilogue.write_bytes({{&sums[first * units], units}, {&y.bytes()[first * units], units}, last - first, 0, units});
    });
    return {y};
  };
}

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
  const std::optional<Kernel> by_tiles = convolving_by_tiles(node, threads);
  return Prepared{by_tiles ? *by_tiles : IntegerProduct(node, threads), {1}, true};
}

}  // namespace circlet::fast

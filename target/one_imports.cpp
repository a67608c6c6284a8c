#include "target/one_imports.h"

#include <algorithm>
#include <array>

namespace circlet {
namespace {

// clang-format off
constexpr auto imported_without_a_row = std::to_array<std::string_view>({
    "ADD_N", "BATCH_TO_SPACE_ND", "BCQ_FULLY_CONNECTED", "BCQ_GATHER", "BIDIRECTIONAL_SEQUENCE_LSTM", "DENSIFY",
    "FAKE_QUANT", "GRU", "L2_NORMALIZATION", "L2_POOL_2D", "LOCAL_RESPONSE_NORMALIZATION", "MATRIX_DIAG",
    "MATRIX_SET_DIAG", "NON_MAX_SUPPRESSION_V5", "ONE_HOT", "RANK", "REVERSE_SEQUENCE",
    "ROPE", "SEGMENT_SUM", "SPACE_TO_BATCH_ND", "SPARSE_TO_DENSE", "SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIQUE",
    "UNPACK", "WHERE", "ZEROS_LIKE"});
// clang-format on

/// Such as one whose filter does not span the channels, or one with the wrong multiplier.
bool is_misshapen_convolution(const Node& node, Op op) {
  if ((op != Op::Conv2D && op != Op::DepthwiseConv2D) || !node.input(0) || !node.input(1)) return false;
  const Shape &image = node.inputs[0]->type.shape, &filter = node.inputs[1]->type.shape;
  if (image.rank() != 4 || filter.rank() != 4) return true;
  return op == Op::Conv2D ? !may_equal(image[3], filter[3]) : node.inputs[0]->type.dtype == node.inputs[1]->type.dtype;
}

}  // namespace

bool is_imported_by_one(const Node& node) {
  if (!node.passthrough) return false;
  if (node.is_opaque_custom()) return true;
  const std::optional<Op> op = op_named(node.passthrough->name);
  if (!op) return std::ranges::count(imported_without_a_row, node.passthrough->name) > 0;
  return !is_misshapen_convolution(node, *op);
}

bool is_imported_by_one(DType dtype) {
  return std::ranges::count(std::array{DType::F64, DType::BF16, DType::U16, DType::U32, DType::U64}, dtype) == 0;
}

}  // namespace circlet

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/types/axes.h"
#include "ir/types/dim.h"
#include "ir/types/dtype.h"

namespace circlet {

inline constexpr int64_t rank_limit = 12;
inline constexpr int64_t element_limit = int64_t{1} << 36;

class Shape : public std::vector<Dim> {
 public:
  using vector::vector;
  Shape(const Ints& extents) : vector(extents.begin(), extents.end()) {}  // NOLINT(google-explicit-constructor)

  int64_t rank() const { return std::ssize(*this); }
  bool is_static() const;
  /// Throws Unsupported unless the shape is static.
  Ints extents() const;
  Dim elements() const;
  /// The axes from `first` up to but without `last`.
  Shape part(int64_t first, int64_t last) const;
  /// With leading 1s, as broadcasting sees it at that rank.
  Shape widened(int64_t rank) const;
  /// With `size` at each of `axes`.
  Shape with(const Ints& axes, const Dim& size) const;
};

Shape broadcast(const Shape& a, const Shape& b);
/// Whether `small` is known to broadcast with `large` without widening it.
bool fits_in(const Shape& small, const Shape& large);
bool may_equal(const Shape& a, const Shape& b);
std::string to_string(const Shape& shape);

/// real = scale * (quantized - zero_point), with one scale for the tensor, for each index along `axis`, or for each
/// block.
struct Quantization {
  std::vector<float> scales;
  /// One for each scale. Blocks may share a single one.
  Ints zero_points;
  int64_t axis = 0;
  /// Above 0, so many neighbours along `axis` share a scale, and `scales` is a row-major array of `block_counts`.
  int64_t block_size = 0;

  /// Whether it has more than one scale, as blocks have too.
  bool is_per_axis() const { return scales.size() > 1 || block_size > 0; }
  bool is_symmetric() const;
  Ints block_counts(Ints extents) const;
  /// That of the transposed tensor.
  Quantization transposed(const Shape& shape, const Ints& perm) const;
  bool operator==(const Quantization&) const = default;
};

inline std::shared_ptr<const Quantization> shared(Quantization quantization) {
  return std::make_shared<const Quantization>(std::move(quantization));
}

struct Type {
  DType dtype = DType::F32;
  Shape shape = {};
  std::shared_ptr<const Quantization> quantization = nullptr;

  Type with(Shape other) const { return {dtype, std::move(other), quantization}; }
};

/// Of a tensor that has one of each.
inline float scale_of(const Type& type) { return type.quantization->scales[0]; }
inline int64_t zero_point_of(const Type& type) { return type.quantization->zero_points[0]; }

bool same_quantization(const Type& a, const Type& b);
bool operator==(const Type& a, const Type& b);
/// The bytes of such a tensor, for weighing costs: a dynamic dimension counts as a nominal one.
int64_t nominal_bytes(const Type& type);
/// Throws on a negative dimension, or past `rank_limit` or `element_limit`.
void check_limits(const Shape& shape);
std::string to_string(const Type& type);

}  // namespace circlet

template <>
struct fmt::formatter<circlet::Shape> : circlet::FormatsAsText {};
template <>
struct fmt::formatter<circlet::Type> : circlet::FormatsAsText {};

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "support/error.h"

namespace circlet {

/// Element types, numbered as in Circle. A file may hold other numbers: those pass through untouched.
enum class DType : int8_t {
  F32 = 0,
  F16 = 1,
  I32 = 2,
  U8 = 3,
  I64 = 4,
  Bool = 6,
  I16 = 7,
  I8 = 9,
  F64 = 10,
  U64 = 12,
  U32 = 15,
  U16 = 16,
  BF16 = 18,
  // A file packs these (packing.h). In memory, each element has a byte of its own.
  I4 = 17,
  U4 = -1,
  /// GGML's blocks of 32 signed codes that share a float16 scale.
  Q4_0 = -2,  // NOLINT(readability-identifier-naming)
  Q8_0 = -4,  // NOLINT(readability-identifier-naming)
};

/// Whether `dtype` is one of the enumerators above.
bool is_known(DType dtype);
bool is_float(DType dtype);
bool is_integer(DType dtype);
inline bool is_ggml(DType dtype) { return dtype == DType::Q4_0 || dtype == DType::Q8_0; }
int64_t bit_width(DType dtype);
/// Of an element in memory.
inline int64_t byte_width(DType dtype) { return (bit_width(dtype) + 7) / 8; }
/// The type that holds an element in memory: a byte for the packed types, and else the type itself.
constexpr DType unpacked(DType dtype) {
  if (dtype == DType::U4) return DType::U8;
  return dtype == DType::I4 || dtype == DType::Q4_0 || dtype == DType::Q8_0 ? DType::I8 : dtype;
}
std::string to_string(DType dtype);
std::optional<DType> dtype_named(std::string_view name);
/// As flags and configs spell it: "uint8" for u8.
std::string long_name(DType dtype);
/// In any letter case.
std::optional<DType> dtype_of_long_name(std::string_view name);

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::Bool;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::F32 : DType::F64;
  } else {
    constexpr bool is_signed = std::is_signed_v<T>;
    static_assert(std::is_integral_v<T>);
    if (sizeof(T) == 1) return is_signed ? DType::I8 : DType::U8;
    if (sizeof(T) == 2) return is_signed ? DType::I16 : DType::U16;
    if (sizeof(T) == 4) return is_signed ? DType::I32 : DType::U32;
    return is_signed ? DType::I64 : DType::U64;
  }
}

/// Calls `work.operator()<T>()` for the one of `Types` that `dtype` names.
template <class... Types, class Work>
void dispatch(DType dtype, Work&& work) {
  const bool done = ((dtype == dtype_of<Types>() && (work.template operator()<Types>(), true)) || ...);
  if (!done) fail<Unsupported>("type {} is not supported here", to_string(dtype));
}

}  // namespace circlet

template <>
struct fmt::formatter<circlet::DType> : circlet::FormatsAsText {};

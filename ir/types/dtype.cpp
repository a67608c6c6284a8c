#include "ir/types/dtype.h"

#include <algorithm>
#include <array>

#include "support/text.h"

namespace circlet {
namespace {

struct DTypeRow {
  DType dtype;
  std::string_view name, long_name;
  int64_t bits;
};

constexpr auto dtype_rows = std::to_array<DTypeRow>({
    {DType::F32, "f32", "float32", 32},
    {DType::I32, "i32", "int32", 32},
    {DType::I64, "i64", "int64", 64},
    {DType::Bool, "bool", "bool", 8},
    {DType::F64, "f64", "float64", 64},
    {DType::F16, "f16", "float16", 16},
    {DType::BF16, "bf16", "bfloat16", 16},
    {DType::I8, "i8", "int8", 8},
    {DType::I16, "i16", "int16", 16},
    {DType::U8, "u8", "uint8", 8},
    {DType::U16, "u16", "uint16", 16},
    {DType::U32, "u32", "uint32", 32},
    {DType::U64, "u64", "uint64", 64},
    {DType::I4, "i4", "int4", 4},
    {DType::U4, "u4", "uint4", 4},
    {DType::Q4_0, "q4_0", "q4_0", 4},
    {DType::Q8_0, "q8_0", "q8_0", 8},
});

const DTypeRow* row_of(DType dtype) {
  const auto* row = std::ranges::find(dtype_rows, dtype, &DTypeRow::dtype);
  return row == dtype_rows.end() ? nullptr : row;
}

}  // namespace

bool is_known(DType dtype) { return row_of(dtype) != nullptr; }

bool is_float(DType dtype) {
  return dtype == DType::F32 || dtype == DType::F64 || dtype == DType::F16 || dtype == DType::BF16;
}

bool is_integer(DType dtype) { return is_known(dtype) && !is_float(dtype) && dtype != DType::Bool; }

int64_t bit_width(DType dtype) {
  const DTypeRow* row = row_of(dtype);
  if (!row) fail<Unsupported>("{} is not supported", dtype);
  return row->bits;
}

std::string to_string(DType dtype) {
  const DTypeRow* row = row_of(dtype);
  return row ? std::string(row->name) : fmt::format("type{}", static_cast<int>(dtype));
}

std::optional<DType> dtype_named(std::string_view name) {
  const auto* row = std::ranges::find(dtype_rows, name, &DTypeRow::name);
  return row == dtype_rows.end() ? std::nullopt : std::optional(row->dtype);
}

std::string long_name(DType dtype) {
  return is_known(dtype) ? std::string(row_of(dtype)->long_name) : to_string(dtype);
}

std::optional<DType> dtype_of_long_name(std::string_view name) {
  const auto* row = std::ranges::find(dtype_rows, lowercase(trimmed(name)), &DTypeRow::long_name);
  return row == dtype_rows.end() ? std::nullopt : std::optional(row->dtype);
}

}  // namespace circlet

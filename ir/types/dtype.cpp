#include "ir/types/dtype.h"

#include <algorithm>
#include <array>

namespace circlet {
namespace {

struct DTypeRow {
  DType dtype;
  std::string_view name;
  int64_t width;
};

constexpr auto dtype_rows = std::to_array<DTypeRow>({
    {DType::F32, "f32", 4},
    {DType::I32, "i32", 4},
    {DType::I64, "i64", 8},
    {DType::Bool, "bool", 1},
    {DType::F64, "f64", 8},
    {DType::F16, "f16", 2},
    {DType::BF16, "bf16", 2},
    {DType::I8, "i8", 1},
    {DType::I16, "i16", 2},
    {DType::U8, "u8", 1},
    {DType::U16, "u16", 2},
    {DType::U32, "u32", 4},
    {DType::U64, "u64", 8},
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

int64_t byte_width(DType dtype) {
  const DTypeRow* row = row_of(dtype);
  if (!row) fail<Unsupported>("{} is not supported", dtype);
  return row->width;
}

std::string to_string(DType dtype) {
  const DTypeRow* row = row_of(dtype);
  return row ? std::string(row->name) : fmt::format("type{}", static_cast<int>(dtype));
}

std::optional<DType> dtype_named(std::string_view name) {
  const auto* row = std::ranges::find(dtype_rows, name, &DTypeRow::name);
  return row == dtype_rows.end() ? std::nullopt : std::optional(row->dtype);
}

}  // namespace circlet

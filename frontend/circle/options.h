#pragma once

#include <optional>

#include "frontend/circle/file.h"

namespace circlet::circle_reader {

/// The fields of a builtin's options table that differ from the schema's defaults.
Attributes read_builtin_options(CircleFile& file, Op op, const circle::Operator& source);

/// The attributes of an operator with the trait Custom. Nothing if `bytes` are not the map that we write for it:
/// then it is another tool's operator of the same name.
std::optional<Attributes> read_custom_options(Op op, std::span<const std::byte> bytes);

/// The options of an opaque operator that the rules in passes/one_compat read. `bytes` are its custom options.
Attributes read_opaque_options(CircleFile& file, const circle::Operator& source, std::span<const std::byte> bytes);

}  // namespace circlet::circle_reader

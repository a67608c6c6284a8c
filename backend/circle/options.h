#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"
#include "schema/reflection.h"

namespace circlet::circle_writer {

/// Sets the builtin or custom options of `record`, the Operator of a node that is not opaque.
void write_options(flatbuffers::FlatBufferBuilder& builder, const Node& node, schema::Record& record);

/// Circle holds dimensions, axes and strides as int32. Throws Unsupported for a number beyond that.
std::vector<int32_t> narrowed(const Ints& numbers);

}  // namespace circlet::circle_writer

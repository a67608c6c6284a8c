#pragma once

// Inputs and outputs of rank 4 can be made channels-last. A file records which in its metadata, so that it can
// still be compared with its source.

#include <cstdint>
#include <string>
#include <vector>

#include "ir/build/ports.h"
#include "ir/model.h"

namespace circlet {

/// One line a port: "input 0".
inline constexpr std::string_view channels_last_entry = "circlet_channels_last";

/// Turns the named inputs or outputs (with no name, all of rank 4) from NCHW into NHWC by a TRANSPOSE.
/// One that the model records as NHWC already stays. Throws for a name that is missing or not of rank 4.
/// Returns whether it changed any.
bool make_channels_last(Model& model, PortKind kind, const std::vector<std::string>& names);

/// Whether the model records that port as made channels-last.
bool is_made_channels_last(const Model& model, PortKind kind, size_t position);

/// Undoes all that the model records, so that it takes and gives what its source did.
void restore_source_layout(Model& model);

}  // namespace circlet

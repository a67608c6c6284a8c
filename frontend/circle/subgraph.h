#pragma once

#include <optional>
#include <vector>

#include "frontend/circle/file.h"

namespace circlet::circle_reader {

/// Without `origins` (one entry per operator), a node's origin is the name of its first result.
Graph read_subgraph(CircleFile& file, const circle::SubGraph& source, std::optional<std::vector<Origins>> origins,
                    std::string_view dim_names = {});

}  // namespace circlet::circle_reader

#pragma once

#include <optional>
#include <vector>

#include "frontend/circle/file.h"

namespace circlet::circle_reader {

/// Without `origins` (one entry an operator), a node comes from its first result.
Graph read_subgraph(CircleFile& file, const circle::SubGraph& source, std::optional<std::vector<Origins>> origins,
                    std::string_view size_names = {});

}  // namespace circlet::circle_reader

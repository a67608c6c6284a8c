#pragma once

// ONE keeps the origins of the main graph's operators in two metadata entries.

#include <optional>
#include <string_view>
#include <vector>

#include "ir/model.h"

namespace circlet {

inline constexpr std::string_view source_table_name = "ONE_source_table", op_table_name = "ONE_op_table";

/// The origins of each of `count` operators, if the metadata has both tables.
std::optional<std::vector<Origins>> read_origin_tables(const std::vector<Metadata>& metadata, size_t count);
/// If the metadata has both tables, makes them tell the origins of `nodes`. Empty entries ask for new tables.
void update_origin_tables(std::vector<Metadata>& metadata, const std::vector<const Node*>& nodes);

}  // namespace circlet

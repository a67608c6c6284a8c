#include "ir/metadata/origin_tables.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace circlet {
namespace {

/// Both tables are a count and then rows of an id, a length, and that many letters or source ids.
using OriginRows = std::map<uint32_t, std::string>;

constexpr size_t word_size = sizeof(uint32_t);

std::string_view take_bytes(std::string_view& rest, size_t count) {
  require(count <= rest.size(), "it ends early");
  return std::exchange(rest, rest.substr(count)).substr(0, count);
}

uint32_t take_word(std::string_view& rest) {
  uint32_t word = 0;
  std::memcpy(&word, take_bytes(rest, word_size).data(), word_size);
  return word;
}

std::string word_bytes(size_t number) {
  const auto word = static_cast<uint32_t>(number);
  return {reinterpret_cast<const char*>(&word), word_size};
}

OriginRows decode_rows(const Metadata& table, size_t item_size) {
  return in_context(table.name, [&] {
    OriginRows rows;
    std::string_view rest = table.bytes;
    for (uint32_t count = rest.empty() ? 0 : take_word(rest); count > 0; --count) {
      const uint32_t id = take_word(rest), length = take_word(rest);
      require(rows.emplace(id, take_bytes(rest, length * item_size)).second, "it has id {} twice", id);
    }
    require(rest.empty(), "it has bytes left over");
    return rows;
  });
}

std::string encode_rows(const OriginRows& rows, size_t item_size) {
  std::string bytes = word_bytes(rows.size());
  for (const auto& [id, items] : rows) bytes += word_bytes(id) + word_bytes(items.size() / item_size) + items;
  return bytes;
}

std::string source_name(const std::string& row) { return row.substr(0, row.find('\0')); }

}  // namespace

std::optional<std::vector<Origins>> read_origin_tables(const std::vector<Metadata>& metadata, size_t count) {
  constexpr size_t max_letters = size_t{1} << 28;
  const auto source_table = std::ranges::find(metadata, source_table_name, &Metadata::name);
  const auto op_table = std::ranges::find(metadata, op_table_name, &Metadata::name);
  if (source_table == metadata.end() || op_table == metadata.end()) return std::nullopt;
  const OriginRows sources = decode_rows(*source_table, 1);
  std::vector<Origins> origins(count);
  size_t letters = 0;
  for (const auto& [index, ids] : decode_rows(*op_table, word_size)) {
    for (std::string_view rest = ids; index < count && !rest.empty();) {
      const auto source = sources.find(take_word(rest));
      require(source != sources.end(), "{} names a source that {} lacks", op_table_name, source_table_name);
      require((letters += source->second.size()) <= max_letters, "{} names too many sources", op_table_name);
      origins[index].push_back(source_name(source->second));
    }
  }
  return origins;
}

void update_origin_tables(std::vector<Metadata>& metadata, const std::vector<const Node*>& nodes) {
  const auto told = read_origin_tables(metadata, nodes.size());
  if (!told) return;
  Metadata& source_table = *std::ranges::find(metadata, source_table_name, &Metadata::name);
  Metadata& op_table = *std::ranges::find(metadata, op_table_name, &Metadata::name);
  if (!op_table.bytes.empty() && std::ranges::equal(*told, nodes, {}, {}, &Node::origins)) return;

  OriginRows sources = decode_rows(source_table, 1), operators;
  std::map<std::string, uint32_t> ids;
  for (const auto& [id, row] : sources) ids.emplace(source_name(row), id);
  uint32_t free_id = 0;
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string& origin : nodes[index]->origins) {
      while (sources.contains(free_id)) ++free_id;
      const auto [source, is_new] = ids.emplace(origin, free_id);
      if (is_new) sources[free_id] = origin + '\0';
      operators[index] += word_bytes(source->second);
    }
  }
  source_table.bytes = encode_rows(sources, 1);
  op_table.bytes = encode_rows(operators, word_size);
}

}  // namespace circlet

#pragma once

// Finding the layers that a model repeats.

#include <map>
#include <span>
#include <string>
#include <vector>

namespace circlet {

/// `length` items from `first` on, which stand `times` times in a row.
struct Repeat {
  size_t first, length, times;
};

/// Cuts a sequence into stretches that repeat, and those between them.
std::vector<Repeat> repeats_in(std::span<const std::string> items);

/// The items with equal keys, in the order of the first of each.
template <class Item, class Key>
std::vector<std::vector<const Item*>> grouped_by(const std::vector<Item>& items, const Key& key) {
  std::vector<std::vector<const Item*>> groups;
  std::map<std::string, size_t> positions;
  for (const Item& item : items) {
    const auto [entry, is_new] = positions.try_emplace(key(item), groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(&item);
  }
  return groups;
}

}  // namespace circlet

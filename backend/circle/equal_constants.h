#pragma once

#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "ir/model.h"

namespace circlet::circle_writer {

/// Finds the constants of a model that hold the same bytes, without keeping their data.
class EqualConstants {
 public:
  EqualConstants() = default;
  /// Looks at once at small constants, and at what may be a tied copy of an embedding table.
  explicit EqualConstants(const Model& model);

  /// Looks at a constant while its data is in memory anyway. Returns whether it turns out to equal an earlier one.
  bool add(const Value& value, const Tensor& data);
  /// The same for all constants that are known to be equal.
  std::string storage(const Value& value) const;

 private:
  /// Constants that agree in a sample of their bytes. Only if there are several are they hashed in full.
  struct Lookalikes {
    const Value* unhashed = nullptr;
    std::unordered_multimap<size_t, const Value*> by_hash;
  };

  std::unordered_set<std::string> seen_;
  /// By element type, size and sample.
  std::map<std::tuple<DType, int64_t, size_t>, Lookalikes> lookalikes_;
  /// From the storage of a duplicate to that of the first.
  std::unordered_map<std::string, std::string> originals_;
};

}  // namespace circlet::circle_writer

#pragma once

#include <deque>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "backend/circle/equal_constants.h"
#include "ir/model.h"
#include "schema/conventions.h"

namespace circlet::circle_writer {

/// The operator codes and the constants that the graphs of one file share, each in the order of first use.
class Pools {
 public:
  /// The builtin, the custom code and the version.
  using Code = std::tuple<circle::BuiltinOperator, std::string, int32_t>;

  Pools(const EqualConstants& equal, Format format) : equal_(equal), format_(format) {}

  Format format() const { return format_; }

  int64_t code_index(const Code& code);
  /// Buffer 0 stands for no data, so the first constant has buffer 1.
  int64_t buffer_index(const Value& value);
  /// Holds a constant that the file needs and no graph has.
  const Value* keep(Value value) { return &kept_.emplace_back(std::move(value)); }

  const std::vector<Code>& codes() const { return codes_; }
  /// For each buffer, the first value that holds its constant.
  const std::vector<const Value*>& constants() const { return constants_; }

 private:
  const EqualConstants& equal_;
  Format format_;
  std::deque<Value> kept_;
  std::vector<Code> codes_;
  std::map<Code, int64_t> code_indices_;
  std::vector<const Value*> constants_;
  std::unordered_map<std::string, int64_t> buffer_indices_;
};

struct WrittenGraph {
  flatbuffers::Offset<circle::SubGraph> table;
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
  std::unordered_map<std::string, int32_t> tensors_by_name;
};

WrittenGraph write_subgraph(flatbuffers::FlatBufferBuilder& builder, Pools& pools, const Graph& graph,
                            const FileMetadata::GraphMetadata& graph_metadata);

}  // namespace circlet::circle_writer

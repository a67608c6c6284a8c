#pragma once

// How stored arrays become samples: which array is for which port, how many samples it stacks, and in what type.

#include <optional>
#include <set>

#include "data/data_sets.h"
#include "data/stored_array.h"
#include "ir/build/ports.h"

namespace circlet {

/// An array for each port. Together they hold one sample, or a stack of them.
struct Record {
  std::string name;
  std::vector<StoredArray> arrays;
};
using RecordVisitor = std::function<void(const Record&)>;

/// What was found beside the samples, as the user is to be told.
using PassedOver = std::set<std::string>;
/// Tells nothing if it is empty.
void report(const PassedOver& passed_over, const TextCallback& notify);

/// The inputs of a graph, or its outputs.
class SamplePorts {
 public:
  SamplePorts(const Graph& graph, PortKind kind);

  /// Whether an array has the shape of a sample for that port, or of a stack.
  bool takes(size_t port, const StoredArray& array) const { return stacking(port, array.extents).has_value(); }
  /// The record of the arrays that are for the ports. Returns the names of the others.
  std::vector<std::string> visit_record(const std::string& name, const NamedArrays& arrays,
                                        const RecordVisitor& visit) const;
  /// The same, but unnamed arrays that are several samples in a row give a record each.
  std::vector<std::string> visit_records(const std::string& name, const NamedArrays& arrays,
                                         const RecordVisitor& visit) const;

  /// Throws unless the arrays hold equally many samples for their ports. It reads no element.
  int64_t count_samples(const Record& record) const;
  void read_samples(const Record& record, const std::function<void(DataSet)>& visit) const;

  PortKind kind;
  std::vector<std::string> names;
  std::vector<Type> types;

 private:
  struct Stacking {
    int64_t count;
    Ints sample;
  };
  std::optional<Stacking> stacking(size_t port, const Ints& extents) const;
  bool are_several_samples(const NamedArrays& arrays) const;
  std::string describe_port(size_t port) const;
  Tensor in_type_of(size_t port, const Tensor& tensor) const;
};

/// Shows `visit` each record, and notes what else it comes upon.
using RecordSource = std::function<void(const SamplePorts& inputs, const RecordVisitor& visit, PassedOver&)>;
/// Its first call makes an extra pass over the records, to count the samples and to check their shapes.
SampleSource samples_in(RecordSource records, TextCallback notify);

}  // namespace circlet

#include "data/sample_ports.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace circlet {
namespace {

bool has_same_values(const Tensor& stored, const Tensor& converted) {
  if (is_float(stored.dtype()) && is_float(converted.dtype()))
    return bit_width(stored.dtype()) < bit_width(converted.dtype());
  // Doubles alone would miss the last digits of a large integer.
  return stored.to_doubles() == converted.to_doubles() && stored.to_ints() == converted.to_ints();
}

/// Whether all ports begin with one dynamic dimension. Unlike a batch, a sequence moves to other axes on its way.
bool has_dynamic_batch(const Graph& graph) {
  if (graph.inputs().empty() || graph.inputs()[0]->type.shape.rank() < 2) return false;
  const Dim batch = graph.inputs()[0]->type.shape[0];
  const auto begins_with_it = [&](const Output& port) {
    return port.value->type.shape.rank() > 0 && port.value->type.shape[0] == batch;
  };
  const auto moves_it = [&](const Node* node) {
    return std::ranges::any_of(node->outputs, [&](const Value* result) {
      const Shape& shape = result->type.shape;
      return shape.rank() > 1 && std::find(shape.begin() + 1, shape.end(), batch) != shape.end();
    });
  };
  return !batch.is_static() && std::ranges::none_of(graph.nodes(), moves_it) &&
         std::ranges::all_of(concatenated(ports_of(graph, PortKind::Input), graph.outputs()), begins_with_it);
}

SamplePorts with_batch_of_one(SamplePorts ports) {
  for (Type& type : ports.types) type.shape[0] = 1;
  return ports;
}

struct Census {
  int64_t count = 0;
  /// Whether the samples are the rows of a single batch.
  bool splits_batch = false;
};

Census take_census(const RecordSource& records, const Graph& graph, const TextCallback& notify) {
  PassedOver passed_over;
  const auto count_for = [&](const SamplePorts& ports) {
    int64_t count = 0;
    records(ports, [&](const Record& record) { count += ports.count_samples(record); }, passed_over);
    return count;
  };
  const SamplePorts inputs(graph, PortKind::Input);
  const int64_t count = count_for(inputs);
  report(passed_over, notify);
  int64_t rows = 0;
  if (count == 1 && has_dynamic_batch(graph)) try_input([&] { rows = count_for(with_batch_of_one(inputs)); });
  if (rows <= 1) return {count};
  notify(
      fmt::format("the data is one batch, and is read as {} samples: if that axis is no batch, put an axis of 1 "
                  "before it",
                  rows));
  return {rows, true};
}

}  // namespace

void report(const PassedOver& passed_over, const TextCallback& notify) {
  if (passed_over.empty()) return;
  const int64_t shown = std::min<int64_t>(std::ssize(passed_over), 8), rest = std::ssize(passed_over) - shown;
  notify(fmt::format("not read as samples: {}{}",
                     fmt::join(passed_over.begin(), std::next(passed_over.begin(), shown), ", "),
                     rest > 0 ? fmt::format(" and {} more", rest) : ""));
}

SamplePorts::SamplePorts(const Graph& graph, PortKind kind) : kind(kind) {
  for (const auto& [name, value] : ports_of(graph, kind)) {
    names.push_back(name);
    types.push_back(value->type);
  }
}

std::optional<SamplePorts::Stacking> SamplePorts::stacking(size_t port, const Ints& extents) const {
  std::vector<Stacking> readings{{1, extents}, {1, concatenated({1}, extents)}};
  if (!extents.empty()) {
    const Ints rest(extents.begin() + 1, extents.end());
    readings.push_back({extents[0], rest});
    readings.push_back({extents[0], concatenated({1}, rest)});
  }
  // A port that was made channels-last also takes channels-first images. Only the model knows which ports those are.
  std::vector<Shape> shapes{types[port].shape};
  if (shapes[0].rank() == 4) shapes.emplace_back(gathered(types[port].shape, Ints{0, 3, 1, 2}));
  for (const Shape& shape : shapes) {
    for (const Stacking& reading : readings) {
      if (may_equal(reading.sample, shape)) return reading;
    }
  }
  return std::nullopt;
}

std::vector<std::string> SamplePorts::visit_record(const std::string& name, const NamedArrays& arrays,
                                                   const RecordVisitor& visit) const {
  Record record{name, {}};
  std::vector<std::string> others = arrays.names;
  in_context(name, [&] {
    for (const std::string& array : array_names_for(names, arrays.names)) {
      record.arrays.push_back(arrays.open(array));
      std::erase(others, array);
    }
  });
  visit(record);
  return others;
}

/// Arrays after the first sample's may as well be labels, which fit no port.
bool SamplePorts::are_several_samples(const NamedArrays& arrays) const {
  const size_t count = arrays.names.size(), width = types.size();
  if (width == 0 || count <= width || count % width != 0) return false;
  const std::set<std::string> given(arrays.names.begin(), arrays.names.end());
  bool fit_by_port = width > 1;
  size_t fitting = 0;
  for (size_t i = 0; i < count; ++i) {
    if (!given.contains(unnamed_array(i))) return false;
    std::optional<StoredArray> array;
    try_input([&] { array = arrays.open(unnamed_array(i)); });
    fitting += array && takes(i % width, *array) ? 1 : 0;
    fit_by_port = fit_by_port && array && takes(i / (count / width), *array);
  }
  require(!fit_by_port,
          "its {} unnamed arrays do not show which is for which of the model's {} {}s: stack those of each, and name "
          "the stacks {}",
          count, width, kind == PortKind::Input ? "input" : "output", fmt::join(names, ", "));
  return fitting >= 2 * width;
}

std::vector<std::string> SamplePorts::visit_records(const std::string& name, const NamedArrays& arrays,
                                                    const RecordVisitor& visit) const {
  if (!in_context(name, [&] { return are_several_samples(arrays); })) return visit_record(name, arrays, visit);
  for (size_t first = 0; first < arrays.names.size(); first += types.size()) {
    Record record{fmt::format("{}, {}", name, unnamed_array(first)), {}};
    for (size_t i = first; i < first + types.size(); ++i)
      record.arrays.push_back(in_context(name, [&] { return arrays.open(unnamed_array(i)); }));
    visit(record);
  }
  return {};
}

std::string SamplePorts::describe_port(size_t port) const {
  return (kind == PortKind::Input ? "input " : "output ") + quote(names[port]);
}

int64_t SamplePorts::count_samples(const Record& record) const {
  return in_context(record.name, [&] {
    require(record.arrays.size() <= types.size(), "it has {} tensors, but the model {} {}", record.arrays.size(),
            kind == PortKind::Input ? "takes" : "gives", types.size());
    int64_t count = 1;
    for (size_t i = 0; i < record.arrays.size(); ++i) {
      const std::optional<Stacking> found = stacking(i, record.arrays[i].extents);
      if (!found) fail("{} must be {}, but is {}", describe_port(i), types[i], record.arrays[i].type());
      require(found->count > 0, "it has no sample for {}", describe_port(i));
      require(i == 0 || found->count == count, "it has {} samples for {}, but {} for {}", count, describe_port(0),
              found->count, describe_port(i));
      count = found->count;
    }
    return count;
  });
}

/// What would have to be rounded from one float type to another is left to `as_imported`.
Tensor SamplePorts::in_type_of(size_t port, const Tensor& tensor) const {
  const DType wanted = types[port].dtype;
  const bool holds_codes = types[port].quantization || unpacked(wanted) != wanted;
  if (kind == PortKind::Output || tensor.dtype() == wanted || holds_codes) return tensor;
  Tensor converted = tensor.converted(wanted);
  if (has_same_values(tensor, converted)) return converted;
  require(is_float(tensor.dtype()) && is_float(wanted), "the {} data for {} does not fit its type, {}",
          long_name(tensor.dtype()), describe_port(port), long_name(wanted));
  return tensor;
}

void SamplePorts::read_samples(const Record& record, const std::function<void(DataSet)>& visit) const {
  const int64_t count = count_samples(record);
  for (int64_t index = 0; index < count; ++index) {
    DataSet sample{count == 1 ? record.name : fmt::format("{}, sample {}", record.name, index), {}};
    for (size_t i = 0; i < record.arrays.size(); ++i) {
      const Tensor stored = record.arrays[i].next(stacking(i, record.arrays[i].extents)->sample);
      sample.inputs.push_back(in_context(sample.name, [&] { return in_type_of(i, stored); }));
    }
    visit(std::move(sample));
  }
}

SampleSource samples_in(RecordSource records, TextCallback notify) {
  return [records = std::move(records), notify = std::move(notify), known = std::make_shared<std::optional<Census>>()](
             const Graph& graph, const SampleVisitor& visit) {
    if (!*known) *known = take_census(records, graph, notify);
    const Census census = **known;
    SamplePorts inputs(graph, PortKind::Input);
    if (census.splits_batch) inputs = with_batch_of_one(std::move(inputs));
    int64_t seen = 0;
    const auto require_unchanged = [&](bool holds) {
      require(holds, "it had {} samples, and has changed while it was read", census.count);
    };
    const auto show = [&](DataSet sample) {
      require_unchanged(++seen <= census.count);
      visit(std::move(sample), census.count);
    };
    PassedOver reported;
    records(inputs, [&](const Record& record) { inputs.read_samples(record, show); }, reported);
    require_unchanged(seen == census.count);
  };
}

}  // namespace circlet

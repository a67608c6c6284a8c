#include "ir/metadata/channels_last.h"

#include <algorithm>

#include "ir/build/op_builders.h"

namespace circlet {
namespace {

std::string record_line(PortKind kind, size_t position) {
  return fmt::format("{} {}\n", kind == PortKind::Input ? "input" : "output", position);
}

void transpose_port(Graph& graph, PortKind kind, size_t position, const Ints& perm) {
  convert_port(
      graph, kind, position, [&](Expr x) { return transpose(x, perm); },
      [&](Expr x) { return transpose(x, inverse(perm)); });
}

}  // namespace

bool is_made_channels_last(const Model& model, PortKind kind, size_t position) {
  const auto record = std::ranges::find(model.metadata, channels_last_entry, &Metadata::name);
  return record != model.metadata.end() && record->bytes.find(record_line(kind, position)) != std::string::npos;
}

bool make_channels_last(Model& model, PortKind kind, const std::vector<std::string>& names) {
  const std::vector<Output> ports = ports_of(model.main(), kind);
  const auto is_image = [](const Output& port) { return port.value->type.shape.rank() == 4; };
  for (const std::string& name : names) {
    const auto port = std::ranges::find(ports, name, &Output::name);
    require(port != ports.end(), "it has no {} named {}", kind == PortKind::Input ? "input" : "output", quote(name));
    require(is_image(*port), "{} is {}, and only rank 4 can be made channels-last", quote(name), port->value->type);
  }
  bool changed = false;
  for (size_t position = 0; position < ports.size(); ++position) {
    const bool is_named = names.empty() || std::ranges::count(names, ports[position].name) > 0;
    if (!is_named || !is_image(ports[position]) || is_made_channels_last(model, kind, position)) continue;
    transpose_port(model.main(), kind, position, {0, 2, 3, 1});
    auto record = std::ranges::find(model.metadata, channels_last_entry, &Metadata::name);
    if (record == model.metadata.end()) record = model.metadata.insert(record, {std::string(channels_last_entry), ""});
    record->bytes += record_line(kind, position);
    changed = true;
  }
  return changed;
}

void restore_source_layout(Model& model) {
  for (const PortKind kind : {PortKind::Input, PortKind::Output}) {
    for (size_t position = 0, count = ports_of(model.main(), kind).size(); position < count; ++position) {
      if (is_made_channels_last(model, kind, position)) transpose_port(model.main(), kind, position, {0, 3, 1, 2});
    }
  }
  std::erase_if(model.metadata, [](const Metadata& entry) { return entry.name == channels_last_entry; });
}

}  // namespace circlet

#include "quantize/precision/layer_config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "ir/build/builder.h"
#include "support/mapped_file.h"
#include "support/text.h"

namespace circlet::quantizer {
namespace {

using Json = nlohmann::ordered_json;
using NodesByName = std::map<std::string, const Node*>;

void require_keys(const Json& object, const std::vector<std::string_view>& known) {
  require(object.is_object(), "{} is no object", object.dump());
  for (const auto& entry : object.items())
    require(std::ranges::count(known, entry.key()) > 0, "there is no key {}{}", quote(entry.key()),
            did_you_mean(entry.key(), known));
}

/// Which tensors a rewrite adds, as "x#transpose" or "x#mul#2" beside "x", depends on the flags, the samples and the
/// release. So a saved file may name one that this graph lacks. This is then its operator, as "transpose".
std::string added_operator(const std::string& name, const NodesByName& nodes) {
  const std::string stem = stem_of(name);
  const auto kin = nodes.lower_bound(stem + "#");
  if (stem == name || (!nodes.contains(stem) && (kin == nodes.end() || stem_of(kin->first) != stem))) return "";
  const std::string added = stem_of(name.substr(stem.size() + 1));
  const auto is_its_name = [&](const OpInfo& row) { return equal_in_any_case(row.name, added); };
  return added == "equalized" || added == "restored" || std::ranges::any_of(all_ops(), is_its_name) ? added : "";
}

/// The first release lowered norms and layers before it named them, so its files pin their pieces. Each NORM of that
/// stem gets the widest type among them, and a layer that of the piece which has its operator.
void pin_by_piece(const std::string& name, const Precision& piece, const NodesByName& nodes, Pins& pins) {
  const std::string stem = stem_of(name), added = added_operator(name, nodes);
  for (auto kin = nodes.lower_bound(stem); kin != nodes.end() && kin->first.starts_with(stem); ++kin) {
    const Node* node = kin->second;
    if (kin->first == stem && weights_spec(node->op) && equal_in_any_case(op_name(*node), added)) pins[node] = piece;
    if (stem_of(kin->first) == stem && node->op == Op::Norm && (piece.dtype == DType::I16 || !pins.contains(node)))
      pins[node] = piece;
  }
}

/// Of the sets of names that an entry offers, the one that the graph has.
std::vector<std::string> names_in(const Json& layer, const NodesByName& nodes) {
  require(layer.contains("name") != layer.contains("names"), R"(each layer needs either "name" or "names")");
  std::vector<std::vector<std::string>> sets{layer.contains("name") ? std::vector{layer["name"].get<std::string>()}
                                                                    : layer["names"].get<std::vector<std::string>>()};
  for (const Json& alternate : layer.value("alternate", Json::object()))
    sets.push_back(alternate.get<std::vector<std::string>>());
  const auto is_missing = [&](const std::string& name) {
    return !nodes.contains(name) && added_operator(name, nodes).empty();
  };
  const std::vector<std::string> first = sets[0];
  std::erase_if(sets, [&](const auto& names) { return std::ranges::any_of(names, is_missing); });
  require(sets.size() <= 1, "the model has more than one of the alternate sets of names");
  if (sets.size() == 1) return sets[0];
  std::vector<std::string_view> known;
  for (const auto& entry : nodes) known.push_back(entry.first);
  const std::string& name = *std::ranges::find_if(first, is_missing);
  fail("the model has no layer {}, and --save_config lists those that it has{}", quote(name),
       did_you_mean(name, known));
}

Pins pins_from(const Json& file, const Graph& graph) {
  NodesByName nodes;
  for (const Node* node : graph.nodes()) {
    for (const Value* result : node->outputs) nodes.emplace(result->name, node);
  }
  require_keys(file, {"layers", "default_quantization_dtype", "default_granularity", "model_path"});
  Pins pins;
  std::map<std::string, Precision> pieces;
  for (const Json& layer : file.value("layers", Json::array())) {
    require_keys(layer, {"name", "names", "alternate", "dtype", "granularity"});
    const std::string type = layer.value("dtype", ""),
                      granularity = lowercase(trimmed(layer.value("granularity", "channel")));
    const std::optional<DType> dtype = dtype_of_long_name(type);
    require(dtype == DType::U8 || dtype == DType::I8 || dtype == DType::I16, "a dtype is uint8, int8 or int16, not {}",
            quote(type));
    require(granularity == "channel" || granularity == "layer", "a granularity is channel or layer, not {}",
            quote(granularity));
    const Precision precision{*dtype, granularity == "layer"};
    for (const std::string& name : names_in(layer, nodes)) {
      const bool is_new = nodes.contains(name) ? pins.emplace(nodes.at(name), precision).second
                                               : pieces.emplace(name, precision).second;
      require(is_new, "layer {} is named twice", quote(name));
    }
  }
  for (const auto& [name, precision] : pieces) pin_by_piece(name, precision, nodes, pins);
  return pins;
}

}  // namespace

Pins read_layer_config(const std::string& path, const Graph& graph, const Host& host) {
  return in_context(path, [&] {
    host.before_read(path);
    const MappedFile file(path);
    try {
      return pins_from(Json::parse(as_text(file.bytes()), nullptr, true, true), graph);
    } catch (const Json::exception& error) {
      const std::string_view message = error.what();
      fail("{}", quote(message.substr(message.find("] ") + 2)));
    }
  });
}

std::string layer_config_text(const Graph& graph, const Precisions& precisions, const Target& target) {
  std::map<std::pair<DType, bool>, std::vector<std::string>> groups;
  for (const Node* node : graph.nodes()) {
    if (precisions.of(node) == DType::F32) continue;
    const Precision& chosen = precisions.operators.at(node->output()->name);
    const DType dtype =
        weights_spec(node->op) ? kernel_type(*node, precisions, target).value_or(chosen.dtype) : chosen.dtype;
    groups[{dtype, chosen.is_per_tensor}].push_back(node->output()->name);
  }
  Json file{{"layers", Json::array()}};
  for (const auto& [kind, names] : groups) {
    const auto [dtype, is_per_tensor] = kind;
    file["layers"].push_back(
        {{"dtype", long_name(dtype)}, {"granularity", is_per_tensor ? "layer" : "channel"}, {"names", names}});
  }
  return file.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace circlet::quantizer

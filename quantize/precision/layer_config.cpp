#include "quantize/precision/layer_config.h"

#include <fnmatch.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "ir/build/builder.h"
#include "quantize/kernels.h"
#include "support/mapped_file.h"
#include "support/text.h"

namespace circlet::quantizer {
namespace {

using Json = nlohmann::ordered_json;
using NodesByName = std::map<std::string, const Node*>;
using Pins = std::map<const Node*, Precision>;

constexpr const char* default_dtype_key = "default_quantization_dtype";
/// More entries, under a key that ONE ignores.
constexpr const char* inner_layers_key = "inner_layers";

/// The library would keep only the last value of a repeated key, and recurses when it copies or prints.
Json parsed(std::string_view text) {
  std::vector<std::set<std::string>> keys;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& value) {
    constexpr int max_depth = 64;
    require(depth <= max_depth, "it is nested more than {} deep", max_depth);
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(value.get<std::string>()).second)
      fail("the key {} is given twice", quote(value.get<std::string>()));
    return true;
  };
  return Json::parse(text, check, true, true);
}

void require_keys(const Json& object, const std::vector<std::string_view>& known) {
  require(object.is_object(), "{} is no object", object.dump());
  for (const auto& entry : object.items())
    require(std::ranges::count(known, entry.key()) > 0, "there is no key {}{}", quote(entry.key()),
            did_you_mean(entry.key(), known));
}

template <class Use>
auto with_config(const std::string& path, const Host& host, const Use& use) {
  return in_context(path, [&] {
    host.before_read(path);
    const MappedFile bytes(path);
    try {
      const Json file = parsed(as_text(bytes.bytes()));
      require_keys(file, {"layers", inner_layers_key, default_dtype_key, "default_granularity", "model_path"});
      return use(file);
    } catch (const Json::exception& error) {
      const std::string_view message = error.what();
      fail("{}", quote(message.substr(message.find("] ") + 2)));
    }
  });
}

std::string text_at(const Json& object, const char* key) {
  require(object[key].is_string(), "{} takes text in quotes, not {}", quote(key), object[key].type_name());
  return object[key];
}

std::optional<DType> dtype_at(const Json& object, const char* key) {
  using enum DType;
  if (!object.contains(key)) return std::nullopt;
  const std::string name = text_at(object, key);
  const std::optional<DType> dtype = dtype_of_long_name(trimmed(name));
  require(dtype == U8 || dtype == I8 || dtype == I16 || dtype == F32,
          "a dtype is uint8, int8, int16 or float32, not {}", quote(name));
  return dtype;
}

bool is_per_tensor_at(const Json& object, const char* key, bool by_default) {
  if (!object.contains(key)) return by_default;
  const std::string name = lowercase(trimmed(text_at(object, key)));
  require(name == "channel" || name == "layer", "a granularity is channel or layer, not {}", quote(name));
  return name == "layer";
}

bool is_pattern(const std::string& name) { return name.find_first_of("*?") != name.npos; }

std::set<const Node*> matches_of(const std::string& pattern, const NodesByName& nodes) {
  // Brackets are common in names, so they stand for themselves.
  std::string glob;
  for (const char letter : pattern) glob += letter == '[' ? "[[]" : std::string(1, letter);
  std::set<const Node*> matches;
  for (const auto& [name, node] : nodes) {
    if (fnmatch(glob.c_str(), name.c_str(), FNM_NOESCAPE) == 0) matches.insert(node);
  }
  return matches;
}

/// Which tensors a rewrite adds, as "x#transpose" or "x#mul_2" beside "x", depends on the flags, the samples and the
/// release. So a saved file may name one that this graph lacks. This is then its operator, as "transpose".
std::string added_operator(const std::string& name, const NodesByName& nodes) {
  const std::string stem = stem_of(name);
  const auto kin = nodes.lower_bound(stem + "#");
  if (stem == name || (!nodes.contains(stem) && (kin == nodes.end() || stem_of(kin->first) != stem))) return "";
  const auto is_added = [](const std::string& word) {
    const auto is_its_name = [&](const OpInfo& row) { return equal_in_any_case(row.name, word); };
    return word == "equalized" || word == "restored" || std::ranges::any_of(all_ops(), is_its_name);
  };
  std::string added = stem_of(name.substr(stem.size() + 1));
  while (!is_added(added)) {
    const size_t mark = added.find_last_not_of("0123456789");
    if (mark == added.npos || added[mark] != '_') return "";
    added.resize(mark);
  }
  return added;
}

/// The first release lowered norms and layers before it named them, so its files pin their pieces. Each NORM of that
/// stem gets the widest type among them, and a layer that of the piece which has its operator.
void pin_by_piece(const std::string& name, const Precision& piece, const NodesByName& nodes, Pins& pins) {
  const std::string stem = stem_of(name), added = added_operator(name, nodes);
  for (auto kin = nodes.lower_bound(stem); kin != nodes.end() && kin->first.starts_with(stem); ++kin) {
    const Node* node = kin->second;
    if (kin->first == stem && weights_spec(node->op) && equal_in_any_case(op_name(*node), added)) pins[node] = piece;
    if (stem_of(kin->first) == stem && node->op == Op::Norm &&
        (!pins.contains(node) || bit_width(piece.dtype) > bit_width(pins[node].dtype)))
      pins[node] = piece;
  }
}

/// The first release wrote "x#reshape#1" for "x#reshape_1".
std::string respelled(std::string name) {
  if (const size_t mark = name.rfind('#'); mark != name.find('#')) name[mark] = '_';
  return name;
}

/// Of the sets of names that an entry offers, the one that the graph has.
std::vector<std::string> names_in(const Json& layer, const NodesByName& nodes) {
  require(layer.contains("name") || layer.contains("names"), R"(each layer needs "name" or "names")");
  std::vector<std::string> first = layer.value("names", std::vector<std::string>());
  if (layer.contains("name")) first.push_back(text_at(layer, "name"));
  std::vector<std::vector<std::string>> sets{first};
  for (const Json& alternate : layer.value("alternate", Json::object()))
    sets.push_back(alternate.get<std::vector<std::string>>());
  const auto is_missing = [&](const std::string& name) {
    if (nodes.contains(name)) return false;
    return is_pattern(name) ? matches_of(name, nodes).empty() : added_operator(name, nodes).empty();
  };
  std::erase_if(sets, [&](const auto& names) { return std::ranges::any_of(names, is_missing); });
  require(sets.size() <= 1, "the model has more than one of the alternate sets of names");
  if (sets.size() == 1) return sets[0];
  std::vector<std::string_view> known;
  for (const auto& entry : nodes) known.push_back(entry.first);
  const std::string& name = *std::ranges::find_if(first, is_missing);
  fail("the model has no layer {}{}, and --save_config lists those that it has{}",
       is_pattern(name) ? "that matches " : "", quote(name), did_you_mean(name, known));
}

/// Each operator that is not pinned yet takes the pattern that matches the fewest.
void pin_by_patterns(const std::map<std::string, Precision>& patterns, const NodesByName& nodes, Pins& pins) {
  std::multimap<size_t, std::string> by_reach;
  for (const auto& entry : patterns) by_reach.emplace(matches_of(entry.first, nodes).size(), entry.first);
  std::map<const Node*, std::pair<size_t, std::string>> winners;
  for (const auto& [reach, pattern] : by_reach) {
    for (const Node* node : matches_of(pattern, nodes)) {
      if (pins.emplace(node, patterns.at(pattern)).second) winners[node] = {reach, pattern};
      const auto winner = winners.find(node);
      if (winner != winners.end() && winner->second.first == reach && pins[node] != patterns.at(pattern)) {
        fail("{} and {} match equally many layers, and differ on {}: name that layer exactly",
             quote(winner->second.second), quote(pattern), quote(node->output()->name));
      }
    }
  }
}

Pins pins_from(const Json& file, const Graph& graph, std::optional<DType> default_dtype, bool is_per_tensor) {
  NodesByName nodes;
  for (const Node* node : graph.nodes()) {
    for (const Value* result : node->outputs) nodes.emplace(result->name, node);
  }
  std::map<std::string, Precision> named, patterns;
  using Entries = std::vector<Json>;
  for (const Json& layer : concatenated(file.value("layers", Entries()), file.value(inner_layers_key, Entries()))) {
    require_keys(layer, {"name", "names", "alternate", "dtype", "granularity", "residual"});
    const std::optional<DType> dtype = layer.contains("dtype") ? dtype_at(layer, "dtype") : default_dtype;
    require(dtype.has_value(), R"(each layer needs a "dtype", unless the file has a "{}")", default_dtype_key);
    const Precision precision{*dtype, is_per_tensor_at(layer, "granularity", is_per_tensor),
                              layer.value("residual", false)};
    require(!precision.has_residual || dtype == DType::I16, R"("residual" needs the dtype int16)");
    for (const std::string& name : names_in(layer, nodes)) {
      require((is_pattern(name) && !nodes.contains(name) ? patterns : named).emplace(name, precision).second,
              "layer {} is named twice", quote(name));
    }
  }
  Pins pins;
  for (const auto& [name, precision] : named) {
    require(!nodes.contains(name) || pins.emplace(nodes.at(name), precision).first->second == precision,
            "{} and another result of its operator are given different types", quote(name));
  }
  for (const auto& [name, precision] : named) {
    if (nodes.contains(name)) continue;
    if (const auto found = nodes.find(respelled(name)); found != nodes.end()) {
      pins.emplace(found->second, precision);
    } else {
      pin_by_piece(name, precision, nodes, pins);
    }
  }
  pin_by_patterns(patterns, nodes, pins);
  return pins;
}

}  // namespace

std::optional<DType> default_type_in(const std::string& path, const Host& host) {
  const std::optional<DType> dtype =
      with_config(path, host, [](const Json& file) { return dtype_at(file, default_dtype_key); });
  return dtype == DType::F32 ? std::nullopt : dtype;
}

std::set<const Node*> apply_layer_config(const std::string& path, const Graph& graph, DType requested,
                                         const Target& target, Precisions& precisions, const Host& host) {
  return with_config(path, host, [&](const Json& file) {
    const std::optional<DType> default_dtype = dtype_at(file, default_dtype_key);
    if (default_dtype && default_dtype != requested && default_dtype != DType::F32) {
      fail("its {} is {}, but --quantize is {}: leave one out", default_dtype_key, long_name(*default_dtype),
           long_name(requested));
    }
    const bool is_per_tensor = is_per_tensor_at(file, "default_granularity", false);
    Pins pins = pins_from(file, graph, default_dtype, is_per_tensor);
    std::set<const Node*> pinned;
    for (const Node* node : graph.nodes()) {
      if (!is_float_computation(*node)) continue;
      Precision& precision = precisions.operators.at(node->output()->name);
      precision.is_per_tensor = is_per_tensor;
      if (default_dtype == DType::F32) pins.emplace(node, Precision{DType::F32});
      if (!pins.contains(node)) continue;
      precision = pins[node];
      pinned.insert(node);
      if (precision.dtype != DType::F32)
        in_context(describe(*node), [&] { require_activation_type(target, precision.dtype); });
    }
    return pinned;
  });
}

std::string layer_config_text(const Graph& graph, const Precisions& precisions, const Target& target) {
  std::map<std::tuple<DType, bool, bool>, std::vector<std::string>> groups;
  for (const Node* node : graph.nodes()) {
    if (!node->is_pure() || !precisions.operators.contains(node->output()->name)) continue;
    const Precision& chosen = precisions.operators.at(node->output()->name);
    const DType dtype =
        weights_spec(node->op) ? kernel_type(*node, precisions, target).value_or(chosen.dtype) : chosen.dtype;
    groups[{dtype, chosen.is_per_tensor, chosen.has_residual && dtype == DType::I16}].push_back(node->output()->name);
  }
  Json file{{"layers", Json::array()}};
  for (const auto& [kind, names] : groups) {
    const auto [dtype, is_per_tensor, has_residual] = kind;
    file["layers"].push_back(
        {{"dtype", long_name(dtype)}, {"granularity", is_per_tensor ? "layer" : "channel"}, {"names", names}});
    if (has_residual) file["layers"].back()["residual"] = true;
  }
  return file.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string layer_config_for_one(const std::string& text, const Graph& float_graph) {
  std::set<std::string> stored;
  for (const Node* node : float_graph.nodes()) {
    for (const Value* result : node->outputs) {
      // The file calls an output by the name of its port.
      const auto port = std::ranges::find(float_graph.outputs(), result, &Output::value);
      stored.insert(port == float_graph.outputs().end() ? result->name : port->name);
    }
  }
  const Json given = Json::parse(text);
  Json file{{"layers", Json::array()}};
  for (const bool is_stored : {true, false}) {
    for (Json layer : given["layers"]) {
      std::vector<std::string> names = layer["names"];
      std::erase_if(names, [&](const std::string& name) { return stored.contains(name) != is_stored; });
      layer["names"] = names;
      if (!names.empty()) file[is_stored ? "layers" : inner_layers_key].push_back(layer);
    }
  }
  return file.dump(2) + '\n';
}

}  // namespace circlet::quantizer

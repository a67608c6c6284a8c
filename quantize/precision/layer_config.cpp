#include "quantize/precision/layer_config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "passes/quantization/quantization.h"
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

/// Of the sets of names that an entry offers, the one that the graph has.
std::vector<std::string> names_in(const Json& layer, const NodesByName& nodes) {
  require(layer.contains("name") != layer.contains("names"), R"(each layer needs either "name" or "names")");
  std::vector<std::vector<std::string>> sets{layer.contains("name") ? std::vector{layer["name"].get<std::string>()}
                                                                    : layer["names"].get<std::vector<std::string>>()};
  for (const Json& alternate : layer.value("alternate", Json::object()))
    sets.push_back(alternate.get<std::vector<std::string>>());
  const auto is_missing = [&](const std::string& name) { return !nodes.contains(name); };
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

PrecisionPlan plan_from(const Json& file, const Graph& graph) {
  NodesByName nodes;
  for (const Node* node : graph.nodes()) {
    for (const Value* result : node->outputs) nodes.emplace(result->name, node);
  }
  require_keys(file, {"layers", "default_quantization_dtype", "default_granularity", "model_path"});
  PrecisionPlan plan;
  for (const Json& layer : file.value("layers", Json::array())) {
    require_keys(layer, {"name", "names", "alternate", "dtype", "granularity"});
    const std::string type = layer.value("dtype", ""),
                      granularity = lowercase(trimmed(layer.value("granularity", "channel")));
    const std::optional<DType> dtype = dtype_of_option(type);
    require(dtype == DType::U8 || dtype == DType::I8 || dtype == DType::I16, "a dtype is uint8, int8 or int16, not {}",
            quote(type));
    require(granularity == "channel" || granularity == "layer", "a granularity is channel or layer, not {}",
            quote(granularity));
    for (const std::string& name : names_in(layer, nodes)) {
      require(plan.types.emplace(nodes.at(name), *dtype).second, "layer {} is named twice", quote(name));
      if (granularity == "layer") plan.coarse_layers.insert(nodes.at(name));
    }
  }
  return plan;
}

}  // namespace

PrecisionPlan read_layer_config(const std::string& path, const Graph& graph, const Host& host) {
  return in_context(path, [&] {
    host.before_read(path);
    const MappedFile file(path);
    try {
      return plan_from(Json::parse(as_text(file.bytes()), nullptr, true, true), graph);
    } catch (const Json::exception& error) {
      const std::string_view message = error.what();
      fail("{}", quote(message.substr(message.find("] ") + 2)));
    }
  });
}

std::string layer_config_text(const std::vector<const Node*>& nodes, const PrecisionPlan& plan) {
  std::map<std::pair<DType, bool>, std::vector<std::string>> groups;
  for (const Node* node : nodes) {
    if (plan.of(node) != DType::F32)
      groups[{plan.of(node), plan.coarse_layers.contains(node)}].push_back(node->output()->name);
  }
  Json file{{"layers", Json::array()}};
  for (const auto& [kind, names] : groups) {
    const auto [dtype, is_coarse] = kind;
    file["layers"].push_back({{"dtype", fmt::format("{}int{}", dtype == DType::U8 ? "u" : "", bit_width(dtype))},
                              {"granularity", is_coarse ? "layer" : "channel"},
                              {"names", names}});
  }
  return file.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace circlet::quantizer

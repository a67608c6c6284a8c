#include "tools/one_options.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <sstream>
#include <utility>

#include "backend/storage.h"
#include "backend/write.h"
#include "ir/origin_tables.h"
#include "ir/text.h"
#include "passes/one/flags.h"
#include "tools/census.h"

namespace circlet {
namespace {

PassObserver reporting_changes(const Model& source) {
  const auto last = std::make_shared<OperatorCounts>(operator_counts(source));
  return [last](const Pass& pass, const Model& model) {
    OperatorCounts changes = operator_counts(model);
    const int64_t total = total_of(changes);
    for (const auto& [name, count] : std::exchange(*last, changes)) changes[name] -= count;
    std::string line = fmt::format("{}: {} operators", pass.name, total);
    for (const auto& [name, change] : changes) {
      if (change != 0) line += fmt::format(", {:+} {}", change, name_text(name));
    }
    std::fputs((line + "\n").c_str(), stderr);  // Unlike fmt::print, it goes on if nobody reads.
  };
}

void require_known_sizes(const Model& model) {
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) {
      for (const Value* result : node->outputs) {
        if (!result->type.shape.is_static()) fail("--check_shapeinf: {} gives {}", describe(*node), result->type);
      }
    }
  }
}

/// `parse` of each item of a list with commas.
template <class Parse>
auto parsed_items(const std::string& list, Parse parse) {
  std::vector<decltype(parse(list))> items;
  std::istringstream stream(list);
  for (std::string item; std::getline(stream, item, ',');) items.push_back(parse(item));
  return items;
}

int64_t as_number(const std::string& item) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(item.data(), item.data() + item.size(), number);
  require<UsageError>(error == std::errc() && *end == '\0', "{} is no number", quote(item));
  return number;
}

bool means_dense(const std::string& item) {
  require<UsageError>(item == "d" || item == "s", "the format of an axis is d or s, not {}", quote(item));
  return item == "d";
}

}  // namespace

OneOptions::OneOptions(CommandLine& line, Options& options) {
  const std::map<std::string_view, bool*> switches{{"generate_profile_data", &generate_profile_data_},
                                                   {"save_ops", &save_ops_},
                                                   {"check_shapeinf", &check_shapes_},
                                                   {"mute_warnings", &mute_warnings_},
                                                   {"verbose", &verbose_},
                                                   {"shuffle_weight_to_16x1float32", &shuffle_weights_}};
  const std::map<std::string_view, std::string*> texts{{"sparsify_tensor", &sparse_tensor_},
                                                       {"sparsify_traversal_order", &traversal_order_},
                                                       {"sparsify_format", &format_},
                                                       {"sparsify_block_size", &block_size_},
                                                       {"sparsify_block_map", &block_map_}};
  constexpr auto shown = CommandLine::Shown::OnRequest;
  for (const OneFlag& flag : one_flags()) {
    const std::string name = fmt::format("{}--{}", flag.name == "verbose" ? "-V," : "", flag.name),
                      help = summary_of(flag);
    if (flag.kind != OneFlag::Kind::Shared) {
      line.flag(name, [&options, &flag] { options.one_flags.emplace(flag.name); }, help, shown);
    } else if (switches.contains(flag.name)) {
      line.flag(name, *switches.at(flag.name), help, shown);
    } else if (texts.contains(flag.name)) {
      line.option(name, *texts.at(flag.name), help, shown);
    }
  }
}

Watcher OneOptions::watcher() const { return verbose_ ? reporting_changes : Watcher(); }

Model OneOptions::as_stored(Model model) const {
  if (check_shapes_) require_known_sizes(model);
  if (save_ops_) return model;
  for (const std::string_view table : {source_table_name, op_table_name}) {
    if (generate_profile_data_ && std::ranges::count(model.metadata, table, &Metadata::name) == 0) {
      model.metadata.push_back({std::string(table), ""});
    }
  }
  if (!sparse_tensor_.empty()) {
    in_context("--sparsify_tensor", [&] {
      require<UsageError>(!block_size_.empty(), "it needs --sparsify_block_size");
      sparsify(model, sparse_tensor_,
               {parsed_items(traversal_order_, as_number), parsed_items(format_, means_dense),
                parsed_items(block_size_, as_number), parsed_items(block_map_, as_number)});
    });
  }
  if (shuffle_weights_) shuffle_weights(model);
  return model;
}

void write_operator_list(const Model& model, const std::string& path) {
  std::string text;
  for (const Graph& graph : model.graphs) {
    for (const Node* node : graph.nodes()) {
      std::string name = has(node->op, Trait::Custom) ? "custom" : op_name(*node);
      std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
      text += fmt::format("Circle.{}\n", name);
    }
  }
  write_bytes(std::as_bytes(std::span(text)), path + ".ops");
}

}  // namespace circlet

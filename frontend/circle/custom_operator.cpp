#include "frontend/circle/custom_operator.h"

#include <flatbuffers/flexbuffers.h>

#include "schema/conventions.h"
#include "schema/reflection.h"

namespace circlet {
namespace {

template <class T>
void add_option(flexbuffers::Builder& map, const T& value) {
  map.Add(value);
}

template <class T>
void add_option(flexbuffers::Builder& map, const std::vector<T>& values) {
  map.Vector([&] { std::ranges::for_each(values, [&](const T& value) { map.Add(value); }); });
}

std::vector<uint8_t> as_flexbuffer(const CustomOptions& options) {
  flexbuffers::Builder map;
  map.Map([&] {
    for (const auto& [name, option] : options) {
      map.Key(name);
      std::visit([&](const auto& value) { add_option(map, value); }, option);
    }
  });
  map.Finish();
  return map.GetBuffer();
}

}  // namespace

std::shared_ptr<const Passthrough> custom_operator(const std::string& code, const CustomOptions& options,
                                                   size_t input_count) {
  flatbuffers::FlatBufferBuilder builder;
  const auto record = [&](std::string_view table) { return schema::Record(builder, schema::table_named(table)); };
  const auto alone = [&](schema::Record& table) { return builder.CreateVector(std::vector{table.finish()}); };
  constexpr auto custom = static_cast<int64_t>(circle::BuiltinOperator::CUSTOM);
  const auto codes = alone(record("OperatorCode")
                               .set("deprecated_builtin_code", custom)
                               .set("builtin_code", custom)
                               .set("custom_code", builder.CreateString(code)));
  const auto operators = alone(record("Operator")
                                   .set("inputs", builder.CreateVector(std::vector<int32_t>(input_count)))
                                   .set("custom_options", builder.CreateVector(as_flexbuffer(options))));
  const auto subgraphs = alone(record("SubGraph").set("operators", operators));
  builder.Finish(record("Model").set("operator_codes", codes).set("subgraphs", subgraphs).finish());
  return std::make_shared<const Passthrough>(
      Passthrough{.table = {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()},
                  .name = code,
                  .is_custom = true});
}

}  // namespace circlet

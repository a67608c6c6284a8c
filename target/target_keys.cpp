// What each key of a target file means.
#include "target/target_keys.h"

#include <algorithm>

#include "support/text.h"
#include "target/cost.h"
#include "target/limits.h"

namespace circlet {
namespace {

using Field = const TomlValue&;

template <class T>
using Names = std::vector<std::pair<std::string_view, T>>;

template <class T>
const T& look_up(Field at, std::string_view given, std::string_view what, const Names<T>& table) {
  std::vector<std::string_view> names;
  names.reserve(table.size());
  for (const auto& row : table) names.push_back(row.first);
  return table[at.find(given, what, names)].second;
}

template <class T>
std::vector<T> look_up_each(Field list, std::string_view what, const Names<T>& table) {
  std::vector<T> found;
  for (Field item : list.items()) found.push_back(look_up(item, item.text(), what, table));
  return found;
}

using Reader = std::function<void(Field)>;

/// Reads a table's keys in the order of `readers`, so that their order in the file does not matter.
void read_keys(Field table, const Names<Reader>& readers) {
  std::map<const Reader*, TomlValue> given;
  for (const auto& [key, value] : table.entries()) {
    if (!given.emplace(&look_up(value, key, "key", readers), value).second) value.reject("it is given twice");
  }
  for (const auto& [reader, value] : given) (*reader)(value);
}

Reader flag(bool& member) {
  return [&member](Field value) { member = value.boolean(); };
}

template <class Rank>
Reader rank(Rank& member) {
  return [&member](Field value) { member = value.integer(0, rank_limit); };
}

Names<Op> nameable_operators() {
  Names<Op> table;
  for (const OpInfo& op : all_ops()) {
    if (!has(op.op, Trait::Internal) && op.op != Op::Opaque) table.emplace_back(op.name, op.op);
  }
  return table;
}

/// What a list of exceptions, such as `only`, is taken from.
Names<Op> builtin_operators() {
  Names<Op> table = nameable_operators();
  std::erase_if(table, [](const auto& row) { return has(row.second, Trait::Custom); });
  return table;
}

std::vector<Op> operators_in(Field list) { return look_up_each(list, "operator", nameable_operators()); }

void add_constraints(Field list, std::vector<const Constraint*>& constraints) {
  Names<const Constraint*> table;
  for (const Constraint& constraint : all_constraints()) table.emplace_back(constraint.name, &constraint);
  for (const Constraint* constraint : look_up_each(list, "constraint", table)) {
    if (std::ranges::count(constraints, constraint) == 0) constraints.push_back(constraint);
  }
}

/// Files of the first release list all three kinds as workarounds.
std::vector<std::string_view> all_requests() {
  std::vector<std::string_view> names(workaround_names.begin(), workaround_names.end());
  names.insert(names.end(), optimization_names.begin(), optimization_names.end());
  names.insert(names.end(), notice_names.begin(), notice_names.end());
  return names;
}

Reader requests(Target& target, std::string_view what, std::span<const std::string_view> known) {
  return [&target, what, names = std::vector(known.begin(), known.end())](Field list) {
    for (Field item : list.items()) target.requests.insert(names[item.find(item.text(), what, names)]);
  };
}

Names<TypeSet> element_types() {
  using enum DType;
  constexpr auto plain = TypeSet::plain, quantized = TypeSet::quantized;
  return {{"float32", plain(F32)},    {"float16", plain(F16)},    {"float64", plain(F64)},   {"bfloat16", plain(BF16)},
          {"int8", plain(I8)},        {"int16", plain(I16)},      {"int32", plain(I32)},     {"int64", plain(I64)},
          {"uint8", plain(U8)},       {"uint16", plain(U16)},     {"uint32", plain(U32)},    {"uint64", plain(U64)},
          {"bool", plain(Bool)},      {"qint8", quantized(I8)},   {"quint8", quantized(U8)}, {"qint16", quantized(I16)},
          {"qint32", quantized(I32)}, {"qint64", quantized(I64)}, {"qint4", quantized(I4)},  {"quint4", quantized(U4)},
          {"q4_0", quantized(Q4_0)},  {"q8_0", quantized(Q8_0)}};
}

/// In a signature, as on a data sheet, a narrow integer is a quantized one. So is any integer of a bias.
TypeSet signature_type(Field at, std::string_view name, bool is_bias = false) {
  Names<TypeSet> table = element_types();
  table.insert(table.end(), {{"int4", TypeSet::quantized(DType::I4)}, {"uint4", TypeSet::quantized(DType::U4)}});
  const TypeSet named = look_up(at, name, "type", table);
  for (const DType dtype : {DType::I8, DType::U8, DType::I16, DType::I32, DType::I64}) {
    if (named == TypeSet::plain(dtype) && (is_bias || byte_width(dtype) <= 2)) return TypeSet::quantized(dtype);
  }
  return named;
}

TypeSignature read_signature(Field table) {
  TypeSignature signature;
  const auto read_weights = [&](Field value) {
    const std::string text = value.text();
    const size_t slash = text.find('/');
    signature.weights = signature_type(value, trimmed(std::string_view(text).substr(0, slash)));
    if (slash == text.npos) return;
    signature.granularity = look_up<Granularity>(
        value, trimmed(std::string_view(text).substr(slash + 1)), "granularity",
        {{"tensor", Granularity::Tensor}, {"channel", Granularity::Channel}, {"block", Granularity::Block}});
  };
  read_keys(table,
            {
                {"data",
                 [&](Field v) { signature.data = signature.weights = signature.result = signature_type(v, v.text()); }},
                {"weights", read_weights},
                {"bias", [&](Field v) { signature.bias = signature_type(v, v.text(), true); }},
                {"result", [&](Field v) { signature.result = signature_type(v, v.text()); }},
            });
  if (signature.data == TypeSet()) table.reject("each signature needs the type of its data");
  return signature;
}

std::vector<TypeSignature> read_signatures(Field list) {
  std::vector<TypeSignature> signatures;
  std::ranges::transform(list.items(), std::back_inserter(signatures), read_signature);
  return signatures;
}

void read_fixed_range(Field entry, QuantizationScheme& scheme) {
  Names<Op> bounded = builtin_operators();
  std::erase_if(bounded, [](const auto& row) { return info(row.second).quantization != QuantizationRule::FixedRange; });
  const Names<DType> activations{{"uint8", DType::U8}, {"int8", DType::I8}, {"int16", DType::I16}};
  std::vector<Op> ops;
  std::vector<DType> dtypes;
  std::vector<double> ends;
  read_keys(
      entry,
      {
          {"names", [&](Field v) { ops = look_up_each(v, "bounded operator", bounded); }},
          {"types", [&](Field v) { dtypes = look_up_each(v, "type", activations); }},
          {"range", [&](Field v) { std::ranges::transform(v.items(), std::back_inserter(ends), &TomlValue::number); }},
      });
  if (ops.empty() || dtypes.empty() || ends.size() != 2 || ends[0] >= ends[1])
    entry.reject("each entry needs names, types and a range such as [0, 1]");
  for (const Op op : ops) {
    for (const DType dtype : dtypes) scheme.fixed_ranges[{op, dtype}] = {ends[0], ends[1]};
  }
}

void read_scheme(Field table, QuantizationScheme& scheme) {
  const auto read_fixed_ranges = [&](Field list) {
    scheme.fixed_ranges.clear();
    for (Field entry : list.items()) read_fixed_range(entry, scheme);
  };
  read_keys(table, {
                       {"signatures", [&](Field v) { scheme.signatures = read_signatures(v); }},
                       {"fixed_ranges", read_fixed_ranges},
                       {"symmetric", flag(scheme.is_symmetric)},
                       {"scale_each_parameter", flag(scheme.scales_each_parameter)},
                       {"unsigned", flag(scheme.is_unsigned)},
                   });
}

void read_cpu(Field list, Target& target) {
  target.cpu_operators.clear();
  target.cpu_types = {};
  target.has_cpu = !list.items().empty();
  Names<std::function<void()>> table;
  for (const auto& row : nameable_operators())
    table.emplace_back(row.first, [&, op = row.second] { target.cpu_operators.push_back(op); });
  for (const auto& row : element_types())
    table.emplace_back(row.first, [&, types = row.second] { target.cpu_types = target.cpu_types | types; });
  for (const auto& add : look_up_each(list, "name", table)) add();
}

/// A reader for each measure, which takes its maximum or a list of its values.
Names<Reader> bound_readers(std::vector<Bound>& bounds, const std::vector<Op>& ops) {
  Names<Reader> readers;
  for (const Measure& measure : all_measures()) {
    readers.emplace_back(measure.name, [&](Field value) {
      for (const Op op : ops) {
        if (!measure.applies_to(op)) value.reject(fmt::format("{} has no such measure", op));
      }
      std::vector<double> numbers;
      std::ranges::transform(value.items(), std::back_inserter(numbers), &TomlValue::number);
      if (numbers.empty()) value.reject("it takes a number or a list of numbers");
      bounds.push_back({&measure, std::ranges::max(numbers), value.is_list() ? numbers : std::vector<double>()});
    });
  }
  return readers;
}

void remove_limit(Target& target, const std::string& name) {
  std::erase_if(target.limits, [&](const Limit& limit) { return limit.name == name; });
}

void remove_types(Target& target, TypeSet types) {
  target.port_types = target.port_types.without(types);
  for (auto& [op, row] : target.operators) {
    row.types = row.types.without(types);
    std::erase_if(row.signatures, [&](const TypeSignature& each) {
      return std::ranges::any_of(std::array{each.data, each.weights, each.bias, each.result},
                                 [&](TypeSet one) { return one.without(types) != one; });
    });
  }
}

/// The names of operators, types, constraints and requests differ from each other.
Names<std::function<void()>> removers(Target& target) {
  Names<std::function<void()>> table;
  for (const auto& row : nameable_operators())
    table.emplace_back(row.first, [&, op = row.second] { target.operators.erase(op); });
  for (const auto& row : element_types())
    table.emplace_back(row.first, [&, types = row.second] { remove_types(target, types); });
  for (const Constraint& each : all_constraints())
    table.emplace_back(each.name, [&, constraint = &each] { std::erase(target.constraints, constraint); });
  for (const std::string_view name : all_requests())
    table.emplace_back(name, [&, name] { target.requests.erase(name); });
  return table;
}

void remove_each(Field list, Target& target) {
  Names<std::function<void()>> table = removers(target);
  const std::vector<Limit> limits = target.limits;
  for (const Limit& limit : limits) table.emplace_back(limit.name, [&] { remove_limit(target, limit.name); });
  for (const auto& remove : look_up_each(list, "name", table)) remove();
}

void read_opaque_operators(Field value, Target& target) {
  target.takes_opaque = value.is_boolean() && value.boolean();
  target.opaque_names.clear();
  if (!value.is_boolean())
    std::ranges::transform(value.items(), std::back_inserter(target.opaque_names), &TomlValue::text);
}

void read_norms(Field table, Target& target) {
  using enum NormForm;
  NormPolicy& norms = target.norms;
  const Names<NormForm> forms{{"primitives", Primitives},      {"where_it_fits", Fitting},
                              {"instance_norm", InstanceNorm}, {"batched_instance_norm", BatchedInstanceNorm},
                              {"rms_norm", RmsNorm},           {"whole", Whole}};
  const auto form = [&](NormKind kind) -> Reader {
    return [&, kind](Field value) {
      const NormForm chosen = look_up(value, value.text(), "form", forms);
      const bool centres = chosen == InstanceNorm || chosen == BatchedInstanceNorm;
      if (kind == NormKind::Rms && centres) value.reject("INSTANCE_NORM subtracts the mean, and an RMSNorm does not");
      norms.forms[static_cast<size_t>(kind)] = chosen;
    };
  };
  read_keys(table, {
                       {"layer_norm", form(NormKind::Layer)},
                       {"rms_norm", form(NormKind::Rms)},
                       {"instance_norm", form(NormKind::Instance)},
                       {"group_norm", form(NormKind::Group)},
                       {"mean_variance_norm", form(NormKind::MeanVariance)},
                       {"epsilon_inside", flag(norms.moves_epsilon_inside)},
                       {"final", flag(norms.is_final)},
                   });
  // Files of the first release say by this key alone that they are not for LiteRT.
  if (norms.is_final) target.requests.erase("keep_to_litert_kernels");
}

Reader cycles(auto& member) {
  return [&member](Field value) {
    if (!(value.number() >= 0 && value.number() < 1e12)) value.reject("it takes a number of cycles, from 0 up");
    member = value.number();
  };
}

Reader count(int64_t& member) {
  return [&member](Field value) { member = value.integer(1, element_limit); };
}

/// An entry without names is for all operators that have none of their own.
void read_operator_cost(Field entry, CostModel& costs) {
  std::vector<Op> ops;
  OperatorCost cost;
  read_keys(entry, {
                       {"names", [&](Field v) { ops = operators_in(v); }},
                       {"per_multiply_add", cycles(cost.per_multiply_add)},
                       {"per_element", cycles(cost.per_element)},
                       {"along_last_axis", cycles(cost.along_last_axis)},
                       {"wide", cycles(cost.wide)},
                   });
  if (ops.empty()) costs.others = cost;
  for (const Op op : ops) costs.operators[op] = cost;
}

void read_costs(Field table, Target& target) {
  CostModel costs = target.costs ? *target.costs : CostModel();
  const auto read_operators = [&](Field list) {
    for (Field entry : list.items()) read_operator_cost(entry, costs);
  };
  read_keys(table, {
                       {"accelerator", [&](Field v) { costs.accelerator = v.text(); }},
                       {"operators", read_operators},
                       {"per_operator", cycles(costs.per_operator)},
                       {"channels", count(costs.channels)},
                       {"pixels", count(costs.pixels)},
                       {"taps", count(costs.taps)},
                       {"per_byte", cycles(costs.per_byte)},
                       {"slow_ports", flag(costs.has_slow_ports)},
                       {"fast_bytes", count(costs.fast_bytes)},
                       {"burst_bytes", count(costs.burst_bytes)},
                       {"channels_per_pass", count(costs.channels_per_pass)},
                       {"max_stride", count(costs.max_stride)},
                   });
  target.costs = std::make_shared<const CostModel>(std::move(costs));
}

class TargetReader {
 public:
  TargetDescription read(Field file, const std::function<TargetDescription(const std::string&)>& load_base) {
    Target& t = result_.target;
    bool has_scheme = false;
    const auto extend = [&](Field base) {
      result_ = in_context(base.place(), [&, name = base.text()] { return load_base(name); });
      has_scheme = true;
    };
    const auto read_quantization = [&](Field value) {
      has_scheme = true;
      if (value.is_table()) return read_scheme(value, t.scheme);
      t.scheme = load_base(look_up<std::string>(value, value.text(), "scheme", {{"one", "one"}, {"litert", "litert"}}))
                     .target.scheme;
    };
    const auto read_cpu_runtime = [&](Field value) {
      Target runtime = in_context(value.place(), [&, name = value.text()] { return load_base(name); }).target;
      runtime.name = value.text();
      t.files = concatenated(std::move(t.files), runtime.files);
      t.cpu_runtime = std::make_shared<const Target>(std::move(runtime));
    };
    read_keys(file, {
                        {"extends", extend},
                        {"type_groups", [&](Field v) { read_type_groups(v); }},
                        {"only", [&](Field v) { keep_only(operators_in(v)); }},
                        {"operators", [&](Field v) { read_operators(v, t.operators); }},
                        {"without", [&](Field v) { remove_each(v, t); }},
                        {"format",
                         [&](Field v) {
                           t.format = look_up<Format>(
                               v, v.text(), "format",
                               {{"circle", Format::Circle}, {"tflite", Format::Tflite}, {"onnx", Format::Onnx}});
                         }},
                        {"decoder_ports",
                         [&](Field v) {
                           t.has_litert_lm_ports =
                               look_up<bool>(v, v.text(), "convention", {{"circlet", false}, {"litert-lm", true}});
                         }},
                        {"quantization", read_quantization},
                        {"cpu", [&](Field v) { read_cpu(v, t); }},
                        {"cpu_runtime", read_cpu_runtime},
                        {"max_dimension", [&](Field v) { t.max_dimension = v.integer(2, element_limit); }},
                        {"grouped_convolutions", flag(t.takes_grouped_convolutions)},
                        {"max_rank", rank(t.max_rank)},
                        {"max_port_rank", rank(t.max_port_rank)},
                        {"port_types", [&](Field v) { t.port_types = types_in(v); }},
                        {"static_shapes", flag(t.needs_static_shapes)},
                        {"empty_inputs", flag(t.takes_empty_inputs)},
                        {"large_files", flag(t.takes_large_files)},
                        {"opaque_operators", [&](Field v) { read_opaque_operators(v, t); }},
                        {"unoptimized_erf", flag(t.takes_unoptimized_erf)},
                        {"norms", [&](Field v) { read_norms(v, t); }},
                        {"constraints", [&](Field v) { add_constraints(v, t.constraints); }},
                        {"limits", [&](Field v) { read_limits(v); }},
                        {"workarounds", requests(t, "workaround", all_requests())},
                        {"optimizations", requests(t, "optimization", optimization_names)},
                        {"notices", requests(t, "notice", notice_names)},
                        {"saturating_operators", [&](Field v) { t.saturating_ops = operators_in(v); }},
                        {"tools", [&](Field v) { read_tools(v); }},
                        {"costs", [&](Field v) { read_costs(v, t); }},
                    });
    require(!t.operators.empty(),
            "it has no operators: start it with extends = \"npu\", or list them in [[operators]]");
    require(t.port_types != TypeSet(), "it has no port_types: list the types that inputs and outputs may have");
    if (!has_scheme) t.scheme = load_base("one").target.scheme;
    return std::move(result_);
  }

 private:
  TypeSet types_in(Field list) const {
    Names<TypeSet> table = element_types();
    table.insert(table.end(), result_.type_groups.begin(), result_.type_groups.end());
    TypeSet types;
    for (const TypeSet each : look_up_each(list, "type", table)) types = types | each;
    return types;
  }

  void read_type_groups(Field table) {
    for (const auto& [name, list] : table.entries()) {
      const TypeSet types = types_in(list);
      result_.type_groups[name] = types;
    }
  }

  void keep_only(const std::vector<Op>& ops) {
    std::erase_if(result_.target.operators, [&](const auto& row) { return std::ranges::count(ops, row.first) == 0; });
  }

  /// What an entry leaves out stays as it was.
  void read_operators(Field list, OperatorTable& operators) const {
    for (Field entry : list.items()) {
      std::vector<Op> ops;
      std::optional<TypeSet> types;
      std::optional<int64_t> min_rank, max_rank;
      std::optional<std::vector<TypeSignature>> signatures;
      read_keys(entry, {
                           {"names", [&](Field v) { ops = operators_in(v); }},
                           {"types", [&](Field v) { types = types_in(v); }},
                           {"signatures", [&](Field v) { signatures = read_signatures(v); }},
                           {"min_rank", rank(min_rank)},
                           {"max_rank", rank(max_rank)},
                       });
      if (ops.empty()) entry.reject("each entry needs names");
      for (const Op op : ops) {
        if (!types && !signatures && !operators.contains(op))
          entry.reject(fmt::format("{} is new to the target, so it needs types or signatures", op));
        Support& row = operators[op];
        row = {types.value_or(row.types), min_rank.value_or(row.min_rank), max_rank.value_or(row.max_rank),
               signatures.value_or(row.signatures)};
        for (const TypeSignature& each : signatures.value_or(std::vector<TypeSignature>())) {
          if (each.weights == each.data || !weights_spec(op)) row.types = row.types | each.data;
        }
        if (row.min_rank > row.max_rank) entry.reject(fmt::format("the min_rank of {} is above its max_rank", op));
      }
    }
  }

  void read_limits(Field table) {
    for (const auto& [name, entry] : table.entries()) {
      for (const auto& row : removers(result_.target)) {
        if (equal_in_any_case(row.first, name)) entry.reject(fmt::format("that name stands for {} already", row.first));
      }
      remove_limit(result_.target, name);
      Limit& limit = result_.target.limits.emplace_back(Limit{name});
      std::vector<Op> named, exempt;
      const auto read_exceptions = [&](Field list) {
        for (Field each : list.items()) read_keys(each, bound_readers(limit.exceptions.emplace_back(), named));
      };
      read_keys(entry, concatenated(Names<Reader>{{"names", [&](Field v) { named = operators_in(v); }},
                                                  {"except", [&](Field v) { exempt = operators_in(v); }},
                                                  {"types", [&](Field v) { limit.types = types_in(v); }},
                                                  {"unless", read_exceptions}},
                                    bound_readers(limit.bounds, named)));
      if (limit.bounds.empty()) entry.reject("each limit needs a measure, such as stride = 3");
      for (const auto& [ignored, op] : builtin_operators()) {
        if ((named.empty() || std::ranges::count(named, op) > 0) && std::ranges::count(exempt, op) == 0)
          limit.ops.push_back(op);
      }
    }
  }

  void read_tools(Field list) {
    result_.target.tools.clear();
    for (Field entry : list.items()) {
      Tool& tool = result_.target.tools.emplace_back();
      const auto lack_all_but = [&](Field names) {
        for (const auto& row : builtin_operators()) tool.operators[row.second] = {};
        for (const Op op : operators_in(names)) tool.operators.erase(op);
      };
      const Names<QuantizedPart> parts{{"weights", QuantizedPart::Weights},
                                       {"activations", QuantizedPart::Activations}};
      read_keys(entry, {
                           {"name", [&](Field v) { tool.name = v.text(); }},
                           {"quantized", [&](Field v) { tool.reads = look_up(v, v.text(), "part", parts); }},
                           {"advice", [&](Field v) { tool.advice = v.text(); }},
                           {"only", lack_all_but},
                           {"operators", [&](Field v) { read_operators(v, tool.operators); }},
                           {"constraints", [&](Field v) { add_constraints(v, tool.constraints); }},
                       });
      if (tool.name.empty()) entry.reject("each entry needs a name");
    }
  }

  TargetDescription result_;
};

}  // namespace

TargetDescription describe_target(const TomlValue& file,
                                  const std::function<TargetDescription(const std::string&)>& load_base) {
  return TargetReader().read(file, load_base);
}

}  // namespace circlet

#include "driver/option_table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "support/text.h"
#include "target/target_file.h"

namespace circlet::driver {
namespace {

bool parse_switch(std::string_view text) {
  const std::string word = lowercase(text);
  const bool is_on = word == "true" || word == "1";
  require<UsageError>(is_on || word == "false" || word == "0", "{} is neither true nor false", quote(text));
  return is_on;
}

/// `convert` is a function such as strtod.
template <class Convert>
auto parse_with(Convert convert, std::string_view text, std::string_view kind) {
  const std::string terminated(trimmed(text));
  char* end = nullptr;
  errno = 0;
  const auto number = convert(terminated.c_str(), &end);
  require<UsageError>(errno == 0 && !terminated.empty() && *end == '\0', "{} is no {}", quote(text), kind);
  return number;
}

int64_t parse_integer(std::string_view text, int base = 10) {
  return parse_with([&](const char* start, char** end) { return std::strtoll(start, end, base); }, text, "integer");
}

DType parse_dtype(std::string_view text) {
  if (const std::optional<DType> dtype = dtype_of_long_name(text)) return *dtype;
  fail<UsageError>("{} is no type, such as int8 or float32", quote(text));
}

int64_t parse_dimension(std::string_view item, std::string_view text) {
  const int64_t dim = in_context(quote(item), [&] { return parse_integer(text); });
  require<UsageError>(dim >= 0, "{} has a negative dimension", quote(item));
  return dim;
}

template <class Value>
void add_entry(std::map<std::string, Value>& entries, std::string_view name, Value value) {
  require<UsageError>(entries.emplace(trimmed(name), std::move(value)).second, "{} is given twice",
                      quote(trimmed(name)));
}

struct FieldSetter {
  const std::string& name;
  std::string_view text;

  void operator()(bool* field) const { *field = parse_switch(text); }
  void operator()(std::set<std::string>* names) const {
    names->erase(name);
    if (parse_switch(text)) names->insert(name);
  }
  void operator()(std::optional<Option::Names>* field) const {
    field->emplace();
    if (text != "true") (*this)(&**field);
  }
  void operator()(std::string* field) const { *field = text; }
  void operator()(int64_t* field) const { *field = parse_integer(text, 0); }
  void operator()(std::optional<int64_t>* field) const { *field = parse_integer(text); }
  void operator()(double* field) const { *field = parse_with(std::strtod, text, "number"); }
  void operator()(std::optional<double>* field) const { (*this)(&field->emplace()); }
  void operator()(std::optional<DType>* field) const {
    *field = text.empty() ? std::nullopt : std::optional(parse_dtype(text));
  }
  void operator()(std::shared_ptr<const Target>* field) const {
    *field = text.empty() ? nullptr : load_target(std::string(text));
  }
  void operator()(std::vector<DType>* field) const {
    std::ranges::transform(split_list(text), std::back_inserter(*field), parse_dtype);
  }
  void operator()(Ints* field) const {
    field->clear();
    for (const std::string_view item : split_list(text)) field->push_back(parse_integer(item));
  }
  void operator()(std::vector<double>* field) const {
    field->clear();
    for (const std::string_view item : split_list(text)) field->push_back(parse_with(std::strtod, item, "number"));
  }
  void operator()(std::vector<bool>* is_dense) const {
    is_dense->clear();
    for (const std::string_view item : split_list(text)) {
      require<UsageError>(item == "d" || item == "s", "the format of an axis is d or s, not {}", quote(item));
      is_dense->push_back(item == "d");
    }
  }
  void operator()(Option::Names* field) const {
    for (const std::string_view item : split_list(text)) field->emplace_back(item);
  }
  void operator()(InputShapes* shapes) const {
    for (const std::string_view item : split_list(text)) {
      const size_t open = item.rfind('[');
      require<UsageError>(open != item.npos && item.ends_with(']'), "it takes a list such as a[1,3],b[2]");
      Ints extents;
      for (const std::string_view dim : split_list(item.substr(open + 1, item.size() - open - 2)))
        extents.push_back(dim == "-1" ? -1 : parse_dimension(item, dim));
      add_entry(*shapes, item.substr(0, open), std::move(extents));
    }
  }
  void operator()(std::map<std::string, std::string>* pairs) const {
    for (const std::string_view item : split_list(text)) {
      const size_t equals = item.find('=');
      require<UsageError>(equals != item.npos, "it takes pairs of names, such as a=b");
      add_entry(*pairs, item.substr(0, equals), std::string(trimmed(item.substr(equals + 1))));
    }
  }
  void operator()(std::map<std::string, int64_t>* dims) const {
    for (const std::string_view item : split_list(text)) {
      const size_t equals = item.rfind('=');
      require<UsageError>(equals != item.npos, "it takes a list such as batch=1,length=128");
      add_entry(*dims, item.substr(0, equals), parse_dimension(item, item.substr(equals + 1)));
    }
  }
};

}  // namespace

bool Option::is_on() const {
  if (const auto* flag = std::get_if<bool*>(&field)) return **flag;
  if (const auto* names = std::get_if<std::set<std::string>*>(&field)) return (*names)->contains(name);
  return is_switch() && std::get<std::optional<Names>*>(field)->has_value();
}

std::string Option::value_text() const {
  if (const auto* number = std::get_if<int64_t*>(&field)) return std::to_string(**number);
  if (const auto* number = std::get_if<double*>(&field)) return fmt::format("{}", **number);
  if (const auto* list = std::get_if<Ints*>(&field)) return fmt::format("{}", fmt::join(**list, ","));
  return {};
}

void Option::set(std::string_view text) const {
  const auto parse = [&] { std::visit(FieldSetter{name, text}, field); };
  // An error in a target's file starts with its path.
  std::holds_alternative<std::shared_ptr<const Target>*>(field) ? parse() : in_context("--" + name, parse);
}

const Option& find_option(const OptionTable& table, std::string_view name) {
  // Every program has these, and no table holds them.
  std::vector<std::string_view> known{"help", "help-all", "version", "version_only"};
  require<UsageError>(std::ranges::count(known, name) == 0, "--{} is for the command line only", name);
  for (const Option& option : table) {
    if (option.name == name || (!name.empty() && option.alias == name)) return option;
    known.push_back(option.name);
  }
  fail<UsageError>("there is no option {}{}", quote(fmt::format("--{}", name)), did_you_mean(name, known, "--"));
}

}  // namespace circlet::driver

#include "target/target_file.h"

#include <fmt/ranges.h>

#include <filesystem>

#include "support/mapped_file.h"
#include "support/text.h"
#include "target/target_keys.h"

namespace circlet {
namespace {

const std::map<std::string_view, std::string_view>& builtin_files() {
  static const std::map<std::string_view, std::string_view> files{
#include "builtin_targets.inc"
  };
  return files;
}

bool is_target_path(const std::string& name) {
  return equal_in_any_case(std::filesystem::path(name).extension().string(), ".toml");
}

TargetDescription parse_builtin(const std::string& name) {
  return describe_target(TomlValue(parse_toml(builtin_target_file(name))), parse_builtin);
}

/// They are parsed once, since every pipeline needs one.
TargetDescription load_builtin(const std::string& name) {
  static const auto parsed = [] {
    std::map<std::string_view, TargetDescription> by_text;
    for (const auto& [each, text] : builtin_files()) by_text[text] = parse_builtin(std::string(each));
    return by_text;
  }();
  return parsed.at(builtin_target_file(name));
}

/// A wrong name in a file is no mistake of the command line.
TargetDescription load_builtin_base(const std::string& name) {
  try {
    return load_builtin(name);
  } catch (const UsageError& error) {
    fail("{}", error.what());
  }
}

/// `extenders` are the files that led to this one.
TargetDescription load_file(const std::filesystem::path& path, std::vector<std::filesystem::path> extenders) {
  constexpr size_t max_extenders = 64;
  require(extenders.size() < max_extenders, "more than {} files extend each other", max_extenders);
  return in_context(path.string(), [&] {
    const MappedFile file(path);
    for (const auto& other : extenders) require(!std::filesystem::equivalent(path, other), "it extends itself");
    extenders.push_back(path);
    TargetDescription read =
        describe_target(TomlValue(parse_toml(as_text(file.bytes()))), [&](const std::string& base) {
          return is_target_path(base) ? load_file(path.parent_path() / base, extenders) : load_builtin_base(base);
        });
    read.target.files.push_back(path);
    return read;
  });
}

}  // namespace

std::string_view builtin_target_file(std::string_view name) {
  std::vector<std::string_view> names;
  for (const auto& [each, text] : builtin_files()) {
    if (equal_in_any_case(each, name)) return text;
    names.push_back(each);
  }
  fail<UsageError>("there is no target {}: choose {} or a file that ends in .toml", quote(name),
                   fmt::join(names, ", "));
}

std::shared_ptr<const Target> load_target(const std::string& name) {
  Target target = (is_target_path(name) ? load_file(name, {}) : load_builtin(name)).target;
  target.name = name;
  return std::make_shared<const Target>(std::move(target));
}

}  // namespace circlet

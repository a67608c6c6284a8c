#include "tools/command_line.h"

#include <malloc.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <numeric>
#include <span>
#include <utility>

#include "ir/progress.h"

namespace circlet {
namespace {

constexpr int bad_arguments = 255;

/// How many letters must be added, dropped or changed to make one word of the other.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t changed = diagonal + (letter == b[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({changed, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

/// A complaint about the first argument that looks like an option and is none, with the nearest one that is.
std::optional<std::string> unknown_option(const CLI::App& app, std::span<const char* const> arguments) {
  for (const std::string_view argument : arguments) {
    if (argument == "--") break;
    const std::string given(argument.substr(0, argument.find('=')));
    const size_t start = given.find_first_not_of('-');
    if (start == 0 || start == given.npos || !std::isalpha(static_cast<unsigned char>(given[start]))) continue;
    if (app.get_option_no_throw(given)) continue;
    const std::string word = CLI::detail::to_lower(given.substr(start));
    std::string advice;
    size_t least = 2 + word.size() / 4;
    for (const CLI::Option* option : app.get_options()) {
      for (const std::string& name : option->get_lnames()) {
        const size_t distance = std::min(edit_distance(word, CLI::detail::to_lower(name)),
                                         word.size() > 3 && name.starts_with(word) ? 2 : name.npos);
        if (distance >= least) continue;
        least = distance;
        advice = fmt::format(": did you mean --{}?", name);
      }
    }
    return fmt::format("there is no option {}{}", quote(given), advice);
  }
  return std::nullopt;
}

/// Tensors of megabytes come and go, and the kernel would clear their pages anew for each.
void keep_freed_memory() {
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
}

}  // namespace

void as_usage(const std::function<void()>& validate) {
  try {
    validate();
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

struct CommandLine::Parser {
  CLI::App app;
  std::vector<CLI::Option*> on_request;

  void show(CLI::Option* option, Shown shown) {
    if (shown == Shown::OnRequest) on_request.push_back(option->group(""));
  }

  const CLI::Option& option_named(const std::string& name) const {
    const std::string flag = "--" + name;
    const CLI::Option* option = app.get_option_no_throw(flag);
    if (option) return *option;
    const char* const argument = flag.c_str();
    throw UsageError(unknown_option(app, {&argument, 1}).value_or("there is no option " + quote(flag)));
  }

  /// Parses one option alone, so that it cannot take the next one for its value. CLI11 wants the words reversed.
  void parse_one(std::vector<std::string> reversed) {
    const std::string flag = reversed.back();
    try {
      app.parse(reversed);
    } catch (const CLI::Success&) {
      fail<UsageError>("{} is for the command line only", flag);
    } catch (const CLI::ParseError& error) {
      throw UsageError(error.what());
    }
  }
};

CommandLine::CommandLine(std::string program, std::string description) : parser_(std::make_unique<Parser>()) {
  CLI::App& app = parser_->app;
  app.set_version_flag("--version", program + " (Circlet) " CIRCLET_VERSION);
  const auto print_number = [] { throw CLI::CallForVersion(CIRCLET_VERSION, 0); };
  flag("--version_only", print_number, "Print the version number and exit", Shown::OnRequest);
  app.name(std::move(program))->description(std::move(description));
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

CommandLine::~CommandLine() = default;

void CommandLine::argument(const std::string& name, std::string& value, const std::string& help, bool required) {
  parser_->app.add_option(name, value, help)->required(required)->type_name("");
}

void CommandLine::flag(const std::string& name, bool& value, const std::string& help, Shown shown) {
  parser_->show(parser_->app.add_flag(name, value, help), shown);
}

void CommandLine::flag(const std::string& name, std::function<void()> action, const std::string& help, Shown shown) {
  parser_->show(parser_->app.add_flag_callback(name, std::move(action), help), shown);
}

void CommandLine::flag(const std::string& name, std::optional<std::vector<std::string>>& names,
                       const std::string& help) {
  parser_->app.add_flag(name)->description(help)->each([&names](const std::string& list) {
    names = list == "true" ? std::vector<std::string>() : CLI::detail::split(list, ',');
  });
}

template <class T>
void CommandLine::option(const std::string& name, T& value, const std::string& help, Shown shown) {
  parser_->show(parser_->app.add_option(name, value, help)->capture_default_str(), shown);
}
template void CommandLine::option(const std::string&, std::string&, const std::string&, Shown);
template void CommandLine::option(const std::string&, int64_t&, const std::string&, Shown);
template void CommandLine::option(const std::string&, double&, const std::string&, Shown);

void CommandLine::repeatable(const std::string& name, std::vector<std::string>& values, const std::string& help) {
  const auto keep = [&values](const std::string& value) { values.push_back(value); };
  parser_->app.add_option_function<std::string>(name, keep, help)->trigger_on_parse();
}

void CommandLine::set(const std::string& name, bool is_given) {
  parser_->option_named(name);
  if (is_given) parser_->parse_one({"--" + name});
}

void CommandLine::set(const std::string& name, const std::string& value) {
  if (parser_->option_named(name).get_items_expected_min() > 0) return parser_->parse_one({value, "--" + name});
  parser_->parse_one({fmt::format("--{}={}", name, value)});
}

int CommandLine::run(int argc, const char* const* argv, const std::function<int()>& work, int failure) {
  CLI::App& app = parser_->app;
  app.set_help_all_flag("--help-all", "Print every option and exit");
  const auto report = [&](const char* message, int status) {
    fmt::print(stderr, "{}: {}\n", app.get_name(), message);
    if (status == bad_arguments) fmt::print(stderr, "Run with --help for the usage.\n");
    return status;
  };
  try {
    app.parse(argc, argv);
    keep_freed_memory();
    const ProgressDisplay display(stderr);
    return work();
  } catch (const CLI::CallForAllHelp& request) {
    for (CLI::Option* option : parser_->on_request) option->group("Further options");
    return app.exit(request);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return report(unknown_option(app, {argv + 1, argv + argc}).value_or(error.what()).c_str(), bad_arguments);
  } catch (const UsageError& error) {
    return report(error.what(), bad_arguments);
  } catch (const std::bad_alloc&) {
    return report("there is not enough memory", failure);
  } catch (const std::exception& error) {
    return report(error.what(), failure);
  }
}

}  // namespace circlet

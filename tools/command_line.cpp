#include "tools/command_line.h"

#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstring>
#include <span>

#include "support/text.h"
#include "tools/progress_display.h"
#include "tools/signals.h"

namespace circlet {
namespace {

/// A complaint about the first argument that looks like an option and is none, with the nearest one that is.
std::optional<std::string> unknown_option(const CLI::App& app, std::span<const char* const> arguments) {
  std::vector<std::string_view> known;
  for (const CLI::Option* option : app.get_options())
    known.insert(known.end(), option->get_lnames().begin(), option->get_lnames().end());
  for (const std::string_view argument : arguments) {
    if (argument == "--") break;
    const std::string given(argument.substr(0, argument.find('=')));
    const size_t start = given.find_first_not_of('-');
    if (start == 0 || start == given.npos || !std::isalpha(static_cast<unsigned char>(given[start]))) continue;
    if (!app.get_option_no_throw(given))
      return fmt::format("there is no option {}{}", quote(given), did_you_mean(given.substr(start), known, "--"));
  }
  return std::nullopt;
}

CLI::Option* add_option(CLI::App& app, const driver::Option& option) {
  std::string names = "--" + option.name;
  if (!option.alias.empty()) names += (option.alias.size() == 1 ? ",-" : ",--") + option.alias;
  CLI::Option* added = option.is_switch() ? app.add_flag(names)
                                          : app.add_option(names)->type_name("VALUE")->default_str(option.value_text());
  return added->description(option.help)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

/// Tensors of megabytes come and go, and the kernel would clear their pages anew for each.
void keep_freed_memory() {
  mallopt(M_ARENA_MAX, 1);
  // With fast bins, each large request would first sweep all the small blocks that a pass has freed.
  mallopt(M_MXFAST, 0);
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
}

/// Returns false if the arguments ask for the help or the version, which it prints.
bool parse(CLI::App& app, const std::vector<CLI::Option*>& advanced, int argc, const char* const* argv) {
  try {
    app.parse(argc, argv);
    return true;
  } catch (const CLI::Success& request) {
    for (CLI::Option* option : advanced) option->group(request.get_name() == "CallForAllHelp" ? "Further options" : "");
    std::ostringstream text;
    app.exit(request, text);
    print_result(text.str());
    return false;
  }
}

/// Unlike fmt::print, it goes on if nobody reads.
void print_line(const std::string& line) { std::fputs((line + "\n").c_str(), stderr); }

}  // namespace

std::FILE* result_stream(const std::vector<std::string>& outputs) {
  struct stat standard{}, other{};
  const auto is_standard = [&](const std::string& path) {
    return stat(path.c_str(), &other) == 0 && other.st_dev == standard.st_dev && other.st_ino == standard.st_ino;
  };
  // Nothing mixes in /dev/null.
  const bool can_mix = fstat(STDOUT_FILENO, &standard) == 0 && !is_standard("/dev/null");
  return can_mix && std::ranges::any_of(outputs, is_standard) ? stderr : stdout;
}

void print_result(std::string_view text, std::FILE* stream) {
  const bool is_printed = std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
  if (!is_printed && stream == stdout) fail("cannot write to standard output: {}", std::strerror(errno));
}

int CommandLine::run(int argc, const char* const* argv, const std::function<int(const Host&)>& work) const {
  CLI::App app(description, program);
  app.set_help_all_flag("--help-all", "Print every option and exit");
  app.set_version_flag("--version", program + " (Circlet) " CIRCLET_VERSION);
  const auto print_number = [] { throw CLI::CallForVersion(CIRCLET_VERSION, 0); };
  std::vector<CLI::Option*> advanced{
      app.add_flag_callback("--version_only", print_number, "Print the version number and exit")};
  for (const auto& [name, value, help, is_required] : arguments)
    app.add_option(name, *value, help)->required(is_required)->type_name("");
  for (const driver::Option& option : options) {
    CLI::Option* added = add_option(app, option);
    if (option.visibility == driver::Option::Visibility::Advanced) advanced.push_back(added);
  }
  for (CLI::Option* option : advanced) option->group("");

  const auto complain = [&](std::string_view message) {
    print_line(fmt::format("{}: {}", program, message));
    return failure_status;
  };
  const auto reject = [&](std::string_view message) {
    print_line(fmt::format("{}: {}\nRun with --help for the usage.", program, message));
    return usage_status;
  };
  try {
    if (!parse(app, advanced, argc, argv)) return 0;
    for (const driver::Option& option : options) {
      for (const std::string& text : app.get_option("--" + option.name)->results()) option.set(text);
    }
    keep_freed_memory();
    handle_signals();
    ProgressDisplay display(stderr);
    return work({.notify = [](const std::string& text) { print_line("note: " + text); },
                 .trace = print_line,
                 .progress = std::bind_front(&ProgressDisplay::update, &display),
                 .track_temporary = remove_on_signal});
  } catch (const CLI::ParseError& error) {
    return reject(unknown_option(app, {argv + 1, argv + argc}).value_or(error.what()));
  } catch (const UsageError& error) {
    return reject(error.what());
  } catch (const std::bad_alloc&) {
    return complain(OutOfMemory().what());
  } catch (const std::exception& error) {
    return complain(error.what());
  }
}

}  // namespace circlet

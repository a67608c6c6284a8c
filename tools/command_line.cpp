#include "tools/command_line.h"

#include <CLI/CLI.hpp>

#include "ir/progress.h"

namespace circlet {
namespace {

constexpr int bad_arguments = 255;

}  // namespace

struct CommandLine::Parser {
  CLI::App app;
  std::vector<CLI::Option*> on_request;

  void show(CLI::Option* option, Shown shown) {
    if (shown == Shown::OnRequest) on_request.push_back(option->group(""));
  }
};

CommandLine::CommandLine(std::string program, std::string description) : parser_(std::make_unique<Parser>()) {
  CLI::App& app = parser_->app;
  app.set_version_flag("--version", program + " (Circlet) " CIRCLET_VERSION);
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

int CommandLine::run(int argc, const char* const* argv, const std::function<int()>& work, int failure) {
  CLI::App& app = parser_->app;
  if (!parser_->on_request.empty()) app.set_help_all_flag("--help-all", "Print every option and exit");
  const auto report = [&](const char* message, int status) {
    fmt::print(stderr, "{}: {}\n", app.get_name(), message);
    if (status == bad_arguments) fmt::print(stderr, "Run with --help for the usage.\n");
    return status;
  };
  try {
    app.parse(argc, argv);
    const ProgressDisplay display(stderr);
    return work();
  } catch (const CLI::CallForAllHelp& request) {
    for (CLI::Option* option : parser_->on_request) option->group("Further options");
    return app.exit(request);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return report(error.what(), bad_arguments);
  } catch (const UsageError& error) {
    return report(error.what(), bad_arguments);
  } catch (const std::bad_alloc&) {
    return report("there is not enough memory", failure);
  } catch (const std::exception& error) {
    return report(error.what(), failure);
  }
}

}  // namespace circlet

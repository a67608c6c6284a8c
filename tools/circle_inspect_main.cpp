#include "ir/text/printer.h"
#include "report/json.h"
#include "report/text.h"
#include "target/target_file.h"
#include "tools/command_line.h"

int main(int argc, char** argv) {
  using namespace circlet;
  std::string path;
  driver::InspectOptions options;
  const CommandLine line{.program = "circle-inspect",
                         .description = "Says what a Circle model holds and what it costs to run.",
                         .arguments = {{"FILE", &path, "The Circle file to read", false}},
                         .options = option_table(options)};
  return line.run(argc, argv, [&](const Host& host) {
    if (!options.print_target.empty()) {
      require<UsageError>(path.empty(), "--print_target takes no model");
      print_result(builtin_target_file(options.print_target));
      return 0;
    }
    require<UsageError>(!path.empty(), "FILE is required");
    const auto [summary, model, blockers, listing, embedding] = driver::inspect(path, options, host);
    if (summary) print_result((options.json ? inspection_json : inspection_text)(*summary));
    if (model) print_result(to_text(*model));
    if (listing) print_result(listing_text(*listing, options));
    if (embedding) print_result(c_header_text(*embedding));
    if (options.check) print_result((options.json ? check_json : check_text)(options.target->name, blockers));
    return blockers.empty() ? 0 : 1;
  });
}

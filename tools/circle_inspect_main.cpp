#include "backend/write.h"
#include "frontend/read.h"
#include "ir/text.h"
#include "passes/targets/check.h"
#include "tools/import_flags.h"
#include "tools/inspection.h"

namespace circlet {
namespace {

void print_graphs(const Model& model) {
  for (size_t i = 0; i < model.graphs.size(); ++i) {
    fmt::print("{}{}", i == 0 ? "" : fmt::format("graph // {}\n", i), to_text(model.graphs[i]));
  }
}

/// Returns the exit status.
int print_check(const Target& target, const Model& model, bool json) {
  std::vector<std::string> obstacles = obstacles_to_running(target, model);
  if (target.name == "onert" && plain_circle_size(model) > largest_flatbuffer) {
    obstacles.emplace_back("the file: the target reads none above 2 GiB");
  }
  if (json) {
    fmt::print("{}", check_json(std::string(target.name), obstacles));
  } else if (obstacles.empty()) {
    fmt::print("target {} takes all of it\n", target.name);
  } else {
    fmt::print("{}\ntarget {} cannot run it: {} found\n", fmt::join(obstacles, "\n"), target.name, obstacles.size());
  }
  return obstacles.empty() ? 0 : 1;
}

}  // namespace
}  // namespace circlet

int main(int argc, char** argv) {
  using namespace circlet;
  std::string path;
  Options options;
  bool graph = false, json = false, checks = false;

  CommandLine command("circle-inspect", "Says what a Circle model holds and what it costs to run.");
  command.argument("FILE", path, "The Circle file to read");
  command.flag("--graph", graph, "Print each operator, with its operands and types");
  command.flag("--json", json, "Print the summary, or the result of --check, as JSON");
  command.flag("--check", checks, "List all that the target cannot run, and exit with 1 if there is any");
  command.option("--target", options.target, "For --check: one, onert or npu");
  ImportFlags import(command);

  return command.run(argc, argv, [&] {
    require<UsageError>(checks != options.target.empty(), "--check and --target go together: --check --target npu");
    require<UsageError>(!graph || !(json || checks), "--graph goes with neither --json nor --check");
    as_usage([&] { check(options); });
    const Model model = read_circle(path, import.parsed());
    return in_context(path, [&] {
      if (checks) return print_check(target_for(options), model, json);
      if (graph) {
        print_graphs(model);
      } else {
        fmt::print("{}", (json ? inspection_json : inspection_text)(inspect(model)));
      }
      return 0;
    });
  });
}

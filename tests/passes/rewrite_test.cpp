// Runs the cases of tests/passes/cases/*.txt. A new case compiles nothing:
//
//     == name --flag --target npu
//     (or, for one pass or rule alone: == name --passes canonicalize)
//     the graph, in the text form of ir/text/printer.h
//     -- becomes
//     the graph afterwards (leave this part out if it must stay as it is)
//     -- explains
//     words that `--explain` must print, one passage a line
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <regex>
#include <sstream>

#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "passes/layout/layout.h"
#include "tests/passes/checks.h"

namespace circlet {
namespace {

struct RewriteCase {
  std::string name, flags;
  std::map<std::string, std::string> parts;
};

void PrintTo(const RewriteCase& test, std::ostream* stream) { *stream << test.flags; }

std::vector<RewriteCase> rewrite_cases() {
  std::vector<RewriteCase> cases;
  for (const auto& entry : std::filesystem::directory_iterator("tests/passes/cases")) {
    std::ifstream file(entry.path());
    std::string part;
    for (std::string line; std::getline(file, line);) {
      if (line.starts_with("== ")) {
        const size_t end = std::min(line.find(' ', 3), line.size());
        cases.push_back({entry.path().stem().string() + "_" + line.substr(3, end - 3), line.substr(end)});
        part = "graph";
      } else if (line.starts_with("-- ")) {
        part = line.substr(3);
      } else if (!part.empty()) {
        cases.back().parts[part] += line + "\n";
      }
    }
  }
  return cases;
}

/// Only the structure: values are numbered, nodes stand in the order in which the outputs need them, and a float
/// constant shows at most one element. Equal graphs give equal text.
std::string canonical_text(const Model& model) {
  Graph graph = model.main().clone(model.main().nodes_by_need());
  std::vector<const Value*> values = graph.inputs();
  for (const Node* node : graph.nodes()) values = concatenated(std::move(values), node->outputs);
  for (size_t i = 0; i < values.size(); ++i) graph.rename(values[i], fmt::format("v{}", i));
  std::vector<Output> outputs = graph.outputs();
  for (Output& output : outputs) output.name = "y";
  graph.set_outputs(std::move(outputs));
  static const std::regex several_floats(R"((f\d\d\[[^\]]*\])\{[^},]*,[^}]*\})");
  return std::regex_replace(to_text(graph), several_floats, "$1{...}");
}

class Rewrites : public testing::TestWithParam<RewriteCase> {};

TEST_P(Rewrites, KeepValuesAndSettle) {
  auto [name, flags, parts] = GetParam();
  const Model before = parse_model(parts["graph"]);
  Model after = before.clone();
  const driver::OptOptions options = opt_options_from(flags + " --explain");
  const Remarks remarks = driver::opt(after, options);
  const std::string text = canonical_text(after);
  EXPECT_EQ(text, canonical_text(parse_model(parts[parts.contains("becomes") ? "becomes" : "graph"]))) << text;
  EXPECT_TRUE(same_values(before, after));

  std::string explanation;
  for (const Remark& remark : remarks) explanation += remark.text + "\n";
  std::istringstream passages(parts["explains"]);
  for (std::string passage; std::getline(passages, passage);) {
    EXPECT_NE(explanation.find(passage), std::string::npos) << passage << " is not in:\n" << explanation;
  }

  driver::opt(after, options);
  EXPECT_EQ(canonical_text(after), text) << "a second run changed it";
}

INSTANTIATE_TEST_SUITE_P(Cases, Rewrites, testing::ValuesIn(rewrite_cases()),
                         [](const auto& instance) { return instance.param.name; });

}  // namespace
}  // namespace circlet

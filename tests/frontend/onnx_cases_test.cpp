// Runs the cases in onnx_cases/*.txt, so a new case compiles nothing:
//
//     case softmax_flattens opset 11      and `fixed` at the end, if it needs static shapes
//     input x = f32[2]{1,2}               or `const`, for an initializer
//     y = Softmax<axis=0>(x)              nodes in ONNX's text syntax
//     output y = f32[2]{0.27,0.73}        onnx_expect.py fills in ONNX Runtime's value
//
// `refused TEXT` expects an error that holds TEXT, from the import or from the run.
#include <gtest/gtest.h>
#include <onnx/defs/parser.h>

#include <filesystem>
#include <fstream>
#include <regex>
#include <sstream>

#include "frontend/onnx/lowering.h"
#include "frontend/read.h"
#include "interpreter/interpreter.h"
#include "ir/text/parser.h"
#include "passes/pipelines.h"
#include "target/target_file.h"
#include "tests/support/close.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

struct OnnxCase {
  struct Entry {
    std::string keyword, name, literal;
  };
  std::string name;
  int64_t opset = 0;
  bool needs_static_shapes = false;
  std::vector<Entry> entries;
  std::string nodes, refusal;
};

/// How the inputs of a case reach the model.
enum class OnnxInputs : uint8_t { Fixed, Symbolic, Folded };

std::vector<OnnxCase> read_onnx_cases(const std::filesystem::path& path) {
  std::vector<OnnxCase> cases;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string keyword, name, sign, rest;
    words >> keyword >> name >> sign >> rest;
    if (keyword == "case") {
      cases.push_back({name, std::stoll(rest), line.ends_with(" fixed")});
    } else if (keyword == "input" || keyword == "const" || keyword == "output") {
      cases.back().entries.push_back({keyword, name, rest});
    } else if (keyword == "refused") {
      cases.back().refusal = line.substr(keyword.size() + 1);
    } else if (!keyword.empty() && keyword != "//") {
      cases.back().nodes += line + "\n";
    }
  }
  return cases;
}

int onnx_element_type(DType dtype) {
  constexpr std::array numbers{1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16};
  return *std::ranges::find(numbers, dtype, [](int number) { return from_onnx::dtype_numbered(number); });
}

void add_onnx_initializer(onnx::GraphProto& graph, const std::string& name, const Tensor& value) {
  onnx::TensorProto& tensor = *graph.add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(onnx_element_type(value.dtype()));
  for (const int64_t size : value.extents()) tensor.add_dims(size);
  tensor.set_raw_data(value.bytes().data(), value.bytes().size());
}

void add_onnx_input(onnx::GraphProto& graph, const std::string& name, const Tensor& value, bool symbolic) {
  onnx::ValueInfoProto& input = *graph.add_input();
  input.set_name(name);
  auto& type = *input.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx_element_type(value.dtype()));
  auto& shape = *type.mutable_shape();
  for (const int64_t size : value.extents()) {
    shape.add_dim()->set_dim_value(size);
    if (symbolic) shape.mutable_dim()->rbegin()->set_dim_param(fmt::format("{}{}", name, shape.dim_size()));
  }
}

/// The model, and the inputs to run it on.
std::pair<onnx::ModelProto, std::vector<Tensor>> onnx_model_of(const OnnxCase& test, OnnxInputs how) {
  onnx::ModelProto proto;
  proto.add_opset_import()->set_version(test.opset);
  onnx::OperatorSetIdProto& microsoft = *proto.add_opset_import();
  microsoft.set_domain("com.microsoft");
  microsoft.set_version(1);
  onnx::GraphProto& graph = *proto.mutable_graph();
  const auto status = onnx::OnnxParser::Parse(*graph.mutable_node(), ("{" + test.nodes + "}").c_str());
  require(status.IsOK(), "{}", status.ErrorMessage());
  std::vector<Tensor> inputs;
  for (const auto& [keyword, name, literal] : test.entries) {
    if (keyword == "output") {
      onnx::ValueInfoProto& output = *graph.add_output();
      output.set_name(name);
      output.mutable_type()->mutable_tensor_type()->set_elem_type(onnx_element_type(parse_tensor(literal).dtype()));
    } else if (keyword == "const" || how == OnnxInputs::Folded) {
      add_onnx_initializer(graph, name, parse_tensor(literal));
    } else {
      const Tensor& value = inputs.emplace_back(parse_tensor(literal));
      // A vector of int64 is a list of dimensions or axes, whose length gives a rank.
      add_onnx_input(graph, name, value, how == OnnxInputs::Symbolic && value.dtype() != DType::I64);
    }
  }
  if (!test.refusal.empty()) graph.add_output()->set_name("y");
  return {proto, inputs};
}

std::vector<Tensor> run_onnx_case(const OnnxCase& test, OnnxInputs how) {
  const auto [proto, inputs] = onnx_model_of(test, how);
  const TemporaryFolder folder;
  const Model model = read_onnx(folder.write("model.onnx", proto.SerializeAsString()));
  return Interpreter(model, {Mode::Reference}).run(inputs);
}

void expect_onnx_value(const Tensor& actual, const Tensor& expected) {
  ASSERT_EQ(to_string(actual.type()), to_string(expected.type()));
  EXPECT_TRUE(is_close(actual, expected, byte_width(expected.dtype()) == 2 ? 2e-3 : 1e-5));
}

void check_onnx_case(const OnnxCase& test, OnnxInputs how) {
  SCOPED_TRACE(fmt::format("{}, {}", test.name, std::array{"fixed", "symbolic", "folded"}[static_cast<int>(how)]));
  std::vector<Tensor> results;
  const std::string error = error_of([&] { results = run_onnx_case(test, how); });
  if (!test.refusal.empty()) {
    EXPECT_NE(error.find(test.refusal), std::string::npos) << error;
    return;
  }
  ASSERT_FALSE(results.empty()) << error;
  auto result = results.begin();
  for (const auto& [keyword, name, literal] : test.entries) {
    SCOPED_TRACE(name);
    if (keyword == "output") expect_onnx_value(*result++, parse_tensor(literal));
  }
}

TEST(OnnxOperators, ComputeWhatOnnxRuntimeDoes) {
  for (const auto& file : std::filesystem::directory_iterator("tests/frontend/onnx_cases")) {
    const std::vector<OnnxCase> cases = read_onnx_cases(file.path());
    EXPECT_FALSE(cases.empty()) << file.path();
    for (const OnnxCase& test : cases) {
      check_onnx_case(test, OnnxInputs::Fixed);
      if (!test.refusal.empty()) continue;
      check_onnx_case(test, OnnxInputs::Folded);
      if (!test.needs_static_shapes) check_onnx_case(test, OnnxInputs::Symbolic);
    }
  }
}

using Refusals = std::set<std::string>;

/// What a target refuses of the model, cut off after `tensor`, in the words of the manual.
Refusals refusals_up_to(const std::string& tensor, const std::string& path, const std::string& target) {
  Model model = read_onnx(path, {.outputs = {tensor}});
  std::istringstream lines(error_of([&] { optimize(model, {.target = load_target(target)}); }));
  Refusals refusals;
  std::string line;
  for (std::getline(lines, line); std::getline(lines, line);) {
    std::smatch what;
    const bool is_shape = line.find("known only") != line.npos;
    const bool has_form =
        std::regex_search(line, what, std::regex("does not take (it on |it at |it with )?([^:(]*[^:( ])"));
    const std::string refusal = is_shape ? "computed shapes" : has_form ? what[2].str() : line;
    refusals.insert(refusal == "this operator" ? "every use" : refusal);
  }
  return refusals;
}

/// By ONNX operator and target.
std::map<std::string, std::map<std::string, Refusals>, std::less<>> refusals_in_all_cases() {
  std::map<std::string, std::map<std::string, Refusals>, std::less<>> all;
  const TemporaryFolder folder;
  for (const auto& file : std::filesystem::directory_iterator("tests/frontend/onnx_cases")) {
    for (const OnnxCase& test : read_onnx_cases(file)) {
      if (!test.refusal.empty()) continue;
      const onnx::ModelProto proto = onnx_model_of(test, OnnxInputs::Fixed).first;
      const std::string path = folder.write("model.onnx", proto.SerializeAsString());
      for (const std::string target : {"one", "onert", "npu", "litert"}) {
        std::map<std::string, Refusals> by_tensor;
        for (const onnx::NodeProto& node : proto.graph().node()) {
          // A sequence is no output, so its operators are judged by what reads it.
          if (std::regex_match(node.op_type(), std::regex("Sequence(Construct|Empty|Erase|Insert)|SplitToSequence"))) {
            all[node.op_type()];
            continue;
          }
          const std::string& result = *std::ranges::find_if_not(node.output(), &std::string::empty);
          Refusals own = by_tensor[result] = refusals_up_to(result, path, target);
          for (const std::string& input : node.input())
            std::erase_if(own, [&](const auto& r) { return by_tensor[input].contains(r); });
          all[node.domain().empty() ? node.op_type() : node.domain() + "." + node.op_type()][target].merge(own);
        }
      }
    }
  }
  return all;
}

using Names = std::vector<std::string_view>;

/// Operators with the same limits share a line.
std::string lists_by_limits() {
  std::map<std::string_view, Names> by_limits;
  for (const auto& [op, row] : from_onnx::all_lowerings()) by_limits[row.limits].push_back(op);
  std::map<Names, std::string_view> limited;
  for (const auto& [limits, ops] : by_limits) {
    if (!limits.empty()) limited[ops] = limits;
  }
  std::string text = fmt::format("### Without limits of their own\n\n{}.\n\n### With limits on every target\n\n",
                                 fmt::join(by_limits[""], ", "));
  for (const auto& [ops, limits] : limited) text += fmt::format("- **{}:** {}\n", fmt::join(ops, ", "), limits);
  return text;
}

/// A row for each refusal and the targets that share it.
std::string table_of_refusals() {
  auto refusals = refusals_in_all_cases();
  std::map<std::pair<std::string, Names>, Names> rows;
  for (const auto& [op, row] : from_onnx::all_lowerings()) {
    EXPECT_TRUE(refusals.contains(op)) << op << " has no case";
    std::map<std::string, Names> targets_by_refusal;
    for (const auto& [target, refused] : refusals[std::string(op)]) {
      for (const std::string& what : refused) targets_by_refusal[what].push_back(target);
    }
    for (const auto& [what, targets] : targets_by_refusal) rows[{what, targets}].push_back(op);
  }
  std::string text = "\n### What a target refuses besides\n\n";
  text += "| Targets | What they refuse | Operators |\n|---|---|---|\n";
  for (const auto& [key, ops] : rows)
    text += fmt::format("| `{}` | {} | {} |\n", fmt::join(key.second, "`, `"), key.first, fmt::join(ops, ", "));
  return text;
}

TEST(OnnxOperators, AreListedInTheManual) {
  std::ostringstream text;
  text << std::ifstream("docs/operators.md").rdbuf();
  const std::string page = text.str();
  const std::string current = page.substr(0, page.find("### Without limits")) + lists_by_limits() + table_of_refusals();
  if (page == current) return;
  const std::string fresh = testing::TempDir() + "operators.md";
  std::ofstream(fresh) << current;
  ADD_FAILURE() << "the lists are out of date: cp " << fresh << " docs/";
}

}  // namespace
}  // namespace circlet

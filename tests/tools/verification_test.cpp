#include "driver/verification.h"

#include <gtest/gtest.h>

#include "backend/write.h"
#include "frontend/read.h"
#include "ir/text/parser.h"
#include "passes/pipelines.h"
#include "report/text.h"
#include "target/target_file.h"
#include "tests/passes/checks.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

const std::string verified_encoder = "res/encoder/model.onnx";

/// The message of a failure has its whole comparison, as the tools give it.
ComparisonReport rewrite_verified(Model& model, const driver::Rewriting& rewrite) {
  const Model source = model.clone();
  rewrite(model, {});
  try {
    return driver::verify_rewrite(source, model, rewrite);
  } catch (driver::VerificationFailure& failure) {
    failure.add_details(value_test_text(failure.report()));
    throw;
  }
}

/// A pass that spoils the attributes of the last node of one kind.
Pass spoiling(Op op, const std::function<void(Node&)>& spoil) {
  return {"spoil", [=](Graph& graph, PassContext&) {
            const std::vector<const Node*> nodes = graph.nodes();
            const Node* victim =
                *std::find_if(nodes.rbegin(), nodes.rend(), [&](const Node* n) { return n->op == op; });
            Node node = *victim;
            spoil(node);
            if (node.attributes == victim->attributes && node.op == victim->op) return false;
            graph.replace(victim->output(), graph.add_node(node, {*victim->output()})->output());
            graph.erase(victim);
            return true;
          }};
}

/// Why the verification fails if `faulty` runs between two correct runs of the passes.
std::string verdict_with(const PipelineOptions& first, const Pass& faulty, const PipelineOptions& last) {
  Model model = read_onnx(verified_encoder);
  return error_of([&] {
    rewrite_verified(model, [&](Model& subject, const PassObserver& observer) {
      optimize(subject, first, observer);
      run_stage({{faulty}}, subject, observer);
      optimize(subject, last, observer);
    });
  });
}

void expect_words(const std::string& text, const std::vector<std::string>& words) {
  for (const std::string& word : words) EXPECT_NE(text.find(word), std::string::npos) << word << " is not in\n" << text;
}

TEST(Verification, NamesThePassThatChangedTheOutputs) {
  const Pass faulty = spoiling(Op::Softmax, [](Node& node) { node.attributes = {attr::beta(2)}; });
  expect_words(
      verdict_with({.O1 = true}, faulty, {.target = load_target("npu")}),
      {"pass spoil changed the values", "the first divergence is at", "(SOFTMAX)", "different on run 1 (normal)"});
}

TEST(Verification, NamesThePassThatChangedAnInnerEpsilon) {
  const Pass recognizing = spoiling(Op::LayerNorm, [](Node& node) { node.attributes.set(attr::epsilon(3e-6F)); });
  const Pass lowering = spoiling(Op::InstanceNorm, [](Node& node) { node.attributes = {attr::epsilon(3e-6F)}; });
  const std::vector<std::string> words{"pass spoil changed the values", "the outputs agree", "tiny spread"};
  expect_words(verdict_with({.fuse_layernorm = true}, recognizing, {.target = load_target("npu")}), words);
  expect_words(verdict_with({.target = load_target("npu")}, lowering, {}), words);
}

TEST(Verification, PassesValidRewritesAndProbesEachNorm) {
  const TemporaryFolder folder;
  for (const std::string target : {"one", "onert", "npu"}) {
    const ProgramResult result =
        run_program("onnx2circle", {"--verify", "--target", target, verified_encoder, folder / target});
    EXPECT_EQ(result.status, 0) << result.err;
    expect_words(result.out, {"verify: equal on 5 of 5 inputs", "5 of 5 norms"});
  }
}

TEST(Verification, LetsATinyEpsilonMoveInsideTheRoot) {
  Model model =
      parse_model("input x: f32[2,1,1,2]\n y = MeanVarianceNormalization(x, axes=[2,3], epsilon=1e-9)\n output y");
  const auto for_npu = [](Model& subject, const PassObserver& observer) {
    optimize(subject, {.target = load_target("npu")}, observer);
  };
  EXPECT_EQ(error_of([&] { rewrite_verified(model, for_npu); }), "no error");
}

TEST(Verification, LooksThroughChannelsLastPorts) {
  Model model = parse_model("input x: f32[1,2,3,4]\n y = NORM(x, axes=[2,3], centred=1, epsilon=1e-5)\n output y");
  const PipelineOptions options{
      .target = load_target("npu"), .nchw_to_nhwc_input_shape = {{"x"}}, .nchw_to_nhwc_output_shape = {{"y"}}};
  const ComparisonReport report = rewrite_verified(
      model, [&](Model& subject, const PassObserver& observer) { optimize(subject, options, observer); });
  EXPECT_EQ(report.probed_norms, 1);
  EXPECT_EQ(model.main().inputs()[0]->type.shape, Shape(Ints{1, 3, 4, 2}));
}

TEST(Verification, WritesNothingUnlessItSucceeds) {
  const TemporaryFolder folder;
  write_circle(parse_model("input x: f32[2]\n y = DIV(x, 0.0)\n output y"), folder / "in.circle");
  const ProgramResult result = run_program("circle2circle", {"--verify", folder / "in.circle", folder / "out.circle"});
  EXPECT_EQ(result.status, 1);
  expect_words(result.err, {"in.circle: --verify found no input", "not finite"});
  EXPECT_EQ(folder.entries(), std::vector<std::string>{"in.circle"});
}

TEST(Verification, SaysWhatCannotBeRun) {
  Model model = parse_model("input x: f32[2]\n y = NEG(x)\n output y");
  const Node opaque{.inputs = model.main().inputs(),
                    .origins = {"z"},
                    .passthrough = std::make_shared<Passthrough>(Passthrough{.name = "SVDF"})};
  model.main().add_output("z", model.main().add_node(opaque, {{.name = "z"}})->output());
  expect_words(error_of([&] { rewrite_verified(model, [](Model&, const PassObserver&) {}); }),
               {"--verify cannot run the model", "node \"z\" (SVDF)"});
}

}  // namespace
}  // namespace circlet

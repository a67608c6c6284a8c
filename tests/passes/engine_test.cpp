#include <gtest/gtest.h>

#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "passes/one_compat/flags.h"
#include "passes/registry.h"
#include "target/target_file.h"
#include "tests/passes/checks.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

Model absolute_value() { return parse_model("input x: f32[n]\n y = ABS(x)\n output y"); }

Rule turning(Op from, Op to) {
  return {fmt::format("{}_to_{}", from, to), m_op(from),
          [to](const Match& m) -> Rewrite { return apply(to, m.input(0)); }};
}

std::string internal_error_of(const Stage& stage) {
  Model model = absolute_value();
  try {
    run_stage(stage, model);
  } catch (const InternalError& error) {
    return error.what();
  }
  return "no error";
}

TEST(PassManager, NamesRulesThatUndoEachOther) {
  const Rule there = turning(Op::Abs, Op::Neg), back = turning(Op::Neg, Op::Abs);
  EXPECT_EQ(internal_error_of({{{"both", pattern_pass({there, back})}}}),
            "node \"y\" (NEG): internal error: rewriting does not converge under the rules ABS_to_NEG, NEG_to_ABS");
  EXPECT_EQ(internal_error_of({{{"a", pattern_pass({there})}, {"b", pattern_pass({back})}}}),
            "internal error: a stage does not converge under pass a, pass b, rule ABS_to_NEG, rule NEG_to_ABS");
}

TEST(PassManager, NamesRulesThatGrowTheGraphWithoutBound) {
  const auto doubling = [](Op from, Op to) {
    return Rule{"double", m_op(from), [to](const Match& m) -> Rewrite { return apply(to, apply(to, m.input(0))); }};
  };
  EXPECT_TRUE(
      internal_error_of({{{"a", pattern_pass({doubling(Op::Abs, Op::Abs)})}}}).ends_with("under the rules double"));
  EXPECT_EQ(internal_error_of({{{"a", pattern_pass({doubling(Op::Abs, Op::Neg)})},
                                {"b", pattern_pass({doubling(Op::Neg, Op::Abs)})}}}),
            "internal error: the graph grows without bound under pass a, pass b, rule double");
}

TEST(PassManager, LetsARuleWalkALongChain) {
  Model model = absolute_value();
  Builder builder(model.main(), nullptr);
  Expr y = builder(model.main().outputs()[0].value);
  for (int i = 0; i < 6000; ++i) y = relu(y);
  model.main().set_outputs({{"y", exp(y).value()}});
  const Pattern x = m_any();
  const Rule hoist{"hoist", m_op(Op::Exp, {m_op(Op::Relu, {x})}),
                   [=](const Match& m) -> Rewrite { return relu(exp(m[x])); }};
  run_stage({{{"hoist", pattern_pass({hoist})}}}, model);
  EXPECT_EQ(model.main().nodes()[1]->op, Op::Exp);
}

TEST(PassManager, RunsAStageOnceIfAskedAndShowsAModelPassTheWholeModel) {
  Model model = absolute_value();
  const ModelPass append = [](Model& whole, PassContext&) { return whole.description += "+", true; };
  run_stage({{{"append", append}}, Stage::Repeat::Once}, model);
  EXPECT_EQ(model.description, "+");
}

TEST(PassManager, BlamesThePassThatLeftAnInvalidGraph) {
  const GraphPass spoil = [](Graph& graph, PassContext&) { return graph.erase(graph.nodes()[0]), true; };
  EXPECT_EQ(internal_error_of({{{"spoil", spoil}}}),
            "internal error: pass spoil left an invalid graph: nothing computes \"y\"");
}

TEST(Rewriter, ARuleThatGivesUpSaysWhyAndLeavesNothing) {
  Model model = absolute_value();
  const Graph::Checkpoint before = model.main().checkpoint();
  const Rule rule{"needs_a_number", m_op(Op::Abs), [](const Match& m) -> Rewrite {
                    const Expr built = m.input(0) * (m.builder().scalar(2) + 1);
                    return reshape(built, Ints{built.dim(0).value()});
                  }};
  const Remarks remarks = run_stage({{{"try", pattern_pass({rule})}}}, model);
  ASSERT_EQ(remarks.size(), 1U);
  EXPECT_EQ(remarks[0].kind, Remark::Kind::Declined);
  EXPECT_EQ(remarks[0].text, "needs_a_number: it needs a static dimension where the model has \"n\"");
  EXPECT_EQ(model.main().node_count(), before.node_count);
  EXPECT_EQ(model.main().value_count(), before.value_count);
  EXPECT_EQ(model.main().fold_budget.work, before.fold_budget.work);
  EXPECT_EQ(model.main().inputs()[0]->uses.size(), 1U);
}

TEST(Rewriter, FreesTheConstantsThatDie) {
  Model model = parse_model("input x: f32[2]\n y = MUL(x, 2.0)\n output y");
  std::shared_ptr<std::byte> memory(new std::byte[8](), std::default_delete<std::byte[]>());
  const std::weak_ptr<std::byte> watched = memory;
  model.main().set_input(model.main().nodes()[0], 1,
                         model.main().add_constant("w", Tensor(DType::F32, {2}, std::move(memory))));
  PassContext context;
  EXPECT_FALSE(watched.expired());
  pattern_pass({turning(Op::Mul, Op::Abs)})(model.main(), context);
  EXPECT_TRUE(watched.expired());
}

TEST(Registry, KnowsEveryPassAndAllThatOnesFlagsName) {
  const PassContext context({.target = load_target("onert")});
  for (const PassInfo& pass : registered_passes()) EXPECT_EQ(create_pass(pass.name, context).name, pass.name);
  for (const OneFlag& flag : one_flags()) {
    for (const RuleFilter& filter : flag.filters) EXPECT_NO_THROW(create_pass(filter.name, context)) << flag.name;
  }
  EXPECT_EQ(error_of([&] { create_pass("canonicalise", context); }),
            "there is no pass or rule \"canonicalise\": did you mean canonicalize?");
  EXPECT_EQ(error_of([&] { create_pass("legalize", PassContext()); }), "pass legalize: it needs a --target");
}

}  // namespace
}  // namespace circlet

// Seeded random graphs in which all dimensions are equal, so that a wrong axis is silent.
#include "passes/layout/layout.h"

#include <gtest/gtest.h>

#include "ir/analysis/statistics.h"
#include "ir/build/op_builders.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "passes/layout/region.h"
#include "passes/simplify/simplify.h"
#include "tests/passes/checks.h"
#include "tests/support/dice.h"

namespace circlet {
namespace {

class GraphDrawer {
 public:
  static constexpr int64_t side = 4;

  explicit GraphDrawer(uint32_t seed) : dice_(seed), builder_(model_.graphs.emplace_back(), nullptr) {
    for (const char* name : {"a", "b"}) values_.push_back(builder_(model_.main().add_input(name, {DType::F32, cube_})));
  }

  Model draw(int steps) {
    for (int step = 0; step < steps; ++step) values_.push_back(step_from(recent()));
    model_.main().add_output("y", values_.back().value());
    if (dice_.one_in(2)) model_.main().add_output("z", tanh(recent()).value());
    model_.main().eliminate_dead_code();
    return model_.clone();
  }

 private:
  Expr recent() { return values_[values_.size() - 1 - dice_.below(std::min<int64_t>(3, std::ssize(values_)))]; }
  Expr weights(const Ints& extents) { return builder_.constant(random_tensor(DType::F32, extents, dice_.seed())); }
  Ints random_permutation() {
    return dice_.one_of<Ints>({{0, 2, 3, 1}, {0, 3, 1, 2}, {0, 1, 3, 2}, dice_.shuffled(iota(0, 4))});
  }

  Expr convolved(Expr x) {
    const Expr y = builder_.add(Op::Conv2D, {transpose(x, {0, 2, 3, 1}), weights({side, 3, 3, side}), weights({side})},
                                {attr::stride_h(1), attr::stride_w(1)});
    return transpose(tanh(y), {0, 3, 1, 2});
  }

  /// Every step gives the same shape again.
  Expr step_from(Expr x) {
    const int64_t axis = dice_.below(4);
    switch (dice_.below(20)) {
      case 0:
      case 1:
      case 2: return convolved(x);
      case 3: return x * sigmoid(x);
      case 4: return x + recent();
      case 5: return x * weights(Shape(Ints(4 - dice_.below(axis + 1), 1)).with({axis - 4}, side).extents());
      case 6: return x - reduce(dice_.one_of<Op>({Op::Mean, Op::ReduceMax}), recent(), {axis}, dice_.one_in(2));
      case 7: return concat({slice(recent(), axis, 1, {}), slice(x, axis, {}, 1)}, axis);
      case 8: return concat(gathered(split(x, axis, 2), {1, 0}), axis);
      case 9: {
        Ints pads(8);
        pads[2 * axis] = 1;
        return slice(pad(x, pads, 0.5), axis, {}, side);
      }
      case 10: return softmax(x, axis);
      case 11: return normalize(x, {resolve_axes({axis, dice_.below(4)}, 4), 1e-3F}, weights({side, 1}));
      case 12:
        return normalize(x, {.axes = {1, 2, 3}, .epsilon = 1e-3F, .groups = 2, .channel_axis = 1},
                         weights({side, 1, 1}));
      case 13:
        return reshape(tanh(reshape(x, dice_.one_of<Shape>({{4, 4, 16}, {4, 2, 2, 4, 4}, {4, 1, 16, 4}, {8, 32}}))),
                       cube_);
      case 14: return tanh(matmul(x, recent() * 0.5));
      case 15: return gather(x, builder_.ints(dice_.shuffled(iota(0, side))), axis);
      default: return transpose(x, random_permutation());
    }
  }

  const Shape cube_ = Ints(4, side);
  Dice dice_;
  Model model_;
  Builder builder_;
  std::vector<Expr> values_;
};

/// Cancels and merges TRANSPOSEs, but moves no node.
int64_t bytes_after_canonicalizing(Model& model) {
  static const Stage canonicalize{
      {{"cancel", pattern_pass(all_of({reshape_rules(), adjoint_rules(), {merge_equal_transposes()}}))}, {"cse", cse}}};
  run_stage(canonicalize, model);
  return statistics_of(model).transposed_bytes.counted().value();
}

TEST(Layout, KeepsValuesAndNeverTransposesMore) {
  const std::vector<std::string> flags{"--O1", "--convert_nchw_to_nhwc", "--target npu",
                                       "--O1 --nchw_to_nhwc_input_shape --nchw_to_nhwc_output_shape"};
  for (uint32_t seed = 0; seed < 200; ++seed) {
    const Model source = GraphDrawer(seed).draw(4 + static_cast<int>(seed % 13));
    SCOPED_TRACE(fmt::format("seed {}:\n{}", seed, to_text(source.main())));
    Model model = source.clone(), unmoved = source.clone();
    optimize(model, options_from(flags[seed % 4]));
    ASSERT_TRUE(same_values(source, model));
    if (seed % 4 < 2) {
      ASSERT_LE(statistics_of(model).transposed_bytes.counted().value(), bytes_after_canonicalizing(unmoved));
    }
  }
}

/// The region behind the first TRANSPOSE of a graph.
std::optional<Region> first_region(const Graph& graph) {
  for (const Node* node : graph.nodes()) {
    if (node->op != Op::Transpose) continue;
    return Region(node->output(), inverse(node->inputs[1]->constant->load().to_ints()), graph.node_count());
  }
  return std::nullopt;
}

int64_t bytes_with(const Model& source, const std::vector<bool>& moves) {
  Model model = source.clone();
  first_region(model.main())->apply(model.main(), moves);
  return bytes_after_canonicalizing(model);
}

TEST(Layout, CutEqualsBruteForce) {
  int compared = 0, gained = 0;
  for (uint32_t seed = 0; compared < 60; ++seed) {
    Model drawn = GraphDrawer(seed).draw(7);
    const int64_t before = bytes_after_canonicalizing(drawn);
    const Model source = drawn.clone();
    const std::optional<Region> region = first_region(source.main());
    if (!region || region->members().size() < 2 || region->members().size() > 5) continue;
    SCOPED_TRACE(fmt::format("seed {}:\n{}", seed, to_text(source.main())));
    const Region::Choice choice = region->cheapest();
    const int64_t chosen = bytes_with(source, choice.moves);
    ASSERT_LE(chosen, before - choice.gain);
    if (!choice.is_optimal) continue;
    for (size_t subset = 0; subset < size_t{1} << choice.moves.size(); ++subset) {
      std::vector<bool> moves;
      for (size_t i = 0; i < choice.moves.size(); ++i) moves.push_back((subset >> i & 1) != 0);
      ASSERT_LE(chosen, bytes_with(source, moves)) << "subset " << subset;
    }
    ++compared;
    gained += chosen < before ? 1 : 0;
  }
  EXPECT_GE(gained, 10);
}

TEST(Layout, DeepChainNeedsNoStack) {
  Model model = parse_model("input x: f32[1,2,3,4]");
  Builder builder(model.main(), nullptr);
  Expr y = transpose(builder(model.main().inputs()[0]), {0, 3, 1, 2});
  for (int i = 0; i < 3000; ++i) y = i % 2 == 0 ? tanh(y) : transpose(tanh(transpose(y, {0, 1, 3, 2})), {0, 1, 3, 2});
  model.main().add_output("y", transpose(y, {0, 2, 3, 1}).value());
  optimize(model, options_from("--O1"));
  EXPECT_EQ(count_of(model, Op::Transpose), 0);
  EXPECT_EQ(count_of(model, Op::Tanh), 3000);
}

}  // namespace
}  // namespace circlet

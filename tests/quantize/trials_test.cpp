// The shortcuts that keep the quantizer's cost linear, each against the long way.
#include <cmath>
#include <random>

#include "interpreter/fast/shared_weights.h"
#include "quantize/precision/channels.h"
#include "quantize/precision/horizons.h"
#include "quantize/precision/sensitivity.h"
#include "quantize/weights/rounding.h"
#include "tests/quantize/support.h"

namespace circlet::quantizer {
namespace {

std::vector<float> normal_numbers(size_t count, unsigned seed) {
  std::mt19937 engine(seed);
  std::vector<float> numbers(count);
  std::ranges::generate(numbers, [&] { return std::normal_distribution<float>()(engine); });
  return numbers;
}

Model residual_chain(int blocks) {
  std::string text = "input x0: f32[8,16]\n";
  for (int i = 0; i < blocks; ++i)
    text += fmt::format("t{0} = TANH(x{0})\n h{0} = MUL(t{0}, 0.05)\n x{1} = ADD(x{0}, h{0})\n", i, i + 1);
  return named_model(text + fmt::format("output x{}", blocks));
}

TEST(NoiseMeter, GivesAboutTheSameWithHorizonsAsWithout) {
  const Model model = residual_chain(100);
  const Recipe whole{.trials = {.affordable_work = 1e15}}, brief{.trials = {.affordable_work = 0}};
  const Statistics statistics = observe(model, samples_of({normal_numbers(128, 1)}), whole);
  const ScaleGroups groups = annotate(model);
  const std::shared_ptr<const Target> target = load_target("litert");
  const Ranges ranges(model, groups, statistics, *target, whole);
  const std::vector<DataSet> samples{{"one", {Tensor::of({8, 16}, normal_numbers(128, 1))}}};
  std::vector<Rounding> roundings;
  for (const Node* node : model.main().nodes()) roundings.push_back({.results = node->outputs});
  const Host host;
  const std::vector<double> exact = NoiseMeter(model, ranges, samples, whole, host).noises_of(roundings, DType::I8),
                            estimated = NoiseMeter(model, ranges, samples, brief, host).noises_of(roundings, DType::I8);
  EXPECT_NE(estimated, exact);
  double squares = 0;
  for (size_t i = 0; i < exact.size(); ++i) squares += std::pow(10 * std::log10(estimated[i] / exact[i]), 2);
  EXPECT_LT(std::sqrt(squares / static_cast<double>(exact.size())), 3);
}

TEST(Horizons, KeepEachRunAndEachWindowShortInADeepModel) {
  const Model model = residual_chain(1000);
  const Schedule schedule(model.main());
  std::vector<std::vector<const Node*>> changes;
  for (const Node* node : model.main().nodes()) changes.push_back({node});
  const Recipe::Trials recipe;
  const Horizons horizons(changes, schedule, 6, recipe);
  for (size_t i = 0; i < changes.size(); ++i) EXPECT_LE(std::min(horizons.of(i), schedule.end()) - i, 3 * recipe.reach);
  EXPECT_EQ(horizons.stretches.size(), recipe.probes);
  for (const Horizons::Stretch& each : horizons.stretches) EXPECT_LT(each.last - each.first, schedule.end() / 10);
}

TEST(Moments, FollowAScaledInputWithoutAnotherPass) {
  for (const char* layer : {"CONV_2D(x, f32[1,2,1,2]{1,2,3,4}, f32[1]{0}",
                            "DEPTHWISE_CONV_2D(x, f32[1,2,1,2]{1,2,3,4}, f32[2]{0,0}, depth_multiplier=1"}) {
    Model model = named_model(
        fmt::format("input x: f32[1,3,1,2] \n y = {}, stride_h=1, stride_w=1, padding=1) \n output y", layer));
    const std::vector<const Node*> layers = model.main().nodes();
    Statistics seen = observe(model, samples_of({{2, 4, 6, 8, -2, 12}}), {}, {.layers = layers});
    scale_input_channels(model.main(), seen, layers, {2, 4});
    seen.forget_outdated_moments(model);
    const Statistics again = observe(model, samples_of({{1, 1, 3, 2, -1, 3}}), {}, {.layers = layers});
    const InputMoments &derived = *seen.moments.at("y"), &observed = *again.moments.at("y");
    EXPECT_EQ(derived.sums, observed.sums);
    EXPECT_EQ(derived.blocks.back().products, observed.blocks.back().products);
    scale_operand(model.main(), *layers[0], 1, 3, {2, 4});
    seen.forget_outdated_moments(model);
    EXPECT_TRUE(seen.moments.empty());
  }
}

/// If all inputs are equal, only the sum of a row counts, and feedback keeps that to about one code.
TEST(ErrorFeedback, KeepsTheSumOfARowAcrossPanelsWithEachInstructionSet) {
  constexpr int64_t rows = 70, depth = 150;
  const InputMoments moments{
      std::vector<double>(depth), {{0, depth, std::vector<float>(depth * (depth + 1) / 2, 1e6)}}, 1'000'000};
  const Tensor weights = Tensor::of({rows, depth}, normal_numbers(rows * depth, 2));
  fast::for_each_instruction_set([&](std::string_view name) {
    const Tensor codes =
        rounded_with_feedback(weights, {{0.125F}, {0}}, {DType::I8, Granularity::Tensor}, moments, false, {});
    double squares = 0;
    for (int64_t start = 0; start < weights.size(); start += depth) {
      double error = 0;
      for (int64_t i = start; i < start + depth; ++i) error += codes.as<int8_t>()[i] - 8.0 * weights.as<float>()[i];
      squares += error * error / rows;
    }
    // Rounding to nearest would leave depth / 12.
    EXPECT_LT(squares, 0.5) << name;
  });
}

TEST(Tail, KeepsItsCountsWhenAFarLargerElementComes) {
  Tail tail;
  tail.extend_to(4);
  tail.add(std::vector<float>{1, 4, -2, 0}, 1);
  EXPECT_EQ(tail.count_from(2), 1);
  tail.extend_to(1e30F);
  tail.add(std::vector{1e30F}, 1);
  EXPECT_EQ(tail.count_from(0), 3);
  EXPECT_EQ(tail.count_from(1e28), 1);
}

TEST(SharedWeights, ArePackedOnceForEachFormWhileOneIsHeld) {
  const Constant weights = Tensor::filled(DType::F32, {2, 2}, 1);
  fast::ThreadPool threads(1);
  int packings = 0;
  const auto pack = [&] { return ++packings, fast::PackedMatrices(weights.load(), false, nullptr, threads); };
  auto held = fast::shared_weights(weights, "rows", pack);
  EXPECT_EQ(fast::shared_weights(weights, "rows", pack), held);
  EXPECT_NE(fast::shared_weights(weights, "columns", pack), held);
  held.reset();
  fast::shared_weights(weights, "rows", pack);
  EXPECT_EQ(packings, 3);
}

TEST(Interpreter, GivesTheSameWithoutKeepingWeightsAndCanStopEarly) {
  const Model model = named_model(
      "input x: f32[1,2] \n h = FULLY_CONNECTED(x, f32[2,2]{1,2,3,4}, _) \n y = FULLY_CONNECTED(h, f32[1,2]{1,10}, _) "
      "\n output y");
  const std::vector inputs{Tensor::of<float>({1, 2}, {1, 1})};
  Interpreter streaming(model, {.keeps_weights = false});
  for (int run = 0; run < 2; ++run) EXPECT_EQ(streaming.run(inputs)[0].to_doubles(), std::vector<double>{73});
  int nodes = 0;
  Interpreter(model, {.last_node = model.main().nodes()[0]}).run(inputs, [&](auto&&...) { ++nodes; });
  EXPECT_EQ(nodes, 1);
}

}  // namespace
}  // namespace circlet::quantizer

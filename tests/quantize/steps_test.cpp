// Annotate, observe, solve, materialize and measure, each alone. The expected numbers are worked out by hand.
#include "ir/text/printer.h"
#include "ir/verify.h"
#include "quantize/calibration/ranges.h"
#include "quantize/materialize.h"
#include "quantize/measure.h"
#include "quantize/solve.h"
#include "tests/quantize/support.h"
#include "tests/support/programs.h"

namespace circlet::quantizer {
namespace {

const Recipe usual;

Plan solved(const Model& model, const Statistics& statistics, DType dtype, const std::string& target = "litert") {
  Precisions precisions = uniform_precisions(model.main(), dtype, *load_target(target), true);
  for (const Graph& graph : model.graphs)
    precisions.operators.merge(uniform_precisions(graph, dtype, *load_target(target), true).operators);
  return solve(model, annotate(model), statistics, precisions, *load_target(target), usual);
}

Type scaled(DType dtype, float scale, int64_t zero_point = 0) { return {dtype, {}, shared({{scale}, {zero_point}})}; }

std::string parameters_of(const Type& type) { return to_string(type.with({})); }

std::string materialized_text(const Model& model, const Plan& plan, const std::string& target = "litert") {
  const Model result = materialize(model, plan, *load_target(target));
  verify(result);
  std::string ops;
  for (const Node* node : result.main().nodes()) ops += fmt::format("{}:{} ", node->op, node->output()->type.dtype);
  return ops;
}

/// Two steps of a decoder, which append to one cache.
Model two_signatures() {
  Model model = parse_model(R"(
      input cache: f32[4]
      input one: f32[1]
      row = MUL(one, 2.0)
      present = CONCATENATION(cache, row, axis=0)
      output present
      graph
      input cache: f32[4]
      input two: f32[2]
      row = MUL(two, 3.0)
      present = CONCATENATION(cache, row, axis=0)
      output present)");
  model.signatures = {{"short", 0}, {"long", 1}};
  keep_names_unique(model);
  return model;
}

TEST(Annotate, NamesStayUniqueWhileNodesAreAdded) {
  Model model = two_signatures();
  EXPECT_EQ(model.graphs[1].inputs()[0]->name, "cache");
  EXPECT_EQ(model.graphs[1].nodes()[0]->output()->name, "row#1");
  const Value* input = model.main().inputs()[0];
  EXPECT_EQ(model.main().add_node({Op::Abs, {input}}, {{.name = "row", .type = input->type}})->output()->name, "row#2");
}

TEST(Annotate, GroupsWhatOnlyBecomesAPartOfAnotherTensor) {
  const ScaleGroups groups = annotate(named_model(R"(
      input x: f32[1,2,2,1]
      part = EXP(x)
      moved = RESHAPE(part, [1,2,2,1])
      shared = ABS(x)
      joined = CONCATENATION(moved, shared, axis=3)
      averaged = AVERAGE_POOL_2D(joined, padding=1, stride_w=1, stride_h=1, filter_width=2, filter_height=2)
      output averaged
      output shared)"));
  EXPECT_EQ(groups.group_of("part"), groups.group_of("joined"));
  EXPECT_TRUE(groups.is_covered("part") && !groups.is_covered("joined"));
  // The one has another reader, and the mean of the other says nothing of its extremes.
  EXPECT_NE(groups.group_of("shared"), groups.group_of("joined"));
  EXPECT_NE(groups.group_of("joined"), groups.group_of("averaged"));
}

TEST(Annotate, TiesThePortsThatSignaturesShare) {
  const ScaleGroups groups = annotate(two_signatures());
  EXPECT_EQ(groups.group_of("row"), groups.group_of("row#1"));
  EXPECT_TRUE(groups.is_tied("present") && groups.is_tied("present#1") && groups.is_tied("cache"));
  EXPECT_FALSE(groups.is_tied("one"));
}

TEST(Observe, FindsExtremesChannelsAndMoments) {
  const Model model = named_model("input x: f32[1,2] \n y = FULLY_CONNECTED(x, f32[1,2]{1,10}, _) \n output y");
  const Statistics seen = observe(model, samples_of({{1, 2}, {-3, 0}}), usual, {.layers = model.main().nodes()});
  EXPECT_EQ(seen.tensors.at("y").range.extremes().low, -3);
  EXPECT_EQ(seen.tensors.at("y").range.extremes().high, 21);
  EXPECT_EQ(seen.tensors.at("x").channels.low, (std::vector<float>{-3, 0}));
  EXPECT_EQ(seen.tensors.at("x").channels.variance(0), 4);
  const InputMoments& moments = *seen.moments.at("y");
  EXPECT_EQ(moments.sums, (std::vector<double>{-2, 2}));
  EXPECT_EQ(moments.blocks[0].products, (std::vector<float>{10, 2, 4}));
}

TEST(Observe, LooksIntoANorm) {
  const auto inside = [](const std::string& attributes) {
    const Model model =
        named_model("input x: f32[1,4,2] \n y = NORM(x, centred=1, epsilon=0.5, " + attributes + ") \n output y");
    const NormObserver seen = observe(model, samples_of({{0, 2, 0, 2, 10, 10, 10, 18}}), usual).norms.at("y");
    return std::vector{seen.largest_deviation, seen.variances.low, seen.variances.high};
  };
  EXPECT_EQ(inside("axes=[2]"), (std::vector<double>{4, 0.5, 16.5}));
  EXPECT_EQ(inside("axes=[1,2], groups=2, channel_axis=1"), (std::vector<double>{6, 1.5, 12.5}));
}

TEST(Observe, KeepsWhatIsKnownAndReadsNothingIfThatIsAll) {
  const Model model = named_model("input x: f32[2] \n y = ABS(x) \n output y");
  const Statistics seen = observe(model, samples_of({{1, -2}}), usual, {}, recorded({{"x", {-7, 7}}}));
  EXPECT_EQ(seen.tensors.at("x").range.extremes().high, 7);
  EXPECT_EQ(seen.tensors.at("y").range.extremes().high, 2);
  EXPECT_EQ(error_of([&] { observe(model, samples_of({}), usual, {}, seen); }), "no error");
  EXPECT_EQ(error_of([&] { observe(model, samples_of({}), usual); }), "--calibration: it gives no sample");
}

TEST(Ranges, ClipARareOutlierInEightBitsOnly) {
  constexpr int size = 1 << 20;
  std::vector<float> row(size);
  for (int i = 0; i < size; ++i) row[i] = static_cast<float>(i % 100) / 100;
  row[0] = 8;
  const Model model = named_model(fmt::format("input x: f32[{}] \n y = NEG(x) \n output y", size));
  const Statistics seen = observe(model, samples_of({row}), usual);
  const ScaleGroups groups = annotate(model);
  const auto target = load_target("litert");
  const Ranges ranges(model, groups, seen, *target, usual);
  EXPECT_LT(covered_by(ranges.type_of(value_named(model, "x"), DType::U8)).high, 7.5);
  EXPECT_NEAR(covered_by(ranges.type_of(value_named(model, "x"), DType::I16)).high, 16, 1e-5);
  EXPECT_NEAR(covered_by(ranges.type_of(value_named(model, "y"), DType::U8)).low, -8 * usual.ranges.output_headroom,
              1e-5);
}

TEST(Solve, CoversOnlyWhatTheReaderCanTellApart) {
  for (const auto& [op, low, high] : std::vector<std::tuple<std::string, double, double>>{
           {"RELU6", 0, 6}, {"RELU_N1_TO_1", -1, 1}, {"HARD_SWISH", -3, 48}, {"ABS", -54, 48}}) {
    const Model model = named_model("input x: f32[2] \n y = " + op + "(x) \n output y");
    const Type type =
        solved(model, recorded({{"x", {-54, 48}}, {"y", {0, 1}}}), DType::I8).operators.at("y").operands[0].type;
    EXPECT_FLOAT_EQ(scale_of(type), static_cast<float>((high - low) / 255)) << op;
    EXPECT_NEAR(covered_by(type).low, low, scale_of(type)) << op;
  }
}

TEST(Solve, GivesALayerItsWeightsAndItsBias) {
  const Model model = named_model(R"(input x: f32[1,2]
                                     y = FULLY_CONNECTED(x, f32[2,2]{127,-64,0.5,0.125}, f32[2]{3,1})
                                     output y)");
  const Plan plan = solved(model, recorded({{"x", {0, 127.5}}, {"y", {-128, 127}}}), DType::I8);
  const std::vector<Encoding>& operands = plan.operators.at("y").operands;
  EXPECT_EQ(parameters_of(operands[0].type), parameters_of(scaled(DType::I8, 0.5, -128)));
  EXPECT_EQ(operands[1].type.quantization->scales, (std::vector{1.0F, 0.5F / 127}));
  EXPECT_EQ(operands[1].codes->load().to_ints(), (Ints{127, -64, 127, 32}));
  EXPECT_EQ(operands[2].codes->load().to_ints(), (Ints{6, 508}));
  EXPECT_EQ(parameters_of(plan.operators.at("y").results[0]), parameters_of(scaled(DType::I8, 1)));
}

TEST(Solve, WidensTheScaleOfAChannelWhoseBiasWouldOverflow) {
  const Model model = named_model("input x: f32[1,1] \n y = FULLY_CONNECTED(x, f32[1,1]{1e-9}, f32[1]{2}) \n output y");
  const Plan plan = solved(model, recorded({{"x", {0, 255}}, {"y", {0, 2}}}), DType::I8);
  EXPECT_EQ(plan.operators.at("y").operands[2].codes->load().to_ints(), Ints{1 << 29});
}

TEST(Solve, FollowsTheTargetsFile) {
  const TemporaryFolder folder;
  const std::string target = folder.write("t.toml", R"(
      extends = "npu"
      operators = [{ names = "FULLY_CONNECTED", signatures = { data = "int8", weights = "int4", bias = "int64" } }]
      [quantization]
      symmetric = true
      fixed_ranges = { names = "LOGISTIC", types = "int8", range = [0, 2] })");
  const Model model = named_model(R"(input x: f32[1,2]
                                     sum = FULLY_CONNECTED(x, f32[2,2]{...}, _)
                                     y = LOGISTIC(sum)
                                     output y)");
  const Plan plan = solved(model, recorded({{"x", {-1, 127}}, {"sum", {-1, 1}}}), DType::I8, target);
  const std::vector<Encoding>& operands = plan.operators.at("sum").operands;
  EXPECT_EQ(parameters_of(operands[0].type), parameters_of(scaled(DType::I8, 1)));
  EXPECT_TRUE(operands[1].type.dtype == DType::I4 && !operands[1].type.quantization->is_per_axis());
  EXPECT_EQ(operands[2].type.dtype, DType::I64);
  EXPECT_EQ(parameters_of(plan.operators.at("y").results[0]), parameters_of(scaled(DType::I8, 2.0F / 127)));
}

TEST(Solve, GivesSharedPortsOneTypeInAllGraphs) {
  const Model model = two_signatures();
  const Plan plan = solved(
      model,
      recorded({{"cache", {0, 1}}, {"one", {0, 1}}, {"two", {0, 85}}, {"present", {0, 2}}, {"present#1", {0, 255}}}),
      DType::U8);
  for (const Graph& graph : materialize(model, plan, *load_target("litert")).graphs) {
    const Node& last = *graph.outputs()[0].value->producer;
    EXPECT_EQ(parameters_of(last.inputs[0]->type), parameters_of(scaled(DType::U8, 1)));
  }
}

TEST(Materialize, ConvertsEachTensorOnceAndKeepsThePorts) {
  const Model model = named_model(R"(input x: f32[2]
                                     a = ABS(x)
                                     b = ADD(a, a)
                                     c = SIN(a)
                                     y = MUL(b, c)
                                     output y)");
  const Type narrow = scaled(DType::U8, 0.5), wide = scaled(DType::I16, 0.25);
  Plan plan;
  const auto set = [&](const std::string& name, const Type& type) {
    OperatorPlan& own = plan.operators.emplace(name, *node_named(model, name)).first->second;
    std::ranges::fill(own.operands, Encoding{type});
    own.results = {type};
  };
  set("a", narrow);
  set("b", wide);
  EXPECT_EQ(materialized_text(model, plan, "npu"),
            "QUANTIZE:u8 ABS:u8 QUANTIZE:i16 ADD:i16 DEQUANTIZE:f32 SIN:f32 DEQUANTIZE:f32 MUL:f32 ");
  EXPECT_TRUE(materialized_text(model, plan).starts_with("QUANTIZE:u8 ABS:u8 QUANTIZE:i8 QUANTIZE:i16 ADD:i16 "));
  EXPECT_EQ(to_text(materialize(model, {}, *load_target("npu"))), to_text(model));
}

TEST(Materialize, RoundsAConstantOrTakesItsCodes) {
  const Model model = named_model("input x: f32[2] \n y = ADD(x, f32[2]{1.3,-0.8}) \n output y");
  OperatorPlan sum(*node_named(model, "y"));
  sum.operands = {{scaled(DType::I8, 0.5)}, {scaled(DType::I8, 0.5, 10)}};
  sum.results = {scaled(DType::I8, 1)};
  const auto codes = [&] {
    const Model result = materialize(model, {.operators = {{"y", sum}}}, *load_target("litert"));
    return node_named(result, "y")->inputs[1]->constant->load().to_ints();
  };
  EXPECT_EQ(codes(), (Ints{13, 8}));
  sum.operands[1].codes = Tensor::of<int8_t>({2}, {12, 9});
  EXPECT_EQ(codes(), (Ints{12, 9}));
}

TEST(Measure, GivesTheSignalOverTheNoiseOfRounding) {
  const Model model = named_model("input x: f32[2] \n y = ABS(x) \n output y");
  const Plan plan = solved(model, recorded({{"x", {-128, 127}}, {"y", {0, 255}}}), DType::I8);
  const QuantizationError error = measure(model, materialize(model, plan, *load_target("litert")),
                                          {{"sample", {Tensor::of<float>({2}, {-3.25, 40})}}});
  // The mean is no signal.
  EXPECT_NEAR(error.lowest_sqnr(), 10 * std::log10(2 * std::pow((40 - 3.25) / 2, 2) / (0.25 * 0.25)), 1e-4);
}

TEST(Measure, FeedsAStateBackSoThatItsErrorsAddUp) {
  const Model model = named_model("input x: f32[1] \n input s: f32[1] \n y = ADD(x, s) \n output y");
  const Interval whole{0, 255};
  const Plan plan = solved(model, recorded({{"x", whole}, {"s", whole}, {"y", whole}}), DType::I8);
  const std::vector<DataSet> frames(3, {"frame", {Tensor::of<float>({1}, {10.25}), Tensor::of<float>({1}, {0})}});
  Model quantized = materialize(model, plan, *load_target("litert"));
  record_states(quantized, {{{"y", "s"}}});
  const QuantizationError error = measure(model, quantized, frames);
  // Three frames are so unlike that the figure gets the largest margin for chance.
  EXPECT_NEAR(error.lowest_sqnr(), 10 * std::log10(2 * 10.25 * 10.25 / (0.0625 + 0.25 + 0.5625)) - 3, 1e-4);
}

}  // namespace
}  // namespace circlet::quantizer

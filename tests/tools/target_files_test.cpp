// Target files as users write them, and the routes that legalization finds through what they leave.
#include <gtest/gtest.h>

#include <cmath>

#include "interpreter/interpreter.h"
#include "ir/text/parser.h"
#include "target/legality.h"
#include "target/limits.h"
#include "target/target_file.h"
#include "tests/passes/checks.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

class TargetFiles : public testing::Test {
 protected:
  std::string npu_and(const std::string& keys) { return folder.write("my.toml", "extends = 'npu'\n" + keys); }

  /// The message, without the name of the file.
  std::string mistake_in(const std::string& keys) {
    const std::string path = npu_and(keys);
    return try_input([&] { load_target(path); }).value_or(path + ": none").substr(path.size() + 2);
  }

  Model legalized(const Model& source, const std::string& lacking) {
    Model model = source.clone();
    optimize(model, {.target = load_target(npu_and(fmt::format("without = [{}]", lacking)))});
    return model;
  }

  TemporaryFolder folder;
};

TEST_F(TargetFiles, ChangeOnlyWhatTheyName) {
  const Target target = *load_target(npu_and(R"(without = "gelu"
                                               [[operators]]
                                               names = ["Softmax", "ADD"]
                                               max_rank = 2
                                               [[operators]]
                                               names = ["CEIL"]
                                               types = ["numbers"])"));
  EXPECT_EQ(target.row(Op::Gelu), nullptr);
  EXPECT_EQ(target.max_rank_of(Op::Softmax), 2);
  EXPECT_EQ(target.max_rank_of(Op::Mul), 4);
  EXPECT_TRUE(target.takes(Op::Add, DType::I64) && !target.takes(Op::Softmax, DType::I64));
  EXPECT_TRUE(target.takes(Op::Ceil, DType::F32) && target.needs_static_shapes);
}

TEST_F(TargetFiles, ExtendAFileBesideThemAsWindowsSavesIt) {
  npu_and("only = ['ADD', 'MUL']");
  const Target target =
      *load_target(folder.write("B.TOML", "\xEF\xBB\xBFwithout = ['MUL']\r\nextends = 'my.toml'\r\n"));
  ASSERT_EQ(target.operators.size(), 1);
  EXPECT_NE(target.row(Op::Add), nullptr);
}

TEST_F(TargetFiles, MistakesGetTheirLineTheirKeyAndTheNearestName) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"whithout = []", R"(line 2: key "whithout": there is no key "whithout": did you mean without?)"},
      {"without = [\n'GELU',\n'CONV2D']", R"(line 4: key "without": there is no name "CONV2D": did you mean CONV_2D?)"},
      {"port_types = ['flaot32']", R"(line 2: key "port_types": there is no type "flaot32": did you mean float32?)"},
      {"max_rank = '4'", R"(line 2: key "max_rank": it takes a whole number)"},
      {"static_shapes = 1", R"(line 2: key "static_shapes": it takes true or false)"},
      {"constraints = ['int32_index']",
       R"(line 2: key "constraints": there is no constraint "int32_index": did you mean int32_indices?)"},
      {"[norms]\nlayer_norm = 'x'",
       R"(line 3: key "norms.layer_norm": there is no form "x": choose from primitives, )"},
      {"[norms]\nrms_norm = 'instance_norm'", R"(line 3: key "norms.rms_norm": INSTANCE_NORM subtracts the mean)"},
      {"[[operators]]\nnames = ['CEIL']", R"(line 2: key "operators": CEIL is new to the target, so it needs types)"},
      {"max_rank = 4\nMAX_RANK = 3", R"(line 3: key "MAX_RANK": it is given twice)"},
      {"[limits]\na = { strides = 2 }", R"(line 3: key "limits.a.strides": there is no key "strides": did you mean)"},
      {"[limits]\na = { names = 'ADD', stride = 2 }", R"(line 3: key "limits.a.stride": ADD has no such measure)"},
      {"[limits]\na = { names = 'ADD' }", R"(line 3: key "limits.a": each limit needs a measure)"},
      {"[limits]\nmean = { batch = 1 }", R"(line 3: key "limits.mean": that name stands for MEAN already)"},
      {"without = [GELU]", "line 2: "},
  };
  for (const auto& [keys, start] : mistakes) EXPECT_EQ(mistake_in(keys).substr(0, start.size()), start);
}

TEST_F(TargetFiles, CannotExtendThemselves) {
  const std::string path = folder.write("a.toml", "extends = './a.toml'");
  EXPECT_TRUE(try_input([&] { load_target(path); }).value_or("").ends_with("it extends itself"));
}

TEST_F(TargetFiles, PrintedOnesCompileAsTheBuiltInOnes) {
  for (const std::string name : {"one", "onert", "npu"}) {
    const std::string path = folder.write("t.toml", run_program("circle-inspect", {"--print_target", name}).out);
    for (const auto& [target, output] : {std::pair(name, "a.circle"), {path, "b.circle"}}) {
      ASSERT_EQ(run_program("onnx2circle", {"--target", target, "res/encoder/model.onnx", folder / output}).status, 0);
    }
    EXPECT_EQ(file_bytes(folder / "a.circle"), file_bytes(folder / "b.circle"));
    EXPECT_EQ(run_program("circle-inspect", {"--check", "--target", path, folder / "b.circle"}).status, 0);
  }
}

TEST_F(TargetFiles, AreNotOverwritten) {
  const std::string path = npu_and("");
  EXPECT_NE(run_program("onnx2circle", {"--target", path, "res/encoder/model.onnx", path}).status, 0);
  EXPECT_EQ(file_bytes(path), "extends = 'npu'\n");
}

TEST_F(TargetFiles, NormsTakeAFormThatTheTableHas) {
  const Model source = parse_model(R"(input x: f32[1,3,4]
                                      n = LayerNorm(x, f32[4]{...}, f32[4]{...}, axis=2, epsilon=0.001)
                                      y = RMS_NORM(n, f32[4]{...}, epsilon=0.001)
                                      output y)");
  const std::vector<std::tuple<std::string, int, int>> choices{
      {"", 1, 1},
      {"without = ['INSTANCE_NORM']", 0, 1},
      {"norms.layer_norm = 'rms_norm'", 0, 2},
      {"operators = [{ names = ['RMS_NORM'], min_rank = 4 }]", 1, 0}};
  for (const auto& [keys, instance_norms, rms_norms] : choices) {
    Model model = source.clone();
    const std::string path = npu_and(keys);
    optimize(model, {.target = load_target(path)});
    EXPECT_EQ(count_of(model, Op::InstanceNorm), instance_norms) << keys;
    EXPECT_EQ(count_of(model, Op::RmsNorm), rms_norms) << keys;
    EXPECT_EQ(find_blockers(*load_target(path), model), std::vector<std::string>());
    EXPECT_TRUE(same_values(source, model));
  }
}

TEST_F(TargetFiles, ActivationsKeepTheirValuesOnEveryRoute) {
  const auto gelu = [](double x) { return x * std::erfc(-x / std::sqrt(2.0)) / 2; };
  const auto tanh_gelu = [](double x) {
    return x * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x))) / 2;
  };
  const auto logistic = [](double x) { return 1 / (1 + std::exp(-x)); };
  const std::vector<std::tuple<std::string, std::string, double (*)(double)>> routes{
      {"GELU(x)", "'GELU'", gelu},
      {"GELU(x)", "'GELU', 'LOGISTIC'", gelu},
      {"GELU(x)", "'GELU', 'LOGISTIC', 'TANH'", gelu},
      {"GELU(x, approximate=1)", "'GELU'", tanh_gelu},
      {"GELU(x, approximate=1)", "'GELU', 'LOGISTIC'", tanh_gelu},
      {"LOGISTIC(x)", "'LOGISTIC'", logistic},
      {"LOGISTIC(x)", "'LOGISTIC', 'EXP'", logistic},
      {"TANH(x)", "'TANH', 'LOGISTIC'", [](double x) { return std::tanh(x); }},
      {"ABS(x)", "'ABS'", [](double x) { return std::abs(x); }},
      {"RELU6(x)", "'RELU6', 'RELU'", [](double x) { return std::clamp(x, 0.0, 6.0); }},
      {"LEAKY_RELU(x, alpha=2.0)", "'LEAKY_RELU'", [](double x) { return x < 0 ? 2 * x : x; }},
  };
  std::vector<float> points{0};
  for (int i = -100; i < 1400; i += i < 50 ? 1 : 25)
    points.insert(points.end(), {std::pow(1.05F, static_cast<float>(i)), -std::pow(1.05F, static_cast<float>(i))});
  const std::vector inputs{Tensor::of({std::ssize(points)}, points)};
  for (const auto& [formula, lacking, exact] : routes) {
    const Model source = parse_model(fmt::format("input x: f32[{}]\n y = {}\n output y", points.size(), formula));
    const Model model = legalized(source, lacking);
    const std::vector<double> results = Interpreter(model, {Mode::Reference}).run(inputs)[0].to_doubles();
    for (size_t i = 0; i < points.size(); ++i) {
      const double expected = exact(points[i]);
      ASSERT_NEAR(results[i], expected, 5e-7 * std::max(1.0, std::abs(expected)))
          << formula << " without " << lacking << " at " << points[i];
    }
  }
}

TEST_F(TargetFiles, LayersAndReductionsKeepTheirValues) {
  const std::vector<std::pair<std::string, std::string>> routes{
      {"y = BATCH_MATMUL(a, b)", "'BATCH_MATMUL'"},
      {"y = BATCH_MATMUL(b, a, adjoint_lhs=1, adjoint_rhs=1)", "'BATCH_MATMUL', 'FULLY_CONNECTED'"},
      {"y = BATCH_MATMUL(a, w)", "'BATCH_MATMUL'"},
      {"y = FULLY_CONNECTED(a, f32[2,5]{...}, f32[2]{...}, keep_num_dims=1)", "'FULLY_CONNECTED'"},
      {"y = SOFTMAX(a, beta=-0.5)", "'SOFTMAX'"},
      {"y = MEAN(a, [0,3], keep_dims=0)", "'MEAN'"},
      {"p = EXP(a)\n y = RSQRT(p)", "'RSQRT'"},
      {"p = EXP(a)\n y = SQRT(p)", "'SQRT'"},
  };
  for (const auto& [body, lacking] : routes) {
    const Model source = parse_model(
        fmt::format("input a: f32[2,1,4,5]\n input b: f32[3,5,6]\n input w: f32[5,2]\n {}\n output y", body));
    EXPECT_TRUE(same_values(source, legalized(source, lacking))) << body;
  }
}

TEST_F(TargetFiles, WithNoRouteEveryStuckOperatorIsNamed) {
  const Model source = parse_model("input x: f32[2]\n a = TANH(x)\n b = LOGISTIC(a)\n y = SQRT(b)\n output y");
  const auto refusal = try_input([&] { legalized(source, "'TANH', 'LOGISTIC', 'EXP', 'SQRT', 'RSQRT'"); }).value_or("");
  for (const char* node : {R"("a" (TANH))", R"("b" (LOGISTIC))", R"("y" (SQRT))"}) {
    EXPECT_NE(refusal.find(node), refusal.npos) << refusal;
  }
}

TEST_F(TargetFiles, ARefusalSaysWhatARouteWouldNeed) {
  const Model source = parse_model("input x: f32[2]\n y = LOGISTIC(x)\n output y");
  const auto refusal = try_input([&] { legalized(source, "'TANH', 'LOGISTIC', 'EXP'"); }).value_or("");
  EXPECT_TRUE(refusal.ends_with("this operator, and a route around it needs EXP, or TANH")) << refusal;
}

TEST_F(TargetFiles, RewritesForLimitsKeepTheValues) {
  const std::string pool = "(x, filter_height=5, filter_width=4, stride_h=4, stride_w=3, fused_activation_function=2)";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"MEAN(x, [0,3])", "batch = 1"},
      {"SOFTMAX(x, beta=1.0)", "pixels = 20"},
      {"ARG_MAX(x, 1, output_type=2)", "reduced_length = 2, axes_after = 0"},
      {"AVERAGE_POOL_2D" + pool, "padding = 0"},
      {"AVERAGE_POOL_2D" + pool, "kernel_height = 1"},
      {"MAX_POOL_2D" + pool, "stride = 2"},
      {"CONV_2D(x, f32[2,3,4,7]{...}, f32[2]{...}, stride_h=4, stride_w=3, dilation_h_factor=2)", "stride = 2"},
      {"TRANSPOSE_CONV([2,13,20,3], f32[3,3,4,7]{...}, x, f32[3]{...}, stride_h=2, stride_w=3)", "cropping = 0"},
      {"RESIZE_BILINEAR(x, [10,4], half_pixel_centers=1)", "factor = [2]"},
      {"RESIZE_BILINEAR(x, [14,14])", "batch = 1"},
      {"RESIZE_NEAREST_NEIGHBOR(x, [16,5], align_corners=1)", "factor = [2]"},
      {"GATHER(x, [6,0,1,2,5,5,3,1,0,6,4,2], axis=2)", "axis = 0"},
      {"STRIDED_SLICE(x, [1,5,1,6], [0,0,7,0], [-1,-2,2,-3], end_mask=9)", "backward_steps = 0, depth_step = 1"},
      {"TRANSPOSE(x, [2,3,0,1])", "batch = 1"},
  };
  for (const auto& [call, bounds] : cases) {
    const Model source = parse_model(fmt::format("input x: f32[2,7,7,7]\n y = {}\n output y", call));
    const auto target = load_target(
        npu_and(fmt::format("[limits]\nmine = {{ names = '{}', {} }}", source.main().nodes()[0]->op, bounds)));
    EXPECT_FALSE(find_violations(*target, source).empty()) << call;
    Model model = source.clone();
    optimize(model, {.target = target});
    EXPECT_TRUE(same_values(source, model)) << call;
  }
}

TEST_F(TargetFiles, WhatExceedsALimitIsRefusedOrLeftToTheCpu) {
  const std::string limit = "[limits]\nsmall = { names = 'CONV_2D', kernel_size = 3, unless = { pixels = 25 } }";
  const auto refusal = [&](const std::string& keys, int side) {
    Model model = parse_model(fmt::format(
        "input x: f32[1,{0},{0},2]\n y = CONV_2D(x, f32[2,5,5,2]{{...}}, _, stride_h=1, stride_w=1)\n output y", side));
    Remarks remarks;
    const auto error = try_input([&] { remarks = optimize(model, {.target = load_target(npu_and(keys))}); });
    return error.value_or(remarks.empty() ? "" : remarks.back().text);
  };
  EXPECT_EQ(refusal(limit, 5), "");
  EXPECT_TRUE(refusal(limit, 6).ends_with("the target does not take it with a kernel size of 5 (at most 3)"));
  EXPECT_EQ(refusal("cpu = 'bool'\n" + limit, 6),
            "the target leaves these operators to the CPU with a kernel size of 5 (at most 3): 1 CONV_2D");
}

TEST_F(TargetFiles, SignaturesJudgeQuantizedOperators) {
  const Target target = *load_target(npu_and(R"([[operators]]
                                               names = ["FULLY_CONNECTED"]
                                               signatures = [{ data = "int16", weights = "INT8/channel" },
                                                             { data = "uint8" }])"));
  const auto violations = [&](const std::string& data, const std::string& weights) {
    return find_violations(target, parse_model(fmt::format("input x: {0}[1,2]<0.5,0>\n input w: {1}[3,2]<0.5,0>\n"
                                                           "y = FULLY_CONNECTED(x, w)\n output y",
                                                           data, weights)));
  };
  EXPECT_TRUE(violations("i16", "i8").empty());
  EXPECT_TRUE(violations("u8", "u8").empty());
  EXPECT_TRUE(violations("i8", "i8").at(0).ends_with("it on quantized i8 and quantized i8, giving quantized i8"));
}

TEST_F(TargetFiles, WithoutInt64NarrowsPortsAndArithmetic) {
  Model model = parse_model(R"(input mask: i64[4]
                               hidden = SUB(i64[]{1}, mask)
                               y = CAST(hidden): f32[4]
                               output y
                               output hidden)");
  const Remarks remarks = optimize(model, {.target = load_target(npu_and("without = ['int64', 'int32_indices']"))});
  for (const Node* node : model.main().nodes()) {
    for (const Value* value : concatenated(node->inputs, node->outputs)) EXPECT_NE(value->type.dtype, DType::I64);
  }
  EXPECT_TRUE(remarks.at(0).text.ends_with(R"(are int32: "mask", "hidden")")) << remarks.at(0).text;
}

TEST_F(TargetFiles, IntegerDivisionsDoNotBecomeEachOtherForever) {
  const Model source = parse_model("input a: i32[2]\n input b: i32[2]\n y = DIV(a, b)\n output y");
  EXPECT_EQ(count_of(legalized(source, "'DIV'"), Op::FloorDiv), 1);
  EXPECT_THROW(legalized(source, "'DIV', 'FLOOR_DIV'"), Unsupported);
}

TEST_F(TargetFiles, AnUnknownBaseIsAMistakeInTheFile) {
  EXPECT_THROW(load_target(folder.write("my.toml", "extends = 'npu.'")), InvalidInput);
}

TEST_F(TargetFiles, ThatAreNestedTooDeeplyAreRefused) {
  std::string key = "a";
  for (int i = 0; i < 200'000; ++i) key += ".a";
  for (const std::string& keys : {key + " = 1", "[" + key + "]", "a = " + std::string(200'000, '[')})
    EXPECT_NE(mistake_in(keys).find("nested"), std::string::npos);
}

TEST_F(TargetFiles, ARankThatIsTooLowForAnOperatorIsRefused) {
  for (const std::string node : {"CONCATENATION(x, x, axis=1)", "MEAN(x, i32[1]{1})", "TRANSPOSE(x, i32[3]{2,1,0})",
                                 "PAD(x, i32[3,2]{0,0,1,1,0,0})", "BATCH_MATMUL(x, x)"}) {
    for (const int rank : {0, 1, 2}) {
      Model model = parse_model("input x: f32[2,3,3] \n y = " + node + "\n output y");
      EXPECT_THROW(optimize(model, {.target = load_target(npu_and(fmt::format("max_rank = {}", rank)))}), Unsupported);
    }
  }
}

TEST_F(TargetFiles, ManualListsEveryConstraintAndWorkaround) {
  const std::string page = file_bytes("docs/target-files.md");
  std::vector<std::string_view> names(workaround_names.begin(), workaround_names.end());
  names.insert(names.end(), optimization_names.begin(), optimization_names.end());
  names.insert(names.end(), notice_names.begin(), notice_names.end());
  for (const Constraint& constraint : all_constraints()) names.push_back(constraint.name);
  for (const Measure& measure : all_measures()) names.push_back(measure.name);
  for (const std::string_view name : names) EXPECT_NE(page.find(fmt::format("`{}`", name)), page.npos) << name;
}

}  // namespace
}  // namespace circlet

// How an output is divided into parts. The expected numbers are worked out by hand.
#include "compare/quantized/output_meter.h"

#include "tests/quantize/support.h"

namespace circlet {
namespace {

/// The model has one input, and its output is off by `error` in each element.
OutputError error_in(const std::string& text, const std::vector<float>& x, const std::vector<double>& error) {
  const Model model = parse_model(text);
  Interpreter interpreter(model);
  const OutputParts parts(model.main());
  const std::vector inputs{Tensor::of({std::ssize(x), 1}, x)};
  const OutputParts::Expected expected =
      parts.expected(inputs, [&](const Interpreter::Observer& see) { return interpreter.run(inputs, see); });
  std::vector<double> actual = expected.outputs[0].to_doubles();
  for (size_t i = 0; i < actual.size(); ++i) actual[i] += error[i % error.size()];
  OutputMeter meter(parts);
  meter.add(expected, {Tensor::of(expected.outputs[0].extents(), actual)});
  return meter.errors()[0];
}

const std::vector<float> signs{1, -1, 1, -1, 1, -1, 1, -1};

TEST(OutputParts, AnOperandOfAConcatenationIsJudgedAlone) {
  const OutputError error = error_in(R"(input x: f32[rows,1]
                                        boxes = MUL(x, 1000.0)
                                        scores = RELU(x)
                                        joined = CONCATENATION(boxes, scores, axis=1)
                                        y = TRANSPOSE(joined, [1,0])
                                        output y)",
                                     signs, {0.05});
  EXPECT_EQ(error.part, "\"scores\"");
  EXPECT_NEAR(error.ratio.decibels(), 20, 1e-9);
}

TEST(OutputParts, ChannelsOfUnlikeSpreadAreJudgedApartAndDeadOnesAreNot) {
  const auto sqnr = [](const std::string& weights) {
    return error_in("input x: f32[8,1] \n y = FULLY_CONNECTED(x, f32[2,1]{" + weights + "}, _) \n output y", signs,
                    {0.1})
        .ratio.decibels();
  };
  EXPECT_NEAR(sqnr("100,1"), 20, 1e-6);
  EXPECT_NEAR(sqnr("7,1"), 10 * std::log10(25 / 0.01), 1e-6);
  EXPECT_NEAR(sqnr("10,0"), 10 * std::log10(50 / 0.01), 1e-6);
}

TEST(OutputParts, TheMeanIsNoSignal) {
  EXPECT_NEAR(error_in("input x: f32[8,1] \n y = ADD(x, 50.0) \n output y", signs, {0.1}).ratio.decibels(), 20, 1e-6);
}

TEST(OutputParts, LabelsAreJudgedByAgreement) {
  const OutputError error =
      error_in("input x: f32[8,1] \n y = CAST(x, out_data_type=2) \n output y", signs, {0, 0, 0, 500});
  EXPECT_EQ(error.agreement, 0.75);
  EXPECT_NEAR(error.ratio.decibels(), 20 * std::log10(4), 1e-9);
}

}  // namespace
}  // namespace circlet

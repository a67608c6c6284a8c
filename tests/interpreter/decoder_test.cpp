#include "interpreter/decoder.h"

#include <gtest/gtest.h>

#include "ir/text/parser.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

/// Each step gives the sum of its cache, plus 100 for each token that it takes, and stores its tokens.
Model summing_decoder(const char* cache, const char* rows) {
  std::string text;
  for (const int tokens : {1, 4}) {
    text += fmt::format(R"({3}
        input ids: f32[1,{0},1]
        input position: i32[1]
        input "{1}": f32[1,7,1]
        seen = SUM("{1}", [1], keep_dims=1)
        y = ADD(seen, {4})
        "{2}" = ABS(ids)
        output y
        output "{2}"
        )",
                        tokens, cache, rows, text.empty() ? "" : "graph",
                        tokens == 1 ? "f32[1,1,1]{100}" : "f32[1,4,1]{400,400,400,400}");
  }
  Model model = parse_model(text);
  model.signatures = {{"short", 0}, {"long", 1}};
  return model;
}

Ints fed(Decoder& decoder, const std::vector<float>& tokens) {
  return decoder.feed(Tensor::of({1, std::ssize(tokens), 1}, tokens)).converted(DType::I64).to_ints();
}

TEST(Decoder, TakesTheLongStepWhereItIsHalfFullAndHasRoom) {
  Model model = summing_decoder("memory", "news");
  record_states(model, {{{"news", "memory", 1}}, "ids", "position"});
  Decoder decoder(model);
  EXPECT_EQ(fed(decoder, {1}), (Ints{100}));
  EXPECT_EQ(fed(decoder, {2, 3, 4}), (Ints{401, 401, 401}));
  EXPECT_EQ(fed(decoder, {5, 6}), (Ints{110, 115}));
  EXPECT_EQ(error_of([&] { fed(decoder, {7, 8}); }), "cannot feed 2 tokens at position 6 of a cache of 7");
  EXPECT_EQ(decoder.position, 6);
}

TEST(Decoder, StepsAFileOfTheReleaseThatRecordedNothing) {
  const Model model = summing_decoder("past_key_values.0", "present.0");
  Decoder decoder(model);
  EXPECT_EQ(fed(decoder, {1, 2, 3, 4, 5}), (Ints{400, 400, 400, 400, 110}));
}

TEST(Decoder, RefusesARecordThatDoesNotFitTheModel) {
  Model model = summing_decoder("memory", "news");
  const auto error_with = [&](const std::string& cache) {
    model.metadata = {{"circlet_states", "tokens\tids\nposition\tposition\n" + cache}};
    return error_of([&] { const Decoder decoder(model); });
  };
  EXPECT_EQ(error_with("cache\tnews\tmemory\t1\nunheard_of\tkind"), "no error");
  EXPECT_EQ(error_with("cache\tnews\tmemory\t-1"), R"(metadata circlet_states: "-1" is no axis)");
  EXPECT_EQ(error_with("cache\tnews\tmemory\t3"), R"(cache "memory": the step of 1 tokens lacks it)");
  EXPECT_TRUE(error_with("cache\tnews\tmemory\t0").ends_with("so rows cannot be stored as they come"));
  EXPECT_TRUE(error_with("cache\tnews\tother\t1").starts_with("the model has no fixed-size cache"));
}

}  // namespace
}  // namespace circlet

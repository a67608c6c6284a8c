#include <gtest/gtest.h>

#include "compare/inputs/input_generator.h"
#include "ir/text/parser.h"

namespace circlet {
namespace {

/// Such as "0..9 mask real", with 5 for every dynamic dimension.
std::string domains_in(std::string_view text) {
  const Model model = parse_model(text);
  std::vector<Shape> shapes;
  for (const Value* input : model.main().inputs()) shapes.push_back(input->type.shape);
  std::vector<std::string> words;
  for (const auto& [kind, bounds, is_data] : input_domains(model.main(), DimBindings(shapes, shapes, {5}))) {
    if (kind == InputDomain::Kind::Integer) {
      words.push_back(fmt::format("{:.0f}..{:.0f}", bounds.low, bounds.high));
    } else {
      words.emplace_back(kind == InputDomain::Kind::Mask ? "mask" : "real");
    }
  }
  return fmt::format("{}", fmt::join(words, " "));
}

TEST(InputDomains, FollowEachInputThroughTheGraph) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"0..6", R"(input i: i32[2,3]
                  flat = RESHAPE(i, [6])
                  a = GATHER(f32[50,2]{...}, flat)
                  b = GATHER(f32[2,7]{...}, i, axis=1))"},
      {"0..49", R"(input i: i64[4]
                   j = CAST(i, out_data_type=2)
                   negative = LESS(j, 0)
                   once = CAST(negative, out_data_type=2)
                   wrap = MUL(once, 50)
                   k = ADD(j, wrap)
                   y = GATHER(f32[50,2]{...}, k))"},
      {"0..49", R"(input i: i32[4]
                   k = FLOOR_MOD(i, 50)
                   y = GATHER(f32[50,2]{...}, k))"},
      {"0..23", R"(input i: i32[4]
                   twice = MUL(i, 2)
                   k = ADD(twice, 2)
                   y = GATHER(f32[50,2]{...}, k))"},
      {"3..49", R"(input i: i32[4]
                   k = SUB(i, 3)
                   y = GATHER(f32[50,2]{...}, k))"},
      {"0..5 0..4", R"(input i: i32[4]
                       input j: i32[4]
                       k = ADD(i, j)
                       y = GATHER(f32[10,2]{...}, k))"},
      {"real 0..4", R"(input table: f32[n,2]
                       input i: i32[4]
                       y = GATHER(table, i))"},
      {"0..9", R"(input x: f32[4]
                  i = CAST(x, out_data_type=2)
                  y = GATHER(f32[10,2]{...}, i))"},
      // Positions are counted off the ids that are not padding, and do not bound the ids.
      {"0..49", R"(input ids: i32[1,4]
                   words = GATHER(f32[50,2]{...}, ids)
                   real = NOT_EQUAL(ids, 1)
                   ones = CAST(real, out_data_type=2)
                   k = CUMSUM(ones, 1)
                   positions = GATHER(f32[6,2]{...}, k))"},
      {"mask", R"(input m: i64[1,4]
                  y = CAST(m, out_data_type=6))"},
      {"real mask", R"(input x: f32[1,4]
                       input m: f32[1,4]
                       hidden = SUB(1.0, m)
                       penalty = MUL(hidden, -10000.0)
                       scores = ADD(x, penalty)
                       pooled = MUL(scores, m))"},
      {"real", R"(input x: f32[4]
                  zero = EQUAL(x, 0.0)
                  y = SELECT_V2(zero, 1.0, x))"},
      {"real", R"(input x: f32[4]
                  y = MUL(x, 10000.0))"},
      {"-8..8 1..8", R"(input a: i32[4]
                        input b: i32[4]
                        y = FLOOR_DIV(a, b))"},
      {"0..255", "input pixels: u8[4]"},
  };
  for (const auto& [domains, text] : cases) EXPECT_EQ(domains_in(text), domains) << text;
}

TEST(InputDomains, AreFoundForThousandsOfInputs) {
  constexpr int count = 2000;
  std::string inputs, apart, summed = "s0 = ADD(i0, 0)\n";
  for (int i = 0; i < count; ++i) {
    inputs += fmt::format("input i{}: i32[1]\n", i);
    apart += fmt::format("k{0} = SUB(i{0}, {1})\n y{0} = GATHER(f32[9]{{...}}, k{0})\n", i, i % 3);
    if (i > 0) summed += fmt::format("s{0} = ADD(s{1}, i{0})\n", i, i - 1);
  }
  EXPECT_TRUE(domains_in(inputs + apart).ends_with("2..8 0..8 1..8"));
  const std::string shared = domains_in(inputs + summed + fmt::format("y = GATHER(f32[3]{{...}}, s{})", count - 1));
  EXPECT_TRUE(shared.starts_with("0..1 0..1 0..0") && shared.ends_with("0..0"));
}

TEST(InputDimensions, AgreeWithinAndBetweenModels) {
  const Dim n = Dim::symbol("n"), m = Dim::symbol("m");
  const std::vector<Shape> named{{n, m}, {m, n}};
  const std::vector<Shape> nameless{{Dim::unknown(), Dim::unknown()}, {Dim::unknown(), 3, Dim::unknown()}};
  EXPECT_EQ(DimBindings(named, named, {2, 5})(named[1]), (Ints{5, 2}));
  EXPECT_EQ(DimBindings(named, named, {2, 5})(n * m + 1), 11);
  EXPECT_EQ(DimBindings(named, {{n, m}, {9, n}}, {2, 5})(named[0]), (Ints{2, 9}));
  EXPECT_EQ(DimBindings(nameless, nameless, {2, 5})(nameless[1]), (Ints{2, 3, 5}));
}

TEST(InputGenerator, MasksNoRowWhole) {
  const Ints mask = InputGenerator(0, 0).draw(DType::I64, {50, 3, 1}, {InputDomain::Kind::Mask, {0, 1}}).to_ints();
  for (size_t row = 0; row < mask.size(); row += 3) {
    EXPECT_EQ(std::set(&mask[row], &mask[row] + 3), (std::set<int64_t>{0, 1}));
  }
}

TEST(InputGenerator, DependsOnTheSeedAndTheRunAlone) {
  const auto draw = [](int64_t seed, int64_t run) { return InputGenerator(seed, run).draw(DType::F32, {8}, {}); };
  EXPECT_TRUE(identical(draw(1, 0), draw(1, 0)));
  EXPECT_FALSE(identical(draw(1, 0), draw(2, 0)));
  EXPECT_FALSE(identical(draw(1, 0), draw(1, InputGenerator::kinds)));
}

}  // namespace
}  // namespace circlet

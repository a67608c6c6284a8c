#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "ir/build/op_builders.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "ir/verify.h"

namespace circlet {
namespace {

std::string output_type(std::string_view text) { return to_string(parse_model(text).main().outputs()[0].value->type); }

TEST(Dim, PolynomialsStayComparable) {
  const Dim n = Dim::symbol("n"), m = Dim::symbol("m");
  EXPECT_EQ((n + m) - m, n);
  EXPECT_EQ(n * m * 12 / (m * 4), n * 3);
  EXPECT_EQ((n + 1) * m / (n + 1), m);
  EXPECT_EQ(n / 2, n / 2);
  EXPECT_NE(n / 2 * 2, n);
  EXPECT_EQ(broadcast(broadcast(n, m), n), broadcast(m, n));
  EXPECT_EQ(Dim(-3) / 2, -2);
  EXPECT_THROW(n.value(), Unsupported);
  EXPECT_THROW(Dim(int64_t{1} << 62) * 4, Error);
}

TEST(Axes, APermutationMayBeAsLongAsAllChannels) {
  Ints perm = iota(0, 1 << 18);
  std::reverse(perm.begin(), perm.end());
  EXPECT_TRUE(is_permutation(perm));
  for (const int64_t wrong : {-1, 1, 1 << 18}) {
    perm.back() = wrong;
    EXPECT_FALSE(is_permutation(perm));
  }
}

TEST(Tensor, Float16RoundsToNearestEven) {
  const Tensor exact = parse_tensor("f32[7]{1.00048828125,1.00146484375,65504,65520,5.96046448e-8,1e-8,-0.1}");
  const std::vector<double> numpy{1, 1.001953125, 65504, INFINITY, 5.960464477539063e-8, 0, -0.0999755859375};
  EXPECT_EQ(exact.converted(DType::F16).to_doubles(), numpy);
  EXPECT_EQ(parse_tensor("bf16[2]{3.14159,-1e38}").to_doubles(),
            (std::vector<double>{3.140625, -9.969209968386869e37}));
}

TEST(Inference, FollowsShapeArithmetic) {
  EXPECT_EQ(output_type(R"(
    input x: f32[n,m,12]
    s = SHAPE(x)
    lead = STRIDED_SLICE(s, [0], [2], [1])
    wanted = CONCATENATION(lead, [-1,4])
    y = RESHAPE(x, wanted)
    output y)"),
            "f32[n,m,3,4]");
}

TEST(Inference, SlicesAsPythonDoes) {
  EXPECT_EQ(output_type("input x: f32[10,6]\n y = STRIDED_SLICE(x, [9,-100], [0,100], [-3,4])\n output y"), "f32[3,2]");
}

TEST(Inference, RejectsInvalidOperands) {
  for (const char* node : {"TRANSPOSE(x, [0,0])", "RESHAPE(x, [5,-1])", "ADD(x, f32[2]{...})", "ADD(x, 1)",
                           "MEAN(x, [2])", "STRIDED_SLICE(x, [0], [1], [0])", "SLICE(x, [1,0], [2,3])", "ABS(x, x)"}) {
    EXPECT_THROW(parse_model(fmt::format("input x: f32[2,3]\n y = {}", node)), Error) << node;
  }
}

TEST(Graph, ReplacingKeepsOutputNamesAndDropsWhatDied) {
  Model model = parse_model("input x: f32[2]\n a = NEG(x)\n y = NEG(a)\n z = ADD(y, y)\n output y\n output z");
  Graph& graph = model.main();
  graph.replace(graph.outputs()[0].value, graph.inputs()[0]);
  EXPECT_TRUE(graph.eliminate_dead_code());
  EXPECT_EQ(to_text(graph.clone()), "input x: f32[2]\nz = ADD(x, x): f32[2]\noutput x as y\noutput z\n");
  EXPECT_EQ(graph.outputs()[0].name, "y");
}

TEST(Graph, VerifierFindsACycle) {
  Model model = parse_model("input x: f32[2]\n a = NEG(x)\n y = NEG(a)\n output y");
  model.main().set_input(model.main().nodes()[0], 0, model.main().outputs()[0].value);
  EXPECT_THROW(verify(model), Error);
}

TEST(OpBuilders, ReshapeReadsDynamicDimensionsAtRunTime) {
  Model model = parse_model("input x: f32[n,m,6]");
  Builder builder(model.main(), nullptr);
  const Expr x = builder(model.main().inputs()[0]);
  const Expr rows = reshape(x, {x.dim(0) * x.dim(1), 6});
  EXPECT_EQ(model.main().nodes().size(), 1U);
  EXPECT_EQ(reshape_like(rows, x).shape(), x.shape());
}

}  // namespace
}  // namespace circlet

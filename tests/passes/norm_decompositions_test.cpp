// Generates normalizations in every combination of decompositions, and near misses of them.
#include <gtest/gtest.h>

#include "ir/build/op_builders.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "tests/passes/checks.h"
#include "tests/support/dice.h"

namespace circlet {
namespace {

enum class Miss : uint8_t { None, OtherAxes, DroppedDims, EpsilonVector, EpsilonInput, EpsilonOutside, Uncentred };

class NormWriter {
 public:
  NormWriter(uint32_t seed, Miss miss) : dice_(seed), miss_(miss), builder_(model_.graphs.emplace_back(), nullptr) {}

  Model write_norm() {
    const bool misses = miss_ != Miss::None;
    // Equal dimensions turn a wrong axis into a silent error.
    const int64_t rank = misses ? 2 + dice_.below(3) : 1 + dice_.below(5);
    const Expr input = builder_(model_.main().add_input("x", {DType::F32, Ints(rank, 4)}));
    const Expr x = dice_.one_of<Expr>({input, input, input * 3.0, input + tanh(input), input * sigmoid(input)});
    is_grouped_ = !misses && rank > 2 && dice_.one_in(4);
    is_centred_ = misses || is_grouped_ || !dice_.one_in(3);
    axes_ = dice_.shuffled(iota(0, rank));
    axes_.resize(misses ? 1 : 1 + dice_.below(rank));
    if (miss_ == Miss::DroppedDims) axes_ = {rank - 1};
    if (is_grouped_) axes_ = {2};

    Expr y = is_grouped_ ? reshape_like(normalized(reshape(x, {4, 2, -1}), {}), x) : normalized(x, parameter(x));
    if (is_grouped_) y = affine(y, parameter(x), {});
    if (const Expr shift = parameter(x)) y = either_way(Op::Add, y, shift);
    model_.main().add_output("y", y.value());
    if (dice_.one_in(4)) model_.main().add_output("inner", tanh(dice_.one_of(inner_values_)).value());
    model_.main().eliminate_dead_code();
    return model_.clone();
  }

  bool is_centred() const { return is_centred_; }
  bool is_grouped() const { return is_grouped_; }

 private:
  Expr either_way(Op op, const Term& a, const Term& b) { return dice_.one_in(2) ? apply(op, a, b) : apply(op, b, a); }
  Expr perhaps_cast(Expr x) { return dice_.one_in(6) ? apply(Op::Cast, x) : x; }

  /// Along the normalized axes, along another one, wider than x, as (1 + w), or none.
  Expr parameter(Expr x) {
    if (dice_.one_in(4)) return {};
    Shape shape =
        Shape(Ints(x.rank(), 1)).with(is_grouped_ || dice_.one_in(4) ? Ints{dice_.below(x.rank())} : axes_, 4);
    if (dice_.one_in(8) && x.rank() < 5) shape.insert(shape.begin(), 2);
    const Expr w = dice_.one_in(5)
                       ? builder_(model_.main().add_input(fmt::format("w{}", dice_.seed()), {DType::F32, shape}))
                       : builder_.constant(random_tensor(DType::F32, shape.extents(), dice_.seed()));
    return dice_.one_in(4) ? 1.0 + w : w;
  }

  Expr reduced(Op op, Expr x, Ints axes, bool keep_dims) {
    for (int64_t& axis : axes) axis -= dice_.one_in(2) ? x.rank() : 0;
    return builder_.add(op, {x, builder_.ints(axes)}, {attr::keep_dims(keep_dims)});
  }

  Expr average(Expr x, const Ints& axes) {
    if (miss_ == Miss::DroppedDims) return reduced(Op::Mean, x, axes, false);
    const auto count = static_cast<double>(gathered(x.shape(), axes).elements().value());
    const bool is_image = x.rank() == 4 && resolve_axes(axes, 4) == Ints{2, 3};
    switch (dice_.below(6)) {
      case 0: return reduced(Op::Sum, x, axes, true) / count;
      case 1: return either_way(Op::Mul, reduced(Op::Sum, x, axes, true), 1 / count);
      case 2: return reshape(reduced(Op::Mean, x, axes, false), x.shape().with(axes, 1));
      case 3:
        for (const int64_t axis : axes) x = mean(x, {axis});
        return x;
      default:
        if (!is_image) return reduced(Op::Mean, x, axes, true);
        return transpose(apply(Op::AveragePool2D, transpose(x, {0, 2, 3, 1}),
                               {attr::padding(Padding::Valid), attr::stride_h(1), attr::stride_w(1),
                                attr::filter_height(4), attr::filter_width(4)}),
                         {0, 3, 1, 2});
    }
  }

  Expr squared(Expr x) { return dice_.one_of<Expr>({x * x, pow(x, 2.0), square(x)}); }
  Expr deviation(Expr x, Expr centre) { return dice_.one_in(4) ? either_way(Op::Add, x, -centre) : x - centre; }

  Expr variance(Expr x, Expr centre, Expr d) {
    const Ints axes = miss_ == Miss::OtherAxes ? Ints{(axes_[0] + 1) % x.rank()} : axes_;
    switch (is_centred_ ? dice_.below(miss_ == Miss::OtherAxes ? 3 : 5) : 0) {
      case 0: return average(squared(perhaps_cast(d)), axes);
      case 1: return average(squared(deviation(x, centre)), axes);
      case 2: return average(either_way(Op::SquaredDifference, x, centre), axes);
      case 3: return average(squared(x), axes) - squared(centre);
      default: return maximum(average(squared(x), axes) - squared(centre), 0.0);
    }
  }

  Expr epsilon() {
    if (miss_ == Miss::EpsilonInput) return abs(builder_(model_.main().add_input("epsilon", {})));
    if (miss_ == Miss::EpsilonVector) return builder_.constant(parse_tensor("f32[4]{1e-6,1e-5,1e-4,1e-3}"));
    return builder_.filled(dice_.one_in(3) ? Ints{1} : Ints{}, dice_.one_of<double>({1e-5, 1e-6, 1e-12}));
  }

  Expr normalized(Expr x, Expr scale) {
    const Expr centre = is_centred_ ? average(x, axes_) : Expr();
    const Expr d = is_centred_ ? deviation(x, centre) : x;
    const Expr v = variance(x, centre, d);
    const Expr numerator = miss_ == Miss::Uncentred ? x : d;
    inner_values_ = {d, v};
    if (miss_ == Miss::EpsilonOutside) return affine(d / (sqrt(v) + 1e-5), scale, {});
    const Expr e = perhaps_cast(either_way(Op::Add, v, epsilon()));
    const Expr root = dice_.one_in(3) ? pow(e, 0.5) : sqrt(e);
    const Expr inverse = dice_.one_of<Expr>({1.0 / root, rsqrt(e), pow(e, -0.5), sqrt(1.0 / e), pow(root, -1.0)});
    inner_values_.push_back(inverse);
    const Expr k = scale ? either_way(Op::Mul, inverse, scale) : inverse;
    switch (dice_.below(is_centred_ && miss_ != Miss::Uncentred ? 6 : 4)) {
      case 0: return affine(numerator / root, scale, {});
      case 1: return affine(either_way(Op::Mul, numerator, inverse), scale, {});
      case 2: return affine(numerator, scale, {}) / root;
      case 3: return either_way(Op::Mul, numerator, k);
      case 4: return x * k - either_way(Op::Mul, centre, k);
      default: return either_way(Op::Add, x * k, (is_grouped_ ? 0.0 : 0.25) - centre * k);
    }
  }

  Dice dice_;
  Miss miss_;
  Model model_;
  Builder builder_;
  Ints axes_;
  bool is_centred_ = true, is_grouped_ = false;
  std::vector<Expr> inner_values_;
};

const std::vector<std::string> lowering_flags{"--O1",
                                              "--target npu",
                                              "--target onert",
                                              "--keep_norms",
                                              "--decompose_norms",
                                              "--O1 --ln_to_rmsnorm",
                                              "--O1 --ln_to_instnorm",
                                              "--O1 --ln_to_batched_instnorm"};

std::vector<std::string> remarks_of(const Remarks& remarks, Remark::Kind kind) {
  std::vector<std::string> texts;
  for (const Remark& remark : remarks) {
    if (remark.kind == kind) texts.push_back(remark.text);
  }
  return texts;
}

TEST(NormDecompositions, AreRecognizedAndKeepTheirValuesUnderEachLowering) {
  for (uint32_t seed = 0; seed < 400; ++seed) {
    NormWriter writer(seed, Miss::None);
    const Model source = writer.write_norm();
    const std::string& flags = lowering_flags[seed % lowering_flags.size()];
    SCOPED_TRACE(fmt::format("seed {} with {}:\n{}", seed, flags, to_text(source.main())));
    Model model = source.clone();
    const std::vector<std::string> found = remarks_of(optimize(model, options_from(flags)), Remark::Kind::NormLowered);
    ASSERT_EQ(found.size(), 1U);
    ASSERT_EQ(found[0].starts_with("RMSNorm"), !writer.is_centred()) << found[0];
    ASSERT_EQ(found[0].starts_with("GroupNorm"), writer.is_grouped()) << found[0];
    ASSERT_TRUE(same_values(source, model));
    if (flags == "--target npu") {
      ASSERT_EQ(count_of(model, writer.is_centred() ? Op::InstanceNorm : Op::RmsNorm), 1);
    }
  }
}

TEST(NormDecompositions, NearMissesKeepTheirValuesAndAreDeclinedWithAReason) {
  for (uint32_t seed = 0; seed < 180; ++seed) {
    const Model source = NormWriter(seed, static_cast<Miss>(1 + seed % 6)).write_norm();
    SCOPED_TRACE(fmt::format("seed {}:\n{}", seed, to_text(source.main())));
    Model model = source.clone();
    const Remarks remarks = optimize(model, options_from("--fuse_layernorm"));
    ASSERT_EQ(count_of(model, Op::LayerNorm), 0);
    ASSERT_FALSE(remarks_of(remarks, Remark::Kind::Declined).empty());
    model = source.clone();
    optimize(model, options_from(lowering_flags[seed / 6 % lowering_flags.size()]));
    ASSERT_TRUE(same_values(source, model));
  }
}

}  // namespace
}  // namespace circlet

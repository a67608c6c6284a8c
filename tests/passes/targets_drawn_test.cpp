// Draws nodes of many operators, types and ranks. Each must become legal for each target and keep its values.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "interpreter/interpreter.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "passes/legalize/legalize.h"
#include "passes/legalize/patterns.h"
#include "target/legality.h"
#include "target/target_file.h"
#include "tests/passes/checks.h"

namespace circlet {
namespace {

/// Builds the operands of one node, and a value for each input.
class NodeDraw {
 public:
  NodeDraw(uint32_t seed, DType dtype) : dtype(dtype), random_(seed) { model.graphs.emplace_back(); }

  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  bool coin() { return between(0, 1) == 1; }
  Ints list(int64_t length, int64_t low, int64_t high) {
    Ints values(length);
    for (int64_t& value : values) value = between(low, high);
    return values;
  }
  Ints shape(int64_t min_rank = 0) {
    Ints extents = list(between(min_rank, 7), 1, 4);
    for (int64_t& size : extents) size = size == 4 ? 2 : size;
    return extents;
  }
  /// One that broadcasts to `extents`.
  Ints within(Ints extents) {
    for (int64_t& size : extents) size = coin() ? size : 1;
    if (!extents.empty() && between(0, 3) == 0) extents.erase(extents.begin());
    return extents;
  }
  Ints some_axes(int64_t rank) {
    Ints axes = iota(0, rank);
    std::erase_if(axes, [&](int64_t) { return coin(); });
    return axes;
  }
  int64_t axis(Expr x) { return between(0, x.rank() - 1); }

  Expr input(const Tensor& value) {
    inputs.push_back(value);
    return builder()(model.main().add_input(fmt::format("x{}", inputs.size()), value.type()));
  }
  /// Integers are small or of any size, and never 0 or -1, so that they can divide.
  Expr data(const Ints& extents) {
    if (is_float(dtype) || dtype == DType::Bool) return input(random_tensor(dtype, extents, random_()));
    Ints values(product(extents));
    for (int64_t& value : values) {
      value = static_cast<int64_t>(random_()) >> between(0, 63);
      if (static_cast<int8_t>(value) == 0 || static_cast<int8_t>(value) == -1) value = 3;
    }
    return input(Tensor::of(extents, values).converted(dtype));
  }
  Expr condition(const Ints& extents) { return input(random_tensor(DType::Bool, extents, random_())); }
  /// Constant or not. Along the last axis, each is below its entry of `sizes`.
  Expr indices(const Ints& extents, const Ints& sizes) {
    Ints values(product(extents));
    for (size_t i = 0; i < values.size(); ++i) values[i] = between(0, sizes[i % sizes.size()] - 1);
    const Tensor tensor = Tensor::of(extents, values).converted(index_type());
    return coin() ? input(tensor) : builder().constant(tensor);
  }
  DType index_type() { return coin() ? DType::I32 : DType::I64; }
  Expr ints(const Ints& values) { return builder().ints(values, index_type()); }
  Builder& builder() { return builder_ ? *builder_ : builder_.emplace(model.main(), nullptr); }

  DType dtype;
  Model model;
  std::vector<Tensor> inputs;

 private:
  std::mt19937_64 random_;
  std::optional<Builder> builder_;
};

struct Operands {
  std::vector<Expr> inputs;
  Attributes attributes = {};
};

Operands draw_elementwise(NodeDraw& d, Op op) {
  const Ints shape = d.shape();
  if (op == Op::SelectV2) return {{d.condition(d.within(shape)), d.data(d.within(shape)), d.data(d.within(shape))}};
  if (op == Op::Select) return {{d.condition(shape), d.data(shape), d.data(shape)}};
  if (info(op).operands.max_operands() == 1) return {{d.data(shape)}};
  const bool activates = has(op, Trait::Activates) && d.dtype == DType::F32;
  return {{d.data(d.within(shape)), d.data(d.within(shape))},
          {attr::activation(static_cast<Activation>(activates ? d.between(0, 4) : 0))}};
}

Operands draw_along_axes(NodeDraw& d, Op op) {
  const Expr x = d.data(d.shape(1));
  const int64_t axis = d.axis(x), size = x.dim(axis).value();
  const Expr along = d.builder().scalar(static_cast<double>(axis), DType::I32);
  switch (op) {
    case Op::ArgMax:
    case Op::ArgMin: return {{x, along}, {attr::index_type(d.index_type())}};
    case Op::Cumsum: return {{x, along}, {attr::exclusive(d.coin()), attr::reverse(d.coin())}};
    case Op::TopK: return {{x, d.builder().scalar(1, DType::I32)}};
    case Op::Softmax: return {{x}, {attr::beta(1)}};
    case Op::LogSoftmax: return {{x}};
    case Op::Split: return {{along, x}, {attr::num_splits(size)}};
    case Op::SplitV:
      return {{x, d.ints(size > 1 ? Ints{1, -1} : Ints{1}), along}, {attr::num_splits(std::min<int64_t>(size, 2))}};
    case Op::Concatenation: return {{x, d.data(x.shape().with({axis}, 3).extents())}, {attr::axis(axis)}};
    case Op::Pack: return {{x, d.data(x.shape().extents())}, {attr::axis(axis), attr::values_count(2)}};
    case Op::Gather:
      return {{x, d.indices(d.list(d.between(0, 3), 1, 2), {size})}, {attr::axis(axis - d.coin() * x.rank())}};
    case Op::Reverse: return {{x, d.ints(d.some_axes(x.rank()))}};
    default: return {{x, d.ints(d.some_axes(x.rank()))}, {attr::keep_dims(d.coin())}};
  }
}

Operands draw_movement(NodeDraw& d, Op op) {
  const Ints shape = d.shape(1);
  const int64_t rank = std::ssize(shape);
  Ints begins, sizes, pads;
  for (const int64_t size : shape) {
    begins.push_back(d.coin() ? 0 : d.between(0, size - 1));
    sizes.push_back(d.coin() ? -1 : d.between(1, size - begins.back()));
    pads = concatenated(pads, d.coin() ? Ints{0, 0} : d.list(2, 0, size - 1));
  }
  const Ints addressed(shape.begin(), shape.begin() + d.between(1, rank));
  const Ints rows{2, 2, std::ssize(addressed)};
  switch (op) {
    case Op::Transpose: {
      Ints perm = iota(0, rank);
      for (int64_t i = 1; i < rank; ++i) std::swap(perm[i], perm[d.between(0, i)]);
      return {{d.data(shape), d.ints(perm)}};
    }
    case Op::Slice: return {{d.data(shape), d.ints(begins), d.ints(sizes)}};
    case Op::StridedSlice: {
      Ints steps = d.list(rank, -2, 4);
      for (int64_t& step : steps) step = step == 0 || step > 2 ? 1 : step;
      const int64_t shrunk = d.between(0, rank - 1);
      steps[shrunk] = 1;
      return {{d.data(shape), d.ints(begins), d.ints(begins), d.ints(steps)},
              {attr::begin_mask(d.between(0, (1 << rank) - 1)), attr::end_mask((1 << rank) - 1),
               attr::shrink_axis_mask(int64_t{d.coin()} << shrunk)}};
    }
    case Op::BroadcastTo: return {{d.data(d.within(shape)), d.ints(shape)}};
    case Op::Tile: return {{d.data(shape), d.ints(d.list(rank, 1, 2))}};
    case Op::Fill: return {{d.ints(shape), d.data({})}};
    case Op::GatherNd: return {{d.data(shape), d.indices(rows, addressed)}};
    case Op::ScatterNd:
      return {{d.indices(rows, addressed), d.data(concatenated(Ints{2, 2}, gathered(shape, iota(rows[2], rank)))),
               d.ints(shape)}};
    case Op::PadV2: return {{d.data(shape), pad_table(d.builder(), pads), d.data({})}};
    case Op::Pad: return {{d.data(shape), pad_table(d.builder(), pads)}};
    default:
      return {{d.data(shape), pad_table(d.builder(), pads)}, {attr::mirror_mode(static_cast<MirrorMode>(d.coin()))}};
  }
}

Operands draw_layer(NodeDraw& d, Op op) {
  const Ints batch = d.list(d.between(0, 4), 1, 2), image = {d.between(1, 2), d.between(1, 5), d.between(1, 5), 2};
  switch (op) {
    case Op::FullyConnected:
      return {{d.data(concatenated(batch, {3})), d.data({2, 3}), d.coin() ? d.data({2}) : Expr()},
              {attr::keep_num_dims(d.coin())}};
    case Op::BatchMatMul: {
      const Ints lhs = concatenated(d.within(batch), {3, 3});
      return {{d.coin() ? d.data(lhs) : d.builder().constant(random_tensor(d.dtype, lhs, 1)),
               d.data(concatenated(d.within(batch), {3, 3}))},
              {attr::adjoint_lhs(d.coin()), attr::adjoint_rhs(d.coin())}};
    }
    case Op::DepthToSpace: return {{d.data({image[0], image[1], image[2], 8})}, {attr::block_size(2)}};
    case Op::SpaceToDepth: return {{d.data({image[0], 3 * image[1], 3 * image[2], 2})}, {attr::block_size(3)}};
    case Op::ResizeNearest: {
      const int64_t mode = d.between(0, 2);
      return {{d.data(image), d.ints(d.list(2, 1, 9))},
              {attr::align_corners(mode == 1), attr::half_pixel_centers(mode == 2)}};
    }
    default: {
      const Ints kernel = d.list(2, 1, 4), strides = d.list(2, 1, 3);
      const Ints result{image[0], kernel[0] + d.between(0, 6), kernel[1] + d.between(0, 6), 3};
      const Padding padding = d.coin() ? Padding::Same : Padding::Valid;
      const auto placements = [&](int i) {
        return ceil_div(result[i + 1] - (padding == Padding::Valid ? kernel[i] - 1 : 0), strides[i]).value();
      };
      const Ints filter{3, kernel[0], kernel[1], 2};
      return {{d.ints(result), d.coin() ? d.data(filter) : d.builder().constant(random_tensor(d.dtype, filter, 1)),
               d.data({image[0], placements(0), placements(1), 2}), d.coin() ? d.data({3}) : Expr()},
              {attr::padding(padding), attr::stride_h(strides[0]), attr::stride_w(strides[1])}};
    }
  }
}

struct DrawnOp {
  Op op;
  Operands (*draw)(NodeDraw&, Op);
  std::vector<DType> dtypes;
};

std::vector<DrawnOp> drawn_ops() {
  using enum Op;
  using enum DType;
  const std::vector floats{F32}, bools{Bool}, numbers{F32, I32, I64, U8, I16, U32}, all = concatenated(numbers, bools);
  std::vector<DrawnOp> drawn;
  const auto add = [&](auto draw, const std::vector<DType>& dtypes, std::initializer_list<Op> ops) {
    for (const Op op : ops) drawn.push_back({op, draw, dtypes});
  };
  add(draw_elementwise, floats, {Ceil, Erf, Exp, HardSwish, Relu0To1, ReluN1To1, Prelu});
  add(draw_elementwise, numbers,
      {Abs, Neg, Relu, Relu6, Sign, Square, Add, Sub, Mul, Div, FloorDiv, FloorMod, Maximum, Minimum, SquaredDifference,
       Less, GreaterEqual});
  add(draw_elementwise, bools, {LogicalAnd, LogicalNot});
  add(draw_elementwise, all, {Equal, Select, SelectV2});
  add(draw_along_axes, floats, {Mean, Softmax, LogSoftmax});
  add(draw_along_axes, {F32, I32, U8}, {TopK});
  add(draw_along_axes, bools, {ReduceAny});
  add(draw_along_axes, numbers, {Sum, ReduceProd, Cumsum, ArgMax, ArgMin});
  add(draw_along_axes, all, {ReduceMax, ReduceMin, Split, SplitV, Concatenation, Pack, Gather, Reverse});
  add(draw_movement, all, {Transpose, Slice, StridedSlice, BroadcastTo, Tile, Fill, GatherNd, Pad, PadV2, MirrorPad});
  add(draw_movement, numbers, {ScatterNd});
  add(draw_layer, {F32, I32, I64}, {FullyConnected, BatchMatMul});
  add(draw_layer, all, {DepthToSpace, SpaceToDepth, ResizeNearest});
  add(draw_layer, floats, {TransposeConv});
  return drawn;
}

/// Integers bit for bit, which doubles could not tell.
void expect_same_results(const NodeDraw& d, const Model& after) {
  const std::vector<Tensor> expected = Interpreter(d.model, {Mode::Reference}).run(d.inputs);
  const std::vector<Tensor> actual = Interpreter(after, {Mode::Reference}).run(d.inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    ASSERT_EQ(to_string(actual[i].type()), to_string(expected[i].type()));
    if (!is_float(expected[i].dtype())) {
      ASSERT_EQ(actual[i].to_ints(), expected[i].to_ints()) << to_text(after.main());
      continue;
    }
    const std::vector<double> a = actual[i].to_doubles(), b = expected[i].to_doubles();
    for (size_t k = 0; k < a.size(); ++k) ASSERT_NEAR(a[k], b[k], 1e-5 * (1 + std::abs(b[k]))) << to_text(after.main());
  }
}

struct Legalizer {
  explicit Legalizer(const std::string& name) : target(*load_target(name)) {}
  Stage stage(bool optimizes) const {
    return {{{"cast_before_moving", pattern_pass({cast_before_moving(target)})},
             {"legalize", pattern_pass(legalization_rules(target, optimizes))}}};
  }
  Target target;
  Stage bare = stage(false), optimizing = stage(true);
};

/// Nothing can change the type or the rank of a port. If the target refuses that, such a type may stay in any node, and
/// such a rank in the CAST and the RESHAPE beside the port.
bool follows_from_a_port(const Target& target, const Graph& graph, const Node& node) {
  std::vector<const Value*> ports = graph.inputs();
  for (const Output& output : graph.outputs()) ports.push_back(output.value);
  const bool converts = node.op == Op::Cast || node.op == Op::Reshape;
  return std::ranges::any_of(ports, [&](const Value* port) {
    const int64_t rank = port->type.shape.rank();
    return std::ranges::any_of(concatenated(node.inputs, node.outputs), [&](const Value* x) {
      return x && ((!target.port_types.has(port->type) && x->type.dtype == port->type.dtype) ||
                   (converts && rank > target.max_port_rank && x->type.shape.rank() == rank));
    });
  });
}

std::vector<std::string> avoidable_violations(const Target& target, const Graph& graph) {
  const bool lacks_some_arithmetic = target.name.starts_with("ethos") || target.name == "tflite-micro";
  std::vector<std::string> lines;
  for (const Node* node : graph.nodes()) {
    const std::optional<Violation> found = find_violation(target, *node);
    if (!found) continue;
    // It must refuse such a model, whose ranks and forms then do not matter.
    const bool lacks_kernel = found->kind == Violation::Kind::Operator || found->kind == Violation::Kind::Type ||
                              constraint_named("no_uint8_casts").what == found->what;
    if (lacks_some_arithmetic && lacks_kernel) return {};
    if (!follows_from_a_port(target, graph, *node))
      lines.push_back(fmt::format("{}: {}", describe(*node), found->what));
  }
  return lines;
}

class DrawnNodes : public testing::TestWithParam<DrawnOp> {};

TEST_P(DrawnNodes, BecomeLegalAndKeepTheirValues) {
  static const std::array legalizers{Legalizer("one"),      Legalizer("onert"),        Legalizer("npu"),
                                     Legalizer("litert"),   Legalizer("tflite-micro"), Legalizer("ethos-u55"),
                                     Legalizer("ethos-u85")};
  const auto& [op, draw, dtypes] = GetParam();
  for (uint32_t seed = 0; seed < 8; ++seed) {
    NodeDraw d(seed + 1000 * static_cast<uint32_t>(op), dtypes[seed % dtypes.size()]);
    const Operands operands = draw(d, op);
    for (const Expr& result : d.builder().add_many(op, operands.inputs, operands.attributes)) {
      d.model.main().add_output(fmt::format("y{}", d.model.main().outputs().size()), result.value());
    }
    for (const Legalizer& legalizer : legalizers) {
      const Target& target = legalizer.target;
      const bool optimizes = d.coin();
      SCOPED_TRACE(fmt::format("for {}, optimizing: {}\n{}", target.name, optimizes, to_text(d.model.main())));
      Model after = d.model.clone();
      run_stage(optimizes ? legalizer.optimizing : legalizer.bare, after);
      EXPECT_EQ(avoidable_violations(target, after.main()), std::vector<std::string>()) << to_text(after.main());
      expect_same_results(d, after);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, DrawnNodes, testing::ValuesIn(drawn_ops()),
                         [](const auto& instance) { return to_string(instance.param.op); });

}  // namespace
}  // namespace circlet

// The operators that draw random numbers.
#include <bit>

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/lowering.h"
#include "frontend/onnx/scope.h"

namespace circlet::from_onnx {
namespace {

/// For --random_inputs. The caller cannot know a size that the model computes, so the input may be longer there.
Expr noise_input(Call& call, const Shape& shape, Expr like) {
  Graph& graph = call.import().graph;
  const auto is_given = [&](const Dim& dim) {
    return dim.is_static() || std::ranges::any_of(graph.inputs(), [&](const Value* input) {
             return std::ranges::count(input->type.shape, dim) > 0;
           });
  };
  require<Unsupported>(call.is_in_main_graph(), "--random_inputs cannot feed a branch, a loop or a function");
  Shape room = shape;
  for (int64_t axis = 0; axis < shape.rank(); ++axis) {
    if (!is_given(shape[axis]))
      room[axis] = Dim::symbol(fmt::format("noise{}_axis{}", call.import().random_nodes, axis));
  }
  const Expr input =
      call.builder()(graph.add_input(fmt::format("noise{}", call.import().random_nodes), {DType::F32, room}));
  call.import().options.notify(fmt::format("input {} {} takes the place of node {}", quote(input.value()->name),
                                           input.type(), quote(call.name())));
  Expr noise = input;
  for (int64_t axis = 0; axis < shape.rank(); ++axis) {
    if (room[axis] != shape[axis]) noise = part_of(noise, axis, call.builder().ints({0}), dim_of(like, axis));
  }
  return noise;
}

/// Standard normal numbers, or uniform ones from 0 to 1, in the shape of the input or else of the attribute.
Expr noise(Call& call, Op op) {
  const Expr like = call.optional_input(0);
  const Shape shape = like ? like.shape() : Shape(call.get<Ints>("shape"));
  const std::optional<float> seed = call.find<float>("seed");
  Import& import = call.import();
  // Two nodes with equal seeds would draw equal numbers.
  const Attributes seeds{attr::seed(std::bit_cast<int32_t>(seed.value_or(0))),
                         attr::seed2(seed ? 1 : -1 - import.random_nodes)};
  const Expr y =
      import.options.random_inputs
          ? noise_input(call, shape, like)
          : call.builder().add(op, {sizes_of(call.builder(), shape, like ? std::vector{like} : std::vector<Expr>())},
                               seeds);
  ++import.random_nodes;
  return y;
}

Expr lower_random_normal(Call& call) {
  call.ignore({"dtype"});
  return noise(call, Op::RandomNormal) * call.number("scale", 1) + call.number("mean", 0);
}

Expr lower_random_uniform(Call& call) {
  call.ignore({"dtype"});
  const float low = call.number("low", 0);
  return noise(call, Op::RandomUniform) * (call.number("high", 1) - low) + low;
}

Expr lower_bernoulli(Call& call) {
  const Expr chances = call.input(0);
  return cast(noise(call, Op::RandomUniform) < chances,
              dtype_numbered(call.integer("dtype", number_of(chances.dtype()))));
}

}  // namespace

Lowerings random_lowerings() {
  constexpr std::string_view limits = "With --random_inputs, not inside a branch, a loop or a function.";
  return {
      {"Bernoulli", lower_bernoulli, limits},
      {"RandomNormal", lower_random_normal, limits},
      {"RandomNormalLike", lower_random_normal, limits},
      {"RandomUniform", lower_random_uniform, limits},
      {"RandomUniformLike", lower_random_uniform, limits},
  };
}

}  // namespace circlet::from_onnx

#include "interpreter/interpreter.h"

#include <gtest/gtest.h>

#include <set>

#include "ir/text/parser.h"
#include "tests/support/close.h"

namespace circlet {
namespace {

std::vector<Tensor> parse_tensors(const std::vector<std::string>& texts) {
  std::vector<Tensor> tensors;
  for (const std::string& text : texts) tensors.push_back(parse_tensor(text));
  return tensors;
}

void expect_run(const Model& model, const std::vector<std::string>& inputs, const std::string& first_output) {
  for (const Mode mode : {Mode::Reference, Mode::Reference64, Mode::Fast}) {
    EXPECT_TRUE(is_close(Interpreter(model, {mode}).run(parse_tensors(inputs))[0], parse_tensor(first_output), 0));
  }
}

std::string failure_of_run(const Model& model, const std::vector<std::string>& inputs) {
  try {
    Interpreter(model).run(parse_tensors(inputs));
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

TEST(Interpreter, InputsBindDynamicDimensions) {
  const Model model = parse_model(R"(
      input x: f32[n,2]
      y = FULLY_CONNECTED(x, f32[1,2]{1,10})
      size = SHAPE(y)
      turned = REVERSE_V2(size, [0])
      z = RESHAPE(y, turned)
      output z)");
  expect_run(model, {"f32[3,2]{1,2,3,4,5,6}"}, "f32[1,3]{21,43,65}");
  expect_run(model, {"f32[0,2]{}"}, "f32[1,0]{}");
}

TEST(Interpreter, ChecksItsInputs) {
  const Model model = parse_model("input a: f32[n]\n input b: f32[n]\n y = ADD(a, b)\n output y");
  EXPECT_EQ(failure_of_run(model, {"f32[1]{1}"}), "the model takes 2 inputs, not 1");
  EXPECT_EQ(failure_of_run(model, {"f32[1]{1}", "[1]"}), "input \"b\" must be f32[n], but is i32[1]");
  EXPECT_EQ(failure_of_run(model, {"f32[1]{1}", "f32[2]{1,2}"}),
            "input \"b\" has the dimension 2 for \"n\", which is 1 elsewhere");
}

TEST(Interpreter, ChecksBoundsAndDimensionsAtRunTime) {
  const Model slice = parse_model("input at: i32[1]\n y = SLICE([5,6,7], at, [2])\n output y");
  expect_run(slice, {"[1]"}, "[6,7]");
  EXPECT_EQ(failure_of_run(slice, {"[2]"}), "node \"y\" (SLICE): the slice [2], [2] lies outside [3]");
  const Model fill = parse_model("input size: i32[1]\n y = FILL(size, 1.0): f32[2]\n output y");
  EXPECT_EQ(failure_of_run(fill, {"[3]"}), "node \"y\" (FILL): its result is f32[3], but is declared as f32[2]");
}

TEST(Interpreter, RefusesAnOpaqueNodeByName) {
  EXPECT_EQ(failure_of_run(parse_model("y = OPAQUE(): f32[1]\n output y"), {}),
            "node \"y\" (OPAQUE): the interpreter has no kernel for this operator");
}

TEST(Interpreter, IfRunsOneBranch) {
  const Model model = parse_model(R"(
      input c: bool[]
      y = IF(c, 3.0, then_subgraph_index=1, else_subgraph_index=2): f32[]
      output y
    graph
      input x: f32[]
      y = SQUARE(x)
      output y
    graph
      input x: f32[]
      output x)");
  expect_run(model, {"bool[]{1}"}, "9.0");
  expect_run(model, {"bool[]{0}"}, "3.0");
}

TEST(Interpreter, WhileMayGrowItsState) {
  const Model model = parse_model(R"(
      input count: i32[]
      list, left = WHILE([9], count, cond_subgraph_index=1, body_subgraph_index=2): i32[n], i32[]
      output list
    graph
      input list: i32[n]
      input left: i32[]
      more = GREATER(left, 0)
      output more
    graph
      input list: i32[n]
      input left: i32[]
      item = RESHAPE(left, [1])
      longer = CONCATENATION(list, item)
      fewer = SUB(left, 1)
      output longer
      output fewer)");
  expect_run(model, {"3"}, "[9,3,2,1]");
  expect_run(model, {"0"}, "[9]");
}

TEST(Interpreter, Float64KeepsWhatFloat32RoundsAway) {
  const Model model = parse_model("input i: i32[]\n x = CAST(i)\n y = ADD(x, 1e9)\n z = SUB(y, 1e9)\n output z");
  EXPECT_EQ(Interpreter(model, {Mode::Reference}).run({parse_tensor("1")})[0].to_doubles()[0], 0);
  EXPECT_EQ(Interpreter(model, {Mode::Reference64}).run({parse_tensor("1")})[0].to_doubles()[0], 1);
}

TEST(Interpreter, ResultsStayValidWhileHeldAndAreThenReused) {
  const Model model = parse_model("input x: f32[2]\n a = NEG(x)\n b = SQUARE(a)\n y = RESHAPE(b, [1,2])\n output y");
  std::optional<Interpreter> interpreter(model);
  const Tensor held = interpreter->run({parse_tensor("f32[2]{2,3}")})[0];
  std::set<const std::byte*> places;
  std::vector<Tensor> crowd;  // Takes any memory that went back to the heap.
  for (int i = 0; i < 10; ++i) {
    crowd.emplace_back(DType::F32, Ints{2});
    const Tensor result = interpreter->run({parse_tensor("f32[2]{4,5}")})[0];
    places.insert(result.bytes().data());
  }
  EXPECT_LE(places.size(), 2);
  interpreter.reset();
  EXPECT_TRUE(identical(held, parse_tensor("f32[1,2]{4,9}")));
}

TEST(Interpreter, AnObserverSeesEachNodeAndReshapeCopiesNothing) {
  const Model model = parse_model("a = NEG([1,2])\n y = RESHAPE(a, [1,2])\n output y");
  std::vector<const std::byte*> places;
  Interpreter(model).run(
      {}, [&](const Node&, const std::vector<Tensor>& results) { places.push_back(results[0].bytes().data()); });
  ASSERT_EQ(places.size(), 2);
  EXPECT_EQ(places[0], places[1]);
}

}  // namespace
}  // namespace circlet

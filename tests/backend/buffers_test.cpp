#include <gtest/gtest.h>

#include "backend/write.h"
#include "frontend/read.h"
#include "ir/text/parser.h"
#include "schema/conventions.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

/// A chain of ADDs, each with a constant that counts how often it is loaded.
class Buffers : public testing::Test {
 protected:
  static constexpr int64_t elements = 1 << 14, bytes = 4 * elements;

  /// Constants of opposite signs differ only in their last element, which no sample holds.
  Model adding(const std::vector<float>& last_elements) {
    std::string text = fmt::format("input x0: f32[{}]\n", elements);
    for (size_t i = 0; i < last_elements.size(); ++i) text += fmt::format("x{} = ADD(x{}, 0.0)\n", i + 1, i);
    Model model = parse_model(text + fmt::format("output x{}", last_elements.size()));
    for (size_t i = 0; i < last_elements.size(); ++i) {
      std::vector<float> values(elements, std::abs(last_elements[i]));
      values.back() = last_elements[i];
      const auto make = [this, values] {
        ++loads;
        return Tensor::of({elements}, values);
      };
      Graph& graph = model.main();
      graph.set_input(graph.nodes()[i], 1, graph.add_constant("w", Constant(DType::F32, {elements}, make, 1)));
    }
    return model;
  }

  int loads = 0;
  TemporaryFolder folder;
  const std::string path = folder / "out.circle";
};

TEST_F(Buffers, DistinctConstantsAreComputedOnce) {
  write_circle(adding({1, 2, 3}), path);
  EXPECT_EQ(loads, 3);
}

TEST_F(Buffers, EqualConstantsAreStoredOnce) {
  const std::vector<float> last_elements{1, -1, 2, 1, -1};
  const Model model = adding(last_elements);
  write_circle(model, path);
  EXPECT_EQ(std::ssize(file_bytes(path)) / bytes, 3);
  EXPECT_EQ(circle_in_memory(model).bytes().size(), file_bytes(path).size());
  const Model read = read_circle(path);
  for (size_t i = 0; i < last_elements.size(); ++i)
    EXPECT_EQ(read.main().nodes()[i]->inputs[1]->constant->load().to_doubles().back(), last_elements[i]);
}

TEST_F(Buffers, TinyConstantsStayInsideTheFlatBufferOfALargeFile) {
  const Model model = parse_model("input x: f32[64]\ny = SELECT_V2(bool[]{1}, x, f32[64]{...})\noutput y");
  write_circle(model, path, {}, 0);
  const std::string file = file_bytes(path);
  const auto& buffers = *circle::GetModel(file.data())->buffers();
  EXPECT_EQ(flatbuffers::VectorLength(buffers[1]->data()), 1);
  EXPECT_EQ(buffers[1]->offset(), 0);
  EXPECT_EQ(buffers[2]->size(), 256);
}

}  // namespace
}  // namespace circlet

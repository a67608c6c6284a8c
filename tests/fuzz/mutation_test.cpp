#include <gtest/gtest.h>

#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutate.h"
#include "tests/support/onnx_text.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

constexpr const char* small_convolutional_net = R"(
  (float[1,2,4,4] x, int64[2] at, float[2,2,1,1] w = {1.0, 2.0, 3.0, 4.0}, float[2] b = {0.5, 1.5},
   int64[2] flat = {2, -1}, int64[1] from = {1}, int64[1] to = {2}, float[4] twice = {1.0, 1.0, 2.0, 2.0})
  => (float[1,2] y) {
    c = Conv<strides = [1, 1], pads = [0, 1, 0, 1]>(x, w, b)
    n = InstanceNormalization(c, b, b)
    p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(n)
    r = Resize(p, , twice)
    t = Transpose<perm = [0, 2, 3, 1]>(r)
    f = Reshape(t, flat)
    s = Slice(f, from, to)
    g = Gather<axis = 1>(s, at)
    y = Softmax(g)
  })";

/// Some mutants must get through and some must not, or the mutations show nothing.
void exercise_mutants(const std::string& original, Format format) {
  constexpr uint32_t count = 80;
  uint32_t accepted = 0;
  for (uint32_t seed = 0; seed < count; ++seed) {
    EXPECT_NO_THROW(accepted += exercise(mutated(original, format, seed), format, seed)) << "seed " << seed;
  }
  EXPECT_GT(accepted, 0U);
  EXPECT_LT(accepted, count);
}

TEST(Mutants, AreConvertedOrRefused) {
  const TemporaryFolder folder;
  for (const std::string& path : {folder.write("net.onnx", onnx_bytes(small_convolutional_net)),
                                  std::string("res/layernorm_3x16_opset11/model.onnx")}) {
    SCOPED_TRACE(path);
    exercise_mutants(file_bytes(path), Format::Onnx);
    ASSERT_EQ(run_program("onnx2circle", {"--O0", path, folder / "naive.circle"}).status, 0);
    exercise_mutants(file_bytes(folder / "naive.circle"), Format::Circle);
  }
}

}  // namespace
}  // namespace circlet

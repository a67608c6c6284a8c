#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <random>

#include "backend/write.h"
#include "data/hdf5.h"
#include "data/tensor_pipe.h"
#include "frontend/read.h"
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

/// With up to four bytes changed, each in or next to one that is not zero: those are not mere padding.
std::string with_changed_bytes(std::string bytes, uint32_t seed) {
  constexpr auto awkward = std::to_array<char>({0, 1, 2, 127, '\x80', '\xff', '9', '-', ','});
  std::mt19937 bits(seed);
  for (uint32_t changes = 1 + bits() % 4; changes > 0;) {
    const size_t at = 1 + bits() % (bytes.size() - 1);
    if (bytes[at] == 0 && bytes[at - 1] == 0) continue;
    bytes[at] = bits() % 2 == 0 ? awkward[bits() % awkward.size()] : static_cast<char>(bits());
    --changes;
  }
  return bytes;
}

void read_mutants(const std::string& original, const std::function<void(const std::string&)>& read) {
  constexpr uint32_t count = 100;
  const TemporaryFolder folder;
  uint32_t accepted = 0;
  for (uint32_t seed = 0; seed < count; ++seed) {
    const std::string path = folder.write("mutant", with_changed_bytes(file_bytes(original), seed));
    const std::string error = error_of([&] { read(path), ++accepted; });
    EXPECT_EQ(error.find("internal error"), error.npos) << original << ", seed " << seed << ": " << error;
  }
  EXPECT_GT(accepted, 0U) << original;
  EXPECT_LT(accepted, count) << original;
}

TEST(Mutants, OfTensorFilesAreReadOrRefused) {
  const TemporaryFolder folder;
  write_npy(Tensor::filled(DType::I16, {2, 3}, 1), folder / "small.npy");
  read_mutants(folder / "small.npy", read_npy);
  read_mutants("res/encoder/test_data_set_0/input_0.pb", read_tensor_proto);
  read_mutants("tests/tools/hdf5/named.h5", [](const std::string& path) { read_hdf5(path, [](const Hdf5Sample&) {}); });
  read_mutants("tests/tools/hdf5/typed.h5", [](const std::string& path) { read_hdf5(path, [](const Hdf5Sample&) {}); });
}

TEST(Mutants, ThatCrashAReaderAreDamagedFiles) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  TensorPipe(ends[1], "w").send_number(2);
  const TensorPipe cut_short(ends[0], "r");
  EXPECT_EQ(cut_short.receive_number(), 2);
  EXPECT_EQ(error_of([&] { cut_short.receive(); }), "it is damaged");
}

}  // namespace
}  // namespace circlet

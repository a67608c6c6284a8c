#include <gtest/gtest.h>

#include "backend/write.h"
#include "frontend/read.h"
#include "ir/text/parser.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

Tensor read_made_npy(char version, const std::string& descr, const std::string& order, const std::string& shape,
                     const std::string& data) {
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}\n", descr, order, shape);
  const std::string length = static_cast<char>(header.size()) + std::string(version == 1 ? 1 : 3, '\0');
  return read_npy(TemporaryFolder().write("x.npy", std::string("\x93NUMPY") + version + '\0' + length + header + data));
}

TEST(Npy, ReadsEachVersionOrderAndByteOrder) {
  EXPECT_TRUE(
      identical(read_made_npy(1, "|u1", "True", "(2, 3)", "\1\4\2\5\3\6"), parse_tensor("u8[2,3]{1,2,3,4,5,6}")));
  EXPECT_TRUE(identical(read_made_npy(2, ">i2", "False", "(1,)", "\1\2"), parse_tensor("i16[1]{258}")));
  EXPECT_TRUE(identical(read_made_npy(3, "|b1", "False", "()", "\1"), parse_tensor("bool[]{1}")));
}

TEST(Npy, RefusesWhatItCannotRead) {
  EXPECT_TRUE(error_of([] { read_made_npy(1, "<c8", "False", "()", ""); }).ends_with("\"<c8\" is not supported"));
  EXPECT_TRUE(error_of([] { read_made_npy(1, "<f4", "False", "(2,)", "abc"); }).ends_with("needs 8 bytes, but has 3"));
  EXPECT_TRUE(error_of([] { read_made_npy(1, "<f4", "False", "(x,)", ""); }).ends_with("invalid shape"));
}

TEST(Npy, KeepsEveryType) {
  const TemporaryFolder folder;
  for (const char* name : {"f16", "bf16", "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "bool"}) {
    const Tensor tensor = parse_tensor(std::string(name) + "[3]{1,0,1}");
    write_npy(tensor, folder / "x.npy");
    EXPECT_TRUE(identical(read_npy(folder / "x.npy"), tensor)) << name;
  }
}

}  // namespace
}  // namespace circlet

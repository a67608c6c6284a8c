#include "data/data_sets.h"

#include <gtest/gtest.h>

#include <filesystem>

#include "backend/write.h"
#include "ir/text/parser.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

class DataSets : public testing::Test {
 protected:
  std::vector<DataSet> read(const std::string& path) const { return read_data_sets(model_.main(), path, false); }
  bool holds_sample(const DataSet& set) const { return std::ranges::equal(set.inputs, sample_, identical); }
  std::string bytes_of(size_t position) const {
    return {reinterpret_cast<const char*>(sample_[position].bytes().data()), sample_[position].bytes().size()};
  }

  const Model model_ =
      parse_model("input x: f32[1,3]\n input mask: bool[3]\n input count: i64[]\n y = NEG(x)\n output y");
  const std::vector<Tensor> sample_{parse_tensor("f32[1,3]{1.5,-2,3}"), parse_tensor("bool[3]{1,0,1}"),
                                    parse_tensor("i64[]{7}")};
  const TemporaryFolder folder_;
};

TEST_F(DataSets, ComeFromHdf5AsH5pyWritesIt) {
  for (const std::string name : {"typed", "raw", "named"}) {
    EXPECT_TRUE(holds_sample(read("tests/tools/hdf5/" + name + ".h5").at(0))) << name;
  }
  const std::vector<DataSet> sets = read("tests/tools/hdf5/typed.h5");
  ASSERT_EQ(sets.size(), 2);
  EXPECT_TRUE(identical(sets[1].inputs[0], parse_tensor("f32[1,3]{3,-4,6}")));  // Stored big-endian.
}

TEST_F(DataSets, ComeFromNumberedFilesOfMixedKinds) {
  for (const std::string prefix : {"m.input", "input_"}) {
    folder_.write(prefix + "0", bytes_of(0));
    write_npy(sample_[1], folder_ / (prefix + "1.npy"));
    folder_.write(prefix + "2.bin", bytes_of(2));
  }
  EXPECT_TRUE(holds_sample(read(folder_ / "m.input").at(0)));
  EXPECT_TRUE(holds_sample(read(folder_.path()).at(0)));
}

TEST_F(DataSets, ComeFromAFolderWithOneRawFileASample) {
  for (const char* name : {"10", "9"}) folder_.write(name, bytes_of(0) + bytes_of(1) + bytes_of(2));
  std::filesystem::create_directory(folder_ / "passed_over");
  const std::vector<DataSet> sets = read(folder_.path());
  ASSERT_EQ(sets.size(), 2);
  EXPECT_EQ(sets[0].name, folder_ / "9");
  EXPECT_TRUE(holds_sample(sets[1]));
}

TEST_F(DataSets, TakeOutputsFromAnotherPath) {
  write_inputs(concatenated(sample_, sample_), folder_ / "in");
  write_inputs(sample_, folder_ / "in");
  const std::vector<DataSet> sets =
      read_data_sets(model_.main(), folder_ / "in", true, folder_.write("y", bytes_of(0)));
  EXPECT_TRUE(holds_sample(sets.at(0)));
  EXPECT_TRUE(identical(sets[0].outputs.at(0), sample_[0]));
}

TEST_F(DataSets, AreRefusedWithTheCause) {
  folder_.write("gap0", bytes_of(0));
  folder_.write("gap2", bytes_of(2));
  std::filesystem::create_directory(folder_ / "empty");
  const std::vector<std::pair<std::string, std::string>> cases{
      {folder_ / "absent", "no such file or folder"},
      {folder_ / "gap", "gap1 is missing"},
      {folder_ / "empty", "holds no input_0.pb"},
      {folder_.write("short", "abc"), "it has 3 bytes, but raw data for f32[1,3] and bool[3] and i64[] has 23"},
      {folder_.write("text.h5", "abc"), "not an HDF5 file"},
      {folder_.write("cut.h5", file_bytes("tests/tools/hdf5/typed.h5").substr(0, 300)), "damaged"},
      {"tests/tools/hdf5/linked.h5", "links are not followed"},
  };
  for (const auto& [path, cause] : cases) {
    const std::string error = error_of([&, &path = path] { read(path); });
    EXPECT_TRUE(error.starts_with(path) && error.find(cause) != std::string::npos) << error;
  }
}

}  // namespace
}  // namespace circlet

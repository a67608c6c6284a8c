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

/// Sample N of the input f32[1,2] is {N, N + 100}.
class SampleForms : public testing::Test {
 protected:
  void write(const std::string& name, const std::string& tensor) const {
    std::filesystem::create_directories(std::filesystem::path(folder_ / name).parent_path());
    write_npy(parse_tensor(tensor), folder_ / name);
  }
  void write_sample(const std::string& name, int number) const {
    write(name, fmt::format("f32[1,2]{{{},{}}}", number, number + 100));
  }

  /// Both readers must give the samples from 0 up to `count`.
  void expect_samples(const std::string& name, int64_t count) {
    std::vector<DataSet> sets = read_data_sets(model_.main(), folder_ / name, false);
    const SampleSource source = samples_at(folder_ / name, {.notify = [&](const std::string& text) { told_ += text; }});
    for (int pass = 0; pass < 2; ++pass) {
      source(model_.main(), [&](DataSet sample, int64_t all) {
        EXPECT_EQ(all, count) << name;
        sets.push_back(std::move(sample));
      });
    }
    ASSERT_EQ(std::ssize(sets), 3 * count) << name;
    for (int64_t i = 0; i < std::ssize(sets); ++i) {
      const Tensor wanted = parse_tensor(fmt::format("f32[1,2]{{{},{}}}", i % count, i % count + 100));
      EXPECT_TRUE(identical(sets[i].inputs.at(0), wanted)) << sets[i].name;
    }
  }
  testing::AssertionResult is_refused(const std::string& name, const std::string& cause) const {
    const std::string error = error_of([&] { read_data_sets(model_.main(), folder_ / name, false); });
    return testing::AssertionResult(error.starts_with(folder_ / name) && error.find(cause) != error.npos) << error;
  }

  Model model_ = parse_model("input x: f32[1,2] \n y = NEG(x) \n output y");
  const TemporaryFolder folder_;
  std::string told_;
};

TEST_F(SampleForms, AreStackedOrNotInAnyTypeThatConvertsExactly) {
  write("mixed/0.npy", "f16[2]{0,100}");
  write("mixed/1.npy", "u8[2,2]{1,101,2,102}");
  write("mixed/2.npy", "i64[2,1,2]{3,103,4,104}");
  expect_samples("mixed", 5);
  EXPECT_EQ(told_, "");
  write("large.npy", "i32[2,2]{0,0,16777217,0}");
  EXPECT_TRUE(is_refused("large.npy", "sample 1: the int32 data for input \"x\" does not fit its type, float32"));
  write("wide.npy", "f32[2,3]{...}");
  EXPECT_TRUE(is_refused("wide.npy", "must be f32[1,2], but is f32[2,3]"));
}

TEST_F(SampleForms, AreNumberedFilesForALoneInput) {
  for (int i = 0; i < 12; ++i) write_sample(fmt::format("numbered/input_{}.npy", i < 6 ? i : i + 1), i);
  expect_samples("numbered", 12);
  model_ = parse_model("input a: f32[1,2] \n input b: f32[1,2] \n y = ADD(a, b) \n output y");
  write_sample("numbered/input_6.npy", 0);
  EXPECT_TRUE(is_refused("numbered", "it holds input_0 to input_12, but the model takes 2 inputs"));
  write("uneven/input_0.npy", "f32[3,2]{...}");
  write("uneven/input_1.npy", "f32[2,1,2]{...}");
  EXPECT_TRUE(is_refused("uneven", "3 samples for input \"a\", but 2 for input \"b\""));
}

TEST_F(SampleForms, LieInSubfoldersAmongStraysThatAreReportedOnce) {
  for (int i = 0; const char* name : {"bird/9.npy", "bird/10.npy", "cat/input_0.npy", "dog/small/a.npy"})
    write_sample(fmt::format("classes/{}", name), i++);
  write_sample("classes/bird/old/0.npy", 7);
  std::filesystem::create_directory_symlink(folder_ / "classes", folder_ / "classes/loop");
  folder_.write("classes/README", "8 bytes\n");
  folder_.write("classes/bird/Thumbs.db", "\1\2\3");
  expect_samples("classes", 4);
  EXPECT_EQ(told_, fmt::format(R"(not read as samples: "{0}/README", "{0}/bird/Thumbs.db", "{0}/bird/old", "{0}/loop")",
                               folder_ / "classes"));
}

TEST_F(SampleForms, AreListedWithAnyLineEnding) {
  write_sample("a.npy", 0);
  write("b.npy", "f32[2,2]{1,101,2,102}");
  for (const char* end : {"\n", "\r\n", "\r"}) {
    folder_.write("list.txt", fmt::format("a.npy{0}b.npy{0}", end));
    expect_samples("list.txt", 3);
  }
}

TEST_F(SampleForms, ADamagedRawFileIsNoStray) {
  std::filesystem::create_directory(folder_ / "raw");
  write_raw(parse_tensor("f32[2]{0,100}"), folder_ / "raw/0");
  folder_.write("raw/README", "Samples.\n");
  expect_samples("raw", 1);
  write_raw(parse_tensor("f32[1]{1}"), folder_ / "raw/1");
  EXPECT_TRUE(is_refused("raw", "it has 4 bytes"));
}

TEST_F(SampleForms, OutputsAreReshapedOnlyWithTheirInputs) {
  const auto first_output = [&] { return read_data_sets(model_.main(), folder_.path(), true)[0].outputs.at(0); };
  write("input_0.npy", "f32[2,2]{1,2,3,4}");
  write("output_0.npy", "f32[2,2]{-1,-2,-3,-4}");
  EXPECT_TRUE(identical(first_output(), parse_tensor("f32[1,2]{-1,-2}")));
  write("input_0.npy", "f32[1,2]{1,2}");
  write("output_0.npy", "f32[2]{-1,-2}");
  EXPECT_EQ(first_output().extents(), Ints{2});
}

}  // namespace
}  // namespace circlet

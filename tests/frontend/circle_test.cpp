// Files of other tools are written as JSON, which FlatBuffers itself turns into bytes.

#include <flatbuffers/idl.h>
#include <gtest/gtest.h>

#include "backend/write.h"
#include "frontend/read.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

/// Every field in it is one that the writer makes, in the writer's order of tensors and buffers.
constexpr const char* foreign_model = R"({
  version: 3, description: "d", metadata_buffer: [3],
  operator_codes: [{deprecated_builtin_code: 0, version: 2}, {deprecated_builtin_code: 16, builtin_code: LSTM},
                   {deprecated_builtin_code: 32, builtin_code: CUSTOM, custom_code: "LayerNorm"}],
  subgraphs: [{name: "g", inputs: [0], outputs: [7], debug_metadata_index: 0,
    tensors: [
      {name: "x", shape: [1, 2], shape_signature: [-1, 2], has_rank: true, quantization: {min: [-1], max: [1]}},
      {name: "sum", shape: [1, 2], shape_signature: [-1, 2]},
      {name: "state", shape: [2], is_variable: true},
      {name: "w", shape: [4], type: INT4, buffer: 1, sparsity: {dim_metadata: [{array_indices_type: Uint16Vector, array_indices: {values: [3]}}]},
       quantization: {details_type: BlockwiseQuantization, details: {scales: 5, zero_points: -1, block_size: 4}}},
      {name: "inner", shape: [], type: INT8, quantization: {scale: [0.5], zero_point: [3]}},
      {name: "scales", shape: [1], type: UINT8, buffer: 2},
      {name: "h"}, {name: "y", shape: [2]}],
    operators: [
      {inputs: [0, 0], outputs: [1], builtin_options_type: AddOptions, builtin_options: {fused_activation_function: RELU}},
      {opcode_index: 1, inputs: [1, -1, 2, 3], outputs: [6], intermediates: [4], mutating_variable_inputs: [false, false, true, false],
       builtin_options_type: LSTMOptions, builtin_options: {cell_clip: 2.5}},
      {opcode_index: 2, inputs: [1, 1, 1], outputs: [7], custom_options: [9, 9, 9]}]}],
  buffers: [{}, {data: [7]}, {data: [8]}, {data: [1]}, {data: [2]}], metadata: [{name: "m", buffer: 4}],
  signature_defs: [{signature_key: "k", inputs: [{name: "i"}], outputs: [{name: "o", tensor_index: 7}]}]})";

class CircleJson : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(parser.Parse(file_bytes("schema/circle.fbs").c_str())) << parser.error_; }

  std::string bytes_of(const std::string& json) {
    require(parser.Parse(json.c_str()), "{}", parser.error_);
    return {reinterpret_cast<const char*>(parser.builder_.GetBufferPointer()), parser.builder_.GetSize()};
  }
  std::string edited(std::string_view before, std::string_view after) {
    std::string json = foreign_model;
    return bytes_of(json.replace(json.find(before), before.size(), after));
  }
  /// Files that say the same give the same copy.
  std::string copied(const std::string& bytes) {
    parser.Serialize();
    const reflection::Schema& schema = *reflection::GetSchema(parser.builder_.GetBufferPointer());
    flatbuffers::FlatBufferBuilder copy;
    copy.Finish(flatbuffers::CopyTable(copy, schema, *schema.root_table(),
                                       *flatbuffers::GetRoot<flatbuffers::Table>(bytes.data())));
    return {reinterpret_cast<const char*>(copy.GetBufferPointer()), copy.GetSize()};
  }
  std::string rewritten(const std::string& bytes) const {
    write_circle(read_circle(folder.write("m", bytes)), folder / "m");
    return file_bytes(folder / "m");
  }
  void expect_error(const std::string& bytes, std::string_view cause) const {
    const std::string message = error_of([&] { read_circle(folder.write("m", bytes)); });
    EXPECT_TRUE(message.starts_with(folder / "m: ") && message.find(cause) != message.npos)
        << message << "\nlacks " << cause;
  }

  flatbuffers::Parser parser;
  const TemporaryFolder folder;
};

TEST_F(CircleJson, WhatTheIrDoesNotModelComesOutAgain) {
  const std::string bytes = bytes_of(foreign_model);
  EXPECT_EQ(copied(rewritten(bytes)), copied(bytes));
}

TEST_F(CircleJson, ZeroPointsNeedNotBeAligned) {
  const std::string bytes = bytes_of(foreign_model);
  std::string shifted = bytes;
  shifted.insert(8, 4, '\0');
  flatbuffers::WriteScalar(shifted.data(), flatbuffers::ReadScalar<uint32_t>(shifted.data()) + 4);
  EXPECT_EQ(rewritten(shifted), rewritten(bytes));
}

TEST_F(CircleJson, SortsOperatorsAndReadsOldOperatorCodes) {
  const Model model = read_circle(folder.write("m", bytes_of(R"({
    operator_codes: [{deprecated_builtin_code: -6}, {deprecated_builtin_code: 22}], buffers: [{}],
    subgraphs: [{inputs: [0, 1], outputs: [3], tensors: [{shape: [4]}, {shape: [2]}, {shape: [2, 2]}, {shape: [2, 2]}],
      operators: [{inputs: [2, 1], outputs: [3]}, {opcode_index: 1, inputs: [0], outputs: [2]}]}]})")));
  const std::vector<const Node*> nodes = model.main().nodes();
  EXPECT_EQ(nodes.at(0)->inputs.at(1)->constant->load().to_ints(), (Ints{2, 2}));
  EXPECT_EQ(nodes.at(1)->op, Op::RmsNorm);
}

TEST_F(CircleJson, KeepsOriginTablesCurrent) {
  Model model = read_circle(folder.write("m", bytes_of(foreign_model)));
  model.metadata = {{"ONE_source_table", ""}, {"ONE_op_table", ""}};
  model.main().set_origins(model.main().nodes()[0], {"a", "h"});
  write_circle(model, folder / "m");
  const Model read = read_circle(folder / "m");
  EXPECT_EQ(read.main().nodes()[0]->origins, (Origins{"a", "h"}));
  EXPECT_EQ(read.metadata[0].bytes.substr(0, 14), std::string("\3\0\0\0\0\0\0\0\2\0\0\0a\0", 14));
}

TEST_F(CircleJson, NamesTheCauseOfABadFile) {
  const std::string good = bytes_of(foreign_model);
  expect_error("", "empty");
  expect_error("some text", "not a Circle model");
  expect_error("\x08\x08\x12\x07pytorch", "an ONNX model");
  expect_error("version https://git-lfs.github.com/spec/v1", "Git LFS pointer");
  expect_error(std::string(good).replace(4, 4, "TFL3"),
               "tensor \"w\": it is quantized along several axes, or in blocks");
  expect_error(good.substr(0, good.size() / 2), "truncated");
  expect_error(edited("inputs: [0, 0]", "inputs: [0, 8]"), "node \"sum\" (ADD): there is no tensor 8");
  expect_error(edited("inputs: [0, 0]", "inputs: [0, 7]"), "cycle");
  expect_error(edited("inputs: [0, 0]", "inputs: [0]"), "cannot take 1 inputs");
  expect_error(edited("inputs: [0],", "inputs: [],"), "nothing computes \"x\"");
  expect_error(edited("outputs: [6]", "outputs: [1]"), "defined twice");
  expect_error(edited("opcode_index: 2", "opcode_index: 3"), "no operator code 3");
  expect_error(edited("buffer: 2", "buffer: 9"), "no buffer 9");
  expect_error(edited("{data: [8]}", "{offset: 9999, size: 1}"), "outside a file");
  expect_error(edited("{data: [8]}", "{data: [8, 8]}"), "needs 1 bytes, but has 2");
  expect_error(edited("shape: [4]", "shape: [-4]"), "negative dimension");
  expect_error(edited("\"sum\",", "\"sum\", type: INT32,"), "declared as i32");
  expect_error(edited("RELU", "77"), "invalid value 77");
  expect_error(edited("custom_options: [9, 9, 9]", "builtin_options_type: 200"), "builtin_options_type 200");
  EXPECT_EQ(error_of([&] { read_circle(folder.path()); }), folder.path() + ": it is a folder");
}

TEST_F(CircleJson, SurvivesDamageToAnyByte) {
  const std::string good = bytes_of(foreign_model);
  int refused = 0;
  for (size_t at = 0; at < good.size(); ++at) {
    std::string bytes = good;
    bytes[at] = static_cast<char>(bytes[at] ^ (1 << at / 4 % 8));
    refused += error_of([&] { rewritten(bytes); }) != "no error";
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace circlet

// What read_onnx makes of a file as a whole: its structure, its weights, and its errors.
#include <gtest/gtest.h>
#include <onnx/defs/parser.h>

#include <filesystem>

#include "frontend/read.h"
#include "ir/text/printer.h"
#include "tests/support/onnx_text.h"
#include "tests/support/programs.h"

namespace circlet {
namespace {

class OnnxFile : public testing::Test {
 protected:
  onnx::GraphProto& define(const std::string& text) {
    EXPECT_TRUE(proto.ParseFromString(onnx_bytes(text)));
    return *proto.mutable_graph();
  }
  /// A model that returns its initializer, which is left without data.
  onnx::TensorProto& define_weight(onnx::TensorProto::DataType type = onnx::TensorProto::FLOAT) {
    onnx::GraphProto& graph = define("() => (float[2] w) {}");
    graph.mutable_output(0)->clear_type();
    onnx::TensorProto& weight = *graph.add_initializer();
    weight.set_name("w");
    weight.set_data_type(type);
    weight.add_dims(2);
    return weight;
  }
  void define_external(const std::map<std::string, std::string>& entries) {
    onnx::TensorProto& weight = define_weight();
    weight.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] : entries) {
      weight.add_external_data()->set_key(key);
      weight.mutable_external_data()->rbegin()->set_value(value);
    }
  }

  Model read() const { return read_onnx(folder.write(name, proto.SerializeAsString())); }
  std::vector<double> weight() const { return read().main().outputs()[0].value->constant->load().to_doubles(); }
  void expect_refusal(const std::string& cause) const {
    EXPECT_EQ(error_of([&] { read(); }), folder / name + ": " + cause);
  }

  const std::vector<double> one_two{1, 2};
  const std::string one_two_bytes{"\0\0\x80\x3f\0\0\0\x40", 8};
  TemporaryFolder folder;
  std::string name = "model.onnx";
  onnx::ModelProto proto;
};

TEST_F(OnnxFile, SortsNodesKeepsNamesAndIgnoresWhatIsNotNeeded) {
  define(R"((float[n,2] b, float[1] a, float[1] w = {3.0}) => (float[n,2] z, float[1] same) {
    z = Mul(t, w)
    dead = NoSuchOperator(nothing)
    t = Sub(b, a)
    same = Identity(a)
  })")
      .mutable_node(2)
      ->set_name("difference");
  const Model model = read();
  const Graph& graph = model.main();
  ASSERT_EQ(graph.inputs().size(), 2U);
  EXPECT_EQ(graph.inputs()[0]->name + to_string(graph.inputs()[0]->type) + graph.inputs()[1]->name, "bf32[n,2]a");
  EXPECT_EQ(graph.outputs()[0].name + graph.outputs()[1].name, "zsame");
  ASSERT_EQ(graph.nodes().size(), 2U);
  EXPECT_EQ(graph.nodes()[0]->output()->name, "t");
  EXPECT_EQ(graph.nodes()[0]->origins, Origins{"difference"});
  EXPECT_EQ(graph.nodes()[1]->origins, Origins{"z"});
}

TEST_F(OnnxFile, AnonymousDimensionsAreNotKnownEqual) {
  auto& shape = *define("(float[1,1] x) => (float[1,1] x) {}")
                     .mutable_input(0)
                     ->mutable_type()
                     ->mutable_tensor_type()
                     ->mutable_shape();
  for (auto& dim : *shape.mutable_dim()) dim.set_dim_value(-1);
  const Shape sizes = read().main().inputs()[0]->type.shape;
  EXPECT_FALSE(sizes[0].is_static());
  EXPECT_NE(sizes[0], sizes[1]);
}

TEST_F(OnnxFile, InlinesFunctionsWithTheirAttributes) {
  define(R"((float[2,3] x) => (float[3,2] y) { y = local.Outer<order = [1, 0]>(x) }
    <domain: "local", opset_import: ["local" : 1]> Outer <order> (a) => (b) { b = local.Inner<p: ints = @order>(a) }
    <domain: "local", opset_import: ["" : 17]> Inner <p> (a) => (b) { b = Transpose<perm: ints = @p>(a) })");
  EXPECT_EQ(to_text(read().main()), "input x: f32[2,3]\ny = TRANSPOSE(x, [1,0]): f32[3,2]\noutput y\n");
}

TEST_F(OnnxFile, RefusesAFunctionThatCallsItself) {
  define(R"((float[2] x) => (float[2] y) { y = local.F(x) }
    <domain: "local", opset_import: ["local" : 1]> F (a) => (b) { b = local.F(a) })");
  EXPECT_TRUE(error_of([&] { read(); }).ends_with("the function calls itself"));
}

TEST_F(OnnxFile, NamesEachErrorInAGraph) {
  const std::pair<const char*, const char*> errors[] = {
      {"t = Neg(y)  y = Neg(t)", R"(the graph has a cycle: node "y" (Neg) depends on its own result)"},
      {"y = Add(x, z)", R"(node "y" (Add): tensor "z" is not defined)"},
      {"z = Neg(x)", R"(tensor "y" is not defined)"},
      {"y = Neg(x)  y = Abs(x)", R"(tensor "y" is defined twice)"},
      {"x = Neg(y)", R"(tensor "x" is defined twice)"},
      {"y = Add(x)", R"(node "y" (Add): input 1 is missing)"},
      {"y = Neg(x, x)", R"(node "y" (Neg): input 1 is not supported in opset 17)"},
      {"y = Neg<fast = 1>(x)", R"(node "y" (Neg): attribute "fast" is not supported in opset 17)"},
      {"z, y = Neg(x)", R"(node "z" (Neg): output 1 is not supported)"},
      {"y = Softmax<axis = 1.0>(x)", R"(node "y" (Softmax): attribute axis has the wrong type)"},
      {"y = Less(x, x)", R"(output "y": it is declared as f32, but computed as bool)"},
      {"a = Foo(x)  b = Foo(a)  y = local.Bar(b)",
       "these operators are not supported:\n  node \"a\" (Foo): 2 such nodes\n  node \"y\" (local.Bar): 1 node"},
  };
  for (const auto& [nodes, cause] : errors) {
    define(fmt::format("(float[2] x) => (float[2] y) {{ {} }}", nodes));
    expect_refusal(cause);
  }
}

TEST_F(OnnxFile, RefusesEveryTruncation) {
  define_weight().set_raw_data(one_two_bytes);
  const std::string bytes = proto.SerializeAsString();
  // The last field is an opset that nothing uses.
  const size_t needed = bytes.size() - proto.opset_import(1).ByteSizeLong() - 2;
  for (size_t size = 0; size < needed; ++size) {
    const std::string path = folder.write(name, bytes.substr(0, size));
    const std::string error = error_of([&] { read_onnx(path); });
    EXPECT_TRUE(error.starts_with(path) && error.find(size == 0 ? "is empty" : "is truncated") != error.npos) << error;
  }
  EXPECT_EQ(error_of([&] { read_onnx(folder / "none"); }), folder / "none: cannot open it: No such file or directory");
}

TEST_F(OnnxFile, ReadsEveryWayToStoreWeights) {
  define_weight().set_raw_data(one_two_bytes);
  EXPECT_EQ(weight(), one_two);
  EXPECT_EQ(read_tensor_proto(folder.write("w.pb", proto.graph().initializer(0).SerializeAsString())).to_doubles(),
            one_two);

  onnx::TensorProto& halves = define_weight(onnx::TensorProto::FLOAT16);
  for (const int bits : {0x3c00, 0x4000}) halves.add_int32_data(bits);
  EXPECT_EQ(weight(), one_two);

  folder.write("weights", "odd" + one_two_bytes + "tail");
  define_external({{"location", "weights"}, {"offset", "3"}});
  EXPECT_EQ(weight(), one_two);

  onnx::SparseTensorProto& sparse = *define("() => (float[2,2] w) {}").add_sparse_initializer();
  ASSERT_TRUE(onnx::OnnxParser::Parse(*sparse.mutable_values(), "float[2] w = {5.0, 7.0}").IsOK());
  for (const int size : {2, 2}) sparse.add_dims(size);
  for (const char* indices : {"int64[2] {1, 2}", "int64[2,2] {0, 1, 1, 0}"}) {
    sparse.clear_indices();
    ASSERT_TRUE(onnx::OnnxParser::Parse(*sparse.mutable_indices(), indices).IsOK());
    EXPECT_EQ(weight(), (std::vector<double>{0, 5, 7, 0}));
  }
  sparse.set_dims(0, 1 << 30);
  expect_refusal(R"(initializer "w": 2 values stand for 2147483648 elements, too many to write out)");
}

TEST_F(OnnxFile, RefusesWeightsThatDoNotFit) {
  define_weight().set_raw_data("abc");
  expect_refusal(R"(initializer "w": f32[2] needs 8 bytes, but has 3)");
  define_weight().add_float_data(1);
  expect_refusal(R"(initializer "w": shape [2] needs 2 values, but has 1)");
  define_weight().set_dims(0, -2);
  expect_refusal(R"(initializer "w": shape [-2] has a negative dimension)");
  define_weight(onnx::TensorProto::STRING);
  expect_refusal(R"(initializer "w": element type string is not supported)");
}

TEST_F(OnnxFile, ReadsExternalWeightsOnlyFromItsFolderOrItsCache) {
  namespace fs = std::filesystem;
  fs::create_directories(folder / "snapshots/main");
  fs::create_directories(folder / "blobs");
  name = "snapshots/main/model.onnx";
  fs::create_symlink(folder.write("blobs/hash", one_two_bytes), folder / "snapshots/main/cached");
  fs::create_symlink(folder.write("other", one_two_bytes), folder / "snapshots/main/link");
  folder.write("snapshots/main/short", "abc");
  define_external({{"location", "cached"}});
  EXPECT_EQ(weight(), one_two);

  const std::pair<std::string, const char*> errors[] = {
      {"../../other", "it lies outside the model's folder"},
      {folder / "other", "it lies outside the model's folder"},
      {"link", "it is a link that leaves the model's folder"},
      {"none", "cannot open it: No such file or directory"},
      {"short", "8 bytes at offset 0 lie outside a file of 3 bytes"},
  };
  for (const auto& [location, cause] : errors) {
    define_external({{"location", location}});
    expect_refusal(fmt::format(R"(initializer "w": external file "{}": {})", location, cause));
  }
}

}  // namespace
}  // namespace circlet

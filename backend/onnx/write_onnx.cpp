// The numbers of the fields are those of onnx.proto.
#include "backend/onnx/write_onnx.h"

#include <filesystem>
#include <fstream>
#include <unordered_set>

#include "backend/onnx/emitter.h"
#include "backend/onnx/protobuf.h"
#include "ir/metadata/preprocessing.h"
#include "support/output_file.h"
#include "support/text.h"

namespace circlet {
namespace onnx_writer {
namespace {

using Sink = std::function<void(std::span<const std::byte>)>;

std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

/// It follows `ir_version`: `model_version`, and then `producer_name`. Protobuf writes fields in the order of their
/// numbers, so a tool that edits the model and keeps its producer does not keep this.
Message own_mark() { return Message().integer(5, 0).text(2, "Circlet"); }
constexpr std::string_view data_mark = "Circlet's weights\n";

void make_names_unique(Document& document) {
  std::unordered_map<std::string, int64_t> taken{{"", 0}};
  for (const bool is_port : {true, false}) {
    for (Wire& wire : document.wires) {
      if (wire.is_port != is_port) continue;
      for (const std::string wish = wire.name; !taken.try_emplace(wire.name).second;)
        wire.name = fmt::format("{}#{}", wish, ++taken[wish]);
    }
  }
}

Message encoded(const GraphProto& graph);

Message encoded(const GraphProto::Port& port) {
  Message shape;
  for (const Dim& dim : port.shape) {
    Message dimension;
    if (dim.is_static()) dimension.integer(1, dim.value());
    if (is_named(dim)) dimension.text(2, to_string(dim));
    shape.message(1, dimension);
  }
  const Message tensor_type = Message().integer(1, data_type_of(port.dtype)).message(2, shape);
  return Message().text(1, port.wire->name).message(2, Message().message(1, tensor_type));
}

Message encoded(const AttributeProto& attribute) {
  constexpr int type = 20;
  Message message = Message().text(1, attribute.name);
  const auto& value = attribute.value;
  if (const auto* real = std::get_if<float>(&value)) return message.real(2, *real).integer(type, 1);
  if (const auto* integer = std::get_if<int64_t>(&value)) return message.integer(3, *integer).integer(type, 2);
  if (const auto* text = std::get_if<std::string>(&value)) return message.text(4, *text).integer(type, 3);
  if (const auto* graph = std::get_if<std::shared_ptr<const GraphProto>>(&value))
    return message.message(6, encoded(**graph)).integer(type, 5);
  for (const int64_t item : std::get<Ints>(value)) message.integer(8, item);
  return message.integer(type, 7);
}

Message encoded(const NodeProto& node) {
  Message message;
  for (const Wire* input : node.inputs) message.text(1, input ? input->name : "");
  for (const Wire* output : node.outputs) message.text(2, output->name);
  message.text(3, node.outputs[0]->name).text(4, node.type);
  for (const AttributeProto& attribute : node.attributes) message.message(5, encoded(attribute));
  return message;
}

/// Without initializers.
Message encoded(const GraphProto& graph) {
  Message message;
  for (const NodeProto& node : graph.nodes) message.message(1, encoded(node));
  message.text(2, graph.name);
  for (const GraphProto::Port& port : graph.inputs) message.message(11, encoded(port));
  for (const GraphProto::Port& port : graph.outputs) message.message(12, encoded(port));
  return message;
}

/// A file as pieces, whose weights are loaded one at a time while it is written.
class Layout {
 public:
  void append(std::string bytes, const Document::Initializer* tensor = nullptr) {
    size_ += bytes.size() + (tensor ? tensor->data.byte_size() : 0);
    pieces_.emplace_back(std::move(bytes), tensor);
  }
  void prepend(std::string bytes) {
    size_ += bytes.size();
    pieces_.emplace_front(std::move(bytes), nullptr);
  }
  uint64_t size() const { return size_; }

  void write(const Sink& sink) const {
    for (const auto& [bytes, tensor] : pieces_) {
      sink(bytes_of(bytes));
      if (!tensor) continue;
      const Tensor data = in_context("tensor " + quote(tensor->wire->name),
                                     [&constant = tensor->data] { return pack(constant.load_unaligned(), nullptr); });
      sink(data.bytes());
    }
  }

 private:
  std::deque<std::pair<std::string, const Document::Initializer*>> pieces_;
  uint64_t size_ = 0;
};

struct Files {
  Layout model, data;
};

/// Moves the tensor's bytes to the end of the external file, which `message` then refers to.
void place_outside(const Document::Initializer& tensor, const std::string& location, Message& message, Layout& data) {
  constexpr uint64_t page = 4096;
  data.append(std::string(-data.size() % page, '\0'), &tensor);
  const uint64_t length = tensor.data.byte_size();
  const auto entry = [&](std::string_view key, const std::string& value) {
    message.message(13, Message().text(1, key).text(2, value));
  };
  entry("location", location);
  entry("offset", std::to_string(data.size() - length));
  entry("length", std::to_string(length));
  message.integer(14, 1);
}

/// With a `location`, that is the name of the file for the weights.
Files laid_out(const Document& document, const std::string& location = {}) {
  // Shape inference reads only the constants in the model itself.
  constexpr int64_t largest_inner_tensor = 1024;
  Files files;
  files.data.append(std::string(data_mark));
  files.model.append(encoded(document.graph).bytes());
  for (const Document::Initializer& tensor : document.initializers) {
    Message message;
    for (const int64_t extent : tensor.data.extents()) message.integer(1, extent);
    message.integer(2, data_type_of(tensor.data.dtype())).text(8, tensor.wire->name);
    const bool is_outside = !location.empty() && tensor.data.byte_size() > largest_inner_tensor;
    const uint64_t raw_size = is_outside ? 0 : tensor.data.byte_size();
    if (is_outside) {
      place_outside(tensor, location, message, files.data);
    } else {
      message.announce(9, raw_size);
    }
    files.model.append(Message().announce(5, message.bytes().size() + raw_size).bytes() + message.bytes(),
                       is_outside ? nullptr : &tensor);
  }
  // The first version of the file format that knew the opset.
  const int64_t ir_version = 8 + (document.opset - 17) / 2;
  Message properties;
  for (const auto& [key, value] : document.metadata) properties.message(14, Message().text(1, key).text(2, value));
  files.model.prepend(
      Message().integer(1, ir_version).bytes() + own_mark().bytes() + properties.bytes() +
      Message().message(8, Message().integer(2, document.opset)).announce(7, files.model.size()).bytes());
  return files;
}

Document named_document(const Model& model, const OnnxOptions& options) {
  Document document = document_of(model, options);
  make_names_unique(document);
  for (const Metadata& entry : model.metadata) {
    if (describes_ports(entry.name)) document.metadata[entry.name] = entry.bytes;
  }
  return document;
}

/// The user did not name this file, so it may only be new or an earlier run's.
void require_own_data(const std::string& path) {
  std::string start(data_mark.size(), '\0');
  std::error_code error;
  if (std::filesystem::is_regular_file(path, error))
    std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  require(start == data_mark || !std::filesystem::exists(path, error),
          "the weights would overwrite it, and Circlet did not write it");
}

void fill(OutputFile& file, const Layout& layout) {
  file.reserve(layout.size());
  layout.write([&](std::span<const std::byte> bytes) { file.write(bytes); });
  file.flush();
}

}  // namespace

int64_t data_type_of(DType dtype) {
  using enum DType;
  static const std::map<DType, int64_t> numbers{{F32, 1},  {U8, 2},   {I8, 3},    {U16, 4},  {I16, 5},
                                                {I32, 6},  {I64, 7},  {Bool, 9},  {F16, 10}, {F64, 11},
                                                {U32, 12}, {U64, 13}, {BF16, 16}, {U4, 21},  {I4, 22}};
  require<Unsupported>(numbers.contains(dtype), "ONNX has no type {}", dtype);
  return numbers.at(dtype);
}

}  // namespace onnx_writer

uint64_t write_onnx(const Model& model, const std::string& path, const OnnxOptions& options, const Host& host) {
  using namespace onnx_writer;
  const Document document = in_context(path, [&] { return named_document(model, options); });
  const std::string data_path = path + ".data";
  Files files = in_context(path, [&] { return laid_out(document); });
  const bool is_large = files.model.size() > options.largest_plain_file;
  std::optional<OutputFile> file, data_file;
  if (is_large) {
    files = laid_out(document, std::filesystem::path(data_path).filename());
    in_context(data_path, [&] {
      require_own_data(data_path);
      fill(data_file.emplace(data_path, host), files.data);
    });
  }
  in_context(path, [&] { fill(file.emplace(path, host), files.model); });
  if (is_large) in_context(data_path, [&] { data_file->commit(); });
  in_context(path, [&] { file->commit(); });
  return files.model.size() + (is_large ? files.data.size() : 0);
}

MappedFile onnx_in_memory(const Model& model, const OnnxOptions& options) {
  using namespace onnx_writer;
  const Document document = named_document(model, options);
  const Layout layout = laid_out(document).model;
  require<Unsupported>(layout.size() <= options.largest_plain_file,
                       "an ONNX model of {} bytes needs a file for its weights, so it cannot stay in memory",
                       layout.size());
  const auto all = std::make_shared<std::vector<std::byte>>();
  all->reserve(layout.size());
  layout.write([&](std::span<const std::byte> bytes) { all->insert(all->end(), bytes.begin(), bytes.end()); });
  return {{all, all->data()}, all->size()};
}

bool is_own_onnx(std::span<const std::byte> start) {
  constexpr size_t ir_version_bytes = 2;
  return looks_like(start, Format::Onnx) && start.size() > ir_version_bytes &&
         as_text(start.subspan(ir_version_bytes)).starts_with(onnx_writer::own_mark().bytes());
}

}  // namespace circlet

// A file is a FlatBuffer without the weights, whose buffers point forward to the constants that follow it.
// So each constant is loaded, written and dropped in turn. To find all equal constants beforehand would mean loading
// each twice. They are compared on the way instead, and in the rare case that two are equal the file is begun again.

#include <filesystem>

#include "backend/circle/constant_loader.h"
#include "backend/circle/subgraph.h"
#include "backend/write.h"
#include "ir/metadata/dim_names.h"
#include "ir/metadata/origin_tables.h"
#include "schema/conventions.h"
#include "schema/reflection.h"
#include "support/host.h"
#include "support/output_file.h"
#include "support/text.h"

namespace circlet {
namespace circle_writer {
namespace {

using flatbuffers::Offset;
using flatbuffers::uoffset_t;

/// How a Buffer refers to its data: as a vector of the FlatBuffer, or by its offset in the file.
enum class Reach : uint8_t { Near, Far };

/// Takes the place of an OutputFile whose length is known.
class MemoryFile {
 public:
  explicit MemoryFile(int64_t size) : storage_(DType::U8, {size}) {}

  void write(std::span<const std::byte> bytes) { end_ = std::ranges::copy(bytes, end_).out; }
  void pad_to(uint64_t size) { end_ = std::fill_n(end_, start_ + size - end_, std::byte{0}); }
  MappedFile finished() const { return {{std::make_shared<Tensor>(storage_), start_}, storage_.bytes().size()}; }

 private:
  Tensor storage_;
  std::byte* start_ = storage_.bytes().data();
  std::byte* end_ = start_;
};

/// Takes the place of an OutputFile in a trial run.
struct NoFile {
  static void write(std::span<const std::byte> /*bytes*/) {}
  static void pad_to(uint64_t /*size*/) {}
};

class FileLayout {
 public:
  FileLayout(const Model& model, Reach reach, EqualConstants& equal)
      : model_(model), reach_(reach), equal_(equal), pools_(equal, model.file_metadata.format) {
    build_structure();
    size_ = builder_.GetSize();
    for (const Value* value : streamed_) {
      // Each leaves room before it for the length of a vector.
      size_ += sizeof(uoffset_t);
      starts_.push_back(size_ + flatbuffers::PaddingBytes(size_, schema::data_alignment));
      size_ = starts_.back() + value->constant->byte_size();
    }
    // XNNPACK reads a vector's length past the end of a constant, which must still be inside the mapped file.
    constexpr uint64_t overread_bytes = 128;
    if (pools_.format() == Format::Tflite) size_ += overread_bytes;
  }

  uint64_t size() const { return size_; }

  /// Returns false, with the file unfinished, if it finds equal constants. A new layout then stores each once.
  template <class File>
  bool write(File& file, const Host& host) {
    for (size_t i = 0; i < starts_.size(); ++i) point_buffer_at(streamed_buffers_[i], starts_[i]);
    Progress progress(host, "writing", size_);
    file.write(std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize())));
    ConstantLoader constants(streamed_);
    bool has_duplicates = false;
    for (size_t i = 0; i < starts_.size(); ++i) {
      const Tensor data = constants.next();
      // The scales of blocks are made anew for each layout, and have no place in a graph.
      if (streamed_[i]->is_used()) has_duplicates |= equal_.add(*streamed_[i], data);
      if (has_duplicates) continue;
      const uoffset_t length = reach_ == Reach::Near ? data.bytes().size() : 0;
      file.pad_to(starts_[i] - sizeof length);
      file.write(std::as_bytes(std::span(&length, 1)));
      file.write(data.bytes());
      progress.advance(data.bytes().size());
    }
    if (!has_duplicates) file.pad_to(size_);
    return !has_duplicates;
  }

 private:
  void build_structure() {
    const FileMetadata& file_metadata = model_.file_metadata;
    std::vector<Offset<circle::SubGraph>> subgraphs;
    for (size_t i = 0; i < model_.graphs.size(); ++i) {
      const FileMetadata::GraphMetadata graph_metadata =
          i < file_metadata.graphs.size() ? file_metadata.graphs[i] : FileMetadata::GraphMetadata();
      subgraphs.push_back(
          graphs_.emplace_back(write_subgraph(builder_, pools_, model_.graphs[i], graph_metadata)).table);
    }
    add_constant_buffers();
    std::vector<int32_t> unnamed_metadata;
    for (const std::string& bytes : file_metadata.unnamed_metadata) unnamed_metadata.push_back(add_buffer(bytes));

    schema::Record root(builder_, schema::table_named("Model"));
    const auto set_unless_empty = [&](const char* field, const auto& items) {
      if (!items.empty()) root.set(field, builder_.CreateVector(items));
    };
    set_unless_empty("metadata_buffer", unnamed_metadata);
    set_unless_empty("metadata", metadata());
    set_unless_empty("signature_defs", signatures());
    root.set("version", file_metadata.version)
        .set("description", builder_.CreateString(model_.description))
        .set("operator_codes", builder_.CreateVector(operator_codes()))
        .set("subgraphs", builder_.CreateVector(subgraphs))
        .set("buffers", builder_.CreateVector(buffers_));
    builder_.Finish(root.finish<circle::Model>(),
                    pools_.format() == Format::Tflite ? "TFL3" : circle::ModelIdentifier());
  }

  void add_constant_buffers() {
    buffers_.push_back(circle::CreateBuffer(builder_));
    const auto placeholder = builder_.CreateVector(std::vector<uint8_t>());
    for (const Value* value : pools_.constants()) {
      const uint64_t size = value->constant->byte_size();
      // Readers take a size of 0 for no data, and ONE a size of 1 for a placeholder.
      constexpr uint64_t max_inline_bytes = 16;
      if (reach_ == Reach::Far && size <= max_inline_bytes) {
        const Tensor data = loaded(value);
        add_buffer(as_text(data.bytes()));
        continue;
      }
      streamed_.push_back(value);
      streamed_buffers_.push_back(buffers_.size());
      buffers_.push_back(reach_ == Reach::Near ? circle::CreateBuffer(builder_, placeholder)
                                               : circle::CreateBuffer(builder_, 0, 1, size));
    }
  }

  int32_t add_buffer(std::string_view bytes) {
    builder_.ForceVectorAlignment(bytes.size(), 1, schema::data_alignment);
    const auto data = builder_.CreateVector(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    buffers_.push_back(circle::CreateBuffer(builder_, data));
    return static_cast<int32_t>(buffers_.size() - 1);
  }

  void point_buffer_at(size_t buffer, uint64_t start) {
    uint8_t* const front = builder_.GetBufferPointer();
    const void* found = circle::GetModel(front)->buffers()->Get(buffer);
    auto* table = static_cast<flatbuffers::Table*>(const_cast<void*>(found));
    if (reach_ == Reach::Near) {
      uint8_t* const field = table->GetAddressOf(circle::Buffer::VT_DATA);
      flatbuffers::WriteScalar<uoffset_t>(field, start - sizeof(uoffset_t) - (field - front));
    } else {
      flatbuffers::WriteScalar(table->GetAddressOf(circle::Buffer::VT_OFFSET), start);
    }
  }

  std::vector<Offset<circle::OperatorCode>> operator_codes() {
    std::vector<Offset<circle::OperatorCode>> codes;
    for (const auto& [builtin, custom, version] : pools_.codes()) {
      codes.push_back(circle::CreateOperatorCode(builder_, schema::narrow_code_of(builtin),
                                                 custom.empty() ? 0 : builder_.CreateString(custom), version, builtin));
    }
    return codes;
  }

  std::vector<Offset<circle::Metadata>> metadata() {
    std::vector<Metadata> entries = model_.metadata;
    update_origin_tables(entries, model_.main().nodes());
    update_dim_names(entries, model_.main().inputs());
    std::vector<Offset<circle::Metadata>> tables;
    for (const Metadata& entry : entries) {
      const int32_t buffer = add_buffer(entry.bytes);
      tables.push_back(circle::CreateMetadata(builder_, builder_.CreateString(entry.name), buffer));
    }
    return tables;
  }

  std::vector<Offset<circle::SignatureDef>> signatures() {
    std::vector<Offset<circle::SignatureDef>> tables;
    for (const Signature& signature : model_.signatures) {
      const WrittenGraph& graph = graphs_.at(signature.graph);
      const auto tensor_maps = [&](const std::vector<Signature::Port>& ports, const std::vector<int32_t>& tensors) {
        std::vector<Offset<circle::TensorMap>> maps;
        for (const auto& [name, position, inner_tensor] : ports) {
          const auto inner = graph.tensors_by_name.find(inner_tensor);
          require(inner_tensor.empty() ? position < tensors.size() : inner != graph.tensors_by_name.end(),
                  "signature {} names {}, which is gone", quote(signature.key), quote(name));
          maps.push_back(circle::CreateTensorMap(builder_, builder_.CreateString(name),
                                                 inner_tensor.empty() ? tensors[position] : inner->second));
        }
        return builder_.CreateVector(maps);
      };
      const auto inputs = tensor_maps(signature.inputs, graph.inputs);
      const auto outputs = tensor_maps(signature.outputs, graph.outputs);
      tables.push_back(
          circle::CreateSignatureDef(builder_, inputs, outputs, builder_.CreateString(signature.key), signature.graph));
    }
    return tables;
  }

  const Model& model_;
  Reach reach_;
  EqualConstants& equal_;
  flatbuffers::FlatBufferBuilder builder_;
  Pools pools_;
  std::vector<WrittenGraph> graphs_;
  std::vector<Offset<circle::Buffer>> buffers_;
  /// The constants that follow the FlatBuffer, their buffers, and where in the file the data of each starts.
  std::vector<const Value*> streamed_;
  std::vector<size_t> streamed_buffers_;
  std::vector<uint64_t> starts_;
  uint64_t size_ = 0;
};

/// Calls `write` with a layout until it returns true, which takes two calls at most if it writes all constants.
template <class Write>
void with_layout(const Model& model, uint64_t largest_plain_file, Write write) {
  EqualConstants equal(model);
  for (bool is_done = false; !is_done;) {
    if (FileLayout plain(model, Reach::Near, equal); plain.size() <= largest_plain_file) {
      is_done = write(plain);
    } else {
      FileLayout large(model, Reach::Far, equal);
      is_done = write(large);
    }
  }
}

}  // namespace
}  // namespace circle_writer

uint64_t plain_circle_size(const Model& model) {
  using namespace circle_writer;
  EqualConstants equal;
  if (const uint64_t size = FileLayout(model, Reach::Near, equal).size(); size <= largest_flatbuffer) return size;
  equal = EqualConstants(model);
  return FileLayout(model, Reach::Near, equal).size();
}

uint64_t write_circle(const Model& model, const std::string& path, const Host& host, uint64_t largest_plain_file) {
  std::error_code ignored;
  const bool can_begin_again = !std::filesystem::is_other(path, ignored);
  uint64_t size = 0;
  in_context(path, [&] {
    circle_writer::with_layout(model, largest_plain_file, [&](auto& layout) {
      if (circle_writer::NoFile trial; !can_begin_again && !layout.write(trial, {})) return false;
      OutputFile file(path, host);
      file.reserve(layout.size());
      if (!layout.write(file, host)) return false;
      file.commit();
      size = layout.size();
      return true;
    });
  });
  return size;
}

MappedFile circle_in_memory(const Model& model) {
  std::optional<circle_writer::MemoryFile> file;
  circle_writer::with_layout(model, largest_flatbuffer,
                             [&](auto& layout) { return layout.write(file.emplace(layout.size()), {}); });
  return file->finished();
}

}  // namespace circlet

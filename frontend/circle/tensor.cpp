#include "frontend/circle/reader.h"
#include "ir/types/sparsity.h"
#include "schema/conventions.h"
#include "schema/reflection.h"

namespace circlet::circle_reader {
namespace {

using flatbuffers::VectorLength;

Shape read_shape(CircleFile& file, const circle::Tensor& tensor, bool has_data) {
  const std::vector<int32_t> sizes = file.list(tensor.shape()), signature = file.list(tensor.shape_signature());
  require(signature.empty() || signature.size() == sizes.size(), "its shape and shape_signature differ in rank");
  require(std::ssize(sizes) <= rank_limit, "rank {} is above the limit of {}", sizes.size(), rank_limit);
  Shape shape(sizes.begin(), sizes.end());
  for (size_t axis = 0; axis < signature.size(); ++axis) {
    require(signature[axis] == -1 || signature[axis] == sizes[axis], "its shape and shape_signature disagree");
    if (signature[axis] == -1 && !has_data) shape[axis] = Dim::unknown();
  }
  check_limits(shape);
  return shape;
}

/// Null unless the parameters are a scale and a zero point for the tensor, or for each index along an axis.
std::shared_ptr<const Quantization> read_quantization(CircleFile& file, const circle::Tensor& tensor,
                                                      const Type& type) {
  const circle::QuantizationParameters* parameters = tensor.quantization();
  if (!parameters || !is_integer(type.dtype)) return nullptr;
  Quantization result{file.list(parameters->scale()), file.list(parameters->zero_point()),
                      parameters->quantized_dimension()};
  if (result.scales.empty() || result.scales.size() != result.zero_points.size()) return nullptr;
  // Early converters gave a bias the axis of its filter. A vector has only one.
  if (result.is_per_axis() && type.shape.rank() == 1) result.axis = 0;
  const bool has_axis = 0 <= result.axis && result.axis < type.shape.rank();
  if (result.is_per_axis() && !(has_axis && type.shape[result.axis] == std::ssize(result.scales))) return nullptr;
  return std::make_shared<const Quantization>(std::move(result));
}

/// Whether its data is anything but an array of numbers that `Tensor` can hold. Only constants may be packed.
bool is_encoded(const circle::Tensor& tensor, const Type& type, bool has_data) {
  if (!is_known(type.dtype) || tensor.sparsity() || tensor.compression_type() != circle::CompressionType::NONE)
    return true;
  if (is_packed(type.dtype) && !has_data) return true;
  return is_ggml(type.dtype) &&
         (type.shape.empty() || type.shape.back().value() % ggml_block_size != 0 || type.quantization);
}

Passthrough::Form form_of(const circle::Tensor& tensor, const Type& type, bool has_data) {
  using enum Passthrough::Form;
  if (tensor.is_variable()) return Variable;
  if (!tensor.shape() && !tensor.has_rank() && !has_data) return Unranked;
  const circle::QuantizationParameters* parameters = tensor.quantization();
  if (!parameters) return Modeled;
  const bool scales_unread = is_integer(type.dtype) && VectorLength(parameters->scale()) > 0 && !type.quantization;
  return scales_unread || parameters->details_type() != circle::QuantizationDetails::NONE ? SpeciallyQuantized
                                                                                          : Modeled;
}

/// Whether the file says more of a modelled tensor than its type does.
bool has_extra_fields(const circle::Tensor& tensor, const Type& type) {
  const circle::QuantizationParameters* parameters = tensor.quantization();
  return tensor.has_rank() || tensor.variant_tensors() ||
         (parameters && (!type.quantization || parameters->min() || parameters->max()));
}

/// For a tensor of a TFLite file, whose `external_buffer` has the slot of Circle's `compression_type`.
void require_portable(const circle::Tensor& tensor) {
  const auto& fields = reinterpret_cast<const flatbuffers::Table&>(tensor);
  require<Unsupported>(!fields.CheckField(circle::Tensor::VT_COMPRESSION_TYPE), "its data lies in an external buffer");
  require<Unsupported>(!schema::has_unportable_details(tensor),
                       "it is quantized along several axes, or in blocks other than symmetric ones of int4");
}

Quantization read_blocks(CircleFile& file, const circle::SubGraph& graph, const circle::BlockwiseQuantization& blocks) {
  const std::span<const std::byte> bytes = file.buffer(graph.tensors()->Get(blocks.scales())->buffer());
  const Tensor scales = Tensor::copy_of(DType::F16, {std::ssize(bytes) / 2}, bytes).converted(DType::F32);
  return {{scales.as<float>().begin(), scales.as<float>().end()}, {0}, 1, blocks.block_size()};
}

Ints read_ints(CircleFile& file, const auto* vector) {
  const auto numbers = file.list(vector);
  return {numbers.begin(), numbers.end()};
}

Ints read_indices(CircleFile& file, circle::SparseIndexVector type, const void* table) {
  using enum circle::SparseIndexVector;
  if (!table || type == NONE) return {};
  if (type == Int32Vector) return read_ints(file, static_cast<const circle::Int32Vector*>(table)->values());
  if (type == Uint16Vector) return read_ints(file, static_cast<const circle::Uint16Vector*>(table)->values());
  return read_ints(file, static_cast<const circle::Uint8Vector*>(table)->values());
}

bool is_plainly_sparse(const circle::Tensor& tensor, const Type& type) {
  return tensor.sparsity() && is_known(type.dtype) && !is_packed(type.dtype) &&
         tensor.compression_type() == circle::CompressionType::NONE;
}

/// All the elements of a sparse constant. They are computed and checked lazily.
Constant dense_constant(CircleFile& file, const circle::SparsityParameters& parameters, const Constant& stored,
                        const Type& type) {
  Sparsity sparsity{read_ints(file, parameters.traversal_order()), read_ints(file, parameters.block_map()), {}};
  for (const circle::DimensionMetadata* level : file.list(parameters.dim_metadata())) {
    sparsity.levels.push_back({level->format() == circle::DimensionType::DENSE, level->dense_size(),
                               read_indices(file, level->array_segments_type(), level->array_segments()),
                               read_indices(file, level->array_indices_type(), level->array_indices())});
  }
  return {type.dtype, type.shape.extents(), [sparsity = std::move(sparsity), stored, type] {
            const Tensor bytes = stored.load();
            return densified(sparsity, bytes.bytes(), type.dtype, type.shape.extents());
          }};
}

}  // namespace

const circle::BlockwiseQuantization* modeled_blocks(CircleFile& file, const circle::SubGraph& graph,
                                                    const circle::Tensor& tensor) {
  const circle::QuantizationParameters* parameters = tensor.quantization();
  if (!parameters || parameters->details_type() != schema::blockwise_tag(file.is_tflite())) return nullptr;
  const auto* blocks = static_cast<const circle::BlockwiseQuantization*>(parameters->details());
  // The file's verifier took the table of a TFLite file for another.
  const std::span<const std::byte> bytes = file.bytes();
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()),
                                 std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (!blocks || !blocks->Verify(verifier) ||
      schema::has_later_fields(schema::table_named("BlockwiseQuantization"), blocks))
    return nullptr;
  const std::vector<int32_t> shape = file.list(tensor.shape());
  if (tensor.type() != circle::TensorType::INT4 || tensor.sparsity() || shape.size() != 2 ||
      blocks->zero_points() != -1 || blocks->block_size() <= 0 || shape[1] % blocks->block_size() != 0 ||
      file.buffer(tensor.buffer()).empty())
    return nullptr;
  const circle::Tensor& scales = item_at(graph.tensors(), blocks->scales(), "tensor");
  const int64_t count = int64_t{shape[0]} * (shape[1] / blocks->block_size());
  return scales.type() == circle::TensorType::FLOAT16 && std::ssize(file.buffer(scales.buffer())) == 2 * count
             ? blocks
             : nullptr;
}

Value read_tensor(CircleFile& file, const circle::SubGraph& graph, const circle::Tensor& tensor, bool is_fed) {
  Value value{.name = file.text(tensor.name())};
  in_context(
      [&] { return "tensor " + quote(value.name); },
      [&] {
        require_known_tags("Tensor", &tensor);
        const circle::BlockwiseQuantization* blocks = is_fed ? nullptr : modeled_blocks(file, graph, tensor);
        if (file.is_tflite() && !blocks) require_portable(tensor);
        const std::span<const std::byte> data = file.buffer(tensor.buffer());
        const bool has_data = !data.empty() && !is_fed;
        Type& type = value.type = {static_cast<DType>(tensor.type()), read_shape(file, tensor, has_data)};
        type.quantization = read_quantization(file, tensor, type);
        const bool encoded = is_encoded(tensor, type, has_data);
        if (encoded) {
          if (has_data) value.constant = file.constant(tensor.buffer(), DType::U8, {std::ssize(data)});
        } else if (has_data || (!is_fed && type.shape.is_static() && type.shape.elements() == 0)) {
          value.constant = file.constant(tensor.buffer(), type.dtype, type.shape.extents());
        }
        if (!encoded && (blocks || is_ggml(type.dtype))) {
          type.quantization =
              shared(blocks ? read_blocks(file, graph, *blocks)
                            : Quantization{ggml_scales(type.dtype, data), {0}, type.shape.rank() - 1, ggml_block_size});
          return;
        }
        Passthrough rest{.form = encoded ? Passthrough::Form::Encoded : form_of(tensor, type, has_data)};
        if (rest.form == Passthrough::Form::Modeled && !has_extra_fields(tensor, type) && (is_fed || value.constant))
          return;
        flatbuffers::FlatBufferBuilder builder;
        rest.table = file.finish(builder, schema::Record(builder, schema::table_named("Tensor"), &tensor).finish());
        if (is_plainly_sparse(tensor, type) && value.constant)
          rest.dense = dense_constant(file, *tensor.sparsity(), *value.constant, type);
        value.passthrough = std::make_shared<const Passthrough>(std::move(rest));
      });
  return value;
}

}  // namespace circlet::circle_reader

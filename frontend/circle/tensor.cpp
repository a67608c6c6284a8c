#include "frontend/circle/tensor.h"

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
  const bool has_axis = 0 <= result.axis && result.axis < type.shape.rank();
  if (result.is_per_axis() && !(has_axis && type.shape[result.axis] == std::ssize(result.scales))) return nullptr;
  return std::make_shared<const Quantization>(std::move(result));
}

/// Whether its data is anything but an array of numbers that `Tensor` can hold.
bool is_encoded(const circle::Tensor& tensor) {
  return !is_known(static_cast<DType>(tensor.type())) || tensor.sparsity() ||
         tensor.compression_type() != circle::CompressionType::NONE;
}

Passthrough::Form form_of(const circle::Tensor& tensor, const Type& type, bool has_data) {
  using enum Passthrough::Form;
  if (is_encoded(tensor)) return Encoded;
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
  const auto& fields = *static_cast<const flatbuffers::Table*>(static_cast<const void*>(&tensor));
  require<Unsupported>(!fields.CheckField(circle::Tensor::VT_COMPRESSION_TYPE), "its data lies in an external buffer");
  require<Unsupported>(!schema::has_unportable_details(tensor), "it is quantized in blocks or along several axes");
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

Value read_tensor(CircleFile& file, const circle::Tensor& tensor, bool is_fed) {
  Value value{.name = file.text(tensor.name())};
  in_context(
      [&] { return "tensor " + quote(value.name); },
      [&] {
        require_known_tags("Tensor", &tensor);
        if (file.is_tflite()) require_portable(tensor);
        const int64_t data_size = std::ssize(file.buffer(tensor.buffer()));
        const bool has_data = data_size > 0 && !is_fed;
        Type& type = value.type = {static_cast<DType>(tensor.type()), read_shape(file, tensor, has_data)};
        type.quantization = read_quantization(file, tensor, type);
        if (is_encoded(tensor)) {
          if (has_data) value.constant = file.constant(tensor.buffer(), DType::U8, {data_size});
        } else if (has_data || (!is_fed && type.shape.is_static() && type.shape.elements() == 0)) {
          value.constant = file.constant(tensor.buffer(), type.dtype, type.shape.extents());
        }
        Passthrough rest{.form = form_of(tensor, type, has_data)};
        if (rest.form == Passthrough::Form::Modeled && !has_extra_fields(tensor, type) && (is_fed || value.constant))
          return;
        flatbuffers::FlatBufferBuilder builder;
        rest.table = file.finish(builder, schema::Record(builder, schema::table_named("Tensor"), &tensor).finish());
        const bool is_plainly_sparse =
            tensor.sparsity() && is_known(type.dtype) && tensor.compression_type() == circle::CompressionType::NONE;
        if (is_plainly_sparse && value.constant)
          rest.dense = dense_constant(file, *tensor.sparsity(), *value.constant, type);
        value.passthrough = std::make_shared<const Passthrough>(std::move(rest));
      });
  return value;
}

}  // namespace circlet::circle_reader

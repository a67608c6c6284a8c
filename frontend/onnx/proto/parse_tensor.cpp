// The four ways in which ONNX stores a tensor: raw, in a typed field, in another file, and sparse.
#include "frontend/onnx/proto/parse_tensor.h"

#include <charconv>

#include "frontend/onnx/proto/wire.h"
#include "ir/types/mapped_constant.h"

namespace circlet::from_onnx {
namespace {

template <class Field>
Tensor field_tensor(const Field& field, const Ints& extents) {
  require(field.size() == product(extents), "shape {} needs {} values, but has {}", extents, product(extents),
          field.size());
  return Tensor::copy_of(dtype_of<typename Field::value_type>(), extents,
                         std::as_bytes(std::span(field.data(), field.size())));
}

Tensor typed_data(const onnx::TensorProto& proto, DType dtype, const Ints& extents) {
  switch (dtype) {
    case DType::F32: return field_tensor(proto.float_data(), extents);
    case DType::F64: return field_tensor(proto.double_data(), extents);
    case DType::I64: return field_tensor(proto.int64_data(), extents);
    case DType::U32:
    case DType::U64: return field_tensor(proto.uint64_data(), extents).converted(dtype);
    case DType::F16:
    case DType::BF16: {
      const Tensor bits = field_tensor(proto.int32_data(), extents).converted(DType::U16);
      return Tensor::copy_of(dtype, extents, bits.bytes());
    }
    case DType::I4:
    case DType::U4: {
      const Tensor bytes =
          field_tensor(proto.int32_data(), {packed_size(dtype, product(extents))}).converted(DType::U8);
      return unpack(dtype, extents, bytes.bytes());
    }
    default: return field_tensor(proto.int32_data(), extents).converted(dtype);
  }
}

Constant external_data(const onnx::TensorProto& proto, DType dtype, const Ints& extents, ModelFiles& files) {
  std::map<std::string, std::string> entries;
  for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
  const auto number = [&](const std::string& key, uint64_t value) {
    if (!entries.contains(key)) return value;
    const std::string& text = entries[key];
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    require(error == std::errc() && end == text.data() + text.size(), "its {} {} is no byte count", key, quote(text));
    return value;
  };
  const std::string location = entries["location"];
  return in_context("external file " + quote(location), [&] {
    const MappedFile& file = files.external(location);
    const uint64_t needed = packed_size(dtype, product(extents));
    return mapped_constant(file, dtype, extents, file.bytes(number("offset", 0), number("length", needed)));
  });
}

Constant constant_from(const onnx::TensorProto& proto, ModelFiles& files) {
  require<Unsupported>(!proto.has_segment(), "a tensor in segments is not supported");
  const DType dtype = dtype_numbered(proto.data_type(), true);
  const Ints extents(proto.dims().begin(), proto.dims().end());
  check_limits(extents);
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) return external_data(proto, dtype, extents, files);
  if (!proto.has_raw_data()) return typed_data(proto, dtype, extents);
  const auto [offset, size] = range_in(proto.raw_data());
  return mapped_constant(files.main(), dtype, extents, files.main().bytes(offset, size));
}

/// `indices` holds for each value either one position in the flattened tensor, or one along each axis.
Ints flat_positions(const Tensor& indices, int64_t count, const Ints& extents) {
  const Ints limits = indices.rank() == 1 ? Ints{product(extents)} : extents;
  const Ints coordinates = indices.to_ints();
  require(indices.size() == count * std::ssize(limits), "indices {} do not fit {} values", indices.extents(), count);
  Ints positions(count);
  for (size_t i = 0; i < coordinates.size(); ++i) {
    const int64_t limit = limits[i % limits.size()];
    require(0 <= coordinates[i] && coordinates[i] < limit, "index {} lies outside {}", coordinates[i], extents);
    int64_t& position = positions[i / limits.size()];
    position = position * limit + coordinates[i];
  }
  return positions;
}

Constant constant_from(const onnx::SparseTensorProto& proto, ModelFiles& files) {
  const Ints extents(proto.dims().begin(), proto.dims().end());
  check_limits(extents);
  const Tensor values = constant_from(proto.values(), files).load();
  files.expand(values.size(), product(extents));
  const Ints positions = values.size() == 0
                             ? Ints()
                             : flat_positions(constant_from(proto.indices(), files).load(), values.size(), extents);
  return Constant(values.dtype(), extents, [values, positions, extents] {
    Tensor dense = Tensor::filled(values.dtype(), extents, 0);
    const size_t width = byte_width(values.dtype());
    for (size_t i = 0; i < positions.size(); ++i) {
      std::ranges::copy(values.bytes().subspan(i * width, width), dense.bytes().data() + positions[i] * width);
    }
    return dense;
  });
}

void announce_external_file(const onnx::TensorProto& proto, const ModelFiles& files) {
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") files.announce(entry.value());
  }
}

template <class Proto>
SourceTensor deferred(std::string name, int64_t element_type, Proto& proto, const std::shared_ptr<ModelFiles>& files) {
  return {std::move(name),
          [kept = std::make_shared<const Proto>(std::move(proto)), files] { return constant_from(*kept, *files); },
          element_type};
}

}  // namespace

SourceTensor tensor_from(onnx::TensorProto& proto, const std::shared_ptr<ModelFiles>& files) {
  announce_external_file(proto, *files);
  return deferred(proto.name(), proto.data_type(), proto, files);
}

SourceTensor tensor_from(onnx::SparseTensorProto& proto, const std::shared_ptr<ModelFiles>& files) {
  announce_external_file(proto.values(), *files);
  announce_external_file(proto.indices(), *files);
  return deferred(proto.values().name(), proto.values().data_type(), proto, files);
}

SourceTensor parse_tensor_file(const std::string& path) {
  const auto files = std::make_shared<ModelFiles>(path);
  onnx::TensorProto proto;
  require(proto.ParseFromString(without_weights(files->main().bytes(), Message::Tensor)) && proto.has_data_type(),
          "it is not an ONNX tensor");
  return tensor_from(proto, files);
}

}  // namespace circlet::from_onnx

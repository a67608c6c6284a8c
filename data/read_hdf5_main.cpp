// The program that read_hdf5 starts: libhdf5 crashes or hangs on some damaged files, and keeps process-wide state.
#include <hdf5.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "data/hdf5.h"
#include "data/tensor_pipe.h"

namespace circlet {
namespace {

/// An open object of any kind.
class Hdf5Handle {
 public:
  explicit Hdf5Handle(hid_t id) : id_(id) { require(id >= 0, "it is damaged, or not of the expected kind"); }
  ~Hdf5Handle() { H5Idec_ref(id_); }
  Hdf5Handle(const Hdf5Handle&) = delete;
  Hdf5Handle& operator=(const Hdf5Handle&) = delete;

  hid_t operator*() const { return id_; }

 private:
  hid_t id_;
};

/// Returns `name`. A link of another kind could lead into any other file.
const char* own_member(hid_t group, const std::string& name) {
  H5L_info_t link;
  require(H5Lget_info(group, name.c_str(), &link, H5P_DEFAULT) >= 0, "it is missing");
  require(link.type == H5L_TYPE_HARD, "it is a link, and links are not followed");
  return name.c_str();
}

hsize_t member_count(hid_t group) {
  H5G_info_t info;
  require(H5Gget_info(group, &info) >= 0, "it is damaged");
  return info.nlinks;
}

/// The name that comes at that position in alphabetical order.
std::string member_name(hid_t group, hsize_t position) {
  const auto get = [&](char* text, size_t size) {
    return H5Lget_name_by_idx(group, ".", H5_INDEX_NAME, H5_ITER_INC, position, text, size, H5P_DEFAULT);
  };
  std::string name(std::max<ssize_t>(get(nullptr, 0), 0), '\0');
  require(get(name.data(), name.size() + 1) >= 0, "it is damaged");
  return name;
}

DType element_type(hid_t type) {
  const size_t bits = 8 * H5Tget_size(type);
  const H5T_class_t kind = H5Tget_class(type);
  // NumPy's bool is stored as an enumeration of FALSE and TRUE.
  if (kind == H5T_ENUM && bits == 8 && H5Tget_member_index(type, "TRUE") >= 0) return DType::Bool;
  if (kind == H5T_OPAQUE) return DType::U8;
  const char letter = kind == H5T_FLOAT ? 'f' : (H5Tget_sign(type) == H5T_SGN_NONE ? 'u' : 'i');
  const std::optional<DType> dtype = dtype_named(fmt::format("{}{}", letter, bits));
  require((kind == H5T_FLOAT || kind == H5T_INTEGER) && dtype, "its elements are not numbers of a supported type");
  return *dtype;
}

Tensor read_dataset(hid_t group, const std::string& name) {
  const Hdf5Handle dataset(H5Dopen2(group, own_member(group, name), H5P_DEFAULT));
  const Hdf5Handle layout(H5Dget_create_plist(*dataset));
  require(H5Pget_external_count(*layout) == 0 && H5Pget_layout(*layout) != H5D_VIRTUAL, "its data is in other files");
  const Hdf5Handle space(H5Dget_space(*dataset)), stored(H5Dget_type(*dataset)), type(H5Tcopy(*stored));
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  const int rank = H5Sget_simple_extent_dims(*space, sizes.data(), nullptr);
  require(rank >= 0 && H5Sget_simple_extent_type(*space) != H5S_NULL, "it has no shape");
  Ints extents(sizes.begin(), sizes.begin() + rank);
  if (H5Tget_class(*type) == H5T_OPAQUE) extents.push_back(static_cast<int64_t>(H5Tget_size(*type)));
  check_limits(extents);
  const DType dtype = element_type(*type);
  Tensor tensor(dtype == DType::Bool ? DType::U8 : dtype, extents);
  H5Tset_order(*type, H5T_ORDER_LE);
  require(H5Dread(*dataset, *type, H5S_ALL, H5S_ALL, H5P_DEFAULT, tensor.bytes().data()) >= 0, "its data is damaged");
  return tensor.converted(dtype);
}

std::vector<Tensor> read_numbered_sample(hid_t values, const std::string& name) {
  const Hdf5Handle sample(H5Gopen2(values, own_member(values, name), H5P_DEFAULT));
  std::vector<Tensor> tensors;
  for (hsize_t position = 0, count = member_count(*sample); position < count; ++position) {
    const std::string number = std::to_string(position);
    tensors.push_back(in_context("dataset " + number, [&] { return read_dataset(*sample, number); }));
  }
  return tensors;
}

std::vector<Tensor> read_named_sample(hid_t file) {
  std::vector<Tensor> tensors;
  for (hsize_t position = 0, count = member_count(file); position < count; ++position) {
    const std::string name = member_name(file, position), prefix = fmt::format("{:05}-", position);
    require(name.starts_with(prefix), "it has no group /value, and {} does not begin with {}", quote(name), prefix);
    tensors.push_back(in_context(quote(name), [&] { return read_dataset(file, name); }));
  }
  return tensors;
}

/// Sends `is_raw`, the number of samples, and for each the number of its tensors and those.
void send_samples(const TensorPipe& pipe, const std::string& path) {
  const auto seconds = static_cast<unsigned>(10 + (std::filesystem::file_size(path) >> 20));
  alarm(seconds);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);  // Or the library prints its own stack.
  const Hdf5Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
  const bool is_numbered = H5Lexists(*file, "value", H5P_DEFAULT) > 0;
  const Hdf5Handle group(H5Gopen2(*file, is_numbered ? own_member(*file, "value") : "/", H5P_DEFAULT));
  const auto count = static_cast<int64_t>(is_numbered ? member_count(*group) : 1);
  pipe.send_number(is_numbered && H5Aexists(*group, "rawData") > 0 ? 1 : 0);
  pipe.send_number(count);
  for (int64_t index = 0; index < count; ++index) {
    const std::string number = std::to_string(index);
    const std::vector<Tensor> sample =
        is_numbered ? in_context("/value/" + number, [&] { return read_numbered_sample(*group, number); })
                    : read_named_sample(*file);
    // The other side takes its time over each sample.
    alarm(0);
    pipe.send_number(std::ssize(sample));
    for (const Tensor& tensor : sample) pipe.send(tensor);
    alarm(seconds);
  }
  alarm(0);
}

}  // namespace
}  // namespace circlet

int main(int argc, char** argv) {
  const circlet::TensorPipe pipe(STDOUT_FILENO, "w");
  try {
    circlet::require(argc == 2, "this program is a part of Circlet's library, which starts it");
    circlet::send_samples(pipe, argv[1]);
    return 0;
  } catch (const std::exception& error) {
    pipe.send_error(error.what());
    return 1;
  }
}

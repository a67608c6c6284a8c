#include <minizip/unzip.h>

#include <algorithm>
#include <filesystem>

#include "data/npy.h"
#include "support/file_format.h"
#include "support/text.h"

namespace circlet {
namespace {

class NpzArchive {
 public:
  explicit NpzArchive(const std::string& path) : zip_(unzOpen64(path.c_str()), unzClose) {
    require(zip_ != nullptr, "it is a truncated or damaged .npz file");
    for (int status = unzGoToFirstFile(zip_.get()); status == UNZ_OK; status = unzGoToNextFile(zip_.get())) {
      std::array<char, 1024> name{};
      unzGetCurrentFileInfo64(zip_.get(), nullptr, name.data(), name.size() - 1, nullptr, 0, nullptr, 0);
      if (const std::string_view text = name.data(); text.ends_with(".npy"))
        names.emplace_back(text.substr(0, text.size() - 4));
    }
  }

  Tensor read(const std::string& name) const {
    unz_file_info64 info{};
    const bool opens = unzLocateFile(zip_.get(), (name + ".npy").c_str(), 1) == UNZ_OK &&
                       unzGetCurrentFileInfo64(zip_.get(), &info, nullptr, 0, nullptr, 0, nullptr, 0) == UNZ_OK &&
                       unzOpenCurrentFile(zip_.get()) == UNZ_OK;
    require(opens, "it is damaged");
    require<Unsupported>(std::in_range<int32_t>(info.uncompressed_size), "an array above 2 GiB is not supported");
    const auto size = static_cast<int32_t>(info.uncompressed_size);
    const auto bytes = std::make_shared<Tensor>(DType::U8, Ints{size});
    require(unzReadCurrentFile(zip_.get(), bytes->bytes().data(), size) == size &&
                unzCloseCurrentFile(zip_.get()) == UNZ_OK,
            "it is damaged");
    return parse_npy({{bytes, bytes->bytes().data()}, bytes->bytes().size()});
  }

  std::vector<std::string> names;

 private:
  std::unique_ptr<void, int (*)(unzFile)> zip_;
};

}  // namespace

bool is_npz_path(const std::string& path) {
  return equal_in_any_case(std::filesystem::path(path).extension().string(), ".npz");
}

std::vector<std::string> array_names_for(const std::vector<std::string>& ports, std::vector<std::string> arrays) {
  if (ports.size() == 1 && arrays.size() == 1) return arrays;
  const auto has = [&](const std::string& name) { return std::ranges::count(arrays, name) > 0; };
  std::vector<std::string> names;
  for (const std::string& port : ports) {
    names.push_back(has(port) ? port : fmt::format("arr_{}", names.size()));
    if (has(names.back())) continue;
    std::ranges::transform(arrays, arrays.begin(), quote);
    fail("it has no array {}, but only {}", quote(port), fmt::join(arrays, ", "));
  }
  return names;
}

std::vector<Tensor> read_npz(const std::string& path, const std::vector<std::string>& ports) {
  return in_context(path, [&] {
    require_format(MappedFile(path).bytes(), Format::Npz);
    NpzArchive archive(path);
    std::vector<Tensor> tensors;
    for (const std::string& name : array_names_for(ports, archive.names))
      tensors.push_back(in_context("array " + quote(name), [&] { return archive.read(name); }));
    return tensors;
  });
}

}  // namespace circlet

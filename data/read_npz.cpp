#include <minizip/unzip.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>

#include "data/npy.h"
#include "support/file_format.h"
#include "support/mapped_file.h"
#include "support/text.h"

namespace circlet {
namespace {

std::shared_ptr<void> open_zip(const std::string& path) {
  unzFile zip = unzOpen64(path.c_str());
  require(zip != nullptr, "it is a truncated or damaged .npz file");
  return {zip, unzClose};
}

/// Each array has a handle of its own, since those of several inputs are read in turns.
StoredArray open_member(const std::string& path, const unz64_file_pos& position) {
  const std::shared_ptr<void> zip = open_zip(path);
  unz_file_info64 info{};
  const bool opens = unzGoToFilePos64(zip.get(), &position) == UNZ_OK &&
                     unzGetCurrentFileInfo64(zip.get(), &info, nullptr, 0, nullptr, 0, nullptr, 0) == UNZ_OK &&
                     unzOpenCurrentFile(zip.get()) == UNZ_OK;
  require(opens, "it is damaged");
  const auto inflate = [zip](std::span<std::byte> bytes) {
    while (!bytes.empty()) {
      const int size = static_cast<int>(std::min<size_t>(bytes.size(), 1 << 30));
      require(unzReadCurrentFile(zip.get(), bytes.data(), size) == size, "it is damaged");
      bytes = bytes.subspan(size);
    }
    // Closing compares the checksum.
    require(unzeof(zip.get()) != 1 || unzCloseCurrentFile(zip.get()) == UNZ_OK, "it is damaged");
  };
  return open_npy(inflate, info.uncompressed_size);
}

}  // namespace

bool is_npz_path(const std::string& path) {
  return equal_in_any_case(std::filesystem::path(path).extension().string(), ".npz");
}

NamedArrays open_npz(const std::string& path) {
  require_format(MappedFile(path).bytes(), Format::Npz);
  const std::shared_ptr<void> zip = open_zip(path);
  NamedArrays arrays;
  std::map<std::string, unz64_file_pos> positions;
  int status = unzGoToFirstFile(zip.get());
  for (; status == UNZ_OK; status = unzGoToNextFile(zip.get())) {
    std::array<char, 1024> member{};
    unzGetCurrentFileInfo64(zip.get(), nullptr, member.data(), member.size() - 1, nullptr, 0, nullptr, 0);
    const std::string_view text = member.data();
    if (!text.ends_with(".npy")) continue;
    const std::string& name = arrays.names.emplace_back(text.substr(0, text.size() - 4));
    require(!positions.contains(name), "it has two arrays {}", quote(name));
    unzGetFilePos64(zip.get(), &positions[name]);
  }
  require(status == UNZ_END_OF_LIST_OF_FILE, "it is a truncated or damaged .npz file");
  arrays.open = [path, positions = std::move(positions)](const std::string& name) {
    const std::string array = "array " + quote(name);
    return with_context(fmt::format("{}: {}", path, array),
                        in_context(array, [&] { return open_member(path, positions.at(name)); }));
  };
  return arrays;
}

}  // namespace circlet

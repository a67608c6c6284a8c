#include "support/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <map>
#include <random>
#include <vector>

#include "support/error.h"

namespace circlet {
namespace {

void require_written(bool succeeded) {
  if (!succeeded) fail("cannot write it: {}", std::strerror(errno));
}

/// The same under all names and links of a file. Empty for a device, a pipe or a missing file.
std::optional<std::pair<dev_t, ino_t>> regular_file_id(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return std::pair(status.st_dev, status.st_ino);
}

/// Unlike `canonical`, this also follows a link to a file that does not exist yet.
std::filesystem::path follow_links(std::filesystem::path path) {
  for (std::error_code not_a_link;;) {
    const std::filesystem::path next = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / next;
  }
}

}  // namespace

/// A new name in a folder. Whatever bears it is removed with this object.
class OutputFile::Temporary {
 public:
  Temporary(const std::filesystem::path& folder, const Host& host)
      : path_(folder / fmt::format(".circlet-{:08x}.tmp", std::random_device()())), track_(host.track_temporary) {
    track_(path());
  }
  ~Temporary() {
    unlink(path());
    track_(nullptr);
  }
  const char* path() const { return path_.c_str(); }

 private:
  std::filesystem::path path_;
  decltype(Host::track_temporary) track_;
};

OutputFile::OutputFile(const std::string& path, const Host& host) {
  host.before_write(path);
  struct stat earlier{};
  const bool exists = stat(path.c_str(), &earlier) == 0;
  require_written(exists ? access(path.c_str(), W_OK) == 0 : errno == ENOENT);
  if (!exists || S_ISREG(earlier.st_mode)) {
    target_ = follow_links(path);
    temporary_ = std::make_unique<Temporary>(target_.parent_path(), host);
  }
  stream_.reset(temporary_ ? std::fopen(temporary_->path(), "wbxe") : std::fopen(path.c_str(), "wbe"));
  require_written(stream_ != nullptr);
  if (exists && temporary_) fchmod(fileno(stream_.get()), earlier.st_mode & ACCESSPERMS);
}

OutputFile::~OutputFile() = default;

void OutputFile::reserve(uint64_t size) {
  if (temporary_) fallocate(fileno(stream_.get()), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(size));
}

void OutputFile::write(std::span<const std::byte> bytes) {
  require_written(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, stream_.get()) == 1);
  size_ += bytes.size();
}

void OutputFile::pad_to(uint64_t size) { write(std::vector<std::byte>(size - size_)); }

void OutputFile::flush() { require_written(std::fflush(stream_.get()) == 0); }

void OutputFile::commit() {
  require_written(std::fclose(stream_.release()) == 0);
  if (temporary_) require_written(std::rename(temporary_->path(), target_.c_str()) == 0);
}

void write_file(const std::string& path, std::initializer_list<std::span<const std::byte>> parts, const Host& host) {
  in_context(path, [&] {
    OutputFile file(path, host);
    for (const std::span<const std::byte> part : parts) file.write(part);
    file.commit();
  });
}

void write_file(const std::string& path, std::string_view text, const Host& host) {
  write_file(path, {std::as_bytes(std::span(text))}, host);
}

Host protecting_inputs(const Host& host) {
  const auto inputs = std::make_shared<std::map<std::optional<std::pair<dev_t, ino_t>>, std::string>>();
  Host protecting = host;
  protecting.before_read = [inputs, next = host.before_read](const std::string& path) {
    if (const auto id = regular_file_id(path)) inputs->emplace(id, path);
    next(path);
  };
  protecting.before_write = [inputs, next = host.before_write](const std::string& path) {
    if (const auto input = inputs->find(regular_file_id(path)); input != inputs->end()) {
      fail("it would overwrite the input {}: choose another path", quote(input->second));
    }
    next(path);
  };
  return protecting;
}

bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code error;
  if (std::filesystem::equivalent(a, b, error)) return true;
  // A loop of links has no end to follow.
  const auto is_missing = [&](const std::string& path) {
    return std::filesystem::status(path, error).type() == std::filesystem::file_type::not_found;
  };
  const auto place = [&](const std::string& path) { return weakly_canonical(absolute(follow_links(path)), error); };
  return is_missing(a) && is_missing(b) && place(a) == place(b);
}

}  // namespace circlet

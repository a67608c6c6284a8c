#include "backend/output_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <mutex>
#include <random>
#include <vector>

#include "ir/error.h"

namespace circlet {
namespace {

std::mutex one_temporary_at_a_time;
std::atomic<const char*> unfinished_file;

void remove_and_die(int signal) {
  unlink(unfinished_file);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void require_written(bool succeeded) {
  if (!succeeded) fail("cannot write it: {}", std::strerror(errno));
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

/// A name in a folder. Whatever bears it is removed when this object or the process ends.
class OutputFile::Temporary {
 public:
  explicit Temporary(const std::filesystem::path& folder)
      : path_(folder / fmt::format(".circlet-{:08x}.tmp", std::random_device()())) {
    unfinished_file = path_.c_str();
    for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) take_over(signal, remove_and_die);
    take_over(SIGXFSZ, SIG_IGN);  // Passing `ulimit -f` is then an error of `write`.
  }
  ~Temporary() {
    unlink(path());
    for (const int signal : taken_) std::signal(signal, SIG_DFL);
  }

  const char* path() const { return path_.c_str(); }

 private:
  /// A signal that the program handles or ignores does not kill it, and is left alone.
  void take_over(int signal, void (*handler)(int)) {
    struct sigaction current{};
    sigaction(signal, nullptr, &current);
    if (current.sa_handler != SIG_DFL) return;
    std::signal(signal, handler);
    taken_.push_back(signal);
  }

  std::lock_guard<std::mutex> lock_{one_temporary_at_a_time};
  std::filesystem::path path_;
  std::vector<int> taken_;
};

OutputFile::OutputFile(const std::string& path) {
  struct stat earlier{};
  const bool exists = stat(path.c_str(), &earlier) == 0;
  require_written(exists ? access(path.c_str(), W_OK) == 0 : errno == ENOENT);
  if (!exists || S_ISREG(earlier.st_mode)) {
    target_ = follow_links(path);
    temporary_ = std::make_unique<Temporary>(target_.parent_path());
  }
  stream_.reset(temporary_ ? std::fopen(temporary_->path(), "wbxe") : std::fopen(path.c_str(), "wbe"));
  require_written(stream_ != nullptr);
  if (exists && temporary_) fchmod(fileno(stream_.get()), earlier.st_mode & ACCESSPERMS);
}

OutputFile::~OutputFile() = default;

void OutputFile::write(std::span<const std::byte> bytes) {
  require_written(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, stream_.get()) == 1);
  size_ += bytes.size();
}

void OutputFile::pad_to(uint64_t size) { write(std::vector<std::byte>(size - size_)); }

void OutputFile::commit() {
  require_written(std::fclose(stream_.release()) == 0);
  if (temporary_) require_written(std::rename(temporary_->path(), target_.c_str()) == 0);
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

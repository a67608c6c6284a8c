#include "tools/report/report_file.h"

#include <array>
#include <filesystem>
#include <fstream>

#include "backend/output_file.h"
#include "frontend/format.h"

namespace circlet {
namespace {

/// A model, its external weights or a data set may lie under any name, and only a page is surely none of them.
bool is_page_or_empty(const std::filesystem::path& path) {
  std::array<char, 9> start{};
  const std::streamsize size = std::ifstream(path, std::ios::binary).read(start.data(), start.size()).gcount();
  if (size == 0 || std::string_view(start.data(), size) == "<!doctype") return true;
  const auto bytes = std::as_bytes(std::span(start));
  const bool is_model = looks_like(bytes, Format::Onnx) || looks_like(bytes, Format::Circle);
  return !is_model && (path.extension() == ".html" || path.extension() == ".htm");
}

}  // namespace

void ReportFile::add_option(CommandLine& line) {
  line.option("--report", path_, "Write what was done and found as one self-contained HTML page");
}

void ReportFile::require_apart_from(const std::string& other) const {
  if (!is_wanted() || other.empty()) return;
  require<UsageError>(!is_same_file(path_, other), "{}: the report would overwrite {}", path_, other);
}

void ReportFile::require_writable(const std::vector<std::string>& inputs) const {
  if (!is_wanted()) return;
  for (const std::string& input : inputs) require_apart_from(input);
  in_context(path_, [&] {
    std::error_code error;
    const std::filesystem::file_status status = std::filesystem::status(path_, error);
    require(!is_regular_file(status) || is_page_or_empty(path_), "it is no HTML page, and would be overwritten");
    // Opening and closing a pipe would end it for its reader.
    if (!is_fifo(status)) const OutputFile trial(path_);
  });
}

void ReportFile::write(const Html& page) const {
  in_context(path_, [&] {
    OutputFile file(path_);
    file.write(std::as_bytes(std::span(page.markup())));
    file.commit();
  });
}

}  // namespace circlet

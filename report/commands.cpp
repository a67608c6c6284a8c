#include "report/commands.h"

#include <filesystem>
#include <fstream>

#include "report/html/reports.h"
#include "report/text.h"
#include "support/output_file.h"
#include "support/text.h"

namespace circlet {
namespace {

/// A model, its external weights or a data set may lie under any name, and only a page is surely none of them.
bool is_page_or_empty(const std::filesystem::path& path) {
  std::array<char, 9> start{};
  const std::streamsize size = std::ifstream(path, std::ios::binary).read(start.data(), start.size()).gcount();
  if (size == 0 || std::string_view(start.data(), size) == "<!doctype") return true;
  const auto bytes = std::as_bytes(std::span(start));
  const bool is_model = looks_like(bytes, Format::Onnx) || looks_like_circle_or_tflite(bytes);
  return !is_model && (path.extension() == ".html" || path.extension() == ".htm");
}

/// Throws if the page cannot be written, or would take the place of one of `others` or of anything but a page.
void require_page_writable(const std::string& path, const std::vector<std::string>& others, const Host& host) {
  if (path.empty()) return;
  for (const std::string& other : others) {
    require<UsageError>(other.empty() || !is_same_file(path, other), "{}: the report would overwrite {}", path, other);
  }
  in_context(path, [&] {
    std::error_code error;
    const std::filesystem::file_status status = std::filesystem::status(path, error);
    require(!is_regular_file(status) || is_page_or_empty(path), "it is no HTML page, and would be overwritten");
    // Opening and closing a pipe would end it for its reader.
    if (!is_fifo(status)) const OutputFile trial(path, host);
  });
}

}  // namespace

driver::CompileResult compile_and_report(const driver::CompileRequest& request, const Host& caller) {
  const Host host = protecting_inputs(caller);
  const std::string& page = request.options.report;
  require_page_writable(page, {request.output.value_or(""), request.source.name}, host);
  try {
    driver::CompileResult result = driver::compile(request, host);
    if (!page.empty()) write_file(page, compile_page(request, result).markup(), host);
    return result;
  } catch (driver::VerificationFailure& failure) {
    failure.add_details("A is the source, and B the result.\n" +
                        std::string(trimmed(value_test_text(failure.report()))));
    throw;
  }
}

void value_test_and_report(const driver::ValueTestRequest& request, const Host& caller,
                           const std::function<void(const driver::ValueTestResult&)>& show) {
  const Host host = protecting_inputs(caller);
  const driver::ValueTestOptions& options = request.options;
  const std::string candidate = request.candidate ? request.candidate->name : "";
  require_page_writable(options.report, {request.reference.name, candidate, options.data, options.expected}, host);
  const auto write_page = [&](const auto& outcome) {
    if (!options.report.empty()) write_file(options.report, value_test_page(request, outcome).markup(), host);
  };
  driver::ValueTestResult result;
  try {
    result = driver::value_test(request, host);
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    write_page(error);
    throw;
  }
  show(result);
  write_page(result.report);
  if (!options.save.empty()) driver::save_reproducer(result.report, options.save, host);
}

}  // namespace circlet

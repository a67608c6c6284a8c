#pragma once

// Which entries of a folder hold samples, and in what order.

#include "data/sample_ports.h"

namespace circlet {

/// STEM, with any of the suffixes that a tensor's file has. Empty if there is no such file.
std::string tensor_file_at(const std::string& stem);

/// The files PREFIX0, PREFIX1 and so on. Throws for a gap.
std::vector<std::string> numbered_tensor_files(const std::string& prefix);

/// Whether the folder has ONNX's layout, with inputs and outputs side by side.
bool holds_test_data(const std::string& folder);

/// The files of one record.
struct SampleFiles {
  std::string name;
  std::vector<std::string> files;
  /// Whether even a lone file is only for the first port.
  bool is_numbered = false;
};

/// In the order of their names, with 9 before 10. With `numbers_samples`, input_0, input_1 and so on are a record each,
/// and not one for each port.
std::vector<SampleFiles> sample_files_in(const std::string& folder, const SamplePorts& ports, bool numbers_samples,
                                         PassedOver& passed_over);

}  // namespace circlet

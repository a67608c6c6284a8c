#pragma once

// What each job of the driver can be asked for. The members are named as the flags.

#include <optional>
#include <set>
#include <string>

#include "backend/storage.h"
#include "compare/compare.h"
#include "driver/option_table.h"
#include "frontend/import_options.h"
#include "interpreter/interpreter.h"
#include "passes/options.h"

namespace circlet::driver {

/// How pictures and sounds become inputs.
struct MediaOptions {
  /// The second is --std.
  std::vector<double> mean = {}, deviation = {};
  bool bgr = false;
  std::string resize = {}, preprocessor = {};
  std::optional<int64_t> sample_rate = {};

  bool operator==(const MediaOptions&) const = default;
};

struct CompileOptions {
  PipelineOptions pipeline = {};
  ImportOptions import = {};
  /// Paths. The samples at the first become those of the pipeline.
  std::string calibration = {}, save_config = {};
  MediaOptions media = {};
  bool verify = false;
  bool explain = false;
  /// The path of an HTML page to write.
  std::string report = {};

  // From ONE's tools.
  bool verbose = false, mute_warnings = false;
  bool check_shapeinf = false, check_dynshapeinf = false, generate_profile_data = false, save_ops = false,
       shuffle_weights = false;
  std::string sparsify_tensor = {};
  SparseFormat sparse_format = {.traversal_order = {0, 1, 2, 3}, .dense_axes = {true, false}, .block_map = {0, 1}};
};

struct ValueTestOptions {
  /// Stored inputs, and the outputs unless they lie beside those: see data/data_sets.h.
  std::string data = {}, expected = {};
  CompareOptions compare = {.threads = all_cores()};
  /// The SQNR in decibels that each output must reach. It takes the place of the tolerance.
  std::optional<double> min_sqnr = {};
  /// The flags --print_KEY that were given.
  std::set<std::string> printed_scores = {};
  /// The shapes and the part of the reference model that are compared.
  ImportOptions import = {};
  MediaOptions media = {};
  /// A folder for a reproducer.
  std::string save = {};
  bool json = false;
  std::string report = {};
};

struct RunOptions {
  int64_t threads = 1;
  bool reference = false, no_fuse = false;
  double max_loop_work = default_loop_work;
  /// Empty for the main graph.
  std::string signature = {};
  MediaOptions media = {};

  // For runs on files.
  std::optional<int64_t> repeat = {};
  bool profile = false;
  InputShapes input_shapes = {};

  bool operator==(const RunOptions&) const = default;
};

struct InspectOptions {
  bool graph = false, json = false, check = false, c_header = false;
  std::shared_ptr<const Target> target = {};
  std::string print_target = {};
  ImportOptions import = {};

  // The lists of ONE's circle-inspect.
  bool operators = false, conv2d_weight = false, op_version = false, tensor_dtype = false, constants = false,
       tensor_shape = false;
  bool lists() const { return operators || conv2d_weight || op_version || tensor_dtype || constants || tensor_shape; }
};

struct OptOptions {
  /// With none, the pipeline runs.
  std::vector<std::string> passes = {};
  PipelineOptions pipeline = {};
  std::string calibration = {};
  bool print_after_all = false, print_constants = false, explain = false, list_passes = false;
};

/// Each throws UsageError if a value is out of range, or two options contradict each other.
void validate(const PipelineOptions& options);
void validate(const CompileOptions& options);
void validate(const RunOptions& options);
void validate(const InspectOptions& options);
void validate(const ValueTestOptions& options);

// The name and the help of each member, for all who have options as text.
OptionTable option_table(PipelineOptions& options);
OptionTable option_table(CompileOptions& options);
OptionTable option_table(ValueTestOptions& options);
OptionTable option_table(RunOptions& options);
OptionTable option_table(InspectOptions& options);
OptionTable option_table(OptOptions& options);

}  // namespace circlet::driver

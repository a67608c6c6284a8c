#pragma once

// Circlet's public C++ interface. docs/api.md is its manual.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace circlet::api {

/// What every function throws, with the message that the command line prints.
class Error : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t {
    InvalidInput,  ///< A file, a model or an array is wrong, or a file cannot be read or written.
    Unsupported,   ///< The model is valid, but beyond Circlet or the target.
    Usage,         ///< The options are malformed or contradict each other.
    OutOfMemory,
    Internal,  ///< A bug in Circlet.
  };

  using std::runtime_error::runtime_error;
  Error(const std::string& message, Kind kind) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_ = Kind::InvalidInput;
};

class Model;

/// The option "goal": whether a quantized model is good enough. The quantizer asks about a few, and takes the cheapest
/// that is. What it throws reaches the caller as it is.
using Goal = std::function<bool(const Model&)>;

/// The flags of a command line without their dashes: `{{"target", "npu"}, {"verify", true}}`.
using Options = std::map<std::string, std::variant<bool, std::int64_t, double, std::string, Goal>>;

/// NumPy's name for the type, such as "float32", "int64" or "bool".
template <class T>
  requires std::is_arithmetic_v<T>
std::string dtype_name() {
  if (std::is_same_v<T, bool>) return "bool";
  return (std::is_floating_point_v<T> ? "float" : std::is_signed_v<T> ? "int" : "uint") + std::to_string(8 * sizeof(T));
}

/// An input or output of a model.
struct Port {
  std::string name;
  std::string dtype;
  /// -1 for a dynamic dimension.
  std::vector<std::int64_t> shape;
};

/// A read-only row-major array.
struct Array {
  std::string dtype;
  std::vector<std::int64_t> shape;
  std::span<const std::byte> bytes;
  /// Keeps `bytes` alive. Without it, that is up to the caller.
  std::shared_ptr<const void> owner = nullptr;

  /// Takes over a temporary container, and copies any other.
  template <std::ranges::contiguous_range Values>
  static Array of(std::vector<std::int64_t> shape, Values values) {
    const auto owner = std::make_shared<const Values>(std::move(values));
    return {dtype_name<std::ranges::range_value_t<Values>>(), std::move(shape), std::as_bytes(std::span(*owner)),
            owner};
  }

  template <class T>
  std::span<const T> values() const {
    if (dtype != dtype_name<T>()) throw Error("the array holds " + dtype + ", not " + dtype_name<T>());
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
};

/// By the name of an input or output.
using Arrays = std::map<std::string, Array>;

/// Calibration samples that the caller holds or computes, in the place of the option "calibration".
struct Samples {
  std::size_t count = 0;
  /// Gives the inputs of one sample or of a stack of them, which are copied before the next call. It is called on the
  /// caller's thread, once for each index in each pass over the samples. What it throws reaches the caller as it is.
  std::function<Arrays(std::size_t index)> at = {};
};

/// Named as the flags of circle-interpreter.
struct RunOptions {
  std::int64_t threads = 1;
  bool reference = false;
  bool no_fuse = false;
  /// The key of the signature to run. Without one, the first graph runs.
  std::string signature = {};
};

/// What a tool prints, and what it prints with --json.
struct Report {
  std::string text;
  std::string json;
};

struct ValueTestResult : Report {
  /// The values are value-test's exit codes.
  enum class Outcome : std::uint8_t { Equal, Different, Undecided };
  Outcome outcome = Outcome::Undecided;
  /// What the tool prints on standard error as notes.
  std::vector<std::string> notices;

  explicit operator bool() const { return outcome == Outcome::Equal; }
};

/// A Circle file, held in memory. It never changes and needs no file, copies are cheap, and threads may share it.
class Model {
 public:
  /// Made by `convert` and `load`.
  struct State;
  explicit Model(std::shared_ptr<State> state) : state_(std::move(state)) {}

  /// circle2circle. Returns a new model.
  [[nodiscard]] Model optimize(const Options& options) const;
  [[nodiscard]] Model optimize(const Options& options, const Samples& calibration) const;
  /// circle-interpreter. The first run prepares the model for later ones, and runs of one model take turns.
  /// An output may share the bytes of an input, and then its owner.
  Arrays run(const Arrays& inputs, const RunOptions& options = {}) const;
  /// circle-inspect.
  Report summary() const;
  void save(const std::filesystem::path& path) const;

  std::span<const std::byte> bytes() const;
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  /// The keys of its signatures, and the ports of the graph of one.
  std::vector<std::string> signatures() const;
  const std::vector<Port>& inputs(const std::string& signature) const;
  const std::vector<Port>& outputs(const std::string& signature) const;
  /// What the tool that made it would have printed, and its notes from standard error.
  const std::string& log() const;
  const std::vector<std::string>& notices() const;

  /// For the library's own use.
  const State& state() const { return *state_; }

 private:
  std::shared_ptr<State> state_;
};

/// Holds the caches of a model that was converted with "kv_cache", and feeds it tokens. It is for one thread at a time.
class Decoder {
 public:
  /// `inputs` are those that stay the same in each step, such as an encoder's results.
  explicit Decoder(const Model& model, const Arrays& inputs = {}, const RunOptions& options = {});

  /// Appends tokens, by the steps that suit their number, and returns a row of logits in float32 for each.
  Array feed(std::span<const std::int64_t> tokens);
  /// How many tokens the caches can hold, and how many they do. To set that back forgets the later ones.
  std::int64_t capacity() const;
  std::int64_t position() const;
  void set_position(std::int64_t position);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// A file's path or its bytes, which are read only during the call.
using Source = std::variant<std::filesystem::path, std::span<const std::byte>, Model>;

/// onnx2circle.
Model convert(const Source& onnx, const Options& options = {});
Model convert(const Source& onnx, const Options& options, const Samples& calibration);

/// What `compile_file` would have printed as a tool, and its notes from standard error.
struct CompileLog {
  std::string text;
  std::vector<std::string> notices;
};

/// onnx2circle or circle2circle, whichever the source needs. It streams the weights into the file as they do.
CompileLog compile_file(const Source& source, const std::filesystem::path& output, const Options& options = {});
CompileLog compile_file(const Source& source, const std::filesystem::path& output, const Options& options,
                        const Samples& calibration);

/// Copies a Circle file into memory.
Model load(const Source& circle);
/// value-test, of two models in either format.
ValueTestResult value_test(const Source& a, const Source& b, const Options& options = {});
/// value-test, of one model against the stored outputs that the option "data" names.
ValueTestResult value_test(const Source& model, const Options& options);

std::string version();

}  // namespace circlet::api

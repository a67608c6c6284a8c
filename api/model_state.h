#pragma once

#include <mutex>

#include "api/circlet.h"
#include "driver/run.h"

namespace circlet::api {

struct Model::State {
  /// Reads `source`, which is in memory.
  explicit State(ModelSource source);

  /// Circle stands for TFLite too.
  Format format() const { return looks_like(file.in_memory->bytes(), Format::Onnx) ? Format::Onnx : Format::Circle; }

  struct Ports {
    std::vector<Port> inputs, outputs;
  };
  /// Throws if it has no such signature.
  const Ports& ports_of(const std::string& signature) const;

  ModelSource file;
  /// By the key of a signature. The empty one stands for the main graph.
  std::map<std::string, Ports> ports;
  CompileLog log;
  bool saves_ops = false;

  /// Guards `runners`, which go by signature.
  std::mutex running;
  std::map<std::string, std::optional<driver::Runner>> runners;
};

/// Rethrows the current exception as the public Error.
[[noreturn]] void rethrow_as_public_error();

/// What a callback of the caller threw. It is no std::exception, so that nothing on its way out rewords it.
struct CallbackFailure {
  std::exception_ptr thrown;
};

/// Runs `work`, and throws the public Error for any failure but a callback's.
template <class Work>
auto at_the_boundary(Work work) {
  try {
    return work();
  } catch (const CallbackFailure& failure) {
    std::rethrow_exception(failure.thrown);
  } catch (const std::exception&) {
    rethrow_as_public_error();
  }
}

}  // namespace circlet::api

#pragma once

#include <mutex>

#include "api/circlet.h"
#include "driver/run.h"

namespace circlet::api {

struct Model::State {
  /// Reads `circle`, which is in memory.
  explicit State(ModelSource circle);

  ModelSource file;
  std::vector<Port> inputs, outputs;
  CompileLog log;
  bool saves_ops = false;

  /// Guards `runner`.
  std::mutex running;
  std::optional<driver::Runner> runner;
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

#pragma once

#include <memory>
#include <mutex>
#include <new>

#include "api/circlet.h"
#include "frontend/model_source.h"
#include "tools/run_flags.h"

namespace circlet::api {

struct Model::State {
  /// A model made ready to run.
  struct Prepared {
    Prepared(const circlet::Model& source, const RunFlags& flags)
        : flags(flags), model(source.clone()), interpreter(flags.interpreter_for(model)) {}

    RunFlags flags;
    circlet::Model model;
    Interpreter interpreter;
  };

  /// Reads `circle`, which is in memory.
  explicit State(ModelSource circle);

  ModelSource file;
  circlet::Model model;
  std::vector<Port> inputs, outputs;
  std::string log;
  std::vector<std::string> notices;
  bool saves_ops = false;

  /// Guards `prepared`.
  std::mutex running;
  std::unique_ptr<Prepared> prepared;
};

/// Runs `work`, and throws the public Error for any failure.
template <class Work>
auto at_the_boundary(Work work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    throw Error("there is not enough memory");
  } catch (const std::exception& error) {
    throw Error(error.what());
  }
}

}  // namespace circlet::api

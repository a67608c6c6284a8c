#pragma once

#include <chrono>
#include <string>

#include "interpreter/interpreter.h"

namespace circlet {

/// Where the time of runs goes. IF and WHILE count with all that their subgraphs do.
class Profile {
 public:
  /// For one run, which must start at once.
  Interpreter::Observer next_run();
  /// Tables of the mean times: by kind of operator, and of the slowest nodes.
  std::string text() const;

 private:
  int64_t runs_ = 0;
  std::chrono::steady_clock::time_point last_;
  /// In the order of execution, with their milliseconds.
  std::vector<std::pair<const Node*, double>> nodes_;
};

}  // namespace circlet

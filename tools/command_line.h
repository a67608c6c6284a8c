#pragma once

#include <cstdio>
#include <functional>
#include <string>
#include <vector>

#include "driver/compile.h"
#include "driver/option_table.h"
#include "support/host.h"

namespace circlet {

struct Argument {
  std::string name;
  std::string* value;
  std::string help;
  bool is_required = true;
};

struct CommandLine {
  std::string program, description;
  std::vector<Argument> arguments;
  driver::OptionTable options;
  /// The exit status after an Error, and after bad arguments.
  int failure_status = 1, usage_status = 255;

  /// Fills in the arguments and options, and returns the exit status that `work` gives. The host that `work` gets
  /// prints to standard error, and removes an unfinished file if a signal ends the program.
  int run(int argc, const char* const* argv, const std::function<int(const Host&)>& work) const;
};

/// Standard output, or standard error if that is one of the files that the program is about to write.
std::FILE* result_stream(const std::vector<std::string>& outputs);

/// Throws if standard output cannot take the text.
void print_result(std::string_view text, std::FILE* stream = stdout);

/// The command line that onnx2circle and circle2circle share. Returns the exit status.
int run_compile_command(int argc, const char* const* argv, Format format);

}  // namespace circlet

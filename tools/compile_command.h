#pragma once

#include "driver/compile.h"

namespace circlet {

/// The command line that onnx2circle and circle2circle share. Returns the exit status.
int run_compile_command(int argc, const char* const* argv, Format format);

}  // namespace circlet

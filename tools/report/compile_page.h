#pragma once

#include "tools/compile.h"
#include "tools/report/html.h"

namespace circlet {

/// The report of onnx2circle or circle2circle on the model that messages call `name`.
Html compile_page(const Compilation& compilation, Format format, const std::string& name);

}  // namespace circlet

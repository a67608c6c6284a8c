#pragma once

#include "driver/compile.h"
#include "report/html/html.h"

namespace circlet {

/// The report of onnx2circle or circle2circle.
Html compile_page(const driver::CompileRequest& request, const driver::CompileResult& result);

}  // namespace circlet

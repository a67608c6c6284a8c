#pragma once

#include "compare/quantized/quantization_error.h"
#include "report/html/page.h"

namespace circlet {

/// The SQNR of each output, a plot of each layer's in graph order, and a table of the worst layers.
Section sqnr_section(const QuantizationError& error);

}  // namespace circlet

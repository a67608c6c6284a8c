#pragma once

#include "compare/quantized/quantization_error.h"
#include "quantize/precision/choice.h"
#include "report/html/page.h"

namespace circlet {

/// The SQNR of each output, a plot of each layer's in graph order, and a table of the worst layers.
Section sqnr_section(const QuantizationError& error);

/// There must be at least one.
Section tradeoff_section(const std::vector<quantizer::Candidate>& candidates, size_t chosen);

}  // namespace circlet

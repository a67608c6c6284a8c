#include "frontend/onnx/floats.h"

#include <algorithm>
#include <cmath>

#include "frontend/onnx/builders/elementary.h"

namespace circlet::from_onnx {
namespace {

bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }

bool numbers_half(int64_t element_type) {
  return element_type == number_of(DType::F16) || element_type == number_of(DType::BF16);
}

bool holds_halves(const SourceModel& model) {
  std::vector<const SourceGraph*> graphs{&model.graph};
  for (const auto& [name, function] : model.functions) graphs.push_back(&function.body);
  for (size_t i = 0; i < graphs.size(); ++i) {
    const SourceGraph& graph = *graphs[i];
    if (std::ranges::any_of(graph.inputs, numbers_half, &Port::element_type)) return true;
    if (std::ranges::any_of(graph.initializers, numbers_half, &SourceTensor::element_type)) return true;
    for (const SourceNode& node : graph.nodes) {
      graphs = concatenated(std::move(graphs), node.subgraphs());
      for (const auto& [name, attribute] : node.attributes) {
        const auto* tensor = std::get_if<SourceTensor>(&attribute);
        if (tensor && numbers_half(tensor->element_type)) return true;
      }
    }
  }
  return false;
}

/// To 8 significant bits by Veltkamp's splitting, since ONE has no bfloat16. Large numbers are scaled down for it.
Expr rounded_to_bfloat16(Expr x) {
  const double shift = std::ldexp(1.0, 20);
  const Expr is_large = abs(x) > 1, scaled = select(is_large, x * (1 / shift), x);
  const Expr spread = scaled * 65537, excess = spread - scaled, high = spread - excess;
  const Expr rounded = select(is_large, high * shift, high);
  return select(is_finite(x), rounded, x);
}

}  // namespace

Floats::Floats(const SourceModel& model) : computes_in_halves_(holds_halves(model)) {}

DType Floats::port_type(DType dtype) {
  if (dtype != DType::BF16 && dtype != DType::F64) return dtype;
  replaced_.insert(dtype);
  return DType::F32;
}

Expr Floats::computed(Expr x) {
  if (!x || !is_float(x.dtype())) return x;
  port_type(x.dtype());
  return cast(x, DType::F32);
}

Expr Floats::converted(Expr x, DType dtype) {
  if (!is_float(dtype)) return cast(x, dtype);
  port_type(dtype);
  const Expr real = cast(x, DType::F32);
  if (!is_half(dtype)) return real;
  if (real.is_constant()) return computed(cast(real, dtype));
  if (computes_in_halves_) return real;
  return dtype == DType::F16 ? computed(cast(real, dtype)) : rounded_to_bfloat16(real);
}

void Floats::notify(const ImportOptions& options) const {
  if (replaced_.contains(DType::BF16)) options.notify("bfloat16 becomes float32, in inputs and outputs too");
  if (replaced_.contains(DType::F64)) options.notify("float64 is narrowed to float32, in inputs and outputs too");
}

}  // namespace circlet::from_onnx

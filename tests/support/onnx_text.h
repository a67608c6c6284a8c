#pragma once

#include <string>

namespace circlet {

/// The file of a model at opset 17. `text` is a graph in ONNX's text syntax, and then any functions of domain "local".
std::string onnx_bytes(const std::string& text);

}  // namespace circlet

#include "tests/support/onnx_text.h"

#include <onnx/defs/parser.h>

#include "support/error.h"

namespace circlet {

std::string onnx_bytes(const std::string& text) {
  onnx::ModelProto proto;
  const std::string model = R"(<ir_version: 8, opset_import: ["" : 17, "local" : 1]> main )" + text;
  const auto status = onnx::OnnxParser::Parse(proto, model.c_str());
  require(status.IsOK(), "{}", status.ErrorMessage());
  return proto.SerializeAsString();
}

}  // namespace circlet

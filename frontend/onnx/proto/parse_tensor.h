#pragma once

#include <onnx/onnx_pb.h>

#include <memory>

#include "frontend/onnx/proto/model_files.h"
#include "frontend/onnx/proto/source.h"

namespace circlet::from_onnx {

/// The message must have gone through `without_weights`. The result takes over its content.
SourceTensor tensor_from(onnx::TensorProto& proto, const std::shared_ptr<ModelFiles>& files);
SourceTensor tensor_from(onnx::SparseTensorProto& proto, const std::shared_ptr<ModelFiles>& files);

}  // namespace circlet::from_onnx

find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)

# Debian 13's onnx has its targets in a namespace, Debian 12's does not.
set(onnx_proto $<IF:$<TARGET_EXISTS:ONNX::onnx_proto>,ONNX::onnx_proto,onnx_proto>)

circlet_library(frontend PUBLIC circlet_ir PRIVATE circlet_interpreter circlet_schema ${onnx_proto})

find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)

circlet_library(frontend PUBLIC circlet_ir PRIVATE circlet_interpreter circlet_schema onnx_proto)

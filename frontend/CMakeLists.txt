find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(HDF5 REQUIRED IMPORTED_TARGET hdf5)

# Debian 13's onnx has its targets in a namespace, Debian 12's does not.
set(onnx_proto $<IF:$<TARGET_EXISTS:ONNX::onnx_proto>,ONNX::onnx_proto,onnx_proto>)

circlet_library(frontend PUBLIC circlet_ir PRIVATE circlet_interpreter circlet_schema ${onnx_proto} PkgConfig::HDF5)

find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(HDF5 REQUIRED IMPORTED_TARGET hdf5)

circlet_library(frontend PUBLIC circlet_ir PRIVATE circlet_interpreter circlet_schema onnx_proto PkgConfig::HDF5)

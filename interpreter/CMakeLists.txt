find_package(Eigen3 REQUIRED NO_MODULE)

circlet_library(interpreter PUBLIC circlet_ir PRIVATE Eigen3::Eigen)
circlet_optimize(reference/binary.cpp reference/matrix.cpp reference/strided.cpp reference/windows.cpp)

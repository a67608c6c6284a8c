find_package(Eigen3 REQUIRED NO_MODULE)
find_package(Threads REQUIRED)
find_library(HIGHWAY_LIBRARY hwy REQUIRED)

circlet_library(interpreter PUBLIC circlet_ir PRIVATE Eigen3::Eigen Threads::Threads ${HIGHWAY_LIBRARY})
circlet_optimize( fast/simd.cpp reference/binary.cpp reference/matrix.cpp reference/strided.cpp reference/windows.cpp)
circlet_optimize(compare/metrics.cpp compare/reading.cpp compare/samples.cpp)

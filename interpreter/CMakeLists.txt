find_package(Eigen3 REQUIRED NO_MODULE)
find_library(HIGHWAY_LIBRARY hwy REQUIRED)

circlet_library(interpreter PUBLIC circlet_ir PRIVATE Eigen3::Eigen Threads::Threads ${HIGHWAY_LIBRARY})
circlet_optimize(fast/simd/simd.cpp reference/binary.cpp reference/matrix.cpp reference/strided.cpp reference/windows.cpp
  fast/block_products.cpp fast/integer_products.cpp fast/winograd.cpp
  integer/arithmetic.cpp integer/tables.cpp quantization.cpp)

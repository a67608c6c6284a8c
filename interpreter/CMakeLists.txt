find_package(Eigen3 REQUIRED NO_MODULE)
find_library(HIGHWAY_LIBRARY hwy REQUIRED)

circlet_library(interpreter PUBLIC circlet_ir PRIVATE Eigen3::Eigen Threads::Threads ${HIGHWAY_LIBRARY})
circlet_optimize(fast/simd/simd.cpp reference/binary.cpp reference/matrix.cpp reference/strided.cpp reference/windows.cpp
  fast/block_products.cpp fast/epilogue.cpp fast/integer_products.cpp fast/winograd.cpp
  integer/arithmetic.cpp integer/tables.cpp quantization.cpp)
# Clang's ASan aligns its frames to 32 bytes, and then stores the 64-byte vectors of a call below them as if aligned.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_FLAGS_DEBUG MATCHES "sanitize=.*address")
  set_property(SOURCE fast/simd/simd.cpp APPEND PROPERTY COMPILE_OPTIONS -mllvm -asan-realign-stack=64)
endif()

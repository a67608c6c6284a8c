cmake_minimum_required(VERSION 3.25)
project(Circlet VERSION 0.1.0 LANGUAGES CXX)

option(CIRCLET_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(CIRCLET_FUZZERS "Build the libFuzzer targets, which need clang" OFF)
option(CIRCLET_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${CIRCLET_WERROR}>:-Werror>)
# In a batch of sources, GCC takes each one for a header.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

# A folder is one library, made of all the sources below it.
function(circlet_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "_main\\.cpp$")
  add_library(circlet_${name} STATIC ${sources})
  target_include_directories(circlet_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(circlet_${name} ${ARGN})
  # Only loops over tensors repay the optimizer's time. They ask for it with circlet_optimize.
  target_compile_options(circlet_${name} PRIVATE $<$<CONFIG:Release>:-O1>)
endfunction()

function(circlet_optimize)
  file(GLOB_RECURSE sources ${ARGN})
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
endfunction()

add_subdirectory(schema)
add_subdirectory(ir)
add_subdirectory(interpreter)
add_subdirectory(frontend)
add_subdirectory(passes)
add_subdirectory(backend)
add_subdirectory(tools)

if(CIRCLET_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(CIRCLET_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()

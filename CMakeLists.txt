cmake_minimum_required(VERSION 3.25)

include(cmake/DebianPackages.cmake)
file(STRINGS packages.txt packages)
require_debian_packages(${packages})

project(Circlet VERSION 0.1.0 LANGUAGES CXX)
include(GNUInstallDirs)

option(CIRCLET_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(CIRCLET_PYTHON "Build the Python module, which needs nanobind" OFF)
option(CIRCLET_FUZZERS "Build the libFuzzer targets, which need clang" OFF)
option(CIRCLET_WERROR "Treat warnings as errors" $ENV{CIRCLET_WERROR})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Sources are compiled in batches, since most of a file's time goes to the headers that all share.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 16 CACHE STRING "")
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${CIRCLET_WERROR}>:-Werror>)
# In a batch of sources, GCC takes each one for a header.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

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

# The layers of the library. Each includes only those before it, which tests/check_includes.py enforces.
set(layers support schema ir target interpreter frontend backend data compare quantize passes driver report api)
foreach(layer IN LISTS layers)
  add_subdirectory(${layer})
endforeach()
add_subdirectory(tools)

if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()
if(CIRCLET_PYTHON)
  add_subdirectory(python)
endif()
if(CIRCLET_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(CIRCLET_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()

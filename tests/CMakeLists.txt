require_debian_packages(libgtest-dev)
find_package(GTest REQUIRED)
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)  # For its parser of the text syntax.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "_main\\.cpp$")
add_executable(circlet-tests ${sources})
target_link_libraries(circlet-tests PRIVATE circlet_tools circlet GTest::gtest_main ${FLATBUFFERS_LIBRARY}
                      $<IF:$<TARGET_EXISTS:ONNX::onnx>,ONNX::onnx,onnx>)
target_include_directories(circlet-tests SYSTEM PRIVATE $<TARGET_PROPERTY:circlet_schema,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(circlet-tests PRIVATE -O0)

# The tests read res/ and tests/ by relative path, and find the programs beside their own.
add_test(NAME circlet-tests COMMAND circlet-tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)

add_library(circlet_fuzz STATIC exercise.cpp mutate.cpp ../support/programs.cpp)
target_link_libraries(circlet_fuzz PUBLIC circlet_frontend circlet_passes circlet_backend circlet_data
                      $<IF:$<TARGET_EXISTS:ONNX::onnx_proto>,ONNX::onnx_proto,onnx_proto>)

foreach(format Onnx Circle)
  string(TOLOWER fuzz-${format} program)
  add_executable(${program} fuzz_main.cpp)
  target_compile_definitions(${program} PRIVATE CIRCLET_FUZZ_FORMAT=${format})
  target_link_libraries(${program} PRIVATE circlet_fuzz -fsanitize=fuzzer)
endforeach()

find_package(tomlplusplus REQUIRED)
circlet_library(target PUBLIC circlet_ir PRIVATE tomlplusplus::tomlplusplus)

# Each file in builtin/ becomes a row {name, text} for target_file.cpp.
file(GLOB builtin_files CONFIGURE_DEPENDS builtin/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${builtin_files})
foreach(path IN LISTS builtin_files)
  cmake_path(GET path STEM name)
  file(READ ${path} text)
  string(APPEND rows "{\"${name}\", R\"toml(${text})toml\"},\n")
endforeach()
file(CONFIGURE OUTPUT builtin_targets.inc CONTENT "@rows@" @ONLY)
target_include_directories(circlet_target PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
circlet_optimize(limits.cpp)

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

circlet_library(tools PUBLIC circlet_frontend circlet_passes circlet_backend circlet_interpreter
                PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(command_line.cpp json.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_compile_definitions(circlet_tools PRIVATE CIRCLET_VERSION="${PROJECT_VERSION}")

# The reports' style sheet becomes a string literal.
file(READ report/page.css style)
file(CONFIGURE OUTPUT page.css.inc CONTENT "R\"css(@style@)css\"" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page.css)
target_include_directories(circlet_tools PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# NAME_main.cpp becomes the program NAME, with dashes for underscores.
add_custom_target(programs)
file(GLOB mains CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_main.cpp)
foreach(main IN LISTS mains)
  string(REPLACE "_main.cpp" "" program ${main})
  string(REPLACE "_" "-" program ${program})
  add_executable(${program} ${main})
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${program} PRIVATE circlet fmt::fmt)
  target_compile_options(${program} PRIVATE -O0)
  add_dependencies(programs ${program})
endforeach()

# What the programs share. It is no part of the library, since it acts on the whole process.
circlet_library(tools PUBLIC fmt::fmt Threads::Threads)
target_compile_definitions(circlet_tools PRIVATE CIRCLET_VERSION="${PROJECT_VERSION}")

# NAME_main.cpp becomes the program NAME, with dashes for underscores.
add_custom_target(programs)
file(GLOB mains CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_main.cpp)
foreach(main IN LISTS mains)
  string(REPLACE "_main.cpp" "" program ${main})
  string(REPLACE "_" "-" program ${program})
  add_executable(${program} ${main})
  target_link_libraries(${program} PRIVATE circlet_tools circlet)
  target_compile_options(${program} PRIVATE -O0)
  add_dependencies(programs ${program})
endforeach()

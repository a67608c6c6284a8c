find_program(FLATC flatc REQUIRED)
find_library(FLATBUFFERS_LIBRARY flatbuffers REQUIRED)

# circle_bfbs_generated.h embeds the schema itself, through which options are read and written by name.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/include/schema)
add_custom_command(
  OUTPUT ${generated}/circle_generated.h ${generated}/circle_bfbs_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums --bfbs-gen-embed --no-warnings -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/circle.fbs
  DEPENDS circle.fbs)

circlet_library(schema PUBLIC ${FLATBUFFERS_LIBRARY})
target_sources(circlet_schema PRIVATE ${generated}/circle_generated.h ${generated}/circle_bfbs_generated.h)
target_include_directories(circlet_schema SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/include)

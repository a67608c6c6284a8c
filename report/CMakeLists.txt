find_package(nlohmann_json REQUIRED)

circlet_library(report PUBLIC circlet_driver PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(json.cpp PROPERTIES COMPILE_OPTIONS -O0)

# The reports' style sheet becomes a string literal.
file(READ html/page.css style)
file(CONFIGURE OUTPUT page.css.inc CONTENT "R\"css(@style@)css\"" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS html/page.css)
target_include_directories(circlet_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

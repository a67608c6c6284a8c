circlet_library(api PUBLIC circlet_report)
target_compile_definitions(circlet_api PRIVATE CIRCLET_VERSION="${PROJECT_VERSION}")

# The one library that is installed. The programs and the Python module all use it.
add_library(circlet SHARED)
add_library(Circlet::circlet ALIAS circlet)
foreach(layer IN LISTS layers)
  target_sources(circlet PRIVATE $<TARGET_OBJECTS:circlet_${layer}>)
endforeach()
target_link_libraries(circlet PRIVATE circlet_api)
target_link_options(circlet PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                    LINKER:-Bsymbolic-functions)
add_dependencies(circlet circlet-read-hdf5)
target_compile_features(circlet INTERFACE cxx_std_20)
target_include_directories(circlet INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(circlet PROPERTIES LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

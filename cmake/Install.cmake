# What `cmake --install` gives: the programs, circlet.h, and the library that find_package(Circlet) finds.
include(CMakePackageConfigHelpers)

get_target_property(programs programs MANUALLY_ADDED_DEPENDENCIES)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(${programs} PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
set_target_properties(circlet PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

set(version_file ${PROJECT_BINARY_DIR}/CircletConfigVersion.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY SameMinorVersion)

install(TARGETS ${programs})
install(TARGETS circlet EXPORT CircletConfig)
install(TARGETS circlet-read-hdf5 DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(FILES api/circlet.h TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT CircletConfig NAMESPACE Circlet:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/Circlet)
install(FILES ${version_file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/Circlet)

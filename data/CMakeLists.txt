find_package(PkgConfig REQUIRED)
pkg_check_modules(HDF5 REQUIRED IMPORTED_TARGET hdf5)
pkg_check_modules(MINIZIP REQUIRED IMPORTED_TARGET minizip)
pkg_check_modules(MEDIA REQUIRED IMPORTED_TARGET libexif libturbojpeg sndfile spng zimg)
find_package(nlohmann_json REQUIRED)

circlet_library(data PUBLIC circlet_frontend
  PRIVATE PkgConfig::MEDIA PkgConfig::MINIZIP nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

# The library looks for this program in its own folder.
add_executable(circlet-read-hdf5 read_hdf5_main.cpp)
target_link_libraries(circlet-read-hdf5 PRIVATE circlet_ir PkgConfig::HDF5)
target_compile_options(circlet-read-hdf5 PRIVATE -O0)
set_target_properties(circlet-read-hdf5 PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module)
if(NOT Python_Development.Module_FOUND)
  require_debian_packages(python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}-dev)
  message(FATAL_ERROR "The C headers of ${Python_EXECUTABLE} are missing.")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(CMAKE_UNITY_BUILD OFF)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS core.cpp)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(_core PRIVATE circlet)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# In a wheel, the library, the module and the programs lie side by side.
if(SKBUILD)
  get_target_property(programs programs MANUALLY_ADDED_DEPENDENCIES)
  set_target_properties(_core ${programs} PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS circlet circlet-read-hdf5 _core ${programs} DESTINATION circlet)
  install(FILES _circlet_launcher.py DESTINATION .)
endif()

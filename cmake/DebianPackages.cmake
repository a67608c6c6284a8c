option(CIRCLET_CHECK_PACKAGES "Name the Debian packages that are missing" ON)

# Stops with the command that installs whichever of its arguments are missing. Without dpkg it does nothing.
function(require_debian_packages)
  find_program(DPKG_QUERY dpkg-query)
  if(NOT DPKG_QUERY OR NOT CIRCLET_CHECK_PACKAGES)
    return()
  endif()
  execute_process(COMMAND ${DPKG_QUERY} --show "--showformat=<\${Package} \${db:Status-Status}>" ${ARGN}
                  OUTPUT_VARIABLE states ERROR_QUIET)
  set(missing)
  foreach(package IN LISTS ARGN)
    string(FIND "${states}" "<${package} installed>" position)
    if(position EQUAL -1)
      string(APPEND missing " ${package}")
    endif()
  endforeach()
  if(missing)
    message(FATAL_ERROR "Circlet needs Debian packages that are missing. Install them with\n"
                        "  sudo apt-get install${missing}\n"
                        "If you have them from elsewhere, set CMAKE_ARGS=-DCIRCLET_CHECK_PACKAGES=OFF for pip, "
                        "or give that option to cmake.")
  endif()
endfunction()

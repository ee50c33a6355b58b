# A wheel puts the same files under its environment's prefix as `cmake --install` does under its own.
include(CMakePackageConfigHelpers)

if(SKBUILD)
  set(executable_destination "${SKBUILD_SCRIPTS_DIR}")
  # The package has its own copy of the library, so that it works wherever pip has put it.
  install(TARGETS _recorder stepwatch_recorder DESTINATION stepwatch COMPONENT stepwatch)
  set(root "${SKBUILD_DATA_DIR}/")
  set(bin bin)
  set(lib lib)
  set(include include)
  set(share share)
else()
  set(executable_destination "${CMAKE_INSTALL_BINDIR}")
  set(root "")
  set(bin "${CMAKE_INSTALL_BINDIR}")
  set(lib "${CMAKE_INSTALL_LIBDIR}")
  set(include "${CMAKE_INSTALL_INCLUDEDIR}")
  set(share "${CMAKE_INSTALL_DATADIR}")
endif()

# Sets `result` to the way from one installed folder to another, so that the prefix can move.
function(stepwatch_path_between result from to)
  cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
  cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
  cmake_path(RELATIVE_PATH to BASE_DIRECTORY "${from}")
  set(${result} "${to}" PARENT_SCOPE)
endfunction()

stepwatch_path_between(library_from_executable "${bin}" "${lib}")
stepwatch_path_between(include_from_library "${lib}" "${include}")
configure_file(cmake/stepwatch.pc.in stepwatch.pc @ONLY)
configure_file(cmake/stepwatch-config.cmake.in stepwatch-config.cmake @ONLY)
write_basic_package_version_file(stepwatch-config-version.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS stepwatch_recorder DESTINATION "${root}${lib}" COMPONENT stepwatch)
configure_file(python/hook/sitecustomize.py stepwatch-python/sitecustomize.py COPYONLY)
install(FILES python/hook/sitecustomize.py DESTINATION "${root}${lib}/stepwatch-python" COMPONENT stepwatch)
install(DIRECTORY include/stepwatch DESTINATION "${root}${include}" COMPONENT stepwatch)
install(FILES "${PROJECT_BINARY_DIR}/stepwatch.pc"
  DESTINATION "${root}${lib}/pkgconfig" COMPONENT stepwatch)
install(FILES
  "${PROJECT_BINARY_DIR}/stepwatch-config.cmake"
  "${PROJECT_BINARY_DIR}/stepwatch-config-version.cmake"
  DESTINATION "${root}${lib}/cmake/stepwatch" COMPONENT stepwatch)

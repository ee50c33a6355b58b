# All that Python calls but the recorder, which has a leaner module of its own.
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_STRIP_TRAILING_WHITESPACE OUTPUT_VARIABLE nanobind_ROOT)
find_package(nanobind CONFIG REQUIRED NO_CMAKE_FIND_ROOT_PATH)

# Makes src/python/<folder> the module stepwatch._<folder>. Further arguments are what it links.
function(stepwatch_python_module folder)
  set(target _${folder})
  file(GLOB sources CONFIGURE_DEPENDS src/python/${folder}/*.cpp)
  # Modules of one domain share state, which those with different C++ runtimes must not.
  nanobind_add_module(${target} NB_SUPPRESS_WARNINGS NB_DOMAIN stepwatch_${folder} ${sources})
  stepwatch_unity(${target})
  stepwatch_include_layers(${target} PRIVATE python/${folder} python/common)
  target_link_libraries(${target} PRIVATE stepwatch_options ${ARGN})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN")
  add_dependencies(product ${target})
  if(SKBUILD)
    install(TARGETS ${target} DESTINATION stepwatch COMPONENT stepwatch)
  else()
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
  endif()
endfunction()

# This one goes into training jobs, and so needs no other library.
stepwatch_python_module(guard stepwatch_guard)
target_link_options(_guard PRIVATE ${own_runtime})
stepwatch_python_module(analysis stepwatch_commands)
if(TARGET nanobind-static)
  stepwatch_unity(nanobind-static)
endif()

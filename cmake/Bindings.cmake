# stepwatch._bindings: all that Python calls but the recorder, which has a leaner module of its own.
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_STRIP_TRAILING_WHITESPACE OUTPUT_VARIABLE nanobind_ROOT)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS src/bindings/*.cpp)
nanobind_add_module(_bindings NB_SUPPRESS_WARNINGS ${binding_sources})
stepwatch_include_layers(_bindings PRIVATE bindings)
target_link_libraries(_bindings PRIVATE stepwatch_options stepwatch_repair)
target_link_options(_bindings PRIVATE ${own_runtime})
set_target_properties(_bindings PROPERTIES INSTALL_RPATH "$ORIGIN")
add_dependencies(product _bindings)
if(SKBUILD)
  install(TARGETS _bindings DESTINATION stepwatch COMPONENT stepwatch)
else()
  set_target_properties(_bindings PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
endif()

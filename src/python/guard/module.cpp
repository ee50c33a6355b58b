// stepwatch._guard. _guard.pyi has the types.

#include "python/guard/bindings.h"

NB_MODULE(_guard, module) {  // NOLINT: nanobind's macro.
  // What is still open at exit is the process's to clean up.
  nanobind::set_leak_warnings(false);
  stepwatch::python::bind_transport(module);
  stepwatch::python::bind_guard(module);
  stepwatch::python::bind_mirror(module);
}

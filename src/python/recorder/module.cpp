// stepwatch._recorder: the recorder's C interface for Python. _recorder.pyi has the types.

#include "python/recorder/arguments.h"
#include "python/recorder/functions.h"
#include "python/recorder/range_type.h"

PyMODINIT_FUNC PyInit__recorder() {  // NOLINT(*-identifier*,cert-dcl*): Python chooses the name.
  using namespace stepwatch::python;
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "stepwatch._recorder", nullptr, -1};
  Owned module(PyModule_Create(&definition));
  PyTypeObject* range = module != nullptr ? range_type() : nullptr;
  if (range == nullptr || PyModule_AddType(module.get(), range) != 0 ||
      PyModule_AddStringConstant(module.get(), "__version__", STEPWATCH_VERSION) != 0) {
    return nullptr;
  }
  for (PyMethodDef* functions :
       {annotation_functions(), clock_functions(), communication_functions(), level_functions(),
        loop_functions(), memory_functions(), recording_functions(), stack_functions(),
        torch_functions()}) {
    if (PyModule_AddFunctions(module.get(), functions) != 0) return nullptr;
  }
  return module.release();
}

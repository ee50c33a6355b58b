#pragma once

#include <Python.h>

/// The module's functions, by topic. Each list ends in an empty entry.
namespace stepwatch::python {

PyMethodDef* annotation_functions();
PyMethodDef* level_functions();
PyMethodDef* memory_functions();
PyMethodDef* recording_functions();
PyMethodDef* torch_functions();

}  // namespace stepwatch::python

#pragma once

#include <Python.h>

/// The module's functions, by topic. Each list ends in an empty entry.
namespace stepwatch::python {

PyMethodDef* annotation_functions();
PyMethodDef* clock_functions();
PyMethodDef* communication_functions();
PyMethodDef* level_functions();
PyMethodDef* loop_functions();
PyMethodDef* memory_functions();
PyMethodDef* recording_functions();
PyMethodDef* stack_functions();
PyMethodDef* torch_functions();

/// Whether the program marks its steps itself, so that automatic ones would count them twice.
bool has_own_steps();

}  // namespace stepwatch::python

#pragma once

#include <Python.h>

namespace stepwatch::python {

/// The class `stepwatch.range`, ready for use. Null on failure.
PyTypeObject* range_type();

}  // namespace stepwatch::python

// What stepwatch/torch/_observers.py and _phases.py call.
#include <array>
#include <utility>

#include "python/recorder/arguments.h"
#include "python/recorder/functions.h"
#include "runtime/torch/observers.h"

namespace stepwatch::python {
namespace {

namespace observers = torch::observers;

/// Takes a function that calls view_as on the sample. Returns a subscription and whether shapes
/// can be read, or None if the callbacks do not work.
PyObject* observe_torch(PyObject* /*module*/, PyObject* arguments) {
  PyObject* call_operator = nullptr;
  PyObject* tensor = nullptr;
  torch::Runtime::Sample sample;
  if (PyArg_ParseTuple(arguments, "OOKKK", &call_operator, &tensor, &sample.keys, &sample.dense_key,
                       &sample.unsafe_keys) == 0) {
    return nullptr;
  }
  sample.tensor = static_cast<const std::uint64_t*>(PyLong_AsVoidPtr(tensor));
  const auto call = [&] { return Owned(PyObject_CallNoArgs(call_operator)) != nullptr; };
  if (sample.tensor == nullptr || !observers::install(sample, call)) {
    return PyErr_Occurred() != nullptr ? nullptr : Py_NewRef(Py_None);
  }
  std::uint64_t subscription = 0;
  without_gil([&] { subscription = observers::subscribe_to_level(); });
  return Py_BuildValue("Ki", subscription, observers::knows_shapes() ? 1 : 0);
}

/// For gc.callbacks. One written in Python would swallow a KeyboardInterrupt that struck in it.
PyObject* time_collection(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
  static std::uint64_t id = 0;
  stepwatch_range_end(std::exchange(id, 0));
  if (count > 0 && PyUnicode_Check(arguments[0]) &&
      PyUnicode_CompareWithASCIIString(arguments[0], "start") == 0) {
    id = stepwatch_range_start("gc");
  }
  Py_RETURN_NONE;
}

}  // namespace

PyMethodDef* torch_functions() {
  static std::array list = {
      PyMethodDef{"observe_torch", observe_torch, METH_VARARGS, nullptr},
      PyMethodDef{"time_collection", as_method(time_collection), METH_FASTCALL, nullptr},
      PyMethodDef{}};
  return list.data();
}

}  // namespace stepwatch::python

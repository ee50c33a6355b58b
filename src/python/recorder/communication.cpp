// What stepwatch/torch/_collectives.py and _waits.py call, once or twice for each collective.

#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "python/recorder/arguments.h"
#include "python/recorder/exceptions.h"
#include "python/recorder/functions.h"
#include "runtime/torch/observers.h"

namespace stepwatch::python {
namespace {

bool has_count(Py_ssize_t count, Py_ssize_t wanted) {
  if (count != wanted) PyErr_SetString(PyExc_TypeError, "wrong number of arguments");
  return count == wanted;
}

template <class Number>
bool read_numbers(PyObject* given, std::vector<Number>& numbers) {
  const Owned items(PySequence_Fast(given, "not a sequence"));
  for (Py_ssize_t i = 0; items != nullptr && i < PySequence_Fast_GET_SIZE(items.get()); ++i)
    numbers.push_back(PyLong_AsLongLong(PySequence_Fast_GET_ITEM(items.get(), i)));
  return PyErr_Occurred() == nullptr;
}

/// As the recorder takes it.
struct OptionalStream {
  stepwatch_stream stream = {0, nullptr};

  bool read(PyObject* value) { return !is_given(value) || read_stream(value, stream); }
  const stepwatch_stream* get() const { return stream.driver != 0 ? &stream : nullptr; }
};

PyObject* create_group(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
  Text name;
  Text description;
  std::vector<std::int64_t> ranks;
  if (!has_count(count, 4) || !name.read(arguments[0]) || !description.read(arguments[1]) ||
      !read_numbers(arguments[2], ranks))
    return nullptr;
  const std::size_t size = PyLong_AsSize_t(arguments[3]);
  if (PyErr_Occurred() != nullptr) return nullptr;
  return PyLong_FromSize_t(reinterpret_cast<std::uintptr_t>(stepwatch_group_create(
      name.c_str(), description.c_str(), ranks.size() == size ? ranks.data() : nullptr, size)));
}

PyObject* issue(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
  Text kind;
  OptionalStream stream;
  if (!has_count(count, 7) || !kind.read(arguments[0]) || !stream.read(arguments[5]))
    return nullptr;
  const stepwatch_operation operation{
      sizeof operation,
      kind.c_str(),
      static_cast<const stepwatch_group*>(PyLong_AsVoidPtr(arguments[1])),
      PyLong_AsLongLong(arguments[2]),
      PyLong_AsLongLong(arguments[3]),
      PyLong_AsLongLong(arguments[4]),
      arguments[6] == Py_True ? 1 : 0};
  if (PyErr_Occurred() != nullptr) return nullptr;
  const std::uint64_t id = stepwatch_operation_issue(&operation, stream.get());
  return HeldException::raise() ? nullptr : PyLong_FromUnsignedLongLong(id);
}

PyObject* finish(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
  std::uint64_t id = 0;
  OptionalStream stream;
  if (!has_count(count, 2) || !read_unsigned(arguments[0], id) || !stream.read(arguments[1]))
    return nullptr;
  stepwatch_operation_finish(id, stream.get());
  return HeldException::raise() ? nullptr : Py_NewRef(Py_None);
}

PyObject* wait_start(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
  std::vector<std::uint64_t> ids;
  OptionalStream stream;
  if (!has_count(count, 2) || !read_numbers(arguments[0], ids) || !stream.read(arguments[1]))
    return nullptr;
  const std::uint64_t id = stepwatch_wait_start(ids.data(), ids.size(), stream.get());
  if (!HeldException::raise()) return PyLong_FromUnsignedLongLong(id);
  stepwatch_range_end(id);
  return nullptr;
}

PyObject* set_in_kernel(PyObject* /*module*/, PyObject* is_inside) {
  torch::observers::set_in_kernel(is_inside == Py_True);
  Py_RETURN_NONE;
}

/// An instance of pybind11 begins with the address of what it wraps. Two wrappers of one object
/// have the same, and it serves only as a key.
PyObject* native_address(PyObject* /*module*/, PyObject* instance) {
  std::uintptr_t address = 0;
  if (std::cmp_greater_equal(Py_TYPE(instance)->tp_basicsize, sizeof(PyObject) + sizeof address))
    std::memcpy(&address, instance + 1, sizeof address);
  return PyLong_FromSize_t(address);
}

}  // namespace

PyMethodDef* communication_functions() {
  static std::array list = {
      PyMethodDef{"create_group", as_method(create_group), METH_FASTCALL, nullptr},
      PyMethodDef{"issue", as_method(issue), METH_FASTCALL, nullptr},
      PyMethodDef{"finish", as_method(finish), METH_FASTCALL, nullptr},
      PyMethodDef{"wait_start", as_method(wait_start), METH_FASTCALL, nullptr},
      PyMethodDef{"set_in_kernel", set_in_kernel, METH_O, nullptr},
      PyMethodDef{"native_address", native_address, METH_O, nullptr},
      PyMethodDef{}};
  return list.data();
}

}  // namespace stepwatch::python

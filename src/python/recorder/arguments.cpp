#include "python/recorder/arguments.h"

#include <algorithm>

namespace stepwatch::python {
namespace {

/// From names to handles.
PyObject* domain_names = nullptr;

bool fail(PyObject* kind, const char* format, auto... values) {
  PyErr_Format(kind, format, values...);
  return false;
}

}  // namespace

bool bind_slowly(const char* function, std::span<const char* const> names, std::size_t required,
                 const Call& call, std::span<PyObject*> bound) {
  if (call.positional > std::ssize(names)) {
    return fail(PyExc_TypeError, "%s() takes at most %zu arguments", function, names.size());
  }
  std::ranges::fill(bound, nullptr);
  std::copy_n(call.values, call.positional, bound.begin());
  const Py_ssize_t keywords = call.keywords != nullptr ? PyTuple_GET_SIZE(call.keywords) : 0;
  for (Py_ssize_t i = 0; i < keywords; ++i) {
    PyObject* keyword = PyTuple_GET_ITEM(call.keywords, i);
    const auto name = std::ranges::find_if(names, [&](const char* one) {
      return PyUnicode_CompareWithASCIIString(keyword, one) == 0;
    });
    if (name == names.end()) {
      return fail(PyExc_TypeError, "%s() has no argument %R", function, keyword);
    }
    PyObject*& place = bound[name - names.begin()];
    if (place != nullptr) return fail(PyExc_TypeError, "%s() got %R twice", function, keyword);
    place = call.values[call.positional + i];
  }
  for (std::size_t i = 0; i < required; ++i) {
    if (bound[i] == nullptr) return fail(PyExc_TypeError, "%s() needs '%s'", function, names[i]);
  }
  return true;
}

bool Text::read_in_general(PyObject* value) {
  if (!is_given(value)) return true;
  if (PyUnicode_Check(value)) {
    Py_ssize_t size = 0;
    if (const char* text = PyUnicode_AsUTF8AndSize(value, &size)) {
      owner.reset(Py_NewRef(value));
      view = {text, static_cast<std::size_t>(size)};
      return true;
    }
    // Lone surrogates, as in a file name that was not UTF-8.
    PyErr_Clear();
    const Owned bytes(PyUnicode_AsEncodedString(value, "utf-8", "backslashreplace"));
    return bytes != nullptr && read(bytes.get());
  }
  if (!PyBytes_Check(value)) {
    return fail(PyExc_TypeError, "a name must be str, not %s", Py_TYPE(value)->tp_name);
  }
  owner.reset(Py_NewRef(value));
  view = {PyBytes_AS_STRING(value), static_cast<std::size_t>(PyBytes_GET_SIZE(value))};
  return true;
}

bool read_domain(PyObject* value, stepwatch_domain& domain) {
  domain = STEPWATCH_DEFAULT_DOMAIN;
  if (!is_given(value)) return true;
  if (PyLong_Check(value)) {
    std::uint64_t handle = 0;
    if (!read_unsigned(value, handle)) return false;
    domain = static_cast<stepwatch_domain>(std::min<std::uint64_t>(handle, UINT32_MAX));
    return true;
  }
  if (!PyUnicode_Check(value)) {
    return fail(PyExc_TypeError, "a domain must be str or int, not %s", Py_TYPE(value)->tp_name);
  }
  if (domain_names == nullptr) domain_names = PyDict_New();
  if (domain_names == nullptr) return false;
  if (PyObject* known = PyDict_GetItem(domain_names, value)) return read_domain(known, domain);
  Text name;
  if (!name.read(value)) return false;
  domain = stepwatch_domain_create(name.c_str());
  // Twice as many names as there can be domains: some program makes a new one for every call.
  if (PyDict_GET_SIZE(domain_names) > 2048) forget_domain_names();
  const Owned handle(PyLong_FromUnsignedLong(domain));
  return handle != nullptr && PyDict_SetItem(domain_names, value, handle.get()) == 0;
}

void forget_domain_names() {
  if (domain_names != nullptr) PyDict_Clear(domain_names);
}

bool read_stream(PyObject* value, stepwatch_stream& stream) {
  static PyObject* resolve = nullptr;
  if (resolve == nullptr) resolve = import_function("stepwatch._streams", "resolve").release();
  const Owned pair(resolve != nullptr ? PyObject_CallOneArg(resolve, value) : nullptr);
  PyObject* handle = nullptr;
  if (pair == nullptr || PyArg_ParseTuple(pair.get(), "iO", &stream.driver, &handle) == 0) {
    return false;
  }
  stream.handle = PyLong_AsVoidPtr(handle);
  return PyErr_Occurred() == nullptr;
}

bool read_unsigned(PyObject* value, std::uint64_t& number) {
  const Owned integer(PyNumber_Index(value));
  if (integer == nullptr) return false;
  number = PyLong_AsUnsignedLongLong(integer.get());
  return number != UINT64_MAX || PyErr_Occurred() == nullptr;
}

bool read_optional_count(PyObject* value, const char* what, std::int64_t& number) {
  number = -1;
  if (!is_given(value)) return true;
  number = PyLong_AsLongLong(value);
  if (number >= 0) return true;
  return PyErr_Occurred() == nullptr && fail(PyExc_ValueError, "%s cannot be negative", what);
}

Owned import_function(const char* module, const char* name) {
  const Owned imported(PyImport_ImportModule(module));
  return Owned(imported != nullptr ? PyObject_GetAttrString(imported.get(), name) : nullptr);
}

}  // namespace stepwatch::python

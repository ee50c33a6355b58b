#pragma once

#include <Python.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "stepwatch/stepwatch.h"

/// Python values as the recorder takes them. This is the plain CPython interface, since a binding
/// layer's dispatch costs more than recording does. A false result means that an exception is set.
namespace stepwatch::python {

struct Release {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Owned = std::unique_ptr<PyObject, Release>;

inline bool is_given(PyObject* argument) { return argument != nullptr && argument != Py_None; }

/// The arguments of a vector call.
struct Call {
  PyObject* const* values;
  Py_ssize_t positional;
  PyObject* keywords;
};

bool bind_slowly(const char* function, std::span<const char* const> names, std::size_t required,
                 const Call& call, std::span<PyObject*> bound);

/// Puts each argument in the place of its name, and null for those that were left out.
template <std::size_t Count>
bool bind(const char* function, const std::array<const char*, Count>& names, std::size_t required,
          const Call& call, std::array<PyObject*, Count>& bound) {
  const auto given = static_cast<std::size_t>(call.positional);
  if (call.keywords != nullptr || given < required || given > Count) {
    return bind_slowly(function, names, required, call, bound);
  }
  for (std::size_t i = 0; i < Count; ++i) bound[i] = i < given ? call.values[i] : nullptr;
  return true;
}

/// A name from a str, bytes or None. It ends in a zero.
struct Text {
  Owned owner;
  std::string_view view = "";  // NOLINT(readability-redundant-string-init): never null.

  bool read(PyObject* value) {
    if (!is_given(value) || !PyUnicode_CheckExact(value) || !PyUnicode_IS_COMPACT_ASCII(value)) {
      return read_in_general(value);
    }
    owner.reset(Py_NewRef(value));
    view = {static_cast<const char*>(PyUnicode_DATA(value)),
            static_cast<std::size_t>(PyUnicode_GET_LENGTH(value))};
    return true;
  }
  bool read_in_general(PyObject* value);
  const char* c_str() const { return view.data(); }  // NOLINT(*-stringview-data-usage)
};

/// From a name, which is created on first use, from a handle, or from None.
bool read_domain(PyObject* value, stepwatch_domain& domain);
/// So that the next use of a destroyed domain's name creates it again.
void forget_domain_names();

/// Leaves the driver 0 for None, and for a stream that has no device.
bool read_stream(PyObject* value, stepwatch_stream& stream);

bool read_unsigned(PyObject* value, std::uint64_t& number);
/// None gives -1.
bool read_optional_count(PyObject* value, const char* what, std::int64_t& number);

/// What a mark or a range is given.
struct Annotation {
  Text name;
  stepwatch_domain domain = STEPWATCH_DEFAULT_DOMAIN;
  stepwatch_stream stream = {0, nullptr};

  static constexpr std::array kNames = {"name", "domain", "stream"};

  bool read(const std::array<PyObject*, 3>& arguments) {
    const auto [given_name, given_domain, given_stream] = arguments;
    return name.read(given_name) &&
           (!is_given(given_domain) || read_domain(given_domain, domain)) &&
           (!is_given(given_stream) || read_stream(given_stream, stream));
  }

  /// Calls one of the recorder's general forms.
  template <class Function>
  auto pass_to(Function function) const {
    return function(domain, name.view.data(), name.view.size(),
                    stream.driver != 0 ? &stream : nullptr);
  }
};

/// A function of the package's Python half, which is imported on first use. Null on failure.
Owned import_function(const char* module, const char* name);

/// For calls that may wait for the disk or another thread.
template <class Work>
void without_gil(Work work) {
  PyThreadState* state = PyEval_SaveThread();
  work();
  PyEval_RestoreThread(state);
}

/// For a method table, whose entries all have one declared type.
template <class Function>
PyCFunction as_method(Function function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

/// A table entry for a function that takes keywords.
template <PyObject* (*Function)(const Call&)>
PyMethodDef define(const char* name, const char* help) {
  const auto entry = [](PyObject*, PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
    return Function({values, count, keywords});
  };
  return {name, as_method(+entry), METH_FASTCALL | METH_KEYWORDS, help};
}

}  // namespace stepwatch::python

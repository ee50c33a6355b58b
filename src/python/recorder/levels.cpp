#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "python/recorder/arguments.h"
#include "python/recorder/exceptions.h"
#include "python/recorder/functions.h"

namespace stepwatch::python {
namespace {

PyObject* level(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyLong_FromLong(stepwatch_level());
}

PyObject* set_level(PyObject* /*module*/, PyObject* arguments) {
  int level = 0;
  if (PyArg_ParseTuple(arguments, "i", &level) == 0) return nullptr;
  stepwatch_set_level(level);
  Py_RETURN_NONE;
}

PyObject* find_profiler(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyBool_FromLong(stepwatch_find_profiler());
}

/// What gets past the callback's own guard is KeyboardInterrupt, or from a signal handler.
/// On the main thread it is meant for the program, which gets it as soon as it runs on.
void pass_on_exception(PyObject* callback) {
  if (::syscall(SYS_gettid) != ::getpid()) return PyErr_WriteUnraisable(callback);
  const auto raise = [](void* exception) {
    delete static_cast<SavedException*>(exception);
    return -1;
  };
  Py_AddPendingCall(raise, new SavedException);
}

void call_back(int level, void* callback) {
  const PyGILState_STATE state = PyGILState_Ensure();
  {
    const SavedException earlier;
    const Owned held(Py_NewRef(static_cast<PyObject*>(callback)));
    const Owned result(PyObject_CallFunction(held.get(), "i", level));
    if (result == nullptr) pass_on_exception(held.get());
  }
  PyGILState_Release(state);
}

/// The caller keeps the callback alive until it has unsubscribed.
PyObject* subscribe(PyObject* /*module*/, PyObject* callback) {
  std::uint64_t id = 0;
  without_gil([&] { id = stepwatch_subscribe(call_back, callback); });
  return PyLong_FromUnsignedLongLong(id);
}

PyObject* unsubscribe(PyObject* /*module*/, PyObject* given) {
  std::uint64_t id = 0;
  if (!read_unsigned(given, id)) return nullptr;
  without_gil([&] { stepwatch_unsubscribe(id); });
  Py_RETURN_NONE;
}

PyObject* now(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyLong_FromUnsignedLongLong(stepwatch_now());
}

/// The details of a launch, from what stepwatch._launches.describe makes of the arguments.
class Details {
 public:
  bool read(PyObject* op_type, PyObject* task_type, PyObject* blocks, PyObject* inputs,
            PyObject* outputs) {
    static PyObject* describe = nullptr;
    if (describe == nullptr)
      describe = import_function("stepwatch._launches", "describe").release();
    if (describe == nullptr) return false;
    const auto or_none = [](PyObject* value) { return value != nullptr ? value : Py_None; };
    described_.reset(PyObject_CallFunctionObjArgs(describe, or_none(op_type), or_none(task_type),
                                                  or_none(blocks), or_none(inputs),
                                                  or_none(outputs), nullptr));
    PyObject* list = nullptr;
    if (described_ == nullptr ||
        PyArg_ParseTuple(described_.get(), "yyLO!", &details_.op_type, &details_.task_type,
                         &details_.blocks, &PyList_Type, &list) == 0) {
      return false;
    }
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(list); ++i) {
      if (!read_tensor(PyList_GET_ITEM(list, i))) return false;
    }
    details_.tensors = tensors_.data();
    details_.tensor_count = tensors_.size();
    return true;
  }

  const stepwatch_launch_details* get() const {
    return described_ != nullptr ? &details_ : nullptr;
  }

 private:
  bool read_tensor(PyObject* description) {
    stepwatch_tensor& tensor = tensors_.emplace_back();
    PyObject* extents = nullptr;
    if (PyArg_ParseTuple(description, "yyO!I", &tensor.type, &tensor.format, &PyTuple_Type,
                         &extents, &tensor.is_output) == 0) {
      return false;
    }
    std::vector<std::int64_t>& shape = shapes_.emplace_back();
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(extents); ++i) {
      shape.push_back(PyLong_AsLongLong(PyTuple_GET_ITEM(extents, i)));
      if (PyErr_Occurred() != nullptr) return false;
    }
    tensor.shape = shape.data();
    tensor.dimensions = static_cast<std::uint32_t>(shape.size());
    return true;
  }

  Owned described_;
  stepwatch_launch_details details_ = {sizeof(stepwatch_launch_details)};
  std::vector<stepwatch_tensor> tensors_;
  std::vector<std::vector<std::int64_t>> shapes_;
};

PyObject* report_launch(const Call& call) {
  std::array<PyObject*, 8> given{};
  Text name;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  if (!bind("report_launch",
            {"name", "start", "end", "op_type", "task_type", "blocks", "tensors", "outputs"}, 3,
            call, given) ||
      !name.read(given[0]) || !read_unsigned(given[1], start) || !read_unsigned(given[2], end)) {
    return nullptr;
  }
  Details details;
  if (start != 0 && std::any_of(given.begin() + 3, given.end(), is_given) &&
      stepwatch_level() == STEPWATCH_L1 &&
      !details.read(given[3], given[4], given[5], given[6], given[7])) {
    return nullptr;
  }
  return PyBool_FromLong(
      stepwatch_report_launch(name.view.data(), name.view.size(), start, end, details.get()));
}

}  // namespace

PyMethodDef* level_functions() {
  static std::array list = {
      PyMethodDef{"level", level, METH_NOARGS, nullptr},
      PyMethodDef{"set_level", set_level, METH_VARARGS, nullptr},
      PyMethodDef{"find_profiler", find_profiler, METH_NOARGS, nullptr},
      PyMethodDef{"subscribe", subscribe, METH_O, nullptr},
      PyMethodDef{"unsubscribe", unsubscribe, METH_O, nullptr},
      PyMethodDef{"now", now, METH_NOARGS,
                  "now()\n--\n\nA time for report_launch, in units of its own. 0 below l0."},
      define<report_launch>(
          "report_launch",
          "report_launch(name, start, end, op_type=None, task_type=None, blocks=None, "
          "tensors=None, outputs=None)\n--\n\n"
          "Record a launch between two values of now(), and return whether it was recorded."),
      PyMethodDef{}};
  return list.data();
}

}  // namespace stepwatch::python

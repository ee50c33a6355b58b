// What the hooks in stepwatch/torch/_phases.py call. Between two steps the caches are cold, and a
// call of a Python function takes about a microsecond, so the hooks do no more than call in here.

#include <array>
#include <vector>

#include "python/recorder/arguments.h"
#include "python/recorder/exceptions.h"
#include "python/recorder/functions.h"
#include "runtime/torch/training_loop.h"

namespace stepwatch::python {
namespace {

using torch::LoopEvent;
using torch::Owner;
using torch::TrainingLoop;

/// A function of the Python half, which guards itself against errors. It may be unset.
class Hook {
 public:
  void set(PyObject* function) {
    Py_XSETREF(function_, is_given(function) ? Py_NewRef(function) : nullptr);
  }
  explicit operator bool() const { return function_ != nullptr; }

  /// Null if unset, or after an exception such as KeyboardInterrupt, which then stays raised.
  Owned operator()(PyObject* argument = nullptr) const {
    if (function_ == nullptr || PyErr_Occurred() != nullptr) return nullptr;
    const Owned held(Py_NewRef(function_));
    return Owned(PyObject_CallFunctionObjArgs(held.get(), argument, nullptr));
  }

 private:
  PyObject* function_ = nullptr;
};

/// Answers the loop's questions by calling Python.
class PythonJob final : public TrainingLoop::Job {
 public:
  // Set from Python. The last two need an accelerator.
  Hook live_optimizers_hook;
  Hook rescan_hook;
  Hook current_stream_hook;
  Hook note_memory_hook;

  std::vector<Owner> live_optimizers() override {
    const Owned ids = live_optimizers_hook();
    std::vector<Owner> owners;
    for (Py_ssize_t i = 0; is_given(ids.get()) && i < PyList_Size(ids.get()); ++i) {
      owners.push_back(PyLong_AsUnsignedLongMask(PyList_GET_ITEM(ids.get(), i)));
    }
    return owners;
  }

  bool rescan(bool had_forward) override {
    return rescan_hook(had_forward ? Py_True : Py_False).get() == Py_True;
  }

  stepwatch_stream current_stream(bool is_of_pass) override {
    stepwatch_stream stream = {0, nullptr};
    const Owned current = current_stream_hook(is_of_pass ? Py_True : Py_False);
    if (is_given(current.get())) read_stream(current.get(), stream);
    return stream;
  }

  bool note_device_memory() override {
    if (!note_memory_hook) return false;
    note_memory_hook();
    return true;
  }

  bool marks_own_steps() override { return has_own_steps(); }

  bool surface_error() override { return HeldException::raise() || PyErr_Occurred() != nullptr; }
};

/// Never destroyed.
struct Watched {
  PythonJob job;
  TrainingLoop loop{job};
};

Watched& watched() {
  static auto* const instance = new Watched;
  return *instance;
}

TrainingLoop& loop() { return watched().loop; }

PyObject* result(PyObject* value) {
  return PyErr_Occurred() != nullptr ? nullptr : Py_NewRef(value);
}

/// Takes a LoopEvent and, optionally, an object that is known by its identity.
template <bool IsBeginning>
PyObject* tell(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
  const long number = count > 0 ? PyLong_AsLong(arguments[0]) : -1;
  if (number < 0 ||
      number > static_cast<long>(IsBeginning ? LoopEvent::kFailure : LoopEvent::kReplay)) {
    PyErr_SetString(PyExc_ValueError, "no such event");
    return nullptr;
  }
  const auto event = static_cast<LoopEvent>(number);
  const auto owner =
      reinterpret_cast<Owner>(count > 1 && is_given(arguments[1]) ? arguments[1] : nullptr);
  if constexpr (IsBeginning) return result(loop().begin(event, owner) ? Py_True : Py_False);
  loop().end(event, owner);
  return result(Py_None);
}

template <Hook PythonJob::* First, Hook PythonJob::* Second>
PyObject* set_hooks(PyObject* /*module*/, PyObject* arguments) {
  PyObject* first = nullptr;
  PyObject* second = nullptr;
  if (PyArg_ParseTuple(arguments, "OO", &first, &second) == 0) return nullptr;
  (watched().job.*First).set(first);
  (watched().job.*Second).set(second);
  Py_RETURN_NONE;
}

template <void (TrainingLoop::*Method)()>
PyObject* call(PyObject* /*module*/, PyObject* /*unused*/) {
  (loop().*Method)();
  return result(Py_None);
}

PyObject* is_in_pass(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyBool_FromLong(loop().is_in_pass() ? 1 : 0);
}

PyObject* is_sampled(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyBool_FromLong(loop().is_sampled() ? 1 : 0);
}

PyObject* step_input(PyObject* /*module*/, PyObject* elements) {
  stepwatch_step_input(PyLong_AsLongLong(elements));
  return result(Py_None);
}

PyObject* watch_device(PyObject* /*module*/, PyObject* arguments) {
  int driver = 0;
  int device = 0;
  if (PyArg_ParseTuple(arguments, "ii", &driver, &device) == 0) return nullptr;
  stepwatch_watch_device(driver, device);
  Py_RETURN_NONE;
}

}  // namespace

PyMethodDef* loop_functions() {
  static std::array list = {
      PyMethodDef{"watch_loop",
                  set_hooks<&PythonJob::live_optimizers_hook, &PythonJob::rescan_hook>,
                  METH_VARARGS, nullptr},
      PyMethodDef{"use_accelerator",
                  set_hooks<&PythonJob::current_stream_hook, &PythonJob::note_memory_hook>,
                  METH_VARARGS, nullptr},
      PyMethodDef{"begin_phase", as_method(tell<true>), METH_FASTCALL, nullptr},
      PyMethodDef{"end_phase", as_method(tell<false>), METH_FASTCALL, nullptr},
      PyMethodDef{"is_sampled", is_sampled, METH_NOARGS, nullptr},
      PyMethodDef{"step_input", step_input, METH_O, nullptr},
      PyMethodDef{"watch_device", watch_device, METH_VARARGS, nullptr},
      PyMethodDef{"is_in_pass", is_in_pass, METH_NOARGS, nullptr},
      PyMethodDef{"finish_loop", call<&TrainingLoop::finish>, METH_NOARGS, nullptr},
      PyMethodDef{"forget_loop", call<&TrainingLoop::forget>, METH_NOARGS, nullptr},
      PyMethodDef{}};
  return list.data();
}

}  // namespace stepwatch::python

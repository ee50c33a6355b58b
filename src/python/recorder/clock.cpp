// Makes a stepwatch_clock of stepwatch/_torch_events.py. ctypes could too, but it prints and drops
// whatever a callback raises.

#include <array>
#include <cstdint>
#include <optional>

#include "python/recorder/arguments.h"
#include "python/recorder/exceptions.h"
#include "python/recorder/functions.h"

namespace stepwatch::python {
namespace {

PyObject* the_clock = nullptr;

class WithGil {
 public:
  WithGil() = default;
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = PyGILState_Ensure();
};

/// Streams and events go by number. Empty if an exception is set.
template <class... Handles>
std::optional<std::int64_t> call(const char* function, Handles... handles) {
  const Owned result(PyObject_CallMethod(the_clock, function, sizeof...(handles) == 1 ? "n" : "nn",
                                         reinterpret_cast<Py_ssize_t>(handles)...));
  const std::int64_t number = is_given(result.get()) ? PyLong_AsLongLong(result.get()) : 0;
  return PyErr_Occurred() == nullptr ? std::optional(number) : std::nullopt;
}

/// On the annotating thread, an exception is the job's. 0 is a failure.
std::int64_t call_for_job(const char* function, auto... handles) {
  const WithGil gil;
  if (PyErr_Occurred() != nullptr || HeldException::exists()) return 0;
  const auto result = call(function, handles...);
  if (!result) HeldException::hold();
  return result.value_or(0);
}

/// On the recorder's thread, an exception only costs a marker.
std::optional<std::int64_t> call_for_poller(const char* function, auto... handles) {
  const WithGil gil;
  const auto result = call(function, handles...);
  PyErr_Clear();
  return result;
}

void* as_handle(std::int64_t number) {
  return reinterpret_cast<void*>(number);  // NOLINT(performance-no-int-to-ptr)
}

void* context_of(void* stream) { return as_handle(call_for_job("context_of", stream)); }

int record(void* stream, void** event) {
  static std::int64_t events = 0;
  const WithGil gil;
  if (*event == nullptr) *event = as_handle(++events);
  return call_for_job("record", stream, *event) != 0 ? 0 : -1;
}

int poll(void* event) { return static_cast<int>(call_for_poller("poll", event).value_or(-1)); }

int elapsed(void* from, void* to, std::int64_t* nanoseconds) {
  const auto result = call_for_poller("elapsed", from, to);
  *nanoseconds = result.value_or(0);
  return result ? 0 : -1;
}

void destroy(void* event) { call_for_poller("destroy", event); }

/// Takes an object with those five functions, and how many events a device may have. A process has
/// one such object.
PyObject* add_clock(PyObject* /*module*/, PyObject* arguments) {
  PyObject* functions = nullptr;
  Py_ssize_t most_events = 0;
  if (PyArg_ParseTuple(arguments, "On", &functions, &most_events) == 0) return nullptr;
  Py_XSETREF(the_clock, Py_NewRef(functions));
  const stepwatch_clock clock = {
      sizeof clock, static_cast<std::size_t>(most_events), context_of, record, poll, elapsed,
      destroy};
  std::int32_t driver = 0;
  without_gil([&] { driver = stepwatch_driver_add(&clock); });
  return PyLong_FromLong(driver);
}

PyObject* remove_clock(PyObject* /*module*/, PyObject* arguments) {
  int driver = 0;
  if (PyArg_ParseTuple(arguments, "i", &driver) == 0) return nullptr;
  without_gil([&] { stepwatch_driver_remove(driver); });
  Py_RETURN_NONE;
}

}  // namespace

PyMethodDef* clock_functions() {
  static std::array list = {PyMethodDef{"add_clock", add_clock, METH_VARARGS, nullptr},
                            PyMethodDef{"remove_clock", remove_clock, METH_VARARGS, nullptr},
                            PyMethodDef{}};
  return list.data();
}

}  // namespace stepwatch::python

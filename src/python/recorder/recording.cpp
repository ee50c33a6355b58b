#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <vector>

#include "python/recorder/arguments.h"
#include "python/recorder/functions.h"

namespace stepwatch::python {
namespace {

bool has_stepped = false;

/// `names` is a tuple of bytes, which keeps the pointers valid.
bool read_names(PyObject* names, std::vector<const char*>& list) {
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); ++i) {
    list.push_back(PyBytes_AsString(PyTuple_GET_ITEM(names, i)));
    if (list.back() == nullptr) return false;
  }
  list.push_back(nullptr);
  return true;
}

PyObject* start(PyObject* /*module*/, PyObject* arguments) {
  const char* folder = nullptr;
  long long rank = -1;
  unsigned long long max_size = 0;
  int level = 0;
  std::array<PyObject*, 2> names{};
  std::array<std::vector<const char*>, 2> lists;
  if (PyArg_ParseTuple(arguments, "yLKO!O!i", &folder, &rank, &max_size, &PyTuple_Type,
                       names.data(), &PyTuple_Type, &names[1], &level) == 0 ||
      !read_names(names[0], lists[0]) || !read_names(names[1], lists[1])) {
    return nullptr;
  }
  const stepwatch_options options{sizeof options,  rank, max_size, lists[0].data(),
                                  lists[1].data(), level};
  int error = 0;
  without_gil([&] { error = stepwatch_start(folder, &options); });
  return PyLong_FromLong(error);
}

PyObject* stop(PyObject* /*module*/, PyObject* /*unused*/) {
  without_gil(stepwatch_stop);
  Py_RETURN_NONE;
}

/// It does not return, since Python would hand the GIL to a thread that has waited meanwhile.
PyObject* exit_at_once(PyObject* /*module*/, PyObject* arguments) {
  int status = 0;
  if (PyArg_ParseTuple(arguments, "i", &status) == 0) return nullptr;
  // A normal end waits for device times, which may need the GIL. Any other keeps it, or another
  // thread could end the process first, with another status.
  if (status == 0 && ::syscall(SYS_gettid) == ::getpid()) {
    without_gil([] { stepwatch_before_exit(0); });
  } else {
    stepwatch_before_exit(status);
  }
  ::_exit(status);
}

PyObject* is_recording(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyBool_FromLong(stepwatch_is_recording());
}

PyObject* run_id(PyObject* /*module*/, PyObject* /*unused*/) {
  std::array<char, 128> id{};
  if (stepwatch_run_id(id.data(), id.size()) == 0) Py_RETURN_NONE;
  return PyUnicode_DecodeFSDefault(id.data());
}

PyObject* set_rank(const Call& call) {
  std::array<PyObject*, 2> given{};
  std::int64_t rank = 0;
  std::int64_t world_size = 0;
  if (!bind("set_rank", {"rank", "world_size"}, 1, call, given) ||
      !read_optional_count(given[0], "a rank", rank) ||
      !read_optional_count(given[1], "a world size", world_size)) {
    return nullptr;
  }
  stepwatch_set_rank(rank, world_size);
  Py_RETURN_NONE;
}

PyObject* report_recovery(PyObject* /*module*/, PyObject* arguments) {
  stepwatch_recovery one = {sizeof one};
  if (PyArg_ParseTuple(arguments, "LLLLLssz", &one.number, &one.step, &one.rank, &one.cost_ns,
                       &one.bytes, &one.cause, &one.outcome, &one.reason) == 0) {
    return nullptr;
  }
  stepwatch_report_recovery(&one);
  Py_RETURN_NONE;
}

PyObject* step(const Call& call) {
  std::array<PyObject*, 1> given{};
  std::int64_t number = 0;
  if (!bind("step", {"number"}, 0, call, given) ||
      !read_optional_count(given[0], "a step's number", number)) {
    return nullptr;
  }
  has_stepped = true;
  number >= 0 ? stepwatch_step_numbered(number) : stepwatch_step();
  Py_RETURN_NONE;
}

PyObject* step_end(PyObject* /*module*/, PyObject* /*unused*/) {
  stepwatch_step_end();
  Py_RETURN_NONE;
}

}  // namespace

bool has_own_steps() { return has_stepped; }

PyMethodDef* recording_functions() {
  static std::array list = {
      PyMethodDef{"start", start, METH_VARARGS, nullptr},
      PyMethodDef{"stop", stop, METH_NOARGS, nullptr},
      PyMethodDef{"exit_at_once", exit_at_once, METH_VARARGS, nullptr},
      PyMethodDef{"is_recording", is_recording, METH_NOARGS,
                  "is_recording()\n--\n\nWhether this process records."},
      PyMethodDef{"run_id", run_id, METH_NOARGS,
                  "run_id()\n--\n\nThe id of the run being recorded, or None."},
      define<set_rank>("set_rank",
                       "set_rank(rank, world_size=None)\n--\n\nSay late which rank this is."),
      define<step>("step", "step(number=None)\n--\n\nEnd the previous step and begin the next."),
      PyMethodDef{"report_recovery", report_recovery, METH_VARARGS, nullptr},
      PyMethodDef{"step_end", step_end, METH_NOARGS,
                  "step_end()\n--\n\nEnd the step without beginning another."},
      PyMethodDef{}};
  return list.data();
}

}  // namespace stepwatch::python

// stepwatch._native: the recorder's C interface for Python. _native.pyi has the types.

#include <algorithm>
#include <array>
#include <vector>

#include "python/arguments.h"
#include "python/range_type.h"

namespace stepwatch::python {
namespace {

/// For calls that may wait for the disk.
template <class Work>
void without_gil(Work work) {
  PyThreadState* state = PyEval_SaveThread();
  work();
  PyEval_RestoreThread(state);
}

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
  std::array<PyObject*, 2> names{};
  std::array<std::vector<const char*>, 2> lists;
  if (PyArg_ParseTuple(arguments, "yLKO!O!", &folder, &rank, &max_size, &PyTuple_Type, names.data(),
                       &PyTuple_Type, &names[1]) == 0 ||
      !read_names(names[0], lists[0]) || !read_names(names[1], lists[1])) {
    return nullptr;
  }
  const stepwatch_options options{sizeof options, rank, max_size, lists[0].data(), lists[1].data()};
  int error = 0;
  without_gil([&] { error = stepwatch_start(folder, &options); });
  return PyLong_FromLong(error);
}

PyObject* stop(PyObject* /*module*/, PyObject* /*unused*/) {
  without_gil(stepwatch_stop);
  Py_RETURN_NONE;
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

PyObject* step(const Call& call) {
  std::array<PyObject*, 1> given{};
  std::int64_t number = 0;
  if (!bind("step", {"number"}, 0, call, given) ||
      !read_optional_count(given[0], "a step's number", number)) {
    return nullptr;
  }
  number >= 0 ? stepwatch_step_numbered(number) : stepwatch_step();
  Py_RETURN_NONE;
}

PyObject* step_end(PyObject* /*module*/, PyObject* /*unused*/) {
  stepwatch_step_end();
  Py_RETURN_NONE;
}

bool read_annotation(const char* function, const Call& call, Annotation& annotation) {
  std::array<PyObject*, 3> given{};
  return bind(function, Annotation::kNames, 1, call, given) && annotation.read(given);
}

PyObject* mark(const Call& call) {
  Annotation annotation;
  if (!read_annotation("mark", call, annotation)) return nullptr;
  annotation.pass_to(stepwatch_mark_in);
  Py_RETURN_NONE;
}

PyObject* range_push(const Call& call) {
  Annotation annotation;
  if (!read_annotation("range_push", call, annotation)) return nullptr;
  return PyLong_FromLong(annotation.pass_to(stepwatch_range_push_in));
}

PyObject* range_start(const Call& call) {
  Annotation annotation;
  if (!read_annotation("range_start", call, annotation)) return nullptr;
  return PyLong_FromUnsignedLongLong(annotation.pass_to(stepwatch_range_start_in));
}

bool read_only_domain(const char* function, std::size_t required, const Call& call,
                      stepwatch_domain& domain) {
  std::array<PyObject*, 1> given{};
  return bind(function, {"domain"}, required, call, given) && read_domain(given[0], domain);
}

PyObject* range_pop(const Call& call) {
  stepwatch_domain domain = 0;
  if (!read_only_domain("range_pop", 0, call, domain)) return nullptr;
  return PyLong_FromLong(stepwatch_range_pop_in(domain));
}

PyObject* range_end(const Call& call) {
  std::array<PyObject*, 1> given{};
  std::uint64_t id = 0;
  if (!bind("range_end", {"token"}, 1, call, given) || !read_unsigned(given[0], id)) return nullptr;
  stepwatch_range_end(id);
  Py_RETURN_NONE;
}

PyObject* domain_create(const Call& call) {
  std::array<PyObject*, 1> given{};
  Text name;
  if (!bind("domain_create", {"name"}, 1, call, given) || !name.read(given[0])) return nullptr;
  return PyLong_FromUnsignedLong(stepwatch_domain_create(name.view.data()));
}

PyObject* domain_destroy(const Call& call) {
  stepwatch_domain domain = 0;
  if (!read_only_domain("domain_destroy", 1, call, domain)) return nullptr;
  stepwatch_domain_destroy(domain);
  forget_domain_names();
  Py_RETURN_NONE;
}

/// A heap or a region.
struct Block {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::int64_t device = STEPWATCH_HOST;
  stepwatch_domain domain = 0;

  bool read(PyObject* given_address, PyObject* given_size, PyObject* given_device,
            PyObject* given_domain) {
    return read_unsigned(given_address, address) &&
           (given_size == nullptr || read_unsigned(given_size, size)) &&
           read_optional_count(given_device, "a device", device) &&
           read_domain(given_domain, domain);
  }

  const void* pointer() const {
    return reinterpret_cast<const void*>(address);
  }  // NOLINT(*-to-ptr)
  std::int32_t device_number() const {
    return static_cast<std::int32_t>(std::min<std::int64_t>(device, INT32_MAX));
  }
};

PyObject* heap_register(const Call& call) {
  std::array<PyObject*, 4> given{};
  Block heap;
  if (!bind("heap_register", {"address", "size", "device", "domain"}, 2, call, given) ||
      !heap.read(given[0], given[1], given[2], given[3])) {
    return nullptr;
  }
  stepwatch_heap_register(heap.domain, heap.device_number(), heap.pointer(), heap.size);
  Py_RETURN_NONE;
}

PyObject* region_register(const Call& call) {
  std::array<PyObject*, 5> given{};
  Block region;
  Text name;
  if (!bind("region_register", {"address", "size", "name", "device", "domain"}, 2, call, given) ||
      !region.read(given[0], given[1], given[3], given[4]) || !name.read(given[2])) {
    return nullptr;
  }
  stepwatch_region_register(region.domain, region.device_number(), region.pointer(), region.size,
                            name.view.data());
  Py_RETURN_NONE;
}

PyObject* unregister(const char* function, const Call& call,
                     void (*release)(stepwatch_domain, const void*)) {
  std::array<PyObject*, 2> given{};
  Block block;
  if (!bind(function, {"address", "domain"}, 1, call, given) ||
      !block.read(given[0], nullptr, nullptr, given[1])) {
    return nullptr;
  }
  release(block.domain, block.pointer());
  Py_RETURN_NONE;
}

PyObject* heap_unregister(const Call& call) {
  return unregister("heap_unregister", call, stepwatch_heap_unregister);
}

PyObject* region_unregister(const Call& call) {
  return unregister("region_unregister", call, stepwatch_region_unregister);
}

PyMethodDef* functions() {
  static std::array list = {
      PyMethodDef{"start", start, METH_VARARGS, nullptr},
      PyMethodDef{"stop", stop, METH_NOARGS, nullptr},
      PyMethodDef{"is_recording", is_recording, METH_NOARGS,
                  "is_recording()\n--\n\nWhether this process records."},
      PyMethodDef{"run_id", run_id, METH_NOARGS,
                  "run_id()\n--\n\nThe id of the run being recorded, or None."},
      define<set_rank>("set_rank",
                       "set_rank(rank, world_size=None)\n--\n\nSay late which rank this is."),
      define<step>("step", "step(number=None)\n--\n\nEnd the previous step and begin the next."),
      PyMethodDef{"step_end", step_end, METH_NOARGS,
                  "step_end()\n--\n\nEnd the step without beginning another."},
      define<mark>("mark", "mark(name, domain=None, stream=None)\n--\n\nRecord an instant."),
      define<range_push>("range_push",
                         "range_push(name, domain=None, stream=None)\n--\n\n"
                         "Begin a range on this thread. Return the depth before, or -1 when off."),
      define<range_pop>("range_pop",
                        "range_pop(domain=None)\n--\n\n"
                        "End this thread's latest range. Return the depth after, or -1."),
      define<range_start>(
          "range_start",
          "range_start(name, domain=None, stream=None)\n--\n\n"
          "Begin a range that any thread may end. Return its token, or 0 when off."),
      define<range_end>("range_end", "range_end(token)\n--\n\nEnd a range. 0 is ignored."),
      define<domain_create>("domain_create",
                            "domain_create(name)\n--\n\nReturn the handle of a domain."),
      define<domain_destroy>("domain_destroy",
                             "domain_destroy(domain)\n--\n\n"
                             "Ignore a domain's handle, until its name is used again."),
      define<heap_register>("heap_register",
                            "heap_register(address, size, device=None, domain=None)\n--\n\n"
                            "Record, or resize, what an allocator has reserved."),
      define<heap_unregister>("heap_unregister",
                              "heap_unregister(address, domain=None)\n--\n\nRelease a heap."),
      define<region_register>(
          "region_register",
          "region_register(address, size, name=None, device=None, domain=None)\n--\n\n"
          "Record an allocation. Without a device, it is on the host."),
      define<region_unregister>("region_unregister",
                                "region_unregister(address, domain=None)\n--\n\nRelease a region."),
      PyMethodDef{}};
  return list.data();
}

}  // namespace
}  // namespace stepwatch::python

PyMODINIT_FUNC PyInit__native() {  // NOLINT(*-identifier*,cert-dcl*): Python chooses the name.
  using namespace stepwatch::python;
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "stepwatch._native", nullptr, -1,
                                   functions()};
  Owned module(PyModule_Create(&definition));
  PyTypeObject* range = module != nullptr ? range_type() : nullptr;
  if (range == nullptr || PyModule_AddType(module.get(), range) != 0 ||
      PyModule_AddStringConstant(module.get(), "__version__", STEPWATCH_VERSION) != 0) {
    return nullptr;
  }
  return module.release();
}

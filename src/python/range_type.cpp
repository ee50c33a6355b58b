#include "python/range_type.h"

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include "python/arguments.h"

namespace stepwatch::python {
namespace {

/// A `with` block is a start and an end, not a push and a pop: blocks in coroutines and generators
/// interleave on one thread.
class Blocks {
 public:
  void enter(std::uint64_t id) {
    const Entry entry{PyThread_get_thread_ident(), id};
    if (first_.thread == 0 && more_.empty()) {
      first_ = entry;
    } else {
      more_.push_back(entry);
    }
  }

  /// The id of this thread's latest block or, for a generator that changed threads, of anyone's.
  std::uint64_t leave() {
    if (!more_.empty()) {
      const unsigned long thread = PyThread_get_thread_ident();
      auto latest = std::ranges::find(more_.rbegin(), more_.rend(), thread, &Entry::thread);
      if (latest == more_.rend() && first_.thread != thread) latest = more_.rbegin();
      if (latest != more_.rend()) {
        const std::uint64_t id = latest->id;
        more_.erase(std::next(latest).base());
        return id;
      }
    }
    return std::exchange(first_, {}).id;
  }

 private:
  struct Entry {
    unsigned long thread = 0;
    std::uint64_t id = 0;
  };

  Entry first_;
  /// Only where one object is entered again before it is left.
  std::vector<Entry> more_;
};

struct Range {
  PyObject head;
  Annotation annotation;
  Blocks blocks;
};

Range& range_of(PyObject* object) { return *reinterpret_cast<Range*>(object); }

PyObject* decorate(PyObject* function, const Annotation& annotation) {
  const Owned helper = import_function("stepwatch._decorate", "decorate");
  if (helper == nullptr) return nullptr;
  PyObject* name = annotation.name.owner != nullptr ? annotation.name.owner.get() : Py_None;
  return PyObject_CallFunction(helper.get(), "OOIiN", function, name, annotation.domain,
                               annotation.stream.driver,
                               PyLong_FromVoidPtr(annotation.stream.handle));
}

PyObject* construct(PyObject* type, PyObject* const* values, std::size_t count,
                    PyObject* keywords) {
  std::array<PyObject*, 3> arguments{};
  if (!bind("range", Annotation::kNames, 0, {values, PyVectorcall_NARGS(count), keywords},
            arguments)) {
    return nullptr;
  }
  PyObject* first = arguments[0];
  const bool is_bare_decorator =
      first != nullptr && !PyUnicode_Check(first) && PyCallable_Check(first) != 0;
  if (is_bare_decorator) arguments[0] = nullptr;
  Owned self(_PyObject_New(reinterpret_cast<PyTypeObject*>(type)));
  if (self == nullptr) return nullptr;
  Range& range = range_of(self.get());
  std::construct_at(&range.annotation);
  std::construct_at(&range.blocks);
  if (!range.annotation.read(arguments)) return nullptr;
  return is_bare_decorator ? decorate(first, range.annotation) : self.release();
}

void destroy(PyObject* self) {
  std::destroy_at(&range_of(self).annotation);
  std::destroy_at(&range_of(self).blocks);
  PyObject_Free(self);
}

PyObject* enter(PyObject* self, PyObject* /*unused*/) {
  Range& range = range_of(self);
  try {
    range.blocks.enter(range.annotation.pass_to(stepwatch_range_start_in));
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
  return Py_NewRef(self);
}

PyObject* leave(PyObject* self, PyObject* const* /*exception*/, Py_ssize_t /*count*/) {
  stepwatch_range_end(range_of(self).blocks.leave());
  Py_RETURN_NONE;
}

PyObject* call(PyObject* self, PyObject* arguments, PyObject* keywords) {
  if (keywords != nullptr || PyTuple_GET_SIZE(arguments) != 1) {
    PyErr_SetString(PyExc_TypeError, "a range decorates one function");
    return nullptr;
  }
  return decorate(PyTuple_GET_ITEM(arguments, 0), range_of(self).annotation);
}

constexpr const char* kDocumentation =
    "range(name=None, domain=None, stream=None)\n--\n\n"
    "A named range: a context manager, and a decorator that by default takes the function's name.";

}  // namespace

PyTypeObject* range_type() {
  static std::array<PyMethodDef, 3> methods = {
      {{"__enter__", enter, METH_NOARGS, nullptr},
       {"__exit__", as_method(leave), METH_FASTCALL, nullptr}}};
  static PyTypeObject type = {.ob_base = {PyObject_HEAD_INIT(nullptr) 0},
                              .tp_name = "stepwatch.range",
                              .tp_basicsize = sizeof(Range),
                              .tp_dealloc = destroy,
                              .tp_call = call,
                              .tp_flags = Py_TPFLAGS_DEFAULT,
                              .tp_doc = kDocumentation,
                              .tp_methods = methods.data(),
                              .tp_vectorcall = construct};
  return PyType_Ready(&type) == 0 ? &type : nullptr;
}

}  // namespace stepwatch::python

#include "python/recorder/range_type.h"

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include "python/recorder/arguments.h"
#include "python/recorder/exceptions.h"

namespace stepwatch::python {
namespace {

/// Without the two calls through the loader that asking Python takes.
std::uintptr_t this_thread() {
  return reinterpret_cast<std::uintptr_t>(__builtin_thread_pointer());
}

/// A `with` block is a start and an end, not a push and a pop: blocks in coroutines and generators
/// interleave on one thread.
class Blocks {
 public:
  void enter(std::uint64_t id) {
    const Entry entry{this_thread(), id};
    if (first_.thread == 0 && more_.empty()) {
      first_ = entry;
    } else {
      more_.push_back(entry);
    }
  }

  /// The id of this thread's latest block or, for a generator that changed threads, of anyone's.
  std::uint64_t leave() {
    if (!more_.empty()) {
      const std::uintptr_t thread = this_thread();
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
    std::uintptr_t thread = 0;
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

/// Takes the memory of an object that has been released, if there is one.
PyObject* allocate(PyTypeObject* type, PyObject*& spare) {
  if (spare == nullptr) return _PyObject_New(type);
  return PyObject_Init(std::exchange(spare, nullptr), type);
}

PyObject* spare_range = nullptr;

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
  Owned self(allocate(reinterpret_cast<PyTypeObject*>(type), spare_range));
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
  PyObject_Free(std::exchange(spare_range, self));
}

bool is_range(PyObject* object) {
  return object != nullptr && Py_TYPE(object)->tp_dealloc == destroy;
}

PyObject* enter(PyObject* self) {
  Range& range = range_of(self);
  const std::uint64_t id = range.annotation.pass_to(stepwatch_range_start_in);
  if (HeldException::raise()) {
    stepwatch_range_end(id);
    return nullptr;
  }
  try {
    range.blocks.enter(id);
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
  return Py_NewRef(self);
}

PyObject* leave(PyObject* self) {
  stepwatch_range_end(range_of(self).blocks.leave());
  return HeldException::raise() ? nullptr : Py_NewRef(Py_None);
}

/// `__enter__` and `__exit__`. For a method of the usual kind, each `with` would allocate two bound
/// objects that the garbage collector tracks, which costs more than recording the range does.
/// These keep one bound object ready.
template <PyObject* (*Action)(PyObject*)>
class QuickMethod {
 public:
  /// The attribute for the class. Null on failure.
  static PyObject* make() {
    static PyTypeObject type = {.ob_base = {PyObject_HEAD_INIT(nullptr) 0},
                                .tp_name = "stepwatch.range_method",
                                .tp_basicsize = sizeof(Method),
                                .tp_dealloc = release,
                                .tp_vectorcall_offset = offsetof(Method, call),
                                .tp_call = PyVectorcall_Call,
                                .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
                                .tp_descr_get = bind_to};
    return PyType_Ready(&type) == 0 ? create(&type, nullptr) : nullptr;
  }

 private:
  struct Method {
    PyObject head;
    vectorcallfunc call;
    /// Null in the class's own attribute.
    PyObject* range;
  };

  static Method& method_of(PyObject* object) { return *reinterpret_cast<Method*>(object); }

  static PyObject* create(PyTypeObject* type, PyObject* range) {
    PyObject* made = allocate(type, spare);
    if (made == nullptr) return nullptr;
    method_of(made).call = call;
    method_of(made).range = Py_XNewRef(range);
    return made;
  }

  static PyObject* bind_to(PyObject* self, PyObject* range, PyObject* /*type*/) {
    const bool binds = method_of(self).range == nullptr && is_range(range);
    return binds ? create(Py_TYPE(self), range) : Py_NewRef(self);
  }

  static void release(PyObject* self) {
    Py_XDECREF(method_of(self).range);
    PyObject_Free(std::exchange(spare, self));
  }

  static PyObject* call(PyObject* self, PyObject* const* arguments, std::size_t count,
                        PyObject* /*keywords*/) {
    if (PyObject* range = method_of(self).range) return Action(range);
    if (PyVectorcall_NARGS(count) > 0 && is_range(arguments[0])) return Action(arguments[0]);
    PyErr_SetString(PyExc_TypeError, "this is a method of stepwatch.range");
    return nullptr;
  }

  static inline PyObject* spare = nullptr;
};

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
  const Owned on_enter(QuickMethod<enter>::make());
  const Owned on_exit(QuickMethod<leave>::make());
  if (on_enter == nullptr || on_exit == nullptr) return nullptr;
  static PyTypeObject type = {
      .ob_base = {PyObject_HEAD_INIT(nullptr) 0},
      .tp_name = "stepwatch.range",
      .tp_basicsize = sizeof(Range),
      .tp_dealloc = destroy,
      .tp_call = call,
      .tp_flags = Py_TPFLAGS_DEFAULT,
      .tp_doc = kDocumentation,
      .tp_dict = Py_BuildValue("{sOsO}", "__enter__", on_enter.get(), "__exit__", on_exit.get()),
      .tp_vectorcall = construct};
  return type.tp_dict != nullptr && PyType_Ready(&type) == 0 ? &type : nullptr;
}

}  // namespace stepwatch::python

#include <array>

#include "python/recorder/arguments.h"
#include "python/recorder/exceptions.h"
#include "python/recorder/functions.h"

namespace stepwatch::python {
namespace {

bool read_annotation(const char* function, const Call& call, Annotation& annotation) {
  std::array<PyObject*, 3> given{};
  return bind(function, Annotation::kNames, 1, call, given) && annotation.read(given);
}

PyObject* none_or_held() { return HeldException::raise() ? nullptr : Py_NewRef(Py_None); }

/// A caller that gets an exception has no token by which to end the range.
PyObject* token_or_held(std::uint64_t id) {
  if (!HeldException::raise()) return PyLong_FromUnsignedLongLong(id);
  stepwatch_range_end(id);
  return nullptr;
}

PyObject* mark(const Call& call) {
  Annotation annotation;
  if (!read_annotation("mark", call, annotation)) return nullptr;
  annotation.pass_to(stepwatch_mark_in);
  return none_or_held();
}

PyObject* range_push(const Call& call) {
  Annotation annotation;
  if (!read_annotation("range_push", call, annotation)) return nullptr;
  const int depth = annotation.pass_to(stepwatch_range_push_in);
  if (!HeldException::raise()) return PyLong_FromLong(depth);
  stepwatch_range_pop_in(annotation.domain);
  return nullptr;
}

PyObject* range_start(const Call& call) {
  Annotation annotation;
  if (!read_annotation("range_start", call, annotation)) return nullptr;
  return token_or_held(annotation.pass_to(stepwatch_range_start_in));
}

bool read_only_domain(const char* function, std::size_t required, const Call& call,
                      stepwatch_domain& domain) {
  std::array<PyObject*, 1> given{};
  return bind(function, {"domain"}, required, call, given) && read_domain(given[0], domain);
}

PyObject* range_pop(const Call& call) {
  stepwatch_domain domain = 0;
  if (!read_only_domain("range_pop", 0, call, domain)) return nullptr;
  const int depth = stepwatch_range_pop_in(domain);
  return HeldException::raise() ? nullptr : PyLong_FromLong(depth);
}

PyObject* range_end(const Call& call) {
  std::array<PyObject*, 1> given{};
  std::uint64_t id = 0;
  if (!bind("range_end", {"token"}, 1, call, given) || !read_unsigned(given[0], id)) return nullptr;
  stepwatch_range_end(id);
  return none_or_held();
}

PyObject* domain_create(const Call& call) {
  std::array<PyObject*, 1> given{};
  Text name;
  if (!bind("domain_create", {"name"}, 1, call, given) || !name.read(given[0])) return nullptr;
  return PyLong_FromUnsignedLong(stepwatch_domain_create(name.c_str()));
}

PyObject* domain_destroy(const Call& call) {
  stepwatch_domain domain = 0;
  if (!read_only_domain("domain_destroy", 1, call, domain)) return nullptr;
  stepwatch_domain_destroy(domain);
  forget_domain_names();
  Py_RETURN_NONE;
}

PyObject* collective_start(const Call& call) {
  std::array<PyObject*, 2> given{};
  Annotation annotation;
  if (!bind("collective_start", {"operation", "stream"}, 1, call, given) ||
      !annotation.read({given[0], nullptr, given[1]})) {
    return nullptr;
  }
  return token_or_held(annotation.pass_to(
      [](stepwatch_domain, auto... rest) { return stepwatch_collective_start(rest...); }));
}

PyObject* expect_mstx(PyObject* /*module*/, PyObject* given) {
  Text name;
  if (!name.read(given)) return nullptr;
  stepwatch_expect_mstx(name.c_str());
  Py_RETURN_NONE;
}

}  // namespace

PyMethodDef* annotation_functions() {
  static std::array list = {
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
      define<collective_start>(
          "collective_start",
          "collective_start(operation, stream=None)\n--\n\n"
          "Begin a range that lasts as long as a collective. range_end ends it."),
      PyMethodDef{"expect_mstx", expect_mstx, METH_O, nullptr},
      PyMethodDef{}};
  return list.data();
}

}  // namespace stepwatch::python

#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <future>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/interruption.h"
#include "base/text.h"
#include "python/common/gil.h"

/// What all calls of stepwatch._analysis have in common. _analysis.pyi has their types.
namespace stepwatch::reports {

namespace nb = nanobind;

void bind_results(nb::module_& module);
void bind_gathering(nb::module_& module);

inline Path path_of(const nb::bytes& name) { return std::string(name.c_str(), name.size()); }

inline std::vector<Path> paths_of(const std::vector<nb::bytes>& names) {
  std::vector<Path> paths;
  paths.reserve(names.size());
  for (const nb::bytes& name : names) paths.push_back(path_of(name));
  return paths;
}

[[noreturn]] inline void raise(const char* type, std::string_view message) {
  const nb::object error = nb::module_::import_("stepwatch._errors").attr(type);
  PyErr_SetString(error.ptr(), to_printable(message, "\n").c_str());
  throw nb::python_error();
}

/// Runs `work` without the GIL. Only the main thread can run Python's signal handlers, so the
/// caller stays free for them, and stops the work if one raises. An Error becomes `failure`.
template <class Work>
auto run(const char* failure, Work work) {
  using namespace std::chrono_literals;
  StopFlag stop = false;
  auto result = std::async(std::launch::async, [&] {
    const Interruptible scope(&stop);
    return work();
  });
  const auto is_ready = [&] {
    const python::ReleasedGil released;
    return result.wait_for(20ms) == std::future_status::ready;
  };
  while (!is_ready()) {
    if (!stop && PyErr_CheckSignals() != 0) stop = true;
  }
  if (stop) throw nb::python_error();
  try {
    return result.get();
  } catch (const UsageError& error) {
    raise("UsageError", error.what());
  } catch (const std::runtime_error& error) {
    raise(failure, error.what());
  }
}

}  // namespace stepwatch::reports

#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <future>
#include <string>
#include <vector>

#include <memory>
#include "base/error.h"
#include "base/file.h"
#include "base/interruption.h"
#include "base/text.h"
#include "output/columnar.h"
#include "python/common/gil.h"

/// What all calls of stepwatch._analysis have in common. _analysis.pyi has their types.
namespace stepwatch::python {

namespace nb = nanobind;

void bind_results(nb::module_& module);
void bind_tables(nb::module_& module);
void bind_distributed(nb::module_& module);
void bind_reference(nb::module_& module);

/// Arrow's consumers may let go of a table on any thread, and after Python has ended. So it is not
/// owned by a Python object, as it would be in a shared_ptr of nanobind's making.
struct SharedTable {
  std::shared_ptr<const ColumnarTable> table;
};

using Bytes = std::vector<nb::bytes>;

/// Bytes never change, so this can be read without the GIL while they live.
inline std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

inline nb::bytes bytes_of(std::string_view text) { return nb::bytes(text.data(), text.size()); }

template <class Text>
std::vector<Text> each_as(const Bytes& all) {
  std::vector<Text> texts;
  texts.reserve(all.size());
  for (const nb::bytes& one : all) texts.emplace_back(view_of(one));
  return texts;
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
    const ReleasedGil released;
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

}  // namespace stepwatch::python

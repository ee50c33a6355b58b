// stepwatch._reports: `summary` and `compare`. _reports.pyi has the types.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <chrono>
#include <future>
#include <unordered_map>

#include "app/compare.h"
#include "app/summary.h"
#include "base/error.h"
#include "base/interruption.h"
#include "base/text.h"

namespace stepwatch::reports {
namespace {

namespace nb = nanobind;
using app::Result;

[[noreturn]] void raise(const char* type, std::string_view message) {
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
    const nb::gil_scoped_release released;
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

/// Returns the result, and whether input was lost.
template <class Options>
auto read(std::unique_ptr<Result> (*make)(const Options&, Warnings&), Options options) {
  options.presentation.is_open_ended = true;
  return run("InputError", [&] {
    Warnings warnings;
    try {
      auto result = make(options, warnings);
      return std::pair(std::move(result), warnings.lost_input());
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      // That no profile could be read says little without the reason for each.
      std::string message = error.what();
      for (const Warning& warning : warnings.list()) message += "\n" + warning.message;
      throw Error(message);
    }
  });
}

Path path_of(const nb::bytes& name) { return std::string(name.c_str(), name.size()); }

/// Makes each text once, since names repeat in the large tables.
class Converter {
 public:
  nb::object convert(const Column& column, const Cell& cell) {
    if (const auto* integer = std::get_if<std::int64_t>(&cell)) {
      return column.type == ColumnType::kBoolean ? nb::cast(*integer != 0) : nb::cast(*integer);
    }
    if (const auto* real = std::get_if<double>(&cell)) return nb::cast(*real);
    if (const auto* ids = std::get_if<IdList>(&cell))
      return nb::cast(std::vector(ids->begin(), ids->end()));
    const auto* text = std::get_if<std::string_view>(&cell);
    if (text == nullptr) return nb::none();
    const auto [entry, is_new] = texts_.try_emplace(std::string(*text));
    if (is_new) entry->second = nb::cast(to_valid_utf8(*text));
    return entry->second;
  }

 private:
  std::unordered_map<std::string, nb::object> texts_;
};

nb::list columns_of(const Result& result, std::size_t index) {
  const Table table = result.tables().at(index);
  std::vector<nb::list> values(table.columns.size());
  Converter converter;
  table.for_each_row([&](std::span<const Cell> row) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    for (std::size_t i = 0; i < row.size(); ++i)
      values[i].append(converter.convert(table.columns[i], row[i]));
  });
  constexpr std::array kTypes = {"integer", "real", "text", "ids", "boolean"};
  nb::list columns;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Column& column = table.columns[i];
    columns.append(nb::make_tuple(column.flat_name(),
                                  kTypes.at(static_cast<std::size_t>(column.type)), values[i]));
  }
  return columns;
}

void bind_result(nb::module_& module) {
  nb::class_<Result>(module, "Result")
      .def("is_regression", &Result::is_regression)
      .def("table_names",
           [](const Result& result) {
             std::vector<std::string> names;
             for (const Table& table : result.tables()) names.push_back(table.name);
             return names;
           })
      .def("columns", columns_of)
      .def("render",
           [](const Result& result, const std::string& format, std::size_t top) {
             return run("OutputError", [&] {
               return to_valid_utf8(result.to_string({.format = format, .top = top}));
             });
           })
      .def("save", [](const Result& result, const nb::bytes& path, const std::string& format,
                      std::size_t top) {
        const app::Presentation presentation{format, path_of(path), top};
        run("OutputError", [&] { result.save(presentation); });
      });
}

void bind_commands(nb::module_& module) {
  using Texts = std::vector<std::string>;
  nb::class_<app::Filters>(module, "Filters")
      .def(nb::init<std::string, std::string, std::string, Texts, Texts, Texts, unsigned>());
  module.def("summary", [](const std::vector<nb::bytes>& paths, const app::Filters& filters) {
    app::SummaryOptions options{.filters = filters};
    for (const nb::bytes& path : paths) options.paths.push_back(path_of(path));
    return read(app::make_summary, options);
  });
  module.def(
      "compare",
      [](const nb::bytes& before, const nb::bytes& after,
         const std::optional<std::string>& fail_above, const std::string& run_before,
         const app::Filters& filters) {
        return read(app::make_comparison,
                    {path_of(before), path_of(after), fail_above, run_before, filters});
      },
      nb::arg("base"), nb::arg("new"), nb::arg("fail_above").none(), nb::arg("base_run"),
      nb::arg("filters"));
}

}  // namespace
}  // namespace stepwatch::reports

NB_MODULE(_reports, module) {  // NOLINT: nanobind's macro.
  nanobind::set_leak_warnings(false);
  stepwatch::reports::bind_result(module);
  stepwatch::reports::bind_commands(module);
}

// stepwatch._analysis: `summary` and `compare`.

#include "app/compare.h"
#include "app/summary.h"
#include "python/analysis/calls.h"

namespace stepwatch::reports {
namespace {

using app::Result;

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

void bind_commands(nb::module_& module) {
  using Texts = std::vector<std::string>;
  nb::class_<app::Filters>(module, "Filters")
      .def(nb::init<std::string, std::string, std::string, Texts, Texts, Texts, unsigned>());
  module.def(
      "summary",
      [](const std::vector<nb::bytes>& paths, const app::Filters& filters,
         app::Gathering* gathering) {
        return read(app::make_summary, {paths_of(paths), filters, {}, gathering});
      },
      nb::arg("paths"), nb::arg("filters"), nb::arg("gathering").none());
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

NB_MODULE(_analysis, module) {  // NOLINT: nanobind's macro.
  nanobind::set_leak_warnings(false);
  stepwatch::reports::bind_results(module);
  stepwatch::reports::bind_gathering(module);
  stepwatch::reports::bind_commands(module);
}

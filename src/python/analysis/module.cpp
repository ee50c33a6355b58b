// stepwatch._analysis: every command of commands/registry.h, for Python.

#include "commands/registry.h"
#include "engine/coordinator.h"
#include "python/analysis/calls.h"

namespace stepwatch::python {
namespace {

using engine::Request;

Request make_request(const std::string& command, const std::map<std::string, Bytes>& values) {
  Request request{.command = command, .keeps_result = true};
  try {
    const engine::Usage& usage = commands::find(command).usage;
    for (const auto& [name, given] : values)
      request.set(usage.option_named(name), each_as<std::string>(given));
    for (const engine::Option& option : usage.options) {
      if (option.is_required && !request.has(option))
        throw UsageError(option.name() + " is required");
    }
  } catch (const Error& error) {
    raise("UsageError", error.what());
  }
  return request;
}

std::unique_ptr<engine::Result> analyse(const Request& request, engine::Coordinator* coordinator,
                                        Warnings& warnings) {
  try {
    return coordinator != nullptr
               ? coordinator->finish(warnings)
               : engine::run_locally(commands::find(request.command), request, warnings);
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    // That no profile could be read says little without the reason for each.
    std::string message = error.what();
    for (const Warning& warning : warnings.list()) message += "\n" + warning.message;
    throw Error(message);
  }
}

/// Returns the result, and whether input was lost.
auto run_request(const Request& request, engine::Coordinator* coordinator) {
  Warnings warnings;
  auto result = run("InputError", [&] { return analyse(request, coordinator, warnings); });
  run("OutputError", [&] { result->deliver(request, warnings); });
  return std::pair(std::move(result), warnings.lost_input());
}

void bind_requests(nb::module_& module) {
  const nb::class_<Request> opaque(module, "Request");
  module.def("make_request", make_request);
  module.def("run", run_request, nb::arg("request"), nb::arg("coordinator").none());
}

}  // namespace
}  // namespace stepwatch::python

NB_MODULE(_analysis, module) {  // NOLINT: nanobind's macro.
  nanobind::set_leak_warnings(false);
  stepwatch::python::bind_requests(module);
  stepwatch::python::bind_tables(module);
  stepwatch::python::bind_results(module);
  stepwatch::python::bind_distributed(module);
  stepwatch::python::bind_reference(module);
}

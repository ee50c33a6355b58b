#include <functional>
#include "commands/registry.h"
#include "engine/coordinator.h"
#include "engine/messages.h"
#include "engine/worker.h"
#include "python/analysis/calls.h"

namespace stepwatch::python {
namespace {

using engine::Coordinator;

constexpr const char* kFailure = "InputError";

void bind_worker(nb::module_& module) {
  module.def("list_files", [](const Bytes& paths, const nb::bytes& base) {
    return bytes_of(
        run(kFailure, std::bind_front(engine::list_files, each_as<Path>(paths), view_of(base))));
  });
  module.def("run_task", [](const nb::bytes& task, const nb::bytes& base) {
    return bytes_of(run(
        kFailure, std::bind_front(engine::run_task, view_of(task), view_of(base), commands::find)));
  });
  module.def("merge_partial_results", [](const Bytes& parts) {
    return bytes_of(
        run(kFailure, std::bind_front(engine::merge_partial_results,
                                      each_as<std::string_view>(parts), commands::find)));
  });
}

std::optional<Bytes> next_input(Coordinator& coordinator) {
  const auto paths = run(kFailure, [&] { return coordinator.next_input(); });
  if (!paths) return std::nullopt;
  Bytes names;
  for (const Path& path : *paths) names.push_back(bytes_of(path.native()));
  return names;
}

nb::list next_tasks(Coordinator& coordinator, std::size_t count) {
  nb::list tasks;
  for (const auto& [place, message] : coordinator.next_tasks(count))
    tasks.append(nb::make_tuple(place, bytes_of(message)));
  return tasks;
}

}  // namespace

void bind_distributed(nb::module_& module) {
  bind_worker(module);
  nb::class_<Coordinator>(module, "Coordinator")
      .def("__init__",
           [](Coordinator* self, const engine::Request& request) {
             new (self) Coordinator(commands::find(request.command), request);
           })
      .def("next_input", next_input)
      .def("take_listings",
           [](Coordinator& coordinator, const Bytes& listings) {
             run(kFailure, [&, views = each_as<std::string_view>(listings)] {
               coordinator.take_listings(views);
             });
           })
      .def("next_tasks", next_tasks)
      .def("take", [](Coordinator& coordinator, const nb::bytes& part) {
        run(kFailure, [&, view = view_of(part)] { coordinator.take(view); });
      });

  module.def("decode_request", [](const nb::bytes& message) {
    return run(kFailure, std::bind_front(engine::decode_request, view_of(message)));
  });
  module.def("present", [](const engine::Request& request, Coordinator& coordinator) {
    const auto finish = [&](Warnings& warnings) { return coordinator.finish(warnings); };
    return static_cast<int>(run(kFailure, [&] {
      return engine::present(commands::find(request.command), request, finish);
    }));
  });
}

}  // namespace stepwatch::python

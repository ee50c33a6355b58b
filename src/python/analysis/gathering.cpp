#include "app/gathering.h"

#include "app/summary.h"
#include "python/analysis/calls.h"

namespace stepwatch::reports {
namespace {

using app::Gathering;
using Bytes = std::vector<nb::bytes>;

constexpr const char* kFailure = "InputError";

/// Bytes never change, so these can be read without the GIL while `all` lives.
std::vector<std::string_view> views_of(const Bytes& all) {
  std::vector<std::string_view> views;
  views.reserve(all.size());
  for (const nb::bytes& one : all) views.emplace_back(one.c_str(), one.size());
  return views;
}

template <class Function, class... Arguments>
nb::bytes run_for_bytes(Function function, const Arguments&... arguments) {
  const std::string made = run(kFailure, [&] { return function(arguments...); });
  return nb::bytes(made.data(), made.size());
}

void bind_workers_part(nb::module_& module) {
  module.def("list_files", [](const Bytes& paths, const nb::bytes& base) {
    return run_for_bytes(app::list_files, paths_of(paths), path_of(base));
  });
  module.def("digest_order", [](const nb::bytes& order, const nb::bytes& base) {
    return run_for_bytes(app::digest_order, views_of({order}).front(), path_of(base));
  });
  module.def("merge_shares", [](const Bytes& shares) {
    return run_for_bytes(app::merge_shares, views_of(shares));
  });
}

}  // namespace

void bind_gathering(nb::module_& module) {
  bind_workers_part(module);
  nb::class_<Gathering>(module, "Gathering")
      .def("__init__",
           [](Gathering* self, const Bytes& paths, const app::Filters& filters, bool with_memory,
              const Bytes& listings) {
             new (self) Gathering(paths_of(paths), filters, with_memory, views_of(listings));
           })
      .def("next_errands",
           [](Gathering& gathering, std::size_t count) {
             nb::list errands;
             for (const auto& [place, order] : gathering.next_errands(count)) {
               errands.append(nb::make_tuple(place, nb::bytes(order.data(), order.size())));
             }
             return errands;
           })
      .def("take", [](Gathering& gathering, const nb::bytes& share) {
        run(kFailure, [&, bytes = views_of({share}).front()] { gathering.take(bytes); });
      });

  nb::class_<app::Presentation>(module, "Presentation")
      .def("__init__",
           [](app::Presentation* self, const std::string& format, const nb::bytes& output,
              std::size_t top) { new (self) app::Presentation{format, path_of(output), top}; })
      .def("needs_charts", &app::Presentation::needs_charts);
  module.def("run_summary", [](const Bytes& paths, const app::Filters& filters,
                               const app::Presentation& presentation, Gathering& gathering) {
    const app::SummaryOptions options{paths_of(paths), filters, presentation, &gathering};
    return static_cast<int>(run(kFailure, [&] { return app::run_summary(options); }));
  });
}

}  // namespace stepwatch::reports

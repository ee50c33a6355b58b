#include "engine/result.h"
#include "python/analysis/calls.h"

namespace stepwatch::python {
namespace {

using engine::Result;

/// An empty format or output is one that was not given.
engine::Presentation presentation_of(const std::string& format, std::string_view output,
                                     std::int64_t top) {
  engine::Request request;
  if (!format.empty()) request.set(engine::kFormat, {format});
  request.set(engine::kOutput, {std::string(output)});
  request.set(engine::kTop, {std::to_string(top)});
  return engine::Presentation(request);
}

}  // namespace

void bind_results(nb::module_& module) {
  nb::class_<Result>(module, "Result")
      .def("is_regression", &Result::is_regression)
      .def("table_names",
           [](const Result& result) {
             std::vector<std::string> names;
             for (const Table& table : result.tables()) names.push_back(table.name);
             return names;
           })
      .def("table",
           [](const Result& result, std::size_t index) {
             return run("OutputError", [&] {
               return SharedTable{
                   std::make_shared<ColumnarTable>(to_columnar(result.tables().at(index)))};
             });
           })
      .def("render",
           [](const Result& result, const std::string& format, std::int64_t top) {
             return run("OutputError", [&] {
               return to_valid_utf8(result.to_string(presentation_of(format, {}, top)));
             });
           })
      .def("save", [](const Result& result, const nb::bytes& path, const std::string& format,
                      std::int64_t top) {
        run("OutputError",
            [&, output = view_of(path)] { result.save(presentation_of(format, output, top)); });
      });
}

}  // namespace stepwatch::python

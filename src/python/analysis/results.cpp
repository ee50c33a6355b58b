#include <array>
#include <unordered_map>

#include "app/result.h"
#include "python/analysis/calls.h"

namespace stepwatch::reports {
namespace {

using app::Result;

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

}  // namespace stepwatch::reports

#include <memory>
#include <unordered_map>

#include "output/arrow.h"
#include "python/analysis/calls.h"

namespace stepwatch::python {
namespace {

/// Makes each text once, since names repeat in the large tables.
class Converter {
 public:
  nb::object convert(ColumnType type, const Cell& cell) {
    if (const auto* integer = std::get_if<std::int64_t>(&cell)) {
      return type == ColumnType::kBoolean ? nb::cast(*integer != 0) : nb::cast(*integer);
    }
    if (const auto* real = std::get_if<double>(&cell)) return nb::cast(*real);
    if (const auto* ids = std::get_if<IdList>(&cell))
      return nb::cast(std::vector(ids->begin(), ids->end()));
    const auto* text = std::get_if<std::string_view>(&cell);
    if (text == nullptr) return nb::none();
    const auto [entry, is_new] = texts_.try_emplace(*text);
    if (is_new) entry->second = nb::cast(*text);
    return entry->second;
  }

 private:
  std::unordered_map<std::string_view, nb::object> texts_;
};

nb::list list_of(const ColumnarTable& table, std::size_t index) {
  const ColumnBuffers& column = table.columns.at(index);
  Converter converter;
  nb::list values;
  for (std::int64_t row = 0; row < table.row_count; ++row)
    values.append(converter.convert(column.column.type, column.at(row)));
  return values;
}

template <class Item>
nb::bytes copy_of(const std::vector<Item>& items) {
  return nb::bytes(items.data(), items.size() * sizeof(Item));
}

/// Arrow's two buffers of a column of numbers or booleans.
nb::tuple buffers_of(const ColumnarTable& table, std::size_t index) {
  const ColumnBuffers& column = table.columns.at(index);
  const nb::bytes validity = copy_of(column.validity);
  if (column.column.type == ColumnType::kBoolean)
    return nb::make_tuple(validity, copy_of(column.bits));
  return nb::make_tuple(validity, column.column.type == ColumnType::kReal
                                      ? copy_of(column.reals)
                                      : copy_of(column.integers));
}

/// As Arrow's PyCapsule interface asks. A consumer that moves the stream away clears its `release`.
nb::capsule stream_of(std::shared_ptr<const ColumnarTable> table) {
  const auto destroy = [](void* pointer) noexcept {
    const std::unique_ptr<ArrowArrayStream> stream(static_cast<ArrowArrayStream*>(pointer));
    if (stream->release != nullptr) stream->release(stream.get());
  };
  return {new ArrowArrayStream(export_stream(std::move(table))), "arrow_array_stream", destroy};
}

/// `ids` holds those of the cell that is returned.
Cell cell_of(ColumnType type, nb::handle value, std::vector<std::int64_t>& ids) {
  if (value.is_none()) return {};
  switch (type) {
    case ColumnType::kInteger: return nb::cast<std::int64_t>(value);
    case ColumnType::kBoolean: return std::int64_t{nb::cast<bool>(value) ? 1 : 0};
    case ColumnType::kReal: return nb::cast<double>(value);
    case ColumnType::kText: return nb::cast<std::string_view>(value);
    case ColumnType::kIdList: break;
  }
  return IdList(ids = nb::cast<std::vector<std::int64_t>>(value));
}

/// For a table that was pickled as lists.
SharedTable table_of_lists(const nb::dict& types, const std::vector<nb::list>& lists) {
  Table table;
  for (const auto [name, type] : types) {
    Column& column = table.columns.emplace_back(Column{nb::cast<std::string>(name)});
    while (name_of(column.type) != nb::cast<std::string_view>(type))
      column.type = ColumnType(static_cast<int>(column.type) + 1);
  }
  table.for_each_row = [&](const RowSink& sink) {
    std::vector<Cell> cells(table.columns.size());
    std::vector<std::vector<std::int64_t>> ids(cells.size());
    for (std::size_t row = 0; row < lists.at(0).size(); ++row) {
      for (std::size_t i = 0; i < cells.size(); ++i)
        cells[i] = cell_of(table.columns[i].type, nb::object(lists.at(i)[row]), ids[i]);
      sink(cells);
    }
  };
  return {std::make_shared<ColumnarTable>(to_columnar(table))};
}

}  // namespace

void bind_tables(nb::module_& module) {
  module.def("make_table", table_of_lists);
  nb::class_<SharedTable>(module, "Table")
      .def("row_count", [](const SharedTable& shared) { return shared.table->row_count; })
      .def("types",
           [](const SharedTable& shared) {
             nb::dict types;
             for (const ColumnBuffers& one : shared.table->columns)
               types[one.column.flat_name().c_str()] = name_of(one.column.type);
             return types;
           })
      .def("values", [](const SharedTable& shared,
                        std::size_t index) { return list_of(*shared.table, index); })
      .def("buffers", [](const SharedTable& shared,
                         std::size_t index) { return buffers_of(*shared.table, index); })
      .def("stream", [](const SharedTable& shared) { return stream_of(shared.table); });
}

}  // namespace stepwatch::python

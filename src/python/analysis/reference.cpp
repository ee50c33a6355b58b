// The declarations of commands, options, tables and columns, for tools/generate.py.

#include <array>

#include "commands/registry.h"
#include "python/analysis/calls.h"

namespace stepwatch::python {
namespace {

nb::dict describe(const engine::Option& option) {
  constexpr std::array kKinds = {"flag", "text", "texts", "integer",
                                 "ids",  "path", "paths", "command"};
  nb::dict about;
  about["name"] = option.name();
  about["kind"] = kKinds.at(static_cast<std::size_t>(option.kind));
  about["placeholder"] = option.placeholder;
  about["help"] = option.description();
  about["choices"] = engine::split_choices(option.choices);
  about["is_required"] = option.is_required;
  about["is_positional"] = option.is_positional();
  return about;
}

nb::dict describe(const Column& column) {
  nb::dict about;
  about["name"] = column.name;
  about["type"] = name_of(column.type);
  about["unit"] = symbol_of(column.unit);
  about["doc"] = column.doc;
  about["group"] = column.group;
  about["group_doc"] = column.group_doc;
  return about;
}

nb::dict describe(const Table& table) {
  nb::list columns;
  for (const Column& column : table.columns) columns.append(describe(column));
  nb::dict about;
  about["name"] = table.name;
  about["doc"] = table.doc;
  about["is_one_row"] = table.is_one_row;
  about["is_in_json"] = table.is_in_json;
  about["columns"] = columns;
  return about;
}

nb::dict describe(const engine::Command& command) {
  nb::list options;
  for (const engine::Option& option : command.usage.options) {
    if (option.is_for_python) options.append(describe(option));
  }
  nb::list tables;
  if (command.describe_tables != nullptr) {
    for (const Table& table : command.describe_tables()) tables.append(describe(table));
  }
  nb::dict about;
  about["name"] = command.usage.name;
  about["purpose"] = command.usage.purpose;
  about["options"] = options;
  about["tables"] = tables;
  return about;
}

}  // namespace

void bind_reference(nb::module_& module) {
  module.def("describe_commands", [] {
    nb::list all;
    for (const engine::Command& command : commands::all()) all.append(describe(command));
    return all;
  });
}

}  // namespace stepwatch::python

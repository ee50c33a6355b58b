#include "engine/result.h"

#include <algorithm>
#include <system_error>

#include "base/text.h"
#include "engine/destination.h"
#include "output/csv.h"
#include "output/html.h"
#include "output/json.h"
#include "output/sqlite.h"

namespace stepwatch::engine {
namespace {

/// Any other name for CSV is that of a folder, which gets all tables.
bool names_one_table(const Path& output) {
  std::error_code ignored;
  if (std::filesystem::is_directory(output, ignored)) return false;
  return output.empty() || output == "/dev/stdout" || std::filesystem::is_other(output, ignored) ||
         is_any_of(ascii_lowercase(output.extension().string()), {".csv", ".gz"});
}

void write_csv_folder(std::span<const Table> tables, const Path& folder) {
  FileSet files;
  for (const Table& table : tables) {
    const Path file = folder / (table.name + ".csv");
    check_may_replace(file);
    files.add(file, [&](TextSink& sink) { write_csv(table, sink); });
  }
  files.commit();
}

}  // namespace

void Result::write_page(TextSink& sink) const {
  write_tables_page(text(Terminal(), kTextRowsOnPage), tables(), sink);
}

void Result::deliver(const Request& request, Warnings& /*warnings*/) {
  if (!request.keeps_result || request.has(kOutput)) save(Presentation(request));
}

void Result::save(const Presentation& presentation) const {
  const Path& output = presentation.output;
  check_may_replace(output, inputs_);
  if (presentation.format == "sqlite") return write_sqlite(tables(), output);
  if (presentation.format == "csv" && !names_one_table(output))
    return write_csv_folder(tables(), output);
  write_as_named(output,
                 [&](TextSink& sink) { render(presentation, Terminal::for_output(output), sink); });
}

std::string Result::to_string(const Presentation& presentation) const {
  return collect_text([&](TextSink& sink) { render(presentation, Terminal(), sink); });
}

void Result::render(const Presentation& presentation, const Terminal& terminal,
                    TextSink& sink) const {
  if (presentation.format == "text") return sink.write(text(terminal, presentation.top));
  if (presentation.format == "html") return write_page(sink);
  const std::vector<Table> all = tables();
  if (presentation.format == "json") return write_json(all, sink);
  const auto main = std::ranges::find(all, main_table(), &Table::name);
  write_csv(main != all.end() ? *main : all.front(), sink);
}

}  // namespace stepwatch::engine

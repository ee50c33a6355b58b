#include "commands/cluster_output.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <system_error>

#include "base/text.h"
#include "compat/msprof/notebook.h"
#include "engine/destination.h"
#include "output/csv.h"
#include "output/sqlite.h"

namespace stepwatch::commands {
namespace {

using engine::check_is_no_profile;

/// Adds the files of empty tables to `stale`, since an earlier run's would pass for this one's.
void add_csv_files(const FinishedRecipe& finished, const Path& root, bool with_notebook,
                   FileSet& files, std::vector<Path>& stale) {
  const Path folder = root / finished.recipe->folder;
  const std::time_t now = std::time(nullptr);
  const std::string time = fmt::format("{:%Y%m%d%H%M%S}", fmt::gmtime(now));
  bool has_files = false;
  for (const msprof::ResultTable& one : finished.result.tables) {
    const Path path = folder / fmt::format(fmt::runtime(one.csv_name), fmt::arg("time", time));
    check_is_no_profile(path);
    if (one.table.is_empty) {
      stale.push_back(path);
      continue;
    }
    has_files = true;
    files.add(path, [&](TextSink& sink) {
      write_csv(msprof::for_csv(one, finished.result.csv_unit), sink);
    });
  }
  if (!with_notebook || !has_files) return;
  for (const Path& path : add_notebook(finished.recipe->name, folder, files))
    check_is_no_profile(path);
}

/// The tables that were asked for, and those of the overview unless they are to be `kept`.
std::vector<Table> complete_for_insight(std::span<const FinishedRecipe> results,
                                        const std::set<std::string>& kept) {
  std::vector<Table> tables;
  bool has_overview = false;
  for (const FinishedRecipe& finished : results) {
    for (const msprof::ResultTable& one : finished.result.tables)
      has_overview |= one.is_for_insight && !one.table.is_empty;
  }
  for (const FinishedRecipe& finished : results) {
    for (const msprof::ResultTable& one : finished.result.tables) {
      if (!finished.is_asked_for && kept.contains(ascii_lowercase(one.table.name))) continue;
      tables.push_back(one.table);
      if (one.is_for_insight && has_overview) tables.back().is_empty = false;
    }
  }
  return tables;
}

}  // namespace

std::vector<Table> tables_of(std::span<const FinishedRecipe> results) {
  std::vector<Table> tables;
  for (const FinishedRecipe& finished : results) {
    if (!finished.is_asked_for) continue;
    for (const msprof::ResultTable& one : finished.result.tables) tables.push_back(one.table);
  }
  return tables;
}

std::vector<Path> write_recipe_files(std::span<const FinishedRecipe> results, const Path& folder,
                                     std::string_view export_type, bool is_whole_job) {
  const Path root = folder / "cluster_analysis_output";
  std::vector<Path> files;
  if (export_type != "db") {
    FileSet pending;
    std::vector<Path> stale;
    for (const FinishedRecipe& one : results)
      add_csv_files(one, root, export_type == "notebook", pending, stale);
    files = pending.commit();
    std::error_code ignored;
    for (const Path& path : stale) std::filesystem::remove(path, ignored);
    return files;
  }
  std::vector<Table> tables = tables_of(results);
  const Path database = root / "cluster_analysis.db";
  check_is_no_profile(database);
  if (!std::ranges::all_of(tables, &Table::is_empty)) {
    tables = complete_for_insight(
        results, is_whole_job ? std::set<std::string>() : list_sqlite_tables(database));
    make_folder(root);
    files.push_back(database);
  }
  update_sqlite(tables, database);
  return files;
}

}  // namespace stepwatch::commands

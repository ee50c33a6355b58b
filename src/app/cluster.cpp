#include "app/cluster.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ctime>
#include <map>
#include <system_error>

#include "app/destination.h"
#include "app/loader.h"
#include "base/numbers.h"
#include "compat/msprof/notebook.h"
#include "compat/msprof/recipe.h"
#include "import/discover.h"
#include "output/console.h"
#include "output/csv.h"
#include "output/json.h"
#include "output/sqlite.h"

namespace stepwatch::app {
namespace {

/// What each recipe made of one rank; nothing if the rank lacks the step asked for.
using Mapped = std::vector<std::any>;

struct Finished {
  const msprof::Recipe* recipe = nullptr;
  msprof::Result result;
};

/// msprof-analyze uses only the first kind of database that it finds, in this order.
int precedence(const Source& source) {
  switch (source.producer) {
    case Producer::kTorchNpu:
    case Producer::kMindSpore: return 0;
    case Producer::kMsprof: return 1;
    case Producer::kMsmonitor: return 2;
    default: return 3;
  }
}

std::vector<Source> find_databases(const Path& folder, Warnings& warnings) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(folder, ignored)) throw UsageError(folder, "not a folder");
  std::vector<Source> sources = discover(std::span(&folder, 1), warnings);
  std::erase_if(sources,
                [](const Source& source) { return source.container != Container::kDatabase; });
  if (sources.empty()) {
    throw Error(folder, "no Ascend database found; for JSON traces, use `stepwatch summary`");
  }
  const Source first = std::ranges::min(sources, {}, precedence);
  std::erase_if(sources, [&](const Source& source) {
    if (precedence(source) == precedence(first)) return false;
    if (source.producer != Producer::kUnknown) {
      warnings.add(Problem::kSkippedFile, fmt::format("{} is of another kind than {}",
                                                      source.path.string(), first.path.string()));
    }
    return true;
  });
  return sources;
}

std::optional<msprof::StepBounds> window_of(const Profile& profile, StepId step) {
  if (step == ClusterOptions::kAllSteps) return msprof::StepBounds{};
  const auto found = std::ranges::find(profile.steps, step, &Step::id);
  if (found == profile.steps.end()) return std::nullopt;
  return msprof::StepBounds{step, found->host.start, found->host.end};
}

/// Leaves out the captures that lack the step asked for.
void keep_those_with_step(std::vector<Loaded<Mapped>>& loaded, const ClusterOptions& options,
                          Warnings& warnings) {
  if (std::ranges::none_of(loaded, [](const auto& one) { return !one.digest.empty(); })) {
    const auto& steps = loaded.front().capture.steps;
    throw Error(options.profiling_path,
                fmt::format("there is no step {}; {}", options.step_id,
                            steps ? fmt::format("steps run from {} to {}", steps->start, steps->end)
                                  : "the profile has no steps"));
  }
  std::erase_if(loaded, [&](const Loaded<Mapped>& one) {
    if (!one.digest.empty()) return false;
    warnings.add(Problem::kNothingSelected,
                 fmt::format("step {} in {}", options.step_id, one.capture.source->path.string()));
    return true;
  });
}

/// Keeps the newest capture of each rank, as msprof-analyze does, but says so.
void keep_newest(std::vector<Loaded<Mapped>>& loaded, Warnings& warnings) {
  std::ranges::stable_sort(loaded, std::greater{}, [](const Loaded<Mapped>& one) {
    return std::pair(one.capture.source->timestamp, one.capture.time);
  });
  std::map<Rank, Capture> newest;
  std::erase_if(loaded, [&](const Loaded<Mapped>& one) {
    const Capture& capture = one.capture;
    const auto [kept, is_first] = newest.try_emplace(capture.rank.value_or(0), capture);
    if (is_first) return false;
    warnings.add(Problem::kSupersededFile,
                 fmt::format("{} gives way to {} as rank {}", capture.source->path.string(),
                             kept->second.source->path.string(), kept->first));
    return true;
  });
}

/// Adds the files of empty tables to `stale`, since an earlier run's would pass for this one's.
void add_csv_files(const Finished& finished, const Path& root, bool with_notebook, FileSet& files,
                   std::vector<Path>& stale) {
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

std::vector<Path> write_results(std::span<const Finished> results, const ClusterOptions& options) {
  const Path root = (options.output_path.empty() ? options.profiling_path : options.output_path) /
                    "cluster_analysis_output";
  std::vector<Path> files;
  if (options.export_type != "db") {
    FileSet pending;
    std::vector<Path> stale;
    for (const Finished& one : results)
      add_csv_files(one, root, options.export_type == "notebook", pending, stale);
    files = pending.commit();
    std::error_code ignored;
    for (const Path& path : stale) std::filesystem::remove(path, ignored);
    return files;
  }
  std::vector<Table> tables;
  for (const Finished& finished : results) {
    for (const msprof::ResultTable& one : finished.result.tables) tables.push_back(one.table);
  }
  const Path database = root / "cluster_analysis.db";
  check_is_no_profile(database);
  if (!std::ranges::all_of(tables, &Table::is_empty)) {
    make_folder(root);
    files.push_back(database);
  }
  update_sqlite(tables, database);
  return files;
}

msprof::Options recipe_options(const ClusterOptions& options) {
  msprof::Options result{.current_mstx_form = options.mstx_form == "current",
                         .exclude_op_name = options.exclude_op_name};
  if (const auto top = parse_digits(options.top_num).value_or(0); top > 0) result.top_num = top;
  return result;
}

std::vector<Path> run_recipes(const ClusterOptions& options, Warnings& warnings) {
  const std::vector<const msprof::Recipe*> recipes = msprof::find_recipes(options.mode);
  if (!options.unknown_options.empty()) {
    throw UsageError(fmt::format("these recipes do not take {} (see --help)",
                                 fmt::join(options.unknown_options, " ")));
  }
  check_folder_name(options.output_path);
  const msprof::Options settings = recipe_options(options);
  const Selection ranks = Selection::parse(options.rank_list);
  LoadOptions load{.ranks = ranks, .jobs = options.jobs, .prefer_named_rank = true};
  for (const msprof::Recipe* recipe : recipes) load.parts.add(recipe->parts);

  Loader loader(find_databases(options.profiling_path, warnings), options.profiling_path,
                std::move(load), warnings);
  auto loaded = loader.load([&](const Profile& profile, const Capture&, Warnings& about_file) {
    Mapped mapped;
    if (const auto window = window_of(profile, options.step_id)) {
      for (const auto* recipe : recipes)
        mapped.push_back(recipe->map(profile, *window, settings, about_file));
    }
    return mapped;
  });
  keep_those_with_step(loaded, options, warnings);
  keep_newest(loaded, warnings);
  std::ranges::sort(loaded, {}, [&](const Loaded<Mapped>& one) {
    return std::pair(ranks.position(one.capture.rank.value_or(0)), one.capture.rank);
  });
  check_one_run(captures_of(loaded), warnings);

  std::vector<Finished> results;
  for (std::size_t i = 0; i < recipes.size(); ++i) {
    std::vector<msprof::OfRank<std::any>> of_ranks;
    for (auto& [capture, mapped] : loaded)
      of_ranks.push_back({capture.rank.value_or(0), std::move(mapped[i])});
    results.push_back({recipes[i], recipes[i]->reduce(std::move(of_ranks), settings, warnings)});
  }
  if (std::ranges::all_of(results, [](const Finished& one) { return one.result.tables.empty(); })) {
    throw Error(options.profiling_path, fmt::format("no rank has data for {}", options.mode));
  }
  return write_results(results, options);
}

}  // namespace

std::vector<std::string> recipe_names() { return msprof::recipe_names(); }

ExitStatus run_cluster(const ClusterOptions& options) {
  std::vector<Path> files;
  const Outcome outcome =
      run_command([&](Warnings& warnings) { files = run_recipes(options, warnings); });
  if (options.agent) {
    write_text({}, [&](TextSink& sink) {
      write_agent_status(static_cast<int>(outcome.status), outcome.error, files, outcome.warnings,
                         sink);
    });
  } else {
    for (const Path& file : files) print_note("Wrote " + file.string());
  }
  return outcome.status;
}

}  // namespace stepwatch::app

#include "app/cluster.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <system_error>

#include "app/loader.h"
#include "import/discover.h"
#include "msprof/recipe.h"
#include "output/console.h"
#include "output/csv.h"
#include "output/json.h"
#include "output/notebook.h"
#include "output/sqlite.h"

namespace stepwatch::app {
namespace {

/// What the recipe made of one rank; empty if the rank lacks the step asked for.
using Mapped = std::optional<std::any>;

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

std::optional<msprof::Window> window_of(const Profile& profile, StepId step) {
  if (step == ClusterOptions::kAllSteps) return msprof::Window{};
  const auto found = std::ranges::find(profile.steps, step, &Step::id);
  if (found == profile.steps.end()) return std::nullopt;
  return msprof::Window{found->host.start, found->host.end};
}

/// Leaves out the captures that lack the step asked for.
void keep_those_with_step(std::vector<Loaded<Mapped>>& loaded, const ClusterOptions& options,
                          Warnings& warnings) {
  if (std::ranges::none_of(loaded, [](const auto& one) { return one.digest.has_value(); })) {
    const auto& steps = loaded.front().capture.steps;
    throw Error(options.profiling_path,
                fmt::format("there is no step {}; {}", options.step_id,
                            steps ? fmt::format("steps run from {} to {}", steps->start, steps->end)
                                  : "the profile has no steps"));
  }
  std::erase_if(loaded, [&](const Loaded<Mapped>& one) {
    if (one.digest) return false;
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

std::vector<Path> write_result(const msprof::Recipe& recipe, const msprof::Result& result,
                               const ClusterOptions& options) {
  const Path root = (options.output_path.empty() ? options.profiling_path : options.output_path) /
                    "cluster_analysis_output";
  if (options.export_type == "db") {
    std::vector<Table> tables;
    for (const auto& [table, csv_name] : result.tables) tables.push_back(table);
    make_folder(root);
    update_sqlite(tables, root / "cluster_analysis.db");
    return {root / "cluster_analysis.db"};
  }
  const Path folder = root / recipe.folder;
  make_folder(folder);
  std::vector<Path> files;
  if (options.export_type == "notebook") files = write_notebook(recipe.name, folder);
  for (const msprof::ResultTable& one : result.tables) {
    write_text(files.emplace_back(folder / one.csv_name), [&](TextSink& sink) {
      write_csv(msprof::for_csv(one.table, result.csv_unit), CsvText::kVerbatim, sink);
    });
  }
  return files;
}

std::vector<Path> run_recipe(const ClusterOptions& options, Warnings& warnings) {
  for (const std::string& option : options.unknown_options)
    warnings.add(Problem::kUnknownOption, option);
  const msprof::Recipe& recipe = msprof::find_recipe(options.mode);
  const msprof::Options recipe_options{.current_mstx_form = options.mstx_form == "current"};
  const Selection ranks = Selection::parse(options.rank_list);
  Loader loader(
      find_databases(options.profiling_path, warnings), options.profiling_path,
      {.parts = recipe.parts, .ranks = ranks, .jobs = options.jobs, .prefer_named_rank = true},
      warnings);
  auto loaded = loader.load([&](const Profile& profile, const Capture&, Warnings& about_file) {
    const auto window = window_of(profile, options.step_id);
    return window ? Mapped(recipe.map(profile, *window, recipe_options, about_file)) : std::nullopt;
  });
  keep_those_with_step(loaded, options, warnings);
  keep_newest(loaded, warnings);
  std::ranges::sort(loaded, {}, [&](const Loaded<Mapped>& one) {
    return std::pair(ranks.position(one.capture.rank.value_or(0)), one.capture.rank);
  });
  check_one_run(captures_of(loaded), warnings);

  std::vector<msprof::OfRank<std::any>> mapped;
  for (auto& [capture, data] : loaded) {
    mapped.push_back({capture.rank.value_or(0), std::move(data).value_or(std::any{})});
  }
  const msprof::Result result = recipe.reduce(std::move(mapped), recipe_options, warnings);
  if (result.tables.empty()) {
    throw Error(options.profiling_path, fmt::format("no rank has data for {}", recipe.name));
  }
  return write_result(recipe, result, options);
}

}  // namespace

ExitStatus run_cluster(const ClusterOptions& options) {
  std::vector<Path> files;
  const Outcome outcome =
      run_command([&](Warnings& warnings) { files = run_recipe(options, warnings); });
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

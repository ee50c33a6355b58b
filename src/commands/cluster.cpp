#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <system_error>

#include "base/numbers.h"
#include "base/sort_rows.h"
#include "base/text.h"
#include "commands/cluster_output.h"
#include "commands/common.h"
#include "commands/registry.h"
#include "engine/destination.h"
#include "import/ascend_db/importer.h"
#include "import/ascend_db/layout.h"
#include "import/ascend_db/side_files.h"
#include "import/ascend_sums/importer.h"
#include "output/console.h"
#include "output/json.h"
#include "table/common_columns.h"

namespace stepwatch::commands {
namespace {

// Names and defaults are msprof-analyze's.
constexpr Option kProfilingPath{.flags = "-d,--profiling_path",
                                .kind = Kind::kPath,
                                .placeholder = "DIR",
                                .help = "The folder of profiles",
                                .is_required = true};
constexpr Option kMode{.flags = "-m,--mode",
                       .placeholder = "RECIPES",
                       .help = "One or more recipes, separated by commas",
                       .fallback = "all"};
constexpr Option kBasePath{.flags = "--bp",
                           .kind = Kind::kPath,
                           .placeholder = "DIR",
                           .help = "cluster_time_compare_summary: the profiles of the base run"};
constexpr Option kOutputPath{.flags = "-o,--output_path",
                             .kind = Kind::kPath,
                             .placeholder = "DIR",
                             .help = "Where cluster_analysis_output goes [default: the input]"};
constexpr Option kExportType{.flags = "--export_type",
                             .help = "The layout of the output files",
                             .fallback = "db",
                             .choices = "db|text|notebook"};
constexpr Option kRankList{.flags = "--rank_list",
                           .kind = Kind::kIds,
                           .placeholder = "LIST",
                           .help = "Only these ranks, like 0-3,7",
                           .fallback = "all"};
constexpr Option kStepId{.flags = "--step_id",
                         .kind = Kind::kInteger,
                         .placeholder = "N",
                         .help = "Only this step; -1 is all of them",
                         .fallback = "-1"};
constexpr Option kMstxForm{
    .flags = "--mstx_form",
    .help = "The form of mstx_sum's tables; current is that of msprof-analyze 26.1",
    .fallback = "classic",
    .choices = "classic|current"};
constexpr Option kExcludeOpName{.flags = "--exclude_op_name",
                                .kind = Kind::kFlag,
                                .help = "compute_op_sum: leave out the table by operator name"};
/// Zero, or anything but a number, means the default.
constexpr Option kTopNum{
    .flags = "--top_num",
    .placeholder = "N",
    .help = "How many rows to list [default: 15; for free_analysis, 10 a rank]"};
constexpr Option kAgent{.flags = "--agent",
                        .kind = Kind::kFlag,
                        .help = "Print one JSON status object",
                        .is_for_python = false};
constexpr Option kForce{.flags = "--force",
                        .kind = Kind::kFlag,
                        .help = "Accepted, and has no effect",
                        .is_for_python = false};
constexpr Option kParallelMode{.flags = "--parallel_mode",
                               .help = kForce.help,
                               .choices = "concurrent",
                               .is_for_python = false};

constexpr StepId kAllSteps = -1;
constexpr std::string_view kComparison = "cluster_time_compare_summary";

/// What each recipe made of one rank; nothing if the rank lacks the step asked for.
using RankDigests = std::vector<msprof::RecipeDigest>;

/// msprof-analyze uses only the first kind of database that it finds, in this order.
int precedence(const Source& source) {
  using enum ascend_db::Producer;
  switch (ascend_db::producer_of(source.path.filename().native())) {
    case kTorchNpu:
    case kMindSpore: return 0;
    case kMsprof: return 1;
    case kMsmonitor: return 2;
    default: return 3;
  }
}

std::optional<msprof::StepBounds> bounds_of(const Profile& profile, StepId step) {
  if (step == kAllSteps) return msprof::StepBounds{};
  const auto found = std::ranges::find(profile.steps, step, &Step::id);
  if (found == profile.steps.end()) return std::nullopt;
  return msprof::StepBounds{step, found->host.start, found->host.end};
}

/// Leaves out the captures that lack the step asked for.
void keep_those_with_step(std::vector<Digested<RankDigests>>& captures, StepId step,
                          const std::string& where, Warnings& warnings) {
  if (std::ranges::none_of(captures, [](const auto& one) { return !one.digest.empty(); })) {
    const auto& steps = captures.front().capture.steps;
    throw Error(where,
                fmt::format("there is no step {}; {}", step,
                            steps ? fmt::format("steps run from {} to {}", steps->start, steps->end)
                                  : "the profile has no steps"));
  }
  std::erase_if(captures, [&](const Digested<RankDigests>& one) {
    if (!one.digest.empty()) return false;
    warnings.add(Problem::kNothingSelected,
                 fmt::format("step {} in {}", step, one.capture.source->path.string()));
    return true;
  });
}

/// Keeps the newest capture of each rank, as msprof-analyze does, but says so.
void keep_newest(std::vector<Digested<RankDigests>>& captures, Warnings& warnings) {
  sort_rows(captures, std::greater{}, [](const Digested<RankDigests>& one) {
    return std::pair(one.capture.source->surroundings.timestamp, one.capture.time);
  });
  std::map<Rank, Capture> newest;
  std::erase_if(captures, [&](const Digested<RankDigests>& one) {
    const Capture& capture = one.capture;
    const auto [kept, is_first] = newest.try_emplace(capture.rank.value_or(0), capture);
    if (is_first) return false;
    warnings.add(Problem::kSupersededFile,
                 fmt::format("{} gives way to {} as rank {}", capture.source->path.string(),
                             kept->second.source->path.string(), kept->first));
    return true;
  });
}

class ClusterResult final : public Result {
 public:
  ClusterResult(std::vector<FinishedRecipe> results, std::vector<Warning> warnings)
      : results_(std::move(results)), warnings_(std::move(warnings)) {}

  const std::vector<Path>& files() const { return files_; }

  std::vector<Table> tables() const override {
    std::vector<Table> tables = tables_of(results_);
    tables.push_back(warnings_table(warnings_));
    return tables;
  }

  std::string text(const Terminal& /*terminal*/, std::size_t /*top*/) const override {
    std::string text;
    for (const Path& file : files_) text += to_printable("Wrote " + file.string()) + '\n';
    return text;
  }

  void deliver(const Request& request, Warnings& /*warnings*/) override {
    const Path folder = request.path(kOutputPath);
    files_ = write_recipe_files(results_, folder.empty() ? request.path(kProfilingPath) : folder,
                                request.text(kExportType),
                                Selection::parse(request.text(kRankList)).is_everything() &&
                                    request.integer(kStepId) == kAllSteps);
  }

 private:
  std::vector<FinishedRecipe> results_;
  std::vector<Warning> warnings_;
  std::vector<Path> files_;
};

std::vector<const msprof::Recipe*> recipes_of(const Request& request) {
  // MindStudio Insight takes any database of this name for a whole one.
  return msprof::find_recipes(request.text(kMode) +
                              (request.text(kExportType) == "db" ? ",all" : ""));
}

std::vector<Input> inputs_of(const Request& request) {
  std::vector<Input> inputs = {{request.paths(kProfilingPath)}};
  if (request.has(kBasePath)) inputs.insert(inputs.begin(), {request.paths(kBasePath)});
  return inputs;
}

/// A rank without a database may still have the files that the profiler sums up in.
void turn_to_side_files(std::vector<Source>& sources, Warnings& warnings) {
  const Importer& sums = ascend_sums::importer();
  for (Source& source : sources) {
    if (source.path.filename().native().starts_with("trace_view.json") &&
        !source.surroundings.capture_folder.empty()) {
      source.path = source.path.parent_path() / ascend_db::kStepTimesFile;
      source.importer = sums.traits().name;
    }
  }
  sums.choose(sources, {}, warnings);
}

ReadOptions reading_for_recipes(const Request& request) {
  Parts parts;
  for (const msprof::Recipe* recipe : recipes_of(request)) parts.add(recipe->parts);
  return {.parts = parts,
          .ranks = Selection::parse(request.text(kRankList)),
          .prefers_named_rank = true};
}

class ClusterAnalysis final : public engine::MapReduce<RankDigests> {
 public:
  explicit ClusterAnalysis(const Request& request)
      : MapReduce(inputs_of(request), reading_for_recipes(request)),
        mode_(request.text(kMode)),
        recipes_(recipes_of(request)),
        asked_(msprof::find_recipes(mode_).size()),
        step_(request.integer(kStepId)),
        options_{.current_mstx_form = request.text(kMstxForm) == "current",
                 .exclude_op_name = request.has(kExcludeOpName)} {
    if (const auto top = parse_digits(request.text(kTopNum)).value_or(0); top > 0)
      options_.top_num = top;
  }

  void check(const Request& request) const override {
    if (request.has(engine::kUnknownOptions)) {
      throw UsageError(fmt::format("these recipes do not take {} (see --help)",
                                   fmt::join(request.texts(engine::kUnknownOptions), " ")));
    }
    if (request.has(kBasePath) != (comparison() < recipes_.size()))
      throw UsageError(fmt::format("-m {} and --bp must be given together", kComparison));
    engine::check_folder_name(request.path(kOutputPath));
    std::error_code ignored;
    for (const Input& input : inputs()) {
      const Path& folder = input.paths.front();
      if (!std::filesystem::is_directory(folder, ignored)) throw UsageError(folder, "not a folder");
    }
  }

  void choose(std::vector<Source>& sources, const Input& input, Warnings& warnings) const override {
    const Importer& importer = ascend_db::importer();
    const bool takes_sums =
        std::ranges::any_of(std::span(recipes_).first(asked_),
                            [](const auto* one) { return one->parts.has(Part::kSums); });
    if (takes_sums) turn_to_side_files(sources, warnings);
    const auto has_only_sums = [](const Source& source) {
      return &importer_of(source) == &ascend_sums::importer();
    };
    std::erase_if(sources, [&](const Source& source) {
      return &importer_of(source) != &importer && !(takes_sums && has_only_sums(source));
    });
    if (sources.empty())
      throw Error(
          input.where(),
          fmt::format("no Ascend database {}found; for JSON traces, use `stepwatch summary`",
                      takes_sums ? "or side files " : ""));
    const Source first = std::ranges::min(sources, {}, precedence);
    std::erase_if(sources, [&](const Source& source) {
      if (precedence(source) == precedence(first) || has_only_sums(source)) return false;
      if (importer.claims_name(source.path.filename().native())) {
        warnings.add(Problem::kSkippedFile, fmt::format("{} is of another kind than {}",
                                                        source.path.string(), first.path.string()));
      }
      return true;
    });
  }

 private:
  std::size_t comparison() const {
    return std::ranges::find(recipes_, kComparison, &msprof::Recipe::name) - recipes_.begin();
  }

  std::unique_ptr<EventSink> make_digest(Profile& profile, Warnings& warnings,
                                         ResultSink<RankDigests> on_digest) const override {
    return gather_events([this, &profile, &warnings, on_digest](const Batch& events) {
      RankDigests digests;
      if (const auto bounds = bounds_of(profile, step_)) {
        Warnings unasked;
        for (const auto* recipe : recipes_)
          digests.push_back({recipe, recipe->map(profile, events, *bounds, options_,
                                                 digests.size() < asked_ ? warnings : unasked)});
      }
      on_digest(std::move(digests));
    });
  }

  bool is_sound(const RankDigests& digests) const override {
    return digests.empty() ||
           std::ranges::equal(digests, recipes_, {}, &msprof::RecipeDigest::recipe);
  }

  std::unique_ptr<Result> reduce(Mapped mapped, Warnings& warnings) override {
    std::vector<Digested<RankDigests>>& captures = mapped.captures;
    keep_those_with_step(captures, step_, mapped.inventory.where, warnings);
    keep_newest(captures, warnings);
    sort_rows(captures, {}, [&](const Digested<RankDigests>& one) {
      return std::pair(reading().ranks.position(one.capture.rank.value_or(0)), one.capture.rank);
    });
    check_one_run(captures_of(captures), warnings);

    const auto data_of = [&](std::size_t recipe) {
      std::vector<msprof::OfRank<msprof::RecipeData>> ranks;
      for (auto& [capture, digests] : captures)
        ranks.push_back({capture.rank.value_or(0), std::move(digests[recipe].data)});
      return ranks;
    };
    if (inputs().size() > 1 && base_.empty()) {
      options_.base = base_ = data_of(comparison());
      return nullptr;
    }
    std::vector<FinishedRecipe> results;
    Warnings unasked;
    for (std::size_t i = 0; i < recipes_.size(); ++i)
      results.push_back({recipes_[i],
                         recipes_[i]->reduce(data_of(i), options_, i < asked_ ? warnings : unasked),
                         i < asked_});
    const auto has_data = [](const FinishedRecipe& one) {
      return one.is_asked_for && std::ranges::any_of(one.result.tables, [](const auto& table) {
               return !table.is_for_insight || !table.table.is_empty;
             });
    };
    if (std::ranges::none_of(results, has_data)) {
      throw Error(mapped.inventory.where,
                  fmt::format("no rank has data for the recipe {}; -m chooses another", mode_));
    }
    return std::make_unique<ClusterResult>(std::move(results), warnings.list());
  }

  std::string mode_;
  /// Those that were asked for come first.
  std::vector<const msprof::Recipe*> recipes_;
  std::size_t asked_;
  StepId step_;
  msprof::Options options_;
  std::vector<msprof::OfRank<msprof::RecipeData>> base_;
};

void report_files(const Request& request, const engine::Outcome& outcome, const Result* result) {
  const auto* ours = dynamic_cast<const ClusterResult*>(result);
  const std::vector<Path> files = ours != nullptr ? ours->files() : std::vector<Path>();
  if (request.has(kAgent)) {
    write_text({}, [&](TextSink& sink) {
      write_agent_status(static_cast<int>(outcome.status), outcome.error, files, outcome.warnings,
                         sink);
    });
  } else {
    for (const Path& file : files) print_note("Wrote " + file.string());
  }
}

}  // namespace

Command cluster_command() {
  static const std::string recipes = fmt::format("{}", fmt::join(msprof::recipe_names(), "|"));
  Option mode = kMode;
  mode.suggestions = recipes;
  return {
      .usage = {"cluster",
                "Run recipes of msprof-analyze on Ascend profiles",
                {kProfilingPath, mode, kOutputPath, kExportType, kRankList, kStepId, kMstxForm,
                 kExcludeOpName, kTopNum, kBasePath, kAgent, engine::kJobs, kForce, kParallelMode},
                "stepwatch cluster -d profiles\nstepwatch cluster -m mstx_sum -d profiles "
                "--export_type text",
                /*is_lenient=*/true},
      .make_analysis = engine::make_analysis<ClusterAnalysis>,
      .conclude = report_files};
}

}  // namespace stepwatch::commands

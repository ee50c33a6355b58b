#include "import/ascend_sums/importer.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "import/ascend_db/importer.h"
#include "import/ascend_db/layout.h"
#include "import/ascend_db/side_files.h"
#include "import/groups.h"
#include "import/json_values.h"
#include "import/profile_builder.h"

namespace stepwatch::ascend_sums {
namespace {

using ascend_db::nanos_of;
using ascend_db::SideFiles;

constexpr std::string_view kName = "ascend-sums";

void build(SideFiles found, ProfileBuilder& builder, Warnings& warnings) {
  Profile& profile = builder.profile();
  const ThreadIndex thread = builder.add_thread({});
  std::map<std::optional<StepId>, std::optional<Interval>> spans;
  const StringPool& names = found.communication.names;
  for (const StatedCommunication::Time& one : found.communication.times) {
    const auto& [step, name, group] = one.subject;
    const auto start = nanos_of(one.start_us, 1e3);
    const auto length = nanos_of(one.elapsed, 1e6);
    if (!start || !length) {
      warnings.add(Problem::kInvalidEvent, fitting_prefix(names[name], 80));
      continue;
    }
    CollectiveId& id = profile.task_collectives[profile.tasks.size()];
    id.group = profile.names.intern(names[group]);
    id.wait = stated_wait_of(one, found);
    // A launch is what ties a task to its step.
    std::vector<Launch>& launches = builder.events().launches;
    profile.tasks.push_back({{*start, *start + *length},
                             profile.names.intern(names[name]),
                             static_cast<LaunchIndex>(launches.size()),
                             TaskKind::kCommunication});
    launches.push_back({.host = {*start, *start}, .thread = thread});
    spans[step] = hull(spans[step], {*start, *start + 1});
  }
  for (const StatedBreakdown& stated : found.steps) {
    if (stated.step)
      profile.steps.push_back({*stated.step, spans[stated.step].value_or(Interval{})});
  }
  profile.stated_breakdowns = std::move(found.steps);
  profile.stated_communication = std::move(found.communication);
  profile.has_only_sums = true;
}

class SumsImporter final : public Importer {
 public:
  SumsImporter() : Importer({kName}) {}

  bool probe(const FileHead& head) const override {
    const std::string name(without_compression_suffix(head.path().filename().native()));
    return name == ascend_db::kStepTimesFile ||
           (name == ascend_db::kAnalysisDatabase &&
            (head.has_table("StepTraceTime") || head.has_table("CommAnalyzerTime"))) ||
           (name == ascend_db::kCommunicationFile &&
            contains(head.start(), "Communication Time Info"));
  }

  void read(const Source& source, const ReadRequest& request, const ProfileSink& sink,
            Warnings& warnings) const override {
    if (source.stated_rank && !request.wants_rank(*source.stated_rank)) return;
    if (!request.parts.has(Part::kSums))
      throw Error(source.path,
                  "it has only sums; the events are in trace_view.json or the profiler's database");
    const nlohmann::json metadata =
        source.surroundings.capture_folder.empty()
            ? nlohmann::json()
            : ascend_db::read_metadata(source.surroundings.capture_folder /
                                       "profiler_metadata.json");
    const auto arguments = metadata.find("distributed_args");
    ProfileBuilder builder(request.choices);
    builder.profile().origin = {.format = std::string(kName),
                                .rank = source.stated_rank,
                                .world_size = arguments != metadata.end()
                                                  ? whole_number_at(*arguments, "world_size")
                                                  : std::nullopt,
                                .host = source.surroundings.named_host,
                                .platform = "Ascend"};
    SideFiles found = ascend_db::read_side_files(source.file(), Problem::kUnreadableFile, warnings);
    if (found.steps.empty() && warnings.lost_input()) return;
    if (found.steps.empty())
      throw Error(source.path, "neither it nor a step_trace_time.csv beside it has step times");
    if (const auto groups = metadata.find("parallel_group_info"); groups != metadata.end()) {
      add_ascend_groups(*groups, builder.profile());
      // Beside analysis.db, msprof-analyze knows only the groups in the profiler's database.
      if (found.is_text) ascend_db::add_stated_groups(*groups, found.communication);
    }
    if (request.parts.has(Part::kStatedCommunication))
      found.communication.layout = ascend_db::read_layout(source.surroundings.capture_folder);
    build(std::move(found), builder, warnings);
    builder.finish(warnings);
    builder.push(request.parts, sink, warnings);
  }

  /// One file stands for all in its folder, and none does beside the events themselves.
  void choose(std::vector<Source>& sources, const RunChoice& /*choice*/,
              Warnings& /*warnings*/) const override {
    std::set<Path> covered;
    const auto place_of = [](const Source& source) {
      const Path& capture = source.surroundings.capture_folder;
      return capture.empty() ? source.path.parent_path() : capture;
    };
    for (const Source& source : sources) {
      const std::string name = source.path.filename();
      if (source.importer == ascend_db::importer().traits().name ||
          starts_with_any(name, {"trace_view.json", "msprof_"}))
        covered.insert(place_of(source));
    }
    std::erase_if(sources, [&](const Source& source) {
      return source.importer == kName && !covered.insert(place_of(source)).second;
    });
  }
};

}  // namespace

const Importer& importer() {
  static const SumsImporter instance;
  return instance;
}

}  // namespace stepwatch::ascend_sums

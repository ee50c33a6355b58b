#include "commands/job_analysis.h"

#include <algorithm>

#include "analysis/findings/judge.h"
#include "analysis/job/digest_check.h"
#include "analysis/job/waits.h"
#include "base/sort_rows.h"
#include "base/text.h"

namespace stepwatch::commands {
namespace {

ReadOptions reading_for(const Request& request, bool with_standings) {
  Parts parts = kDigestParts;
  if (with_standings) parts.add({Part::kProcessStatus});
  if (engine::may_need_page(request)) parts.add({Part::kMemory});
  ReadOptions options = read_options(request, parts);
  if (request.has(kLast)) options.choices.last_steps = request.integer(kLast);
  return options;
}

/// A worker's rows arrive packed, but stay so only in a job that is spilled.
template <class Row>
std::size_t bytes_when_unpacked(const PackedRows<Row>& rows) {
  return std::max(rows.bytes_in_memory(), rows.size() * sizeof(Row));
}

std::set<StepId> list_steps(std::span<const Digested<Digest>> captures) {
  std::set<StepId> steps;
  for (const auto& [capture, digest] : captures) {
    for (const StepFigures& figures : digest.by_step.steps)
      steps.insert(steps.end(), figures.step.value_or(0));
  }
  return steps;
}

}  // namespace

JobAnalysis::JobAnalysis(const Request& request, std::vector<Input> inputs,
                         std::vector<Selection> steps, Extras extras)
    : MapReduce(std::move(inputs), reading_for(request, extras.standings)),
      steps_(std::move(steps)),
      options_{steps_.front(), extras.kernels_by_step, reading().choices.last_steps},
      names_{request.texts(kDomain), Patterns(request.texts(kName))},
      may_split_(extras.stretches),
      steps_at_once_(request.integer(kStretch)) {
  if (options_.last_steps != 0 && !std::ranges::all_of(steps_, &Selection::is_everything))
    throw UsageError("choose the steps either with --last or by their numbers");
}

void JobAnalysis::turn_to(std::size_t input) {
  if (input >= steps_.size()) engine::refuse_damaged_message();
  options_.steps = steps_[input];
}

std::optional<Stretching> JobAnalysis::stretching() const {
  if (options_.last_steps != 0 || !reading().choices.step_range.empty()) return std::nullopt;
  return Stretching{options_.steps, may_split_, steps_at_once_};
}

std::unique_ptr<EventSink> JobAnalysis::make_digest(Profile& profile, Warnings& warnings,
                                                    ResultSink<Digest> on_digest) const {
  return stepwatch::make_digest(profile, options_, warnings, std::move(on_digest));
}

NameTotals JobAnalysis::take_totals(Digest& digest, Rank rank) const {
  digest.totals.attribute_to(rank);
  return std::exchange(digest.totals, {});
}

engine::Footprint JobAnalysis::footprint_of(const Digest& digest) const {
  // Every collective is matched at once, and a verdict has those of one step in a graph at a time.
  constexpr std::size_t kInMatching = 8;
  constexpr std::size_t kInGraph = 150;
  const RankSteps& by_step = digest.by_step;
  const std::size_t count = by_step.collectives.size();
  const std::size_t of_step =
      by_step.steps.size() >= kLeastSteps ? count / by_step.steps.size() : 0;
  return {
      .held = count * kInMatching + std::span(by_step.steps).size_bytes() +
              std::span(by_step.idleness.lulls).size_bytes(),
      .held_by_rank = of_step * kInGraph,
      .spillable = bytes_when_unpacked(by_step.collectives) + bytes_when_unpacked(by_step.cells)};
}

void JobAnalysis::spill(Digest& digest, const std::shared_ptr<SpillFile>& disk) const {
  digest.by_step.spill(disk);
}

bool JobAnalysis::is_sound(const Digest& digest) const {
  return stepwatch::is_sound(digest) && (!digest.standing || is_sound_standing(*digest.standing));
}
bool JobAnalysis::is_sound(const NameTotals& totals) const { return stepwatch::is_sound(totals); }

Job JobAnalysis::make_job(Mapped mapped, Warnings& warnings, Warnings& about_waits) const {
  const std::string& where = mapped.inventory.where;
  const std::vector<Capture*> captures = captures_of(mapped.captures);
  check_windows(captures, warnings);
  const StretchNumber stretch = mapped.inventory.stretch;
  Warnings said_later;
  check_one_run(captures, stretch.is_last() ? warnings : said_later);
  if (stretch.count == 1) {
    if (std::ranges::all_of(captures, &Capture::is_empty)) throw nothing_to_show(where);
    check_steps(options_.last_steps != 0 ? Selection::parse("0-") : options_.steps,
                list_steps(mapped.captures), captures, where, warnings);
  }

  sort_rows(mapped.captures, {}, [](const Digested<Digest>& one) {
    return std::pair(one.capture.steps, one.capture.time);
  });
  std::vector<CaptureDigest> windows;
  std::optional<RunLabel> run;
  for (auto& [capture, digest] : mapped.captures) {
    if (!run) run = capture.source->run;
    windows.push_back({capture.rank.value_or(0), to_valid_utf8(capture.source->path.string()),
                       capture.origin, std::move(digest.name_table), std::move(digest.by_step)});
  }
  Job job = assemble_job(std::move(mapped.totals), std::move(windows), warnings, mapped.disk);
  job.run = std::move(run);
  job.has_earlier_steps = !stretch.is_first();
  job.has_later_steps = !stretch.is_last();
  measure_waits(job, mapped.inventory.left_ranks_out, about_waits);
  return job;
}

}  // namespace stepwatch::commands

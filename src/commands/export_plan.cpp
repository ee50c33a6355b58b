#include "commands/export_plan.h"

#include <algorithm>
#include <map>

#include "analysis/comm/clocks.h"
#include "analysis/job/job.h"
#include "base/sort_rows.h"
#include "import/placement.h"
#include "model/step_filter.h"
#include "output/console.h"

namespace stepwatch::commands {
namespace {

/// Ends the second reading of a file, before any damage that ended the first.
struct AllTaken : std::exception {};

}  // namespace

ExportPlan::ExportPlan(std::vector<Digested<Outline>> outlines,
                       std::shared_ptr<const std::vector<Source>> sources, ReadOptions reading,
                       Selection steps)
    : outlines_(std::move(outlines)),
      sources_(std::move(sources)),
      reading_(std::move(reading)),
      steps_(std::move(steps)) {
  sort_rows(outlines_, {}, [](const Digested<Outline>& one) {
    return std::tuple(one.capture.rank, one.capture.steps, one.capture.time);
  });
}

std::vector<ClockOffset> ExportPlan::align_clocks() {
  std::vector<CaptureDigest> captures;
  NameTotals declared;
  for (auto& [capture, outline] : outlines_) {
    for (DeclaredGroup& group : outline.groups)
      declared.groups.try_emplace(std::move(group), capture.rank.value_or(0),
                                  declared.groups.size());
    captures.push_back({.rank = capture.rank.value_or(0),
                        .origin = capture.origin,
                        .name_table = {{}, std::move(outline.kinds)},
                        .by_step = {.collectives = std::move(outline.collectives)}});
  }
  Warnings unused;
  const Job job = assemble_job(std::move(declared), std::move(captures), unused);
  const Communication communication = job.communication();
  return offsets_by_host(communication, match_collectives(communication));
}

std::map<Rank, Nanos> ExportPlan::find_zeros(const std::vector<ClockOffset>& clocks) const {
  std::map<Rank, Nanos> leads;
  for (const ClockOffset& clock : clocks) {
    for (const Rank rank : clock.ranks) leads[rank] = clock.ahead.value_or(0);
  }
  Nanos start = kMaxTime;
  for (const auto& [capture, outline] : outlines_) {
    if (outline.start) start = std::min(start, *outline.start - leads.at(capture.rank.value_or(0)));
  }
  std::map<Rank, Nanos> zeros;
  for (const auto& [rank, lead] : leads) zeros[rank] = std::max(start, -kMaxTime) + lead;
  return zeros;
}

void ExportPlan::read_again(const RankSink& sink) const {
  std::vector<const Source*> sources;
  // By Origin::part.
  std::map<const Source*, std::map<std::optional<std::uint32_t>, Rank>> ranks_of;
  std::uintmax_t total_bytes = 0;
  for (const auto& [capture, outline] : outlines_) {
    if (!ranks_of.contains(capture.source)) {
      sources.push_back(capture.source);
      total_bytes += capture.source->size;
    }
    ranks_of[capture.source][capture.origin.part] = capture.rank.value_or(0);
  }
  ProgressBar progress(total_bytes, "Writing");
  const ReadRequest request{.parts = reading_.parts,
                            .choices = reading_.choices,
                            .on_progress = [&](std::uintmax_t bytes) { progress.advance(bytes); }};
  Warnings already_known;
  for (const Source* source : sources) {
    auto& ranks = ranks_of[source];
    const auto take = [&](Profile& profile) -> std::unique_ptr<EventSink> {
      const auto expected = ranks.find(profile.origin.part);
      if (expected == ranks.end()) return nullptr;
      const Rank rank = ranks.extract(expected).mapped();
      place(profile, *source);
      const auto write = [&](Profile& kept) {
        return steps_.is_everything() || !kept.steps.empty() ? sink(kept, rank) : nullptr;
      };
      return after_finish(keep_steps(profile, steps_, write), [&] {
        if (ranks.empty()) throw AllTaken();
      });
    };
    try {
      importer_of(*source).read(*source, request, take, already_known);
    } catch (const AllTaken&) {
      continue;
    }
    throw Error(source->path, "has changed while it was being exported");
  }
}

}  // namespace stepwatch::commands

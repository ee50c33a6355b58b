#include "import/recording/stretch.h"

#include <algorithm>
#include <memory>

#include "base/wire.h"
#include "import/recording/step_starts.h"

namespace stepwatch::recording {
namespace {

using Cut = StretchPlace::Cut;

/// Of a live recording that is full, this share of the chunks is taken as overwritten already,
/// since it may be by the time of the second pass.
constexpr std::size_t kHeadStart = 16;
/// A host runs fewer steps than this ahead of its device.
constexpr std::size_t kLateSteps = 8;

struct Start {
  Ticks time = 0;
  StepId step = 0;
};

struct SurveyedFile {
  std::optional<ProcessFile> file;
  ChunkIndex chunks;
  Ticks horizon = 0;
};

/// In the order of time.
std::vector<Start> list_starts(const ProcessFile& file, const ChunkIndex& chunks, Ticks horizon) {
  std::vector<Start> starts;
  const auto buffer = std::make_unique<Chunk>();
  for (const std::vector<ChunkEntry>& lane : chunks.lanes) {
    for (const ChunkEntry& chunk : lane) {
      for_each_step_record(file.read(chunk, *buffer), [&](const StepRecord& record) {
        if (record.end == StepEnd::kVoid) horizon = std::max(horizon, record.time);
        if (record.number >= 0) starts.push_back({record.time, record.number});
      });
    }
  }
  std::erase_if(starts, [&](Start start) { return start.time < horizon; });
  if (!std::ranges::is_sorted(starts, {}, &Start::time))
    std::ranges::sort(starts, {}, &Start::time);
  return starts;
}

struct Survey {
  std::vector<SurveyedFile> files;
  /// Of the file that has most steps, which is the leader.
  std::vector<Start> starts;
  std::uint32_t leader = 0;
};

Survey survey(const Source& source) {
  Survey found;
  for (const InputPath& path : source.all_files()) {
    SurveyedFile& surveyed = found.files.emplace_back();
    if (has_vanished(path)) continue;
    const ProcessFile& file = surveyed.file.emplace(path);
    surveyed.chunks = file.index_chunks();
    surveyed.horizon = find_horizon(file, surveyed.chunks);
    if (file.progress().step == kNone) continue;
    std::vector<Start> starts = list_starts(file, surveyed.chunks, surveyed.horizon);
    if (starts.size() <= found.starts.size()) continue;
    found.starts = std::move(starts);
    found.leader = static_cast<std::uint32_t>(found.files.size() - 1);
  }
  return found;
}

std::vector<Interval> list_runs(std::span<const Start> starts) {
  std::vector<StepId> steps;
  steps.reserve(starts.size());
  for (const Start start : starts) steps.push_back(clamp_time(start.step));
  if (!std::ranges::is_sorted(steps)) std::ranges::sort(steps);
  std::vector<Interval> runs;
  for (const StepId step : steps) {
    if (runs.empty() || runs.back().end < step) runs.push_back({step, step});
    runs.back().end = step + 1;
  }
  return runs;
}

/// For each of `cuts`, how many steps come before it. Empty where a lower number comes later, as
/// after a rollback, since all attempts at a step must be seen together.
std::vector<std::optional<std::size_t>> locate(std::span<const StepId> cuts,
                                               std::span<const Start> starts) {
  std::vector<std::optional<std::size_t>> places;
  std::size_t before = 0;
  for (const StepId cut : cuts) {
    while (before < starts.size() && starts[before].step < cut) ++before;
    places.emplace_back(before);
  }
  std::size_t until = starts.size();
  for (std::size_t i = cuts.size(); i-- > 0;) {
    while (until > 0 && starts[until - 1].step >= cuts[i]) --until;
    if (places[i] != until) places[i].reset();
  }
  return places;
}

std::optional<Cut> cut_before(std::size_t place, StepId step, std::span<const Start> starts) {
  if (place == 0 || place == starts.size()) return std::nullopt;
  return Cut{step, starts[place - std::min(place, kSpareSteps)].time, starts[place].time,
             starts[std::min(place + kLateSteps, starts.size() - 1)].time};
}

std::span<const ChunkEntry> chunks_in(std::span<const ChunkEntry> lane, const Clock& clock,
                                      Interval time) {
  const auto count_before = [&](Nanos moment) {
    const auto is_before = [&](const ChunkEntry& one) {
      return clock.at(one.header.base) < moment;
    };
    return static_cast<std::size_t>(std::ranges::partition_point(lane, is_before) - lane.begin());
  };
  const std::size_t first = std::max<std::size_t>(count_before(time.start), 1) - 1;
  return lane.subspan(first, std::max(count_before(time.end), first) - first);
}

void add_file(const SurveyedFile& surveyed, const Bounds& bounds, StretchPlace& place) {
  place.files.push_back({surveyed.horizon, !surveyed.chunks.loss.empty()});
  std::vector<StretchPlace::Lane>& lanes = place.files.back().lanes;
  if (!surveyed.file) return;
  const Progress& progress = surveyed.file->progress();
  const Clock& clock = surveyed.file->clock();
  if (progress.ended_at != 0 && clock.at(progress.ended_at) < bounds.horizon) return;
  const Nanos since =
      std::max(bounds.horizon, surveyed.horizon != 0 ? clock.at(surveyed.horizon) : 0);
  for (const std::vector<ChunkEntry>& lane : surveyed.chunks.lanes) {
    const auto chunks = chunks_in(lane, clock, {since, saturating_add(bounds.read_until, 1)});
    if (!chunks.empty()) lanes.emplace_back();
    for (const ChunkEntry& chunk : chunks) lanes.back().emplace_back(chunk.index, chunk.header);
  }
}

}  // namespace

Bounds StretchPlace::bounds(const Clock& of_leader) const {
  Bounds bounds;
  if (from) {
    bounds.horizon = of_leader.at(from->earlier);
    bounds.own.start = of_leader.at(from->at);
    bounds.read_before = of_leader.at(from->later);
  }
  if (to) {
    bounds.own.end = of_leader.at(to->at);
    bounds.read_until = of_leader.at(to->later);
  }
  return bounds;
}

ChunkIndex StretchPlace::File::chunks() const {
  ChunkIndex chunks;
  for (const Lane& lane : lanes) {
    chunks.lanes.emplace_back();
    for (const auto& [index, header] : lane) chunks.lanes.back().push_back({index, header});
  }
  return chunks;
}

std::optional<Cutting> cut_recording(const Source& source, std::span<const StepId> cuts) {
  // It would be unpacked again for each stretch.
  if (!source.packing.archive.empty()) return std::nullopt;
  const auto [files, starts, leader] = survey(source);
  if (starts.empty()) return std::nullopt;

  Cutting cutting;
  if (cuts.empty()) cutting.steps = list_runs(starts);
  std::vector<std::size_t> places = {0};
  for (std::size_t i = 0; const auto place : locate(cuts, starts)) {
    if (place) {
      cutting.cuts.push_back(cuts[i]);
      places.push_back(*place);
    }
    ++i;
  }
  if (cuts.empty() || cutting.cuts.size() < cuts.size()) return cutting;
  places.push_back(starts.size());
  cutting.stretches.resize(cuts.size() + 1);
  for (std::size_t i = 0; i <= cuts.size(); ++i) {
    if (places[i] == places[i + 1]) continue;
    StretchPlace place{.leader = leader};
    if (i > 0) place.from = cut_before(places[i], cuts[i - 1], starts);
    if (i < cuts.size()) place.to = cut_before(places[i + 1], cuts[i], starts);
    const auto& of_leader = files[leader].file;
    const Bounds bounds = of_leader ? place.bounds(of_leader->clock()) : Bounds();
    for (const SurveyedFile& file : files) add_file(file, bounds, place);
    cutting.stretches[i] = wire::encode(place, wire::Integers::kShort);
  }
  return cutting;
}

StretchPlace place_of(const Source& source) {
  auto place = wire::decode<StretchPlace>(source.stretch.place, wire::Integers::kShort);
  const std::size_t count = 1 + source.more_paths.size();
  bool fits = place && place->leader < count && place->files.size() == count;
  for (std::size_t file = 0; place && fits && file < count; ++file) {
    for (const StretchPlace::Lane& lane : place->files[file].lanes)
      fits &= std::ranges::all_of(lane, [](const auto& chunk) { return is_sound(chunk.second); });
  }
  if (!place || !fits) throw Error(source.path, "the plan for reading it is damaged");
  return std::move(*place);
}

void keep_chunks_in(ChunkIndex& chunks, const Clock& clock, Interval time) {
  for (std::vector<ChunkEntry>& lane : chunks.lanes) {
    const std::span<const ChunkEntry> kept = chunks_in(lane, clock, time);
    lane = std::vector(kept.begin(), kept.end());
  }
}

Ticks find_horizon(const ProcessFile& file, const ChunkIndex& chunks) {
  const Ticks dropped_until = file.progress().dropped_until;
  if (dropped_until == 0 || !file.is_locked()) return dropped_until;
  std::vector<Ticks> filled;
  for (const std::vector<ChunkEntry>& lane : chunks.lanes) {
    for (const ChunkEntry& next : std::span(lane).subspan(1)) filled.push_back(next.header.base);
  }
  if (filled.empty()) return dropped_until;
  std::ranges::sort(filled);
  return std::max(dropped_until, filled[filled.size() / kHeadStart]);
}

}  // namespace stepwatch::recording

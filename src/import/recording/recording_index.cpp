#include "import/recording/recording_index.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "base/sort_rows.h"
#include "base/units.h"
#include "import/recording/operations.h"
#include "import/recording/step_starts.h"
#include "model/collective_names.h"

namespace stepwatch::recording {
namespace {

class Indexer final : public Listener {
 public:
  Indexer(RecordingIndex& index, bool lists_open_ranges, LabelInterner& labels, Profile& profile,
          Warnings& warnings)
      : index_(&index),
        lists_open_ranges_(lists_open_ranges),
        labels_(&labels),
        profile_(&profile),
        warnings_(&warnings) {}

  void begin_lane(std::size_t lane) {
    lane_ = lane;
    latest_ = 0;
    vitals_ = {};
  }

  void on_range(const BegunRange& range, ThreadIndex thread, Moment end,
                const OpenRanges&) override {
    note_range(range, thread, end);
  }

  void on_launch(const Launch& launch) override {
    if (!note(launch.host)) return;
    if (profile_->threads[launch.thread].is_autograd) autograd_launches_.push_back(launch.host);
    if (const auto decoded = labels_->as_range(launch.name.value_or(NameId()))) {
      index_->lanes[lane_].chosen_launches[launch.thread].push_back({launch.host, *decoded});
    }
  }

  void on_left_open(const BegunRange& range, ThreadIndex thread, bool has_thread_ended) override {
    // Another thread may still end a range that has an id.
    const bool is_over = has_thread_ended && range.way != BegunRange::Way::kStart;
    const Bounds& bounds = index_->bounds;
    const Nanos seen = range.way == BegunRange::Way::kMark ? range.start : latest_;
    const bool is_own =
        is_over || range.way == BegunRange::Way::kMark
            ? bounds.owns({range.start, std::max({range.start, seen, bounds.horizon})})
            : bounds.reaches_end();
    left_open_.push_back({range, thread, lane_, is_own, !is_over && !bounds.reaches_end()});
  }

  void on_interrupted(const BegunRange& range) override {
    index_->lanes[lane_].range_ends.push_back({range.position});
    if (index_->bounds.owns(
            {range.start, std::max({range.start, latest_, index_->bounds.horizon})}))
      warnings_->add(Problem::kInterruptedRange, profile_->names[range.decoded.name]);
  }

  void on_foreign_end(RangeId id, Moment end) override {
    const auto [known, is_new] = foreign_ends_.try_emplace(id, end);
    if (end.time < known->second.time) known->second = end;
  }

  void on_mark(const DecodedLabel& decoded, ThreadIndex thread, Moment when) override {
    if (note({when.time, when.time}) && decoded.role == LabelRole::kPairStop &&
        index_->bounds.own.contains(when.time)) {
      index_->lone_marks.push_back(
          {.label = {decoded.domain, decoded.name, thread}, .host = when.time});
    }
  }

  void on_step(const StepRecord& record, ThreadIndex thread, Nanos time) override {
    if (time < index_->bounds.horizon) return;
    if (record.number >= 0) note({time, time});
    boundaries_.push_back({time, record.number, record.end, thread, std::exchange(vitals_, {})});
  }

  /// They come just before the boundary that ends their step.
  void on_vitals(const VitalsRecord& record) override {
    const auto known = [](std::int64_t number) {
      return number >= 0 && is_valid_time(number) ? std::optional(number) : std::nullopt;
    };
    vitals_ = {known(record.cpu),       known(record.run_queue), known(record.input),
               known(record.megahertz), known(record.celsius),   known(record.throttles)};
  }

  void on_poll(MarkerId marker, Nanos time) override { index_->streams.add_latest(marker, time); }

  void on_issue(const IssueRecord& record, const CollectiveId& id, ThreadIndex thread,
                Nanos time) override {
    if (note({time, time}))
      operations_.issues.push_back({record.id, {time, record.marker}, id, thread, record.flags});
  }

  void on_finish(const FinishRecord& record, Nanos time) override {
    if (time >= index_->bounds.horizon) operations_.finishes.push_back({record, time});
  }

  void on_await(const AwaitRecord& record) override { operations_.awaits.push_back(record); }

  void on_device_time(const DeviceTimeRecord& record) override {
    if (is_valid_time(record.time)) index_->streams.add(record);
  }

  void on_memory(const MemoryRecord&, const DecodedLabel&, Nanos time,
                 std::span<const BegunRange>) override {
    index_->lanes[lane_].has_memory |= note({time, time});
  }

  void conclude() {
    if (const Ticks paused_at = index_->file.progress().paused_at; paused_at != 0) {
      paused_at_ = index_->file.clock().at(paused_at);
    }
    for (const LeftOpen& range : left_open_) settle(range);
    for (RecordingIndex::Lane& lane : index_->lanes) {
      std::ranges::sort(lane.range_ends, {}, &RangeEnd::position);
      for (auto& [thread, launches] : lane.chosen_launches) {
        // Of two with the same times, the one that was reported later is the outer.
        std::ranges::reverse(launches);
        std::ranges::stable_sort(launches, {}, [](const ChosenLaunch& launch) {
          return std::pair(launch.time.start, -launch.time.end);
        });
      }
    }
    index_->streams.conclude();
    add_collectives();
    index_->autograd_launches = IntervalSet(std::move(autograd_launches_));
    if (extent_.start > extent_.end) return;
    index_->extent = {std::max(extent_.start, index_->bounds.horizon), extent_.end};
    const std::size_t earlier = profile_->steps.size();
    add_steps();
    add_operations(std::move(operations_), index_->streams,
                   std::span(profile_->steps).subspan(earlier), *profile_);
  }

 private:
  struct LeftOpen {
    BegunRange range;
    ThreadIndex thread;
    std::size_t lane;
    /// Otherwise the reading has only stopped short of its end, or another stretch lists it.
    bool is_own;
    bool may_end_later;
  };

  struct MarkedCollective {
    HostCollective collective;
    MarkerId from;
    MarkerId to;
  };

  struct Boundary {
    Nanos time;
    std::int64_t number;
    StepEnd end;
    ThreadIndex thread;
    Vitals vitals;
  };

  /// Returns whether the event counts.
  bool note(Interval time) {
    latest_ = time.end;
    if (time.end < index_->bounds.horizon) return false;
    extent_ = {std::min(extent_.start, time.start), std::max(extent_.end, time.end)};
    return true;
  }

  void note_range(const BegunRange& range, ThreadIndex thread, Moment end) {
    if (!note({range.start, end.time})) return;
    if (end.marker != 0) operations_.marked_ends.push_back(end);
    if (range.decoded.role != LabelRole::kPlain) note_communication(range, thread, end);
  }

  void note_communication(const BegunRange& range, ThreadIndex thread, Moment end) {
    const Moment start{range.start, range.marker};
    if (range.decoded.role == LabelRole::kWait) {
      operations_.waits.push_back({range.id, thread, start, end});
    } else if (range.decoded.role == LabelRole::kLibraryCall && end.marker != 0) {
      operations_.issues.push_back({0, start, labels_->collective_of(range.decoded), thread,
                                    IssueRecord::kOfLibrary | IssueRecord::kOnStream, end});
    } else if (range.decoded.role == LabelRole::kCollective) {
      collectives_.push_back(
          {{{range.start, end.time}, range.decoded.subject, thread}, range.marker, end.marker});
    }
  }

  void settle(const LeftOpen& left) {
    const BegunRange& range = left.range;
    const auto end = foreign_ends_.find(range.id);
    const bool is_ended = range.way == BegunRange::Way::kStart && end != foreign_ends_.end();
    // Unlike one that never ends, it stays the parent of what lies in it.
    if (!is_ended && left.may_end_later && range.way != BegunRange::Way::kMark) return;
    RangeEnd& range_end =
        index_->lanes[left.lane].range_ends.emplace_back(RangeEnd{range.position});
    if (is_ended) {
      range_end.end = {std::max(range.start, end->second.time), end->second.marker};
      return note_range(range, left.thread, *range_end.end);
    }
    if (!left.is_own) return;
    const Label label{range.decoded.domain, range.decoded.name, left.thread};
    if (range.way == BegunRange::Way::kMark) {
      if (note({range.start, range.start}))
        index_->lone_marks.push_back({label, false, range.start});
    } else if (range.start < paused_at_) {
      warnings_->add(Problem::kInterruptedRange, profile_->names[range.decoded.name]);
    } else if (lists_open_ranges_ && may_be_open(range)) {
      const Nanos seen = std::max(range.start, index_->bounds.horizon);
      note({seen, seen});
      profile_->open_ranges.push_back({label, range.start});
    }
  }

  /// Another thread's end of an old range may have been overwritten.
  bool may_be_open(const BegunRange& range) {
    if (range.way != BegunRange::Way::kStart || range.start >= index_->bounds.horizon) return true;
    if (header_ == nullptr) header_ = read_header(index_->file.file());
    return is_open(*header_, range.id);
  }

  /// One on a stream is only queued by the host, so its length is the device's or unknown.
  void add_collectives() {
    for (auto& [collective, from, to] : collectives_) {
      const std::string_view name = profile_->names[collective.name];
      if (is_collective_range(name) && !is_blocking_range(name) && !operations_.waits.empty()) {
        operations_.unseen.push_back(collective.host.start);
        continue;
      }
      // In format 1, PyTorch's hooks timed no wait on a device but the one after a backward pass.
      // And the range of a send lasted until it was awaited, whatever the rank did meanwhile.
      profile_->origin.has_untimed_waits |=
          from != 0 ? name == "gradient reduction"
                    : is_blocking_range(name) && is_point_to_point(name);
      if (from != 0) {
        collective.has_only_length = true;
        const std::optional<Nanos> length = index_->streams.between(from, to);
        if (!length) continue;
        collective.host.end = std::min(saturating_add(collective.host.start, *length), kMaxTime);
      }
      profile_->host_collectives.push_back(collective);
    }
  }

  void add_steps() {
    std::ranges::stable_sort(boundaries_, {}, &Boundary::time);
    const auto first =
        std::ranges::find(boundaries_.rbegin(), boundaries_.rend(), StepEnd::kVoid, &Boundary::end);
    if (first != boundaries_.rend()) boundaries_.erase(boundaries_.begin(), first.base() - 1);
    for (std::size_t i = 0; i < boundaries_.size(); ++i) {
      const Boundary& begin = boundaries_[i];
      if (begin.number < 0) continue;
      const Boundary* end = i + 1 < boundaries_.size() ? &boundaries_[i + 1] : nullptr;
      const Nanos last_event = std::min(extent_.end + 1, kMaxTime);
      profile_->steps.push_back({.id = begin.number,
                                 .host = {begin.time, end != nullptr ? end->time : last_event},
                                 .thread = begin.thread,
                                 .is_finished = end != nullptr && end->end == StepEnd::kFinished,
                                 .vitals = end != nullptr ? end->vitals : Vitals{}});
      index_->step_thread = begin.thread;
    }
  }

  RecordingIndex* index_;
  bool lists_open_ranges_;
  LabelInterner* labels_;
  Profile* profile_;
  Warnings* warnings_;
  std::size_t lane_ = 0;
  /// The end of the lane's latest event.
  Nanos latest_ = 0;
  Interval extent_{kMaxTime, -kMaxTime};
  std::vector<LeftOpen> left_open_;
  std::unordered_map<RangeId, Moment> foreign_ends_;
  std::vector<Boundary> boundaries_;
  std::vector<MarkedCollective> collectives_;
  OperationRecords operations_;
  Vitals vitals_;
  std::vector<Interval> autograd_launches_;
  Nanos paused_at_ = 0;
  std::unique_ptr<Header> header_;
};

/// A time from which on there are so many finished steps, or 0.
Ticks find_last_steps(const ProcessFile& file, const ChunkIndex& chunk_index, std::size_t count) {
  std::vector<const ChunkEntry*> chunks;
  for (const std::vector<ChunkEntry>& lane : chunk_index.lanes) {
    for (const ChunkEntry& chunk : lane) chunks.push_back(&chunk);
  }
  sort_rows(chunks, std::greater(), [](const ChunkEntry* chunk) { return chunk->header.base; });
  StepStarts starts;
  starts.keep(count + kSpareSteps);
  const auto buffer = std::make_unique<Chunk>();
  for (const ChunkEntry* chunk : chunks) {
    starts.add(file.read(*chunk, *buffer));
    if (starts.first() != 0) break;
  }
  return starts.first();
}

RecordingIndex index_chunks(Excerpt excerpt, bool lists_open_ranges, LabelInterner& labels,
                            Profile& profile, Warnings& warnings) {
  ChunkIndex& chunk_index = excerpt.chunks;
  RecordingIndex result{.file = std::move(excerpt.file), .bounds = excerpt.bounds};
  const Clock& clock = result.file.clock();
  Bounds& bounds = result.bounds;
  if (excerpt.since != 0) bounds.horizon = std::max(bounds.horizon, clock.at(excerpt.since));
  keep_chunks_in(chunk_index, clock, {bounds.horizon, saturating_add(bounds.read_until, 1)});
  for (std::vector<ChunkEntry>& chunks : chunk_index.lanes)
    result.lanes.push_back({std::move(chunks)});

  Indexer indexer(result, lists_open_ranges, labels, profile, warnings);
  const auto buffer = std::make_unique<Chunk>();
  for (std::size_t lane = 0; lane < result.lanes.size(); ++lane) {
    indexer.begin_lane(lane);
    ChunkDecoder decoder(result.file, labels, indexer);
    for (const ChunkEntry& chunk : result.lanes[lane].chunks) {
      const std::span<const Word> words = result.file.read(chunk, *buffer);
      if (decoder.decode(chunk.header, words) || !chunk_index.loss.empty()) continue;
      chunk_index.loss = words.empty()
                             ? "the process overwrote some of it meanwhile"
                             : fmt::format("damaged after byte {}", offset_of_chunk(chunk.index));
    }
    decoder.finish();
  }
  indexer.conclude();
  if (!chunk_index.loss.empty() && !excerpt.is_loss_known)
    warnings.add(Problem::kCutShort, chunk_index.loss);
  return result;
}

}  // namespace

Excerpt make_excerpt(ProcessFile file, std::size_t last_steps, const Bounds& bounds,
                     Warnings& warnings) {
  ChunkIndex chunks = file.index_chunks();
  const Ticks horizon = find_horizon(file, chunks);
  const Ticks wanted = last_steps != 0 ? find_last_steps(file, chunks, last_steps) : 0;
  if (horizon > wanted) {
    const Nanos lost = file.clock().at(horizon) - file.clock().lifetime().start;
    warnings.add(Problem::kDroppedData, "its first " + format_duration(static_cast<double>(lost)));
  }
  return {std::move(file), std::move(chunks), std::max(horizon, wanted), bounds};
}

RecordingIndex index_recording(Excerpt excerpt, LabelInterner& labels, Profile& profile,
                               Warnings& warnings) {
  return index_chunks(std::move(excerpt), true, labels, profile, warnings);
}

RecordingIndex index_for_memory(const ProcessFile& file) {
  RecordingIndex index{.file = file};
  ChunkIndex chunks = file.index_chunks();
  if (const Ticks horizon = find_horizon(file, chunks); horizon != 0)
    index.bounds.horizon = file.clock().at(horizon);
  keep_chunks_in(chunks, file.clock(), {index.bounds.horizon, INT64_MAX});
  for (std::vector<ChunkEntry>& lane : chunks.lanes)
    index.lanes.push_back({.chunks = std::move(lane), .has_memory = true});
  return index;
}

RecordingIndex index_excerpt(Excerpt excerpt, LabelInterner& labels, Profile& profile) {
  Warnings unheard;
  return index_chunks(std::move(excerpt), false, labels, profile, unheard);
}

}  // namespace stepwatch::recording

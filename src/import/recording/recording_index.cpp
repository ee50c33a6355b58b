#include "import/recording/recording_index.h"
#include "model/collective_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "base/units.h"

namespace stepwatch::recording {
namespace {

/// Of a live recording that is full, this share of the chunks is taken as overwritten already,
/// since it may be by the time of the second pass.
constexpr std::size_t kHeadStart = 16;

class Indexer final : public Listener {
 public:
  Indexer(RecordingIndex& index, LabelInterner& labels, Profile& profile, Warnings& warnings)
      : index_(&index), labels_(&labels), profile_(&profile), warnings_(&warnings) {}

  void begin_lane(std::size_t lane) { lane_ = lane; }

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

  void on_left_open(const BegunRange& range, ThreadIndex thread,
                    bool /*has_thread_ended*/) override {
    left_open_.push_back({range, thread, lane_});
  }

  void on_interrupted(const BegunRange& range) override {
    index_->lanes[lane_].range_ends.push_back({range.position});
    warnings_->add(Problem::kInterruptedRange, profile_->names[range.decoded.name]);
  }

  void on_foreign_end(RangeId id, Moment end) override {
    const auto [known, is_new] = foreign_ends_.try_emplace(id, end);
    if (end.time < known->second.time) known->second = end;
  }

  void on_mark(const DecodedLabel& decoded, ThreadIndex thread, Moment when) override {
    if (note({when.time, when.time}) && decoded.role == LabelRole::kPairStop) {
      index_->lone_marks.push_back(
          {.label = {decoded.domain, decoded.name, thread}, .host = when.time});
    }
  }

  void on_step(const StepRecord& record, ThreadIndex thread, Nanos time) override {
    if (time < index_->horizon) return;
    if (record.number >= 0) note({time, time});
    boundaries_.push_back({time, record.number, record.is_cut != 0, thread});
  }

  void on_device_time(const DeviceTimeRecord& record) override {
    if (is_valid_time(record.time)) index_->device_times.push_back(record);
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
    std::ranges::sort(index_->device_times, {}, &DeviceTimeRecord::marker);
    add_collectives();
    index_->autograd_launches = IntervalSet(std::move(autograd_launches_));
    if (extent_.start > extent_.end) return;
    index_->extent = {std::max(extent_.start, index_->horizon), extent_.end};
    add_steps();
  }

 private:
  struct LeftOpen {
    BegunRange range;
    ThreadIndex thread;
    std::size_t lane;
  };

  struct MarkedCollective {
    HostCollective collective;
    MarkerId from;
    MarkerId to;
  };

  struct Boundary {
    Nanos time;
    std::int64_t number;
    bool is_cut;
    ThreadIndex thread;
  };

  /// Returns whether the event counts.
  bool note(Interval time) {
    if (time.end < index_->horizon) return false;
    extent_ = {std::min(extent_.start, time.start), std::max(extent_.end, time.end)};
    return true;
  }

  void note_range(const BegunRange& range, ThreadIndex thread, Moment end) {
    if (!note({range.start, end.time}) || range.decoded.role != LabelRole::kCollective) return;
    collectives_.push_back(
        {{{range.start, end.time}, range.decoded.subject, thread}, range.marker, end.marker});
  }

  void settle(const LeftOpen& left) {
    const BegunRange& range = left.range;
    RangeEnd& range_end =
        index_->lanes[left.lane].range_ends.emplace_back(RangeEnd{range.position});
    const auto end = foreign_ends_.find(range.id);
    if (range.way == BegunRange::Way::kStart && end != foreign_ends_.end()) {
      range_end.end = {std::max(range.start, end->second.time), end->second.marker};
      return note_range(range, left.thread, *range_end.end);
    }
    const Label label{range.decoded.domain, range.decoded.name, left.thread};
    if (range.way == BegunRange::Way::kMark) {
      if (note({range.start, range.start}))
        index_->lone_marks.push_back({label, false, range.start});
    } else if (range.start < paused_at_) {
      warnings_->add(Problem::kInterruptedRange, profile_->names[range.decoded.name]);
    } else if (may_be_open(range)) {
      const Nanos seen = std::max(range.start, index_->horizon);
      note({seen, seen});
      profile_->open_ranges.push_back({label, range.start});
    }
  }

  /// Another thread's end of an old range may have been overwritten.
  bool may_be_open(const BegunRange& range) {
    if (range.way != BegunRange::Way::kStart || range.start >= index_->horizon) return true;
    if (header_ == nullptr) header_ = read_header(index_->file.file());
    return is_open(*header_, range.id);
  }

  /// One on a stream is only queued by the host, so its length is the device's or unknown.
  void add_collectives() {
    for (auto& [collective, from, to] : collectives_) {
      // On a device, PyTorch's hooks time no wait but the one at the end of a backward pass. And
      // the range of a send lasts until it is awaited, whatever the rank does meanwhile.
      const std::string_view name = profile_->names[collective.name];
      profile_->origin.has_untimed_waits |=
          from != 0 ? name == "gradient reduction"
                    : is_blocking_range(name) && is_point_to_point(name);
      if (from != 0) {
        collective.has_only_length = true;
        const std::optional<Nanos> length = index_->device_time_between(from, to);
        if (!length) continue;
        collective.host.end = std::min(saturating_add(collective.host.start, *length), kMaxTime);
      }
      profile_->host_collectives.push_back(collective);
    }
  }

  void add_steps() {
    std::ranges::stable_sort(boundaries_, {}, &Boundary::time);
    for (std::size_t i = 0; i < boundaries_.size(); ++i) {
      const Boundary& begin = boundaries_[i];
      if (begin.number < 0) continue;
      const Boundary* end = i + 1 < boundaries_.size() ? &boundaries_[i + 1] : nullptr;
      const Nanos last_event = std::min(extent_.end + 1, kMaxTime);
      profile_->steps.push_back({.id = begin.number,
                                 .host = {begin.time, end != nullptr ? end->time : last_event},
                                 .thread = begin.thread,
                                 .is_finished = end != nullptr && !end->is_cut});
      index_->step_thread = begin.thread;
    }
  }

  RecordingIndex* index_;
  LabelInterner* labels_;
  Profile* profile_;
  Warnings* warnings_;
  std::size_t lane_ = 0;
  Interval extent_{kMaxTime, -kMaxTime};
  std::vector<LeftOpen> left_open_;
  std::unordered_map<RangeId, Moment> foreign_ends_;
  std::vector<Boundary> boundaries_;
  std::vector<MarkedCollective> collectives_;
  std::vector<Interval> autograd_launches_;
  Nanos paused_at_ = 0;
  std::unique_ptr<Header> header_;
};

/// The time up to which chunks are, or are about to be, overwritten.
Ticks find_horizon(const ProcessFile& file, const ChunkIndex& chunk_index) {
  const Ticks dropped_until = file.progress().dropped_until;
  if (dropped_until == 0 || !file.is_locked()) return dropped_until;
  std::vector<Ticks> filled;
  for (const std::vector<ChunkEntry>& lane : chunk_index.lanes) {
    for (const ChunkEntry& next : std::span(lane).subspan(1)) filled.push_back(next.header.base);
  }
  if (filled.empty()) return dropped_until;
  std::ranges::sort(filled);
  return std::max(dropped_until, filled[filled.size() / kHeadStart]);
}

}  // namespace

const DeviceTimeRecord* RecordingIndex::find_device_time(MarkerId marker) const {
  const auto found = std::ranges::lower_bound(device_times, marker, {}, &DeviceTimeRecord::marker);
  return found != device_times.end() && found->marker == marker ? &*found : nullptr;
}

std::optional<Nanos> RecordingIndex::device_time_between(MarkerId from, MarkerId to) const {
  const DeviceTimeRecord* start = find_device_time(from);
  const DeviceTimeRecord* end = find_device_time(to);
  if (start == nullptr || end == nullptr || start->stream != end->stream) return std::nullopt;
  return std::max<Nanos>(0, end->time - start->time);
}

RecordingIndex index_recording(ProcessFile file, LabelInterner& labels, Profile& profile,
                               Warnings& warnings) {
  ChunkIndex chunk_index = file.index_chunks();
  RecordingIndex result{.file = std::move(file)};
  const Clock& clock = result.file.clock();
  if (const Ticks horizon = find_horizon(result.file, chunk_index); horizon != 0) {
    result.horizon = clock.at(horizon);
    warnings.add(Problem::kDroppedData,
                 "its first " +
                     format_duration(static_cast<double>(result.horizon - clock.lifetime().start)));
  }
  for (std::vector<ChunkEntry>& chunks : chunk_index.lanes)
    result.lanes.push_back({std::move(chunks)});

  Indexer indexer(result, labels, profile, warnings);
  const auto buffer = std::make_unique<Chunk>();
  for (std::size_t lane = 0; lane < result.lanes.size(); ++lane) {
    indexer.begin_lane(lane);
    ChunkDecoder decoder(result.file, labels, indexer);
    std::vector<ChunkEntry>& chunks = result.lanes[lane].chunks;
    std::size_t first = 0;
    while (first + 1 < chunks.size() && clock.at(chunks[first + 1].header.base) < result.horizon) {
      ++first;
    }
    chunks.erase(chunks.begin(), chunks.begin() + static_cast<std::ptrdiff_t>(first));
    for (const ChunkEntry& chunk : chunks) {
      const std::span<const Word> words = result.file.read(chunk, *buffer);
      if (decoder.decode(chunk.header, words) || !chunk_index.loss.empty()) continue;
      chunk_index.loss = words.empty()
                             ? "the process overwrote some of it meanwhile"
                             : fmt::format("damaged after byte {}", offset_of_chunk(chunk.index));
    }
    decoder.finish();
  }
  indexer.conclude();
  if (!chunk_index.loss.empty()) warnings.add(Problem::kCutShort, chunk_index.loss);
  return result;
}

}  // namespace stepwatch::recording

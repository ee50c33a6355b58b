#include "import/recording/event_reader.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <set>

namespace stepwatch::recording {
namespace {

/// Few enough to stay in the cache until they are digested.
constexpr std::size_t kBatchSize = 512;

class AnnotationReader final : public Listener {
 public:
  AnnotationReader(const RecordingIndex& index, bool with_nesting, EventSink& sink)
      : index_(&index), with_nesting_(with_nesting), sink_(&sink) {}

  void on_range(const BegunRange& begun, ThreadIndex thread, Moment end,
                const OpenRanges& open) override {
    if (!index_->bounds.owns({begun.start, end.time})) return;
    Range& range = batch_.ranges.emplace_back();
    range.label = begun.label(thread);
    range.host = {begun.start, end.time};
    if (begun.marker != 0) {
      range.marker_ns = index_->streams.between(begun.marker, end.marker);
      without_device_time_ += range.marker_ns ? 0 : 1;
    }
    if (with_nesting_) add_nesting(begun, range, open);
    if (batch_.ranges.size() == kBatchSize) flush();
  }

  void on_launch(const Launch& launch) override {
    if (!index_->bounds.owns(launch.host)) return;
    batch_.launches.push_back(launch);
    if (batch_.launches.size() == kBatchSize) flush();
  }

  void on_mark(const DecodedLabel& decoded, ThreadIndex thread, Moment when) override {
    if (!index_->bounds.owns({when.time, when.time}) || decoded.role == LabelRole::kPairStop)
      return;
    batch_.marks.push_back({.label = {decoded.domain, decoded.name, thread}, .host = when.time});
    if (batch_.marks.size() == kBatchSize) flush();
  }

  void flush() {
    sink_->add(batch_);
    batch_.ranges.clear();
    batch_.nesting.clear();
    batch_.marks.clear();
    batch_.launches.clear();
  }

  std::int64_t without_device_time() const { return without_device_time_; }

 private:
  void add_nesting(const BegunRange& begun, const Range& range, const OpenRanges& open) {
    const ThreadIndex thread = range.label.thread;
    auto& [self, launching, parent] = batch_.nesting.emplace_back();
    if (const BegunRange* outer = open.parent_of(begun)) parent = outer->label(thread);
    if (begun.start >= index_->bounds.horizon)
      self = std::max<Nanos>(0, range.host.length() - begun.in_children);
    Nanos on_thread =
        begun.way == BegunRange::Way::kLaunch ? range.host.length() : open.launching_in(begun);
    if (index_->autograd_launches.length() > 0 && thread == index_->step_thread) {
      on_thread = saturating_add(on_thread, index_->autograd_launches.overlap(range.host));
    }
    launching = std::clamp<Nanos>(on_thread, 0, range.host.length());
  }

  const RecordingIndex* index_;
  bool with_nesting_;
  EventSink* sink_;
  Batch batch_{.is_inner_first = true};
  std::int64_t without_device_time_ = 0;
};

/// The memory events of one lane, a chunk at a time.
class MemoryCursor final : public Listener {
 public:
  /// What was allocated in a range is that range's, even if it never ends.
  static constexpr bool kNeedsUnendedRanges = true;

  MemoryCursor(const RecordingIndex& index, const RecordingIndex::Lane& lane, std::uint32_t process,
               LabelInterner& labels)
      : index_(&index),
        chunks_(lane.chunks),
        process_(process),
        decoder_(index.file, labels, *this, lane.range_ends) {}

  void on_memory(const MemoryRecord& record, const DecodedLabel& decoded, Nanos time,
                 std::span<const BegunRange> open) override {
    if (time < index_->bounds.horizon || record.action > MemoryAction::kUsage) return;
    const bool is_heap = record.action <= MemoryAction::kUnregisterHeap;
    const bool is_release = record.action == MemoryAction::kUnregisterHeap ||
                            record.action == MemoryAction::kUnregisterRegion;
    MemoryEvent& event = events_.emplace_back(MemoryEvent{
        .time = time,
        .action = is_release ? MemoryEvent::Action::kRelease : MemoryEvent::Action::kRegister,
        .is_heap = is_heap,
        .process = process_,
        .domain = decoded.domain,
        .name = decoded.name,
        .device = record.device >= 0 ? std::optional<std::int64_t>(record.device) : std::nullopt,
        .address = record.address,
        .bytes = static_cast<std::int64_t>(std::min<std::uint64_t>(record.size, kMostBytes))});
    if (record.action == MemoryAction::kUsage) {
      event.action = MemoryEvent::Action::kUsage;
      event.peak = static_cast<std::int64_t>(std::min(record.address, kMostBytes));
      return;
    }
    const auto innermost =
        std::ranges::find_if(open.rbegin(), open.rend(), [](const BegunRange& range) {
          return range.way == BegunRange::Way::kPush || range.way == BegunRange::Way::kStart;
        });
    if (innermost != open.rend()) event.range = innermost->decoded.name;
  }

  /// Null after the last.
  const MemoryEvent* peek(Chunk& buffer) {
    for (; events_.empty() && !chunks_.empty(); chunks_ = chunks_.subspan(1)) {
      decoder_.decode(chunks_.front().header, index_->file.read(chunks_.front(), buffer));
    }
    return events_.empty() ? nullptr : &events_.front();
  }

  void pop() { events_.pop_front(); }

 private:
  /// More than any address space holds, so only a wrong size is cut to it.
  static constexpr std::uint64_t kMostBytes = std::uint64_t{1} << 52;

  const RecordingIndex* index_;
  std::span<const ChunkEntry> chunks_;
  std::uint32_t process_;
  std::deque<MemoryEvent> events_;
  ChunkDecoder<MemoryCursor> decoder_;
};

}  // namespace

void read_annotations(const RecordingIndex& index, LabelInterner& labels,
                      const ReadRequest& request, EventSink& sink, Warnings& warnings) {
  AnnotationReader reader(index, request.parts.has(Part::kNesting), sink);
  const auto buffer = std::make_unique<Chunk>();
  bool was_overtaken = false;
  for (const RecordingIndex::Lane& lane : index.lanes) {
    ChunkDecoder decoder(index.file, labels, reader, lane.range_ends);
    decoder.include(lane.chosen_launches);
    for (const ChunkEntry& chunk : lane.chunks) {
      const std::span<const Word> words = index.file.read(chunk, *buffer);
      was_overtaken |= words.empty();
      decoder.decode(chunk.header, words);
      request.on_progress(kBlockBytes);
    }
    decoder.finish();
  }
  reader.flush();
  if (was_overtaken && !warnings.lost_input()) {
    warnings.add(Problem::kCutShort, "the process overwrote some of it meanwhile");
  }
  const bool is_whole = index.bounds.own == Bounds().own;
  const auto lost =
      is_whole ? static_cast<std::int64_t>(index.file.progress().lost_markers & INT32_MAX) : 0;
  warnings.add(Problem::kNoDeviceTime, {}, std::max(lost, reader.without_device_time()));
}

void read_memory(std::span<const RecordingIndex> indices, LabelInterner& labels, EventSink& sink) {
  std::deque<MemoryCursor> cursors;
  std::vector<std::uint32_t> process_of;
  std::vector<std::size_t> lanes_left(indices.size());
  for (std::uint32_t process = 0; process < indices.size(); ++process) {
    for (const RecordingIndex::Lane& lane : indices[process].lanes) {
      if (!lane.has_memory) continue;
      cursors.emplace_back(indices[process], lane, process, labels);
      process_of.push_back(process);
      ++lanes_left[process];
    }
  }

  // A process's end is queued like one more cursor, once its lanes have run out.
  const auto buffer = std::make_unique<Chunk>();
  std::set<std::pair<Nanos, std::size_t>> next;
  const auto enqueue = [&](std::size_t cursor) {
    const std::uint32_t process = process_of[cursor];
    if (const MemoryEvent* event = cursors[cursor].peek(*buffer)) {
      next.emplace(event->time, cursor);
    } else if (--lanes_left[process] == 0) {
      const RecordingIndex& ended = indices[process];
      next.emplace(
          std::max(ended.file.clock().lifetime().end, ended.extent.value_or(Interval{}).end),
          cursors.size() + process);
    }
  };
  for (std::size_t cursor = 0; cursor < cursors.size(); ++cursor) enqueue(cursor);

  Batch batch;
  while (!next.empty()) {
    const auto [time, source] = next.extract(next.begin()).value();
    if (source < cursors.size()) {
      batch.memory.push_back(*cursors[source].peek(*buffer));
      cursors[source].pop();
      enqueue(source);
    } else {
      batch.memory.push_back({.time = time,
                              .action = MemoryEvent::Action::kEndProcess,
                              .process = static_cast<std::uint32_t>(source - cursors.size())});
    }
    if (batch.memory.size() < kBatchSize && !next.empty()) continue;
    sink.add(batch);
    batch.memory.clear();
  }
}

}  // namespace stepwatch::recording

#include "import/recording/bulk.h"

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
  AnnotationReader(const Survey& survey, const BatchSink& sink) : survey_(&survey), sink_(&sink) {}

  void on_range(const Begun& begun, ThreadIndex thread, Moment end,
                const OpenRanges& open) override {
    if (end.time < survey_->horizon) return;
    auto& [range, self, launching, parent] = batch_.ranges.emplace_back();
    range.label = begun.label(thread);
    if (const Begun* outer = open.parent_of(begun)) parent = outer->label(thread);
    range.host = {begun.start, end.time};
    if (begun.marker != 0) {
      range.marker_ns = survey_->device_time_between(begun.marker, end.marker);
      without_device_time_ += range.marker_ns ? 0 : 1;
    }
    if (begun.start >= survey_->horizon) {
      self = std::max<Nanos>(0, range.host.length() - begun.in_children);
    }
    Nanos on_thread =
        begun.way == Begun::Way::kLaunch ? range.host.length() : open.launching_in(begun);
    if (survey_->autograd_launches.length() > 0 && thread == survey_->step_thread) {
      on_thread = saturating_add(on_thread, survey_->autograd_launches.overlap(range.host));
    }
    launching = std::clamp<Nanos>(on_thread, 0, range.host.length());
    if (batch_.ranges.size() == kBatchSize) flush();
  }

  void on_launch(const Launch& launch) override {
    if (launch.host.end < survey_->horizon) return;
    batch_.launches.push_back(launch);
    if (batch_.launches.size() == kBatchSize) flush();
  }

  void on_mark(const Meaning& meaning, ThreadIndex thread, Moment when) override {
    if (when.time < survey_->horizon || meaning.role == Role::kPairStop) return;
    Mark& mark = batch_.marks.emplace_back(Mark{{meaning.domain, meaning.name, thread}});
    mark.host = when.time;
    if (const auto* device = when.marker != 0 ? survey_->find_device_time(when.marker) : nullptr) {
      mark.device = device->time;
    }
    if (batch_.marks.size() == kBatchSize) flush();
  }

  void flush() {
    (*sink_)(batch_);
    batch_.ranges.clear();
    batch_.marks.clear();
    batch_.launches.clear();
  }

  std::int64_t without_device_time() const { return without_device_time_; }

 private:
  const Survey* survey_;
  const BatchSink* sink_;
  Batch batch_;
  std::int64_t without_device_time_ = 0;
};

/// The memory events of one lane, a chunk at a time.
class MemoryCursor final : public Listener {
 public:
  /// What was allocated in a range is that range's, even if it never ends.
  static constexpr bool kNeedsUnendedRanges = true;

  MemoryCursor(const Survey& survey, const Survey::Lane& lane, std::uint32_t process,
               Vocabulary& vocabulary)
      : survey_(&survey),
        chunks_(lane.chunks),
        process_(process),
        replay_(survey.file, vocabulary, *this, lane.fates) {}

  void on_memory(const MemoryRecord& record, const Meaning& meaning, Nanos time,
                 std::span<const Begun> open) override {
    if (time < survey_->horizon || record.action > MemoryAction::kUsage) return;
    const bool is_heap = record.action <= MemoryAction::kUnregisterHeap;
    const bool is_release = record.action == MemoryAction::kUnregisterHeap ||
                            record.action == MemoryAction::kUnregisterRegion;
    MemoryEvent& event = events_.emplace_back(MemoryEvent{
        .time = time,
        .action = is_release ? MemoryEvent::Action::kRelease : MemoryEvent::Action::kRegister,
        .is_heap = is_heap,
        .process = process_,
        .domain = meaning.domain,
        .name = meaning.name,
        .device = record.device >= 0 ? std::optional<std::int64_t>(record.device) : std::nullopt,
        .address = record.address,
        .bytes = static_cast<std::int64_t>(std::min<std::uint64_t>(record.size, kMostBytes))});
    if (record.action == MemoryAction::kUsage) {
      event.action = MemoryEvent::Action::kUsage;
      event.peak = static_cast<std::int64_t>(std::min(record.address, kMostBytes));
      return;
    }
    const auto innermost = std::ranges::find_if(open.rbegin(), open.rend(), [](const Begun& range) {
      return range.way == Begun::Way::kPush || range.way == Begun::Way::kStart;
    });
    if (innermost != open.rend()) event.range = innermost->meaning.name;
  }

  /// Null after the last.
  const MemoryEvent* peek(Chunk& buffer) {
    for (; events_.empty() && !chunks_.empty(); chunks_ = chunks_.subspan(1)) {
      replay_.play(chunks_.front().header, survey_->file.read(chunks_.front(), buffer));
    }
    return events_.empty() ? nullptr : &events_.front();
  }

  void pop() { events_.pop_front(); }

 private:
  /// More than any address space holds, so only a wrong size is cut to it.
  static constexpr std::uint64_t kMostBytes = std::uint64_t{1} << 52;

  const Survey* survey_;
  std::span<const ChunkEntry> chunks_;
  std::uint32_t process_;
  std::deque<MemoryEvent> events_;
  Replay<MemoryCursor> replay_;
};

}  // namespace

void read_annotations(const Survey& survey, Vocabulary& vocabulary, const BatchSink& sink,
                      const std::function<void(std::uintmax_t)>& on_progress, Warnings& warnings) {
  AnnotationReader reader(survey, sink);
  const auto buffer = std::make_unique<Chunk>();
  bool was_overtaken = false;
  for (const Survey::Lane& lane : survey.lanes) {
    Replay replay(survey.file, vocabulary, reader, lane.fates);
    replay.include(lane.chosen_launches);
    for (const ChunkEntry& chunk : lane.chunks) {
      const std::span<const Word> words = survey.file.read(chunk, *buffer);
      was_overtaken |= words.empty();
      replay.play(chunk.header, words);
      on_progress(kBlockBytes);
    }
    replay.finish();
  }
  reader.flush();
  if (was_overtaken && !warnings.lost_input()) {
    warnings.add(Problem::kCutShort, "the process overwrote some of it meanwhile");
  }
  const auto lost = static_cast<std::int64_t>(survey.file.progress().lost_markers & INT32_MAX);
  warnings.add(Problem::kNoDeviceTime, {}, std::max(lost, reader.without_device_time()));
}

void read_memory(std::span<const Survey> surveys, Vocabulary& vocabulary, const BatchSink& sink) {
  std::deque<MemoryCursor> cursors;
  std::vector<std::uint32_t> process_of;
  std::vector<std::size_t> lanes_left(surveys.size());
  for (std::uint32_t process = 0; process < surveys.size(); ++process) {
    for (const Survey::Lane& lane : surveys[process].lanes) {
      if (!lane.has_memory) continue;
      cursors.emplace_back(surveys[process], lane, process, vocabulary);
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
      const Survey& ended = surveys[process];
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
    sink(batch);
    batch.memory.clear();
  }
}

}  // namespace stepwatch::recording

#pragma once

#include <array>
#include <cstring>
#include <functional>
#include <map>
#include <optional>
#include <queue>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "import/recording/listener.h"
#include "import/recording/process_file.h"

namespace stepwatch::recording {

/// What an earlier pass has learned of a range that its own thread does not end.
struct RangeEnd {
  Position position = 0;
  /// Empty if no thread does.
  std::optional<Moment> end;
};

/// A launch that counts as a range. It is recorded at its end, so an earlier pass has to find it.
struct ChosenLaunch {
  Interval time;
  DecodedLabel decoded;
};
/// Each thread's in the order of their starts, outer ones first.
using ChosenLaunches = std::map<ThreadIndex, std::vector<ChosenLaunch>>;

/// Decodes the chunks of one lane, and pairs the beginnings and ends of its ranges.
template <class Receiver>
class ChunkDecoder {
 public:
  /// `range_ends` are in the order of their positions.
  ChunkDecoder(const ProcessFile& file, LabelInterner& labels, Receiver& receiver,
               std::span<const RangeEnd> range_ends = {})
      : process_(file.identity().process),
        clock_(&file.clock()),
        labels_(&labels),
        receiver_(&receiver),
        range_ends_(range_ends) {}

  /// Decodes these as ranges too. They must outlive this.
  void include(const ChosenLaunches& launches) {
    for (const auto& [thread, list] : launches) launches_by_thread_[thread] = list;
  }

  /// Returns whether all of the chunk was there and sound. After a gap, it takes what is open
  /// from the next chunk's repetition of it.
  bool decode(const ChunkHeader& header, std::span<const Word> words) {
    if (std::cmp_not_equal(header.sequence, next_sequence_)) end_thread(false);
    is_resuming_ = !serial_;
    slots_.fill({});
    ticks_ = header.base;
    origin_ = Position{header.sequence} * kChunkWords;
    const bool is_whole = decode_words(words) && words.size() == header.used;
    next_sequence_ = is_whole ? header.sequence + std::int64_t{1} : kNone;
    return is_whole;
  }

  void finish() { end_thread(false); }

  /// The time of the latest mark, or beginning or end of a range.
  Nanos latest() const { return latest_; }

 private:
  /// The end of a range that no record of this lane ends.
  struct Due {
    Nanos time;
    /// Null for a launch.
    const RangeEnd* range_end;
    std::uint32_t launch = 0;

    /// Of launches that end together, the inner one comes first.
    bool operator>(const Due& other) const {
      return std::tie(time, other.launch, range_end) >
             std::tie(other.time, launch, other.range_end);
    }
  };

  /// Times are worked out first, in a loop of their own that runs in registers.
  bool decode_words(std::span<const Word> words) {
    constexpr std::size_t kRun = 256;
    std::array<Nanos, kRun> times;  // NOLINT(*-member-init)
    for (std::size_t at = 0; at < words.size();) {
      const std::span<const Word> rest = words.subspan(at);
      const std::span run = rest.first(time_short_records(rest, times));
      if (!run.empty() && !serial_) return false;
      for (std::size_t i = 0; i < run.size(); ++i) {
        if (!decode_short(kind_of(run[i]), operand_of(run[i]), times[i], at + i)) return false;
      }
      at += run.size();
      if (!run.empty()) continue;
      const std::size_t length = delta_of(rest.front());
      if (length >= rest.size() ||
          !decode_long(operand_of(rest.front()), std::as_bytes(rest.subspan(1, length)), at)) {
        return false;
      }
      at += 1 + length;
    }
    return true;
  }

  /// Returns how many there are before the first long record, as far as `times` has room.
  std::size_t time_short_records(std::span<const Word> words, std::span<Nanos> times) {
    const std::size_t most = std::min(words.size(), times.size());
    Ticks ticks = ticks_;
    Nanos latest = latest_;
    Clock::Segment segment = clock_->segment_at(ticks);
    std::size_t count = 0;
    for (; count < most && kind_of(words[count]) != Kind::kLong; ++count) {
      const Word word = words[count];
      ticks += kind_of(word) == Kind::kGap ? length_of_gap(word) : delta_of(word);
      if (!segment.contains(ticks)) [[unlikely]] {
        segment = clock_->segment_at(ticks);
      }
      times[count] = latest = std::max(latest, segment.at(ticks));
    }
    ticks_ = ticks;
    latest_ = latest;
    return count;
  }

  [[gnu::always_inline]] bool decode_short(Kind kind, std::uint32_t operand, Nanos time,
                                           std::size_t at) {
    if (kind == Kind::kGap) return true;
    const Moment now{time, marker_};
    if (marker_ != 0) marker_ = 0;
    if (!due_.empty() || !launches_.empty()) catch_up(now.time);
    if (kind == Kind::kPop) {
      if (depths_[operand] > 0) close(open_.pushed(operand, --depths_[operand]), now);
      return true;
    }
    if (kind == Kind::kEnd) {
      const RangeId id = operand != 0 ? next_id_ - operand : far_id_;
      if (!close(open_.started(id), now)) receiver_->on_foreign_end(id, now);
      return true;
    }
    const DecodedLabel& decoded = slots_[operand];
    if (!is_name(decoded)) return false;
    if (kind == Kind::kPush) {
      begin(decoded, at, now, BegunRange::Way::kPush, next_id_, depths_[decoded.domain_number]++);
    } else if (kind == Kind::kStart) {
      begin(decoded, at, now, BegunRange::Way::kStart, next_id_++, 0);
    } else if (kind != Kind::kMark) {
      return false;
    } else if (decoded.role == LabelRole::kPairStart) {
      begin(decoded, at, now, BegunRange::Way::kMark, next_id_, 0);
    } else if (decoded.role != LabelRole::kPairStop || !close(open_.marked(decoded.subject), now)) {
      receiver_->on_mark(decoded, thread_, now);
    }
    return true;
  }

  /// Calls `use` with the record, if the body is long enough for one. It may be longer.
  template <class Record, class Use>
  static bool with(std::span<const std::byte> body, Use use) {
    Record record;
    if (body.size() < sizeof record) return false;
    std::memcpy(&record, body.data(), sizeof record);
    if constexpr (std::is_void_v<decltype(use(record))>) {
      use(record);
      return true;
    } else {
      return use(record);
    }
  }

  bool decode_long(std::uint32_t type, std::span<const std::byte> body, std::size_t at) {
    if (type == 0 || (!serial_ && type != static_cast<std::uint32_t>(Type::kThread))) return false;
    if (type > UINT8_MAX) return true;
    switch (static_cast<Type>(type)) {
      case Type::kThread: return with<ThreadRecord>(body, [&](auto& r) { begin_thread(r); });
      case Type::kThreadEnd: end_thread(true); return true;
      case Type::kLabel: return with<LabelRecord>(body, [&](auto& r) { return define(r, body); });
      case Type::kTime: return with<TimeRecord>(body, [&](auto& r) { ticks_ = r.time; });
      case Type::kNextId: return with<NextIdRecord>(body, [&](auto& r) { next_id_ = r.id; });
      case Type::kFarEnd: return with<FarEndRecord>(body, [&](auto& r) { far_id_ = r.id; });
      case Type::kMarker: return with<MarkerRecord>(body, [&](auto& r) { marker_ = r.id; });
      case Type::kClear: return with<ClearRecord>(body, [&](auto& r) { return clear(r.domain); });
      case Type::kDepth:
        return with<DepthRecord>(body, [&](const DepthRecord& record) {
          if (record.domain < kOperands) depths_[record.domain] = record.depth;
          return record.domain < kOperands;
        });
      case Type::kCarried: return with<CarriedRecord>(body, [&](auto& r) { return resume(r, at); });
      case Type::kStep:
        return with<StepRecord>(
            body, [&](auto& r) { receiver_->on_step(r, thread_, clock_->at(r.time)); });
      case Type::kDeviceTime:
        return with<DeviceTimeRecord>(body, [&](auto& r) { receiver_->on_device_time(r); });
      case Type::kPoll:
        return with<PollRecord>(body,
                                [&](auto& r) { receiver_->on_poll(r.marker, clock_->at(r.time)); });
      case Type::kVitals:
        return with<VitalsRecord>(body, [&](auto& r) { receiver_->on_vitals(r); });
      case Type::kIssue: return with<IssueRecord>(body, [&](auto& r) { return note_issue(r); });
      case Type::kFinish:
        return with<FinishRecord>(body,
                                  [&](auto& r) { receiver_->on_finish(r, clock_->at(r.time)); });
      case Type::kAwait: return with<AwaitRecord>(body, [&](auto& r) { receiver_->on_await(r); });
      case Type::kNote: return with<NoteRecord>(body, [&](auto& r) { return pass_note(r, body); });
      case Type::kLaunch: return with<LaunchRecord>(body, [&](auto& r) { return note_launch(r); });
      case Type::kMemory: return with<MemoryRecord>(body, [&](auto& r) { return note_memory(r); });
    }
    return true;
  }

  static bool is_name(const DecodedLabel& decoded) {
    return decoded.role != LabelRole::kUndefined && decoded.role < LabelRole::kDetails;
  }
  bool is_defined(std::uint32_t slot) const { return slot < kOperands && is_name(slots_[slot]); }

  bool note_launch(const LaunchRecord& record) {
    const DecodedLabel& name = slots_[record.slot];
    const DecodedLabel& details = slots_[record.details_slot];
    if (!is_name(name)) return false;
    const Nanos start = clock_->at(record.start);
    Launch launch{
        {start, std::max(start, clock_->at(record.start + record.length))}, name.name, thread_};
    if (details.role == LabelRole::kDetails)
      launch.details = static_cast<DetailsIndex>(details.subject);
    catch_up(launch.host.start);
    open_.add_launch(launch.host);
    receiver_->on_launch(launch);
    return true;
  }

  bool note_issue(const IssueRecord& record) {
    const DecodedLabel& kind = slots_[record.kind_slot];
    const DecodedLabel& group = slots_[record.group_slot];
    if (kind.domain_number != kCollectiveDomain) return false;
    const auto known = [](std::int64_t number) {
      return number >= 0 ? std::optional(number) : std::nullopt;
    };
    CollectiveId id =
        group.role == LabelRole::kGroup ? labels_->collective_of(group) : CollectiveId{};
    id.operation = kind.subject;
    id.sequence = known(record.sequence);
    id.bytes = known(record.bytes);
    id.peer = known(record.peer);
    receiver_->on_issue(record, id, thread_, clock_->at(record.time));
    return true;
  }

  bool pass_note(const NoteRecord& record, std::span<const std::byte> body) {
    if (record.bytes > body.size() - sizeof record) return false;
    receiver_->on_note(record,
                       {reinterpret_cast<const char*>(body.data()) + sizeof record, record.bytes},
                       clock_->at(record.time));
    return true;
  }

  bool define(const LabelRecord& label, std::span<const std::byte> body) {
    const std::string_view text(reinterpret_cast<const char*>(body.data()) + sizeof label,
                                body.size() - sizeof label);
    if (label.slot >= kOperands || label.domain >= kOperands ||
        std::size_t{label.domain_bytes} + label.name_bytes > text.size()) {
      return false;
    }
    slots_[label.slot] = labels_->decode(label.domain, text.substr(0, label.domain_bytes),
                                         text.substr(label.domain_bytes, label.name_bytes));
    return true;
  }

  void begin_thread(const ThreadRecord& thread) {
    if (serial_ == thread.serial) return;
    end_thread(true);
    serial_ = thread.serial;
    thread_ = labels_->thread(process_, thread.id, text_of(thread.name));
    launches_ = std::exchange(launches_by_thread_[thread_], {});
  }

  void end_thread(bool has_ended) {
    if (!std::exchange(serial_, std::nullopt)) return;
    catch_up(kMaxTime);
    open_.remove_if([&](const BegunRange& range) {
      receiver_->on_left_open(range, thread_, has_ended);
      return true;
    });
    depths_.fill(0);
    marker_ = 0;
  }

  bool resume(const CarriedRecord& carried, std::size_t at) {
    if (!is_defined(carried.slot)) return false;
    if (!is_resuming_) return true;
    const RangeId following = open_.all().empty() ? 0 : open_.all().back().id + 1;
    const Nanos start = clock_->at(carried.start);
    latest_ = std::max(latest_, start);
    if (carried.id != 0) {
      begin(slots_[carried.slot], at, {start}, BegunRange::Way::kStart, carried.id, 0);
    } else {
      begin(slots_[carried.slot], at, {start}, BegunRange::Way::kPush,
            std::min(following, next_id_), carried.depth);
    }
    return true;
  }

  bool clear(std::uint32_t domain) {
    if (domain >= kOperands) return false;
    depths_[domain] = 0;
    open_.remove_if([&](const BegunRange& range) {
      if (range.way != BegunRange::Way::kPush || range.decoded.domain_number != domain)
        return false;
      receiver_->on_interrupted(range);
      return true;
    });
    return true;
  }

  bool note_memory(const MemoryRecord& record) {
    if (!is_defined(record.slot)) return false;
    const Nanos time = clock_->at(record.time);
    catch_up(time);
    receiver_->on_memory(record, slots_[record.slot], time, open_.all());
    return true;
  }

  [[gnu::always_inline]] void begin(const DecodedLabel& decoded, std::size_t at, Moment start,
                                    BegunRange::Way way, RangeId id, std::uint32_t depth) {
    const Position position = origin_ + at;
    if (!range_ends_.empty() && range_ends_.front().position <= position &&
        !expect_end(position, start.time)) {
      return;
    }
    open_.add(decoded, position, start.time, start.marker, id, depth, way);
  }

  /// Returns whether the range belongs among the open ones: one that never ends is no parent.
  bool expect_end(Position position, Nanos start) {
    while (!range_ends_.empty() && range_ends_.front().position < position)
      range_ends_ = range_ends_.subspan(1);
    if (range_ends_.empty() || range_ends_.front().position != position) return true;
    const RangeEnd& range_end = range_ends_.front();
    if (range_end.end) due_.push({std::max(range_end.end->time, start), &range_end});
    return range_end.end || Receiver::kNeedsUnendedRanges;
  }

  [[gnu::always_inline]] bool close(BegunRange* range, Moment end) {
    if (range == nullptr) return false;
    receiver_->on_range(*range, thread_, end, open_);
    open_.close(range, end.time);
    return true;
  }

  void close_due(Nanos until) {
    for (; !due_.empty() && due_.top().time <= until; due_.pop()) {
      const auto [time, range_end, launch] = due_.top();
      if (range_end == nullptr) {
        close(open_.launched(launch), {time});
      } else {
        close(open_.at(range_end->position), {time, range_end->end.value_or(Moment{}).marker});
      }
    }
  }

  /// Begins and ends what has no record at its place.
  void catch_up(Nanos until) {
    for (; !launches_.empty() && launches_.front().time.start <= until;
         launches_ = launches_.subspan(1)) {
      const auto& [time, decoded] = launches_.front();
      close_due(time.start);
      // It shares the position of the range before it, which a search finds first.
      const Position position = open_.all().empty() ? 0 : open_.all().back().position;
      open_.add(decoded, position, time.start, 0, next_id_, ++launch_count_,
                BegunRange::Way::kLaunch);
      due_.push({time.end, nullptr, launch_count_});
    }
    close_due(until);
  }

  std::int64_t process_;
  const Clock* clock_;
  LabelInterner* labels_;
  Receiver* receiver_;
  std::span<const RangeEnd> range_ends_;
  std::priority_queue<Due, std::vector<Due>, std::greater<>> due_;
  std::map<ThreadIndex, std::span<const ChosenLaunch>> launches_by_thread_;
  /// Those of this thread that have yet to begin.
  std::span<const ChosenLaunch> launches_;
  std::uint32_t launch_count_ = 0;

  std::int64_t next_sequence_ = kNone;
  bool is_resuming_ = false;
  Position origin_ = 0;
  Ticks ticks_ = 0;
  Nanos latest_ = 0;
  RangeId next_id_ = 0;
  RangeId far_id_ = 0;
  MarkerId marker_ = 0;
  std::array<DecodedLabel, kOperands> slots_;

  /// Empty between threads.
  std::optional<std::uint64_t> serial_;
  ThreadIndex thread_ = 0;
  OpenRanges open_;
  std::array<std::uint32_t, kOperands> depths_ = {};
};

}  // namespace stepwatch::recording

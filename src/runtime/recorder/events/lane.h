#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cassert>
#include <cstdint>
#include <string_view>

#include "runtime/recorder/events/chunk_writer.h"
#include "stepwatch/stepwatch.h"

namespace stepwatch::recorder {

using recording::RangeId;

/// The id that the next block of range ids begins with. Ids are never reused within a process.
RangeId range_ids_issued() noexcept;

/// A series of chunks that one thread at a time appends to. When the thread ends, the next new
/// one goes on in the same chunk, so short threads cost no more space than their events.
///
/// Only taking a new chunk locks, allocates or calls the system.
class Lane {
 public:
  /// A range that is open on this thread. These are repeated at the start of each chunk.
  struct OpenRange {
    Ticks start;
    /// 0 for a push.
    RangeId id;
    /// Null once a chunk has had no room to repeat the name.
    const char* name;
    std::uint32_t depth;
    std::uint16_t name_size;
    std::uint16_t domain;
    /// For a push whose end needs a marker too; else its driver is 0.
    stepwatch_stream stream;
  };

  /// Holds the lane against a signal handler, or a hook in the allocator, on the same thread.
  class BusyScope {
   public:
    explicit BusyScope(Lane& lane) noexcept : lane_(&lane) { lane.set_busy(true); }
    BusyScope(const BusyScope&) = delete;
    BusyScope& operator=(const BusyScope&) = delete;
    ~BusyScope() { lane_->set_busy(false); }

   private:
    Lane* lane_;
  };

  Lane(Storage& storage, std::uint32_t index);

  void begin_thread() noexcept;
  void end_thread() noexcept;

  recording::Header& header() const noexcept { return *header_; }
  std::uint32_t index() const noexcept { return index_; }
  std::int64_t thread_id() const noexcept { return thread_.id; }
  bool is_busy() const noexcept { return is_busy_.load(std::memory_order_relaxed); }
  bool is_current(DomainId domain, Generation generation) const noexcept {
    return stacks_[domain].generation == generation;
  }
  /// Gives up the domain's stack, and goes on under a new generation.
  void catch_up(DomainId domain, Generation generation) noexcept;

  /// Comes before each of the events below. False once the recording has failed.
  bool make_room() noexcept { return has_room() || take_chunk(); }
  bool has_room() const noexcept { return writer_.has_room(); }

  void mark(DomainId domain, std::string_view name) noexcept;
  /// The driver of `stream` is 0 if the range's end needs no marker.
  int push(DomainId domain, std::string_view name, stepwatch_stream stream) noexcept;
  /// The stream that was given to the push that is to be popped next.
  stepwatch_stream stream_on_top(DomainId domain) noexcept;
  int pop(DomainId domain) noexcept;
  RangeId start(DomainId domain, std::string_view name) noexcept;
  void end(RangeId id) noexcept;

  void launch(std::string_view name, Ticks start, Ticks end,
              std::string_view details = {}) noexcept {
    using recording::LaunchRecord;
    constexpr std::uint32_t kSlotMask = recording::kOperands - 1;
    const std::uint32_t slot = writer_.label(domains::kDefault, name).slot;
    const std::uint32_t details_slot =
        details.empty() ? slot : writer_.label(recording::kDetailsDomain, details, slot).slot;
    put(LaunchRecord{start, std::min(end - start, LaunchRecord::kLongest) & LaunchRecord::kLongest,
                     slot & kSlotMask, details_slot & kSlotMask});
  }

  /// Fills in the record's slots. `group` is a group's label, or empty.
  void issue(recording::IssueRecord record, std::string_view kind,
             std::string_view group) noexcept {
    constexpr std::uint32_t kSlotMask = recording::kOperands - 1;
    const std::uint32_t slot = writer_.label(domains::kCollectives, kind).slot;
    record.kind_slot = slot & kSlotMask;
    record.group_slot =
        (group.empty() ? slot : writer_.label(recording::kGroupDomain, group, slot).slot) &
        kSlotMask;
    put(record);
  }

  // The same for ranges in the usual case, on the cycle counter and without calling anything. In
  // any other case they return false and have done nothing.

  template <bool Quick>
  [[gnu::always_inline]] bool try_push(DomainId domain, std::string_view name,
                                       int& depth) noexcept {
    const ChunkWriter::Label label = writer_.find_label<Quick>(domain, name);
    if (label.text == nullptr || open_count_ >= kMostOpen) return false;
    depth = put_push(domain, label, name.size(), read_cycle_counter());
    return true;
  }

  [[gnu::always_inline]] bool try_pop(DomainId domain, int& depth) noexcept {
    if (open_count_ == 0) return false;
    const OpenRange& top = open_[open_count_ - 1];
    if (!is_on_top(top, domain) || top.stream.driver != 0) return false;
    --open_count_;
    depth = put_pop(domain, read_cycle_counter());
    return true;
  }

  template <bool Quick>
  [[gnu::always_inline]] bool try_start(DomainId domain, std::string_view name,
                                        RangeId& id) noexcept {
    const ChunkWriter::Label label = writer_.find_label<Quick>(domain, name);
    if (label.text == nullptr || open_count_ >= kMostOpen || !is_next_id_free()) return false;
    id = put_start(domain, label, name.size(), read_cycle_counter());
    return true;
  }

  [[gnu::always_inline]] bool try_end(RangeId id) noexcept {
    if (open_count_ == 0 || open_[open_count_ - 1].id != id || !is_near(id)) return false;
    --open_count_;
    put_end(id, read_cycle_counter());
    return true;
  }

  std::uint16_t slot_of(DomainId domain, std::string_view name) noexcept {
    return static_cast<std::uint16_t>(writer_.label(domain, name).slot);
  }

  template <class Record>
  void put(const Record& record) noexcept {
    writer_.put(record);
    writer_.commit();
  }

  /// `text` is at most as long as a name.
  void note(const recording::NoteRecord& record, std::string_view text) noexcept {
    writer_.put(record, {text});
    writer_.commit();
  }

 private:
  static constexpr std::size_t kMostOpen = 256;
  static constexpr Generation kNoGenerationYet = UINT32_MAX;

  struct Stack {
    Generation generation = kNoGenerationYet;
    std::uint32_t depth = 0;
  };

  void set_busy(bool is_busy) noexcept {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    is_busy_.store(is_busy, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  std::uint32_t& open_id_slot(RangeId id) const noexcept {
    return header_->open_ids[id % recording::kOpenIdSlots];
  }
  bool is_open(RangeId id) const noexcept {
    return observe(open_id_slot(id)) == static_cast<std::uint32_t>(id);
  }

  bool is_next_id_free() const noexcept {
    return next_id_ != ids_end_ && observe(open_id_slot(next_id_)) == 0;
  }
  /// Whether a short record can name it.
  bool is_near(RangeId id) const noexcept { return next_id_ - id - 1 < recording::kOperands - 1; }
  bool is_on_top(const OpenRange& open, DomainId domain) const noexcept {
    return open.id == 0 && open.domain == domain && open.depth + 1 == stacks_[domain].depth;
  }

  [[gnu::always_inline]] void put_begin(recording::Kind kind, const OpenRange& range,
                                        std::uint32_t slot) noexcept {
    if (open_count_ < kMostOpen) open_[open_count_++] = range;
    writer_.put(kind, slot, range.start);
    writer_.commit();
  }

  [[gnu::always_inline]] int put_push(DomainId domain, ChunkWriter::Label label,
                                      std::size_t name_size, Ticks time,
                                      stepwatch_stream stream = {}) noexcept {
    const std::uint32_t depth = stacks_[domain].depth++;
    put_begin(recording::Kind::kPush,
              {time, 0, label.text, depth, static_cast<std::uint16_t>(name_size),
               static_cast<std::uint16_t>(domain), stream},
              label.slot);
    return static_cast<int>(depth & INT32_MAX);
  }

  [[gnu::always_inline]] int put_pop(DomainId domain, Ticks time) noexcept {
    assert(stacks_[domain].depth > 0);
    writer_.put(recording::Kind::kPop, domain, time);
    writer_.commit();
    return static_cast<int>(--stacks_[domain].depth & INT32_MAX);
  }

  [[gnu::always_inline]] RangeId put_start(DomainId domain, ChunkWriter::Label label,
                                           std::size_t name_size, Ticks time) noexcept {
    const RangeId id = next_id_++;
    publish(open_id_slot(id), static_cast<std::uint32_t>(id));
    put_begin(recording::Kind::kStart,
              {time, id, label.text, 0, static_cast<std::uint16_t>(name_size),
               static_cast<std::uint16_t>(domain)},
              label.slot);
    return id;
  }

  [[gnu::always_inline]] void put_end(RangeId id, Ticks time) noexcept {
    const auto back = is_near(id) ? static_cast<std::uint32_t>(next_id_ - id) : 0;
    writer_.put(recording::Kind::kEnd, back, time);
    writer_.commit();
    if (is_open(id)) publish(open_id_slot(id), 0);
  }

  /// The latest open range that matches, or null.
  template <class Matches>
  OpenRange* find_open(Matches matches) noexcept;
  /// Does nothing for null.
  void forget(OpenRange* range) noexcept;
  template <class Matches>
  void forget_all(Matches matches) noexcept;
  /// Those that another thread has ended.
  void forget_ended() noexcept;
  /// Makes room among the open ranges. If starts have been leaked, the outermost and the latest
  /// are those that tell where the thread is.
  void thin_out() noexcept;
  void find_free_id() noexcept;
  [[gnu::noinline]] bool take_chunk() noexcept;
  void set_names_aside() noexcept;
  void repeat_what_is_open() noexcept;

  std::atomic<bool> is_busy_ = false;
  std::size_t open_count_ = 0;
  RangeId next_id_ = 0;
  RangeId ids_end_ = 0;
  recording::Header* header_;
  ChunkWriter writer_;
  std::array<Stack, recording::kOperands> stacks_;
  std::array<OpenRange, kMostOpen> open_ = {};

  Storage* storage_;
  MappedBlock block_;
  std::uint32_t index_;
  std::uint32_t sequence_ = 0;
  recording::ThreadRecord thread_ = {};
  /// Holds the names of open ranges between two chunks.
  std::array<char, std::size_t{16} << 10> aside_ = {};
};

}  // namespace stepwatch::recorder

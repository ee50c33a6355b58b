#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "record/chunk_writer.h"
#include "stepwatch/stepwatch.h"

namespace stepwatch::record {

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
  struct Open {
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
  class Turn {
   public:
    explicit Turn(Lane& lane) noexcept : lane_(&lane) { lane.set_busy(true); }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { lane_->set_busy(false); }

   private:
    Lane* lane_;
  };

  Lane(Storage& storage, std::uint32_t index);

  void begin_thread() noexcept;
  void end_thread() noexcept;

  recording::Header& header() const noexcept { return *header_; }
  std::int64_t thread_id() const noexcept { return thread_.id; }
  bool is_busy() const noexcept { return is_busy_.load(std::memory_order_relaxed); }
  bool is_current(DomainId domain, Stamp stamp) const noexcept {
    return stacks_[domain].stamp == stamp;
  }
  /// Gives up the domain's stack, and goes on under a new stamp.
  void catch_up(DomainId domain, Stamp stamp) noexcept;

  /// Comes before each of the events below. False once the recording has failed.
  bool make_room() noexcept { return writer_.has_room() || take_chunk(); }

  void mark(DomainId domain, std::string_view name) noexcept {
    writer_.put_now(recording::Kind::kMark, writer_.label(domain, name).slot);
    writer_.commit();
  }

  int push(DomainId domain, std::string_view name, stepwatch_stream stream) noexcept {
    const std::uint32_t depth = stacks_[domain].depth++;
    begin(recording::Kind::kPush, domain, name, 0, depth, stream);
    return static_cast<int>(depth & INT32_MAX);
  }

  /// Calls `before(stream)` first if the push had one.
  template <class Before>
  int pop(DomainId domain, Before before) noexcept {
    if (stacks_[domain].depth == 0) return -1;
    const std::uint32_t depth = --stacks_[domain].depth;
    forget([&](const Open& open) {
      if (open.id != 0 || open.domain != domain || open.depth != depth) return false;
      if (open.stream.driver != 0) before(open.stream);
      return true;
    });
    writer_.put_now(recording::Kind::kPop, domain);
    writer_.commit();
    return static_cast<int>(depth & INT32_MAX);
  }

  RangeId start(DomainId domain, std::string_view name) noexcept {
    if (next_id_ == ids_end_ || observe(open_id_slot(next_id_)) != 0) [[unlikely]] {
      find_free_id();
    }
    const RangeId id = next_id_++;
    publish(open_id_slot(id), static_cast<std::uint32_t>(id));
    begin(recording::Kind::kStart, domain, name, id, 0, {});
    return id;
  }

  void end(RangeId id) noexcept {
    RangeId back = next_id_ - id;
    if (back - 1 >= recording::kOperands - 1) [[unlikely]] {
      writer_.put(recording::FarEndRecord{id});
      back = 0;
    }
    writer_.put_now(recording::Kind::kEnd, static_cast<std::uint32_t>(back));
    writer_.commit();
    if (is_open(id)) publish(open_id_slot(id), 0);
    forget([id](const Open& open) { return open.id == id; });
  }

  std::uint16_t slot_of(DomainId domain, std::string_view name) noexcept {
    return static_cast<std::uint16_t>(writer_.label(domain, name).slot);
  }

  template <class Record>
  void put(const Record& record) noexcept {
    writer_.put(record);
    writer_.commit();
  }

 private:
  static constexpr std::size_t kMostOpen = 256;
  static constexpr Stamp kNoStampYet = UINT32_MAX;

  struct Stack {
    Stamp stamp = kNoStampYet;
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

  void begin(recording::Kind kind, DomainId domain, std::string_view name, RangeId id,
             std::uint32_t depth, stepwatch_stream stream) noexcept {
    const ChunkWriter::Label label = writer_.label(domain, name);
    const Ticks start = writer_.put_now(kind, label.slot);
    writer_.commit();
    if (open_count_ == kMostOpen) [[unlikely]] {
      forget_ended();
      if (open_count_ == kMostOpen) return;
    }
    open_[open_count_++] = {start,
                            id,
                            label.text,
                            depth,
                            static_cast<std::uint16_t>(name.size()),
                            static_cast<std::uint16_t>(domain),
                            stream};
  }

  /// Removes the latest open range that matches.
  template <class Matches>
  void forget(Matches matches) noexcept {
    for (std::size_t i = open_count_; i-- > 0;) {
      if (!matches(open_[i])) continue;
      if (i != --open_count_) [[unlikely]] {
        std::memmove(&open_[i], &open_[i + 1], (open_count_ - i) * sizeof(Open));
      }
      return;
    }
  }

  template <class Matches>
  void forget_all(Matches matches) noexcept;
  /// Those that another thread has ended.
  void forget_ended() noexcept;
  void find_free_id() noexcept;
  bool take_chunk() noexcept;
  void set_names_aside() noexcept;
  void repeat_what_is_open() noexcept;

  std::atomic<bool> is_busy_ = false;
  std::size_t open_count_ = 0;
  RangeId next_id_ = 0;
  RangeId ids_end_ = 0;
  recording::Header* header_;
  ChunkWriter writer_;
  std::array<Stack, recording::kOperands> stacks_;
  std::array<Open, kMostOpen> open_ = {};

  Storage* storage_;
  Window window_;
  std::uint32_t index_;
  std::uint32_t sequence_ = 0;
  recording::ThreadRecord thread_ = {};
  /// Holds the names of open ranges between two chunks.
  std::array<char, std::size_t{16} << 10> aside_ = {};
};

}  // namespace stepwatch::record

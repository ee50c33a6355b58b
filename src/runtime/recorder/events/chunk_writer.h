#pragma once

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string_view>

#include "runtime/recorder/events/clock.h"
#include "runtime/recorder/events/domains.h"
#include "runtime/recorder/events/label_cache.h"
#include "runtime/recorder/storage/storage.h"

namespace stepwatch::recorder {

/// Encodes records into one chunk. Nothing here checks for room: ask `has_room` once per event.
class ChunkWriter {
 public:
  /// The most that one event writes: a launch, with two labels.
  static constexpr std::size_t kEventWords = 544;

  struct Label {
    std::uint32_t slot;
    /// The name's copy in the chunk.
    const char* text;
  };

  /// `chunk` is empty, or null to write no more.
  void begin(recording::Chunk* chunk, std::uint32_t lane, std::uint32_t sequence) noexcept;

  bool has_room() const noexcept { return used_ < limit_; }

  /// Makes all that has been written visible to readers, and safe from SIGKILL.
  [[gnu::always_inline]] void commit() noexcept {
    assert(used_ <= recording::kChunkWords);
    publish(chunk_->header.used, static_cast<std::uint32_t>(used_));
  }

  /// Its text is null if the chunk has yet to define it.
  template <bool Quick = false>
  [[gnu::always_inline]] Label find_label(DomainId domain, std::string_view name) noexcept {
    const auto [slot, is_known] = labels_.find<Quick>(domain, name);
    return {slot, is_known ? labels_[slot].text : nullptr};
  }
  /// Defines it if need be, in another slot than `taken`.
  Label label(DomainId domain, std::string_view name,
              std::uint32_t taken = recording::kOperands) noexcept {
    const Label found = find_label(domain, name);
    if (found.text != nullptr) return found;
    return define(found.slot != taken ? found.slot : taken ^ 1, domain, name);
  }

  /// Writes a short record, and returns its time. That never runs backwards, although the
  /// counters of two cores can differ by a little.
  [[gnu::always_inline]] Ticks put(recording::Kind kind, std::uint32_t operand,
                                   Ticks time) noexcept {
    assert(operand < recording::kOperands);
    Ticks delta = time - last_;
    if (delta >= recording::kDeltas) [[unlikely]] {
      time = std::max(time, last_);
      delta = (time - last_) % recording::kDeltas;
      if (const Ticks gap = (time - last_) / recording::kDeltas; gap > recording::kLongestGap) {
        put(recording::TimeRecord{time - delta});
      } else {
        chunk_->words[used_++] = recording::make_gap(static_cast<std::uint32_t>(gap));
      }
    }
    chunk_->words[used_++] = recording::make_word(kind, operand, static_cast<std::uint32_t>(delta));
    return last_ = time;
  }

  /// Writes a long record, and returns where the last of `texts` has gone.
  template <class Record>
  [[gnu::always_inline]] const char* put(
      const Record& record, std::initializer_list<std::string_view> texts = {}) noexcept {
    static_assert(std::has_unique_object_representations_v<Record>, "padding would leak memory");
    char* const body = reinterpret_cast<char*>(&chunk_->words[used_ + 1]);
    std::memcpy(body, &record, sizeof record);
    char* text = body + sizeof record;
    char* end = text;
    for (const std::string_view part : texts) {
      text = end;
      end += part.copy(end, part.size());
    }
    const auto words = static_cast<std::uint32_t>((end - body + 3) / 4);
    chunk_->words[used_] = recording::make_word(recording::Kind::kLong,
                                                static_cast<std::uint32_t>(Record::kType), words);
    used_ += 1 + words;
    return text;
  }

 private:
  [[gnu::noinline]] Label define(std::uint32_t slot, DomainId domain,
                                 std::string_view name) noexcept;

  std::size_t used_ = 0;
  std::size_t limit_ = 0;
  recording::Chunk* chunk_ = nullptr;
  Ticks last_ = 0;
  LabelCache labels_;
};

}  // namespace stepwatch::recorder

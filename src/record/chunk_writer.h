#pragma once

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string_view>

#include "record/clock.h"
#include "record/domains.h"
#include "record/label_cache.h"
#include "record/storage.h"

namespace stepwatch::record {

/// Encodes records into one chunk. Nothing here checks for room: ask `has_room` once per event.
class ChunkWriter {
 public:
  /// The most that one event writes, with its label.
  static constexpr std::size_t kEventWords = 384;

  struct Label {
    std::uint32_t slot;
    /// The name's copy in the chunk.
    const char* text;
  };

  /// `chunk` is empty, or null to write no more.
  void begin(recording::Chunk* chunk, std::uint32_t lane, std::uint32_t sequence) noexcept;

  bool has_room() const noexcept { return cursor_ < limit_; }

  /// Makes all that has been written visible to readers, and safe from SIGKILL.
  void commit() noexcept {
    publish(chunk_->header.used, static_cast<std::uint32_t>(cursor_ - chunk_->words.data()));
  }

  Label label(DomainId domain, std::string_view name) noexcept {
    const auto [slot, is_known] = labels_.find(LabelCache::key_of(domain, name), name);
    if (!is_known) [[unlikely]] {
      define_label(slot, domain, name);
    }
    return {slot, labels_[slot].text};
  }

  /// Writes a short record at this moment, and returns the moment.
  Ticks put_now(recording::Kind kind, std::uint32_t operand) noexcept {
    Ticks delta = now() - last_;
    if (delta >= recording::kDeltas) [[unlikely]] {
      delta = bridge(delta);
    }
    *cursor_++ = recording::make_word(kind, operand, static_cast<std::uint32_t>(delta));
    return last_ += delta;
  }

  /// Writes a long record, and returns where the last of `texts` has gone.
  template <class Record>
  const char* put(const Record& record,
                  std::initializer_list<std::string_view> texts = {}) noexcept {
    static_assert(std::has_unique_object_representations_v<Record>, "padding would leak memory");
    char* const body = reinterpret_cast<char*>(cursor_ + 1);
    std::memcpy(body, &record, sizeof record);
    char* text = body + sizeof record;
    char* end = text;
    for (const std::string_view part : texts) {
      text = end;
      end += part.copy(end, part.size());
    }
    const auto words = static_cast<std::uint32_t>((end - body + 3) / 4);
    *cursor_ = recording::make_word(recording::Kind::kLong,
                                    static_cast<std::uint32_t>(Record::kType), words);
    cursor_ += 1 + words;
    return text;
  }

 private:
  void define_label(std::uint32_t slot, DomainId domain, std::string_view name) noexcept;
  /// Writes the part of `delta` that a short record cannot hold, and returns the rest.
  Ticks bridge(Ticks delta) noexcept;

  recording::Word* cursor_ = nullptr;
  recording::Word* limit_ = nullptr;
  recording::Chunk* chunk_ = nullptr;
  Ticks last_ = 0;
  LabelCache labels_;
};

}  // namespace stepwatch::record

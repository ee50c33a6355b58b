#include "record/chunk_writer.h"

#include <algorithm>

namespace stepwatch::record {

void ChunkWriter::begin(recording::Chunk* chunk, std::uint32_t lane,
                        std::uint32_t sequence) noexcept {
  chunk_ = chunk;
  cursor_ = limit_ = nullptr;
  labels_.clear();
  if (chunk == nullptr) return;
  cursor_ = chunk->words.data();
  limit_ = cursor_ + (recording::kChunkWords - kEventWords);
  last_ = std::max(last_, now());
  chunk->header = {.lane = lane, .sequence = sequence, .base = last_};
}

void ChunkWriter::define_label(std::uint32_t slot, DomainId domain,
                               std::string_view name) noexcept {
  const std::string_view domain_name = domain == domains::kDefault ? "" : domains::name_of(domain);
  const recording::LabelRecord record{
      static_cast<std::uint16_t>(slot), static_cast<std::uint16_t>(domain),
      static_cast<std::uint16_t>(domain_name.size()), static_cast<std::uint16_t>(name.size())};
  labels_[slot] = {LabelCache::key_of(domain, name), put(record, {domain_name, name})};
}

Ticks ChunkWriter::bridge(Ticks delta) noexcept {
  // The counters of two cores can differ by a little. A thread's time never runs backwards.
  if (static_cast<std::int64_t>(delta) < 0) return 0;
  const Ticks units = delta >> recording::kDeltaBits;
  last_ += units << recording::kDeltaBits;
  if (units <= recording::kLongestGap) {
    *cursor_++ = recording::make_gap(static_cast<std::uint32_t>(units));
  } else {
    put(recording::TimeRecord{last_});
  }
  return delta % recording::kDeltas;
}

}  // namespace stepwatch::record

#include "runtime/recorder/events/chunk_writer.h"

#include <algorithm>

namespace stepwatch::recorder {

void ChunkWriter::begin(recording::Chunk* chunk, std::uint32_t lane,
                        std::uint32_t sequence) noexcept {
  chunk_ = chunk;
  used_ = limit_ = 0;
  labels_.clear();
  if (chunk == nullptr) return;
  limit_ = recording::kChunkWords - kEventWords;
  last_ = std::max(last_, now());
  chunk->header = {.lane = lane, .sequence = sequence, .base = last_};
}

ChunkWriter::Label ChunkWriter::define(std::uint32_t slot, DomainId domain,
                                       std::string_view name) noexcept {
  const std::string_view domain_name = domain == domains::kDefault ? "" : domains::name_of(domain);
  const recording::LabelRecord record{
      static_cast<std::uint16_t>(slot), static_cast<std::uint16_t>(domain),
      static_cast<std::uint16_t>(domain_name.size()), static_cast<std::uint16_t>(name.size())};
  labels_[slot] = {LabelCache::key_of(domain, name), put(record, {domain_name, name})};
  return {slot, labels_[slot].text};
}

}  // namespace stepwatch::recorder

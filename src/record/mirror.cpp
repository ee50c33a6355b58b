#include "record/mirror.h"

#include <unistd.h>

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "record/placement.h"

namespace stepwatch::record {
namespace {

using recording::ChunkHeader;

template <class T>
void read_into(T& object, const OwnFile& file, std::uint64_t offset) {
  file.read_at(offset, std::as_writable_bytes(std::span(&object, 1)));
}

bool is_same_chunk(const ChunkHeader& a, const ChunkHeader& b) {
  return a.magic == recording::kChunkMagic && b.magic == a.magic && a.lane == b.lane &&
         a.sequence == b.sequence;
}

}  // namespace

ChunkHeader Mirror::copy_chunk(std::uint32_t index, Ticks begun_by) {
  const OwnFile& file = original_->file();
  const std::uint64_t offset = recording::offset_of_chunk(index);
  const ChunkHeader old = copied_[index];
  ChunkHeader header = {};
  read_into(header, file, offset);
  const std::uint32_t from = is_same_chunk(header, old) ? old.used : 0;
  if (header.magic == 0 || header.base > begun_by || header.used <= from) return old;

  std::vector<recording::Word> words(header.used - from);
  const std::uint64_t words_offset = offset + sizeof header + from * sizeof(recording::Word);
  file.read_at(words_offset, std::as_writable_bytes(std::span(words)));
  ChunkHeader afterwards = {};
  read_into(afterwards, file, offset);
  if (!is_same_chunk(header, afterwards)) return old;

  // In this order, the copy is sound wherever the process is killed.
  if (from == 0) copy_.write_at(offset, bytes_of(ChunkHeader{}));
  copy_.write_at(words_offset, std::as_bytes(std::span(words)));
  copy_.write_at(offset, bytes_of(header));
  return header;
}

void Mirror::update() {
  // The header is read first and written last, so that it promises no more than has been copied.
  const auto header = std::make_unique<recording::Header>();
  read_into(*header, original_->file(), 0);
  if (!copy_.is_open()) {
    auto empty = std::make_unique<recording::Header>(*header);
    empty->progress.chunks = empty->progress.lanes = 0;
    copy_ = create_recording(path_, *empty);
  }
  const Ticks began = now();
  const std::set<std::uint32_t> changed = original_->take_changed();
  recording::Progress& progress = original_->header().progress;
  if (const std::uint32_t chunks = observe(progress.chunks); chunks > chunks_) {
    chunks_ = chunks;
    const auto size = static_cast<off_t>(recording::offset_of_chunk(chunks));
    if (::ftruncate(copy_.descriptor(), size) != 0) throw_errno("cannot write");
  }
  copy_.write_at(offsetof(recording::Header, progress.dropped_until),
                 bytes_of(observe(progress.dropped_until)));

  std::map<std::uint32_t, ChunkHeader> copied;
  for (const std::uint32_t index : changed) {
    // Any other is still being reserved, and so will be among the changed again.
    if (index < chunks_) copied[index] = copy_chunk(index, began);
  }
  copied_ = std::move(copied);
  header->progress.dropped_until = observe(progress.dropped_until);
  copy_.write_at(0, bytes_of(*header));
  // Other hosts see nothing until it has left this one's cache.
  if (::fdatasync(copy_.descriptor()) != 0 && errno != EINVAL) throw_errno("cannot write");
}

}  // namespace stepwatch::record

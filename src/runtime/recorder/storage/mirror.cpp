#include "runtime/recorder/storage/mirror.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "runtime/recorder/storage/placement.h"

namespace stepwatch::recorder {
namespace {

using recording::ChunkHeader;

template <class T>
void read_into(T& object, const PrivateFile& file, std::uint64_t offset) {
  file.read_at(offset, std::as_writable_bytes(std::span(&object, 1)));
}

bool is_same_chunk(const ChunkHeader& a, const ChunkHeader& b) {
  return a.magic == recording::kChunkMagic && b.magic == a.magic && a.lane == b.lane &&
         a.sequence == b.sequence;
}

}  // namespace

ChunkHeader Mirror::copy_chunk(std::uint32_t index, Ticks begun_by) {
  const PrivateFile& file = *original_;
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

// The header is read first and written last, so that it promises no more than has been copied.
std::unique_ptr<recording::Header> Mirror::begin_round() {
  auto header = std::make_unique<recording::Header>();
  read_into(*header, *original_, 0);
  if (!copy_.is_open()) {
    auto empty = std::make_unique<recording::Header>(*header);
    empty->progress.chunks = empty->progress.lanes = 0;
    copy_ = create_recording(path_, *empty);
  }
  if (copy_.size() < recording::offset_of_chunk(chunks_)) throw Truncated();
  return header;
}

void Mirror::make_room(std::uint32_t chunks, Ticks dropped_until) {
  if (chunks > chunks_) {
    chunks_ = chunks;
    const auto size = static_cast<off_t>(recording::offset_of_chunk(chunks));
    if (::ftruncate(copy_.descriptor(), size) != 0) throw_errno("cannot write");
  }
  copy_.write_at(offsetof(recording::Header, progress.dropped_until), bytes_of(dropped_until));
}

void Mirror::end_round(const recording::Header& header) {
  copy_.write_at(0, bytes_of(header));
  // Other hosts see nothing until it has left this one's cache.
  if (::fdatasync(copy_.descriptor()) != 0 && errno != EINVAL) throw_errno("cannot write");
}

void Mirror::update(Storage& storage) {
  const auto header = begin_round();
  const Ticks began = now();
  const std::set<std::uint32_t> changed = storage.take_changed();
  recording::Progress& progress = storage.header().progress;
  make_room(observe(progress.chunks), observe(progress.dropped_until));

  std::map<std::uint32_t, ChunkHeader> copied;
  for (const std::uint32_t index : changed) {
    // Any other is still being reserved, and so will be among the changed again.
    if (index < chunks_) copied[index] = copy_chunk(index, began);
  }
  copied_ = std::move(copied);
  header->progress.dropped_until = observe(progress.dropped_until);
  end_round(*header);
}

void Mirror::finish() {
  if (::access(path_.c_str(), F_OK) == 0) copy_ = PrivateFile(path_, O_RDWR | O_NOFOLLOW);
  const auto header = begin_round();
  make_room(header->progress.chunks, header->progress.dropped_until);
  for (std::uint32_t index = 0; index < chunks_; ++index) {
    read_into(copied_[index], copy_, recording::offset_of_chunk(index));
    copy_chunk(index, UINT64_MAX);
  }
  end_round(*header);
}

}  // namespace stepwatch::recorder

#include "runtime/recorder/storage/storage.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <cerrno>
#include <utility>

namespace stepwatch::recorder {
namespace {

using recording::kBlockBytes;

constexpr std::uint32_t kNoChunk = UINT32_MAX;
constexpr std::size_t kAnchorsPerSparseOne = 1800;

/// Writing zeros reserves the space on every file system, and reports a full disk as an error
/// where a fault would raise SIGBUS. It also clears an old chunk without reading it back.
void reserve(const PrivateFile& file, std::uint64_t offset) {
  static std::array<std::byte, kBlockBytes> zeros = {};
  file.write_at(offset, zeros);
}

}  // namespace

MappedBlock::~MappedBlock() {
  protection_.release();
  if (address_ != nullptr) ::munmap(address_, kBlockBytes);
}

void* MappedBlock::map(const PrivateFile& file, std::uint64_t offset) {
  const int descriptor = file.descriptor();
  void* old = std::exchange(address_, nullptr);
  void* address =
      ::mmap(old, kBlockBytes, PROT_READ | PROT_WRITE,
             MAP_SHARED | (old != nullptr ? MAP_FIXED : 0), descriptor, static_cast<off_t>(offset));
  if (address == MAP_FAILED) {
    protection_.release();
    throw_errno("cannot map");
  }
  address_ = address;
  protection_.protect(address);
  if (!bus_errors::populate(address)) {
    throw std::system_error(EIO, std::generic_category(), "cannot map");
  }
  return address;
}

Storage::Storage(PrivateFile file, Hooks hooks)
    : file_(std::move(file)),
      header_(static_cast<recording::Header*>(header_block_.map(file_, 0))),
      hooks_(std::move(hooks)),
      held_(recording::kMostLanes, kNoChunk) {}

bool Storage::grow() {
  if (!hooks_.may_grow()) return false;
  ++allowed_chunks_;
  return true;
}

bool Storage::add_lane(std::uint32_t lane) {
  return lane < recording::kMostLanes && (lane < allowed_chunks_ || grow());
}

std::uint32_t Storage::choose_chunk(std::uint32_t lane) {
  std::unique_lock lock(mutex_);
  for (bool may_grow = true; may_grow && chunks_ == allowed_chunks_;) {
    lock.unlock();
    may_grow = grow();
    lock.lock();
  }
  if (held_[lane] != kNoChunk) full_.push_back({held_[lane], now()});
  if (chunks_ < allowed_chunks_) {
    held_[lane] = chunks_++;
  } else {
    // add_lane admits no more lanes than there may be chunks.
    assert(!full_.empty());
    held_[lane] = full_.front().chunk;
    publish(header_->progress.dropped_until, full_.front().since);
    full_.pop_front();
  }
  if (header_->identity.is_mirror != 0) changed_.insert(held_[lane]);
  return held_[lane];
}

std::set<std::uint32_t> Storage::take_changed() {
  const ScopedSignalBlock signal_block;
  const std::scoped_lock lock(mutex_);
  std::set<std::uint32_t> still_held(held_.begin(), held_.end());
  still_held.erase(kNoChunk);
  return std::exchange(changed_, std::move(still_held));
}

recording::Chunk* Storage::exchange(std::uint32_t lane, MappedBlock& block) noexcept {
  if (has_failed_) return nullptr;
  try {
    const std::uint64_t least_size = recording::offset_of_chunk(observe(header_->progress.chunks));
    if (is_lost_ || file_.size() < least_size) throw Truncated();
    const std::uint64_t offset = recording::offset_of_chunk(choose_chunk(lane));
    reserve(file_, offset);
    return static_cast<recording::Chunk*>(block.map(file_, offset));
  } catch (const std::system_error& error) {
    fail(error);
  } catch (const std::bad_alloc&) {
    fail(std::system_error(ENOMEM, std::generic_category()));
  }
  return nullptr;
}

void Storage::announce(std::uint32_t lane, recording::Chunk& chunk) noexcept {
  publish(chunk.header.magic, recording::kChunkMagic);
  const std::scoped_lock lock(mutex_);
  recording::Progress& progress = header_->progress;
  publish(progress.chunks, std::max(progress.chunks, held_[lane] + 1));
  publish(header_->lane_chunks[lane], held_[lane] + 1);
  publish(progress.lanes, std::max(progress.lanes, lane + 1));
}

void Storage::add_anchor() noexcept {
  const recording::Anchor anchor = take_anchor();
  const std::scoped_lock lock(mutex_);
  const std::size_t count = anchors_++;
  header_->recent_anchors[count % recording::kAnchorsPerRing] = anchor;
  if (count % kAnchorsPerSparseOne == 0) {
    header_->sparse_anchors[count / kAnchorsPerSparseOne % recording::kAnchorsPerRing] = anchor;
  }
}

void Storage::check_blocks() noexcept {
  if (is_lost_) fail(Truncated());
}

void Storage::fail(const std::system_error& error) noexcept {
  if (!has_failed_.exchange(true)) hooks_.on_failure(error);
}

}  // namespace stepwatch::recorder

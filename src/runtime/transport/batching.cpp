#include "runtime/transport/batching.h"

#include <fmt/format.h>

#include <algorithm>

namespace stepwatch::transport {
namespace {

void check_bounds(std::string_view whose, std::size_t whole, std::size_t offset, std::size_t size) {
  if (offset <= whole && size <= whole - offset) return;
  throw Error(
      Failure::kInvalid,
      fmt::format("{} bytes at offset {} are out of the bounds of the {} region of {} bytes", size,
                  offset, whose, whole));
}

}  // namespace

void Batching::add(const Piece& piece, const Registry::Use& local) {
  const bool is_write = empty_.claim.is_write;
  const Descriptor remote = Descriptor::decode(piece.remote);
  const std::size_t source_size = is_write ? local->bytes.size() : remote.size;
  const std::size_t source_offset = is_write ? piece.local_offset : piece.remote_offset;
  const std::size_t size = piece.size.value_or(source_size - std::min(source_offset, source_size));
  check_bounds("local", local->bytes.size(), piece.local_offset, size);
  check_bounds("peer's", remote.size, piece.remote_offset, size);
  if (!is_write && !local->is_writable) throw Error(Failure::kInvalid, "the region is read-only");
  if (is_write && !remote.is_writable)
    throw Error(Failure::kInvalid, "the peer's region is read-only");

  PeerBatches& of_peer = by_peer_[remote.secret];
  if (of_peer.batches.empty()) of_peer.peer = remote.owner;
  // Even a piece without bytes is claimed, so that a stale descriptor is always an error.
  std::size_t done = 0;
  do {
    if (of_peer.room == 0 || of_peer.batches.back().local.size() == kBatchPieces) {
      of_peer.batches.push_back(empty_);
      of_peer.room = kBatchBytes;
    }
    const std::size_t part = std::min(size - done, of_peer.room);
    Batch& batch = of_peer.batches.back();
    batch.local.push_back({local, piece.local_offset + done, part});
    batch.claim.extents.push_back({remote.region, piece.remote_offset + done, part});
    of_peer.room -= part;
    done += part;
  } while (done < size);
}

}  // namespace stepwatch::transport

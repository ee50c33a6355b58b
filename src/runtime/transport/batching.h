#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <vector>

#include "runtime/transport/protocol/descriptor.h"
#include "runtime/transport/transfer_state.h"

namespace stepwatch::transport {

/// Checks the pieces of one transfer, and cuts or gathers them into batches for each peer.
class Batching {
 public:
  struct PeerBatches {
    Peer peer;
    std::vector<Batch> batches;
    std::size_t room = 0;
  };

  Batching(const std::shared_ptr<TransferState>& transfer, bool is_write, Verify verify)
      : empty_{
            transfer->make_completion_token(), transfer, {}, {is_write, verify == Verify::kYes}} {}

  /// `local` is the piece's region. Throws if the piece is wrong.
  void add(const Piece& piece, const Registry::Use& local);

  /// By the peer's secret.
  std::map<Secret, PeerBatches>& by_peer() { return by_peer_; }

 private:
  Batch empty_;
  std::map<Secret, PeerBatches> by_peer_;
};

}  // namespace stepwatch::transport

#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/transport/connections/channel.h"
#include "runtime/transport/memory/staging_thread.h"
#include "runtime/transport/transfer_state.h"

namespace stepwatch::transport {

/// Runs this worker's transfers with one peer.
///
/// UCX cannot cancel what it has begun. So each link has a port of its own: once that is destroyed,
/// nothing is left that could touch the memory, whatever the peer still sends.
class Link {
 public:
  /// `secret` is the peer's. Throws if the peer cannot be reached.
  Link(Fabric& fabric, StagingThread& staging_thread, const Peer& self, const Peer& peer,
       const Secret& secret);

  const Peer& peer() const { return channel_.peer(); }
  Port& port() { return *port_; }

  void add(Batch batch) { queue_.push_back(std::move(batch)); }

  /// True if anything happened. Throws if the peer is lost, or refuses the secret.
  bool progress(Clock::time_point now);
  bool is_idle(Clock::time_point now) const;

  /// Fails the transfers that use `memory`, or all.
  void fail(const Error& error, const Memory* memory = nullptr);
  /// Drops the waiting batches of failed transfers. True if some of theirs are under way too.
  bool drop_failed();
  /// Says goodbye, and returns what is unfinished and has not failed, for another link to do.
  std::vector<Batch> close();

 private:
  enum class Stage : std::uint8_t {
    kNew,
    kPacking,
    kClaimed,
    kMoving,
    kUnpacking,
    kReleased,
    kOver
  };

  struct InFlightBatch {
    Batch batch;
    std::shared_ptr<BatchBuffer> buffer;
    Stage stage = Stage::kNew;
    /// The count of the endpoint's operations at which its data has moved.
    std::uint64_t moved_at = 0;
  };

  void launch(Batch batch);
  void receive(const Message& message);
  void move(InFlightBatch& active, const Grant& grant);
  Stage advance(std::uint64_t number, InFlightBatch& active, std::uint64_t completed);
  [[noreturn]] void lose(const std::string& cause) const;

  StagingThread& staging_thread_;
  // These are declared before the port, and so hold their memory until it is gone.
  std::deque<Batch> queue_;
  std::map<std::uint64_t, InFlightBatch> in_flight_;
  std::uint64_t last_number_ = 0;
  bool is_welcome_ = false;
  std::unique_ptr<Port> port_;
  Channel channel_;
};

}  // namespace stepwatch::transport

#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/transport/fabric/fabric.h"
#include "runtime/transport/memory/batch_buffer.h"
#include "runtime/transport/protocol/protocol.h"
#include "stepwatch/transport.hpp"

namespace stepwatch::transport {

/// What stands behind a Transfer. For any thread.
class TransferState : public std::enable_shared_from_this<TransferState> {
 public:
  /// Whatever may touch the transfer's memory holds a copy. It is over when the last one ends.
  std::shared_ptr<void> make_completion_token() {
    return {nullptr, [self = shared_from_this()](void*) {
              const std::scoped_lock lock(self->mutex_);
              self->is_over_ = true;
              self->ended_.notify_all();
            }};
  }

  bool wait_until(Clock::time_point deadline) const {
    std::unique_lock lock(mutex_);
    return ended_.wait_until(lock, deadline, [&] { return is_over_; });
  }

  /// Only the first error counts, and none once it is over.
  void fail(const Error& error) {
    const std::scoped_lock lock(mutex_);
    if (!error_ && !is_over_) error_ = error;
  }

  std::optional<Error> error() const {
    const std::scoped_lock lock(mutex_);
    return error_;
  }

  /// The devices of the last link that moved a part. Read it once the transfer is over.
  std::vector<Device> route;
  /// Whom it is with, for messages.
  std::string peers;

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable ended_;
  bool is_over_ = false;
  std::optional<Error> error_;
};

/// Up to kBatchBytes of a transfer, with one peer.
struct Batch {
  // The order matters: a region is free again by the time that its transfer is over.
  std::shared_ptr<void> completion;
  std::shared_ptr<TransferState> transfer;
  std::vector<RegionSlice> local;
  Claim claim;
};

}  // namespace stepwatch::transport

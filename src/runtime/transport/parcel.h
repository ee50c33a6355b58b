#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/transport/fabric.h"
#include "runtime/transport/protocol.h"
#include "runtime/transport/registry.h"
#include "stepwatch/transport.hpp"

namespace stepwatch::transport {

/// A stretch of a local region.
struct Stretch {
  Registry::Use memory;
  std::size_t offset = 0;
  std::size_t size = 0;
};

/// Host memory for one batch to pass through.
struct Slot {
  std::shared_ptr<std::byte> bytes;
  const Registration* registration = nullptr;
};

/// The memory of one batch at one end. The end that sends packs it, and the other unpacks it.
class Parcel {
 public:
  /// Sets `error` if the memory cannot take part. `receipt` is let go of after everything else.
  Parcel(std::vector<Stretch> stretches, const Claim& claim, bool is_receiving,
         std::shared_ptr<void> receipt = {});

  bool uses(const Memory& memory) const;
  bool lacks_slot() const { return is_staged_ && slot_.bytes == nullptr; }
  void set_slot(Slot slot);
  /// Where UCX finds each stretch.
  const std::vector<Place>& places() const { return places_; }

  /// Takes in a segment, unless it is out of bounds or more than is missing.
  void accept(const Segment& segment, std::span<const std::byte> bytes);
  bool lacks_segments() const { return missing_bytes_ > 0; }

  /// Whether `pack` and `unpack` have anything to do.
  bool needs_work() const { return is_staged_ || is_verified_; }
  /// Copies device memory into the slot, and sets `checksum`.
  void pack();
  /// Compares with `checksum`, and copies the slot out to device memory.
  void unpack();

  std::uint64_t checksum = 0;
  /// While it is set, the rest belongs to the assistant's thread.
  std::atomic<bool> is_being_worked_on = false;
  std::optional<Error> error;

 private:
  bool is_staged(const Stretch& stretch) const;
  std::uint64_t sum() const;

  std::shared_ptr<void> receipt_;
  std::vector<Stretch> stretches_;
  std::vector<Place> places_;
  bool is_verified_;
  bool is_one_sided_;
  bool is_staged_ = false;
  std::size_t missing_bytes_ = 0;
  Slot slot_;
};

}  // namespace stepwatch::transport

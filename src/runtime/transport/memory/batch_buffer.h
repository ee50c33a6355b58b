#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/transport/fabric/fabric.h"
#include "runtime/transport/memory/registry.h"
#include "runtime/transport/protocol/protocol.h"
#include "stepwatch/transport.hpp"

namespace stepwatch::transport {

struct RegionSlice {
  Registry::Use memory;
  std::size_t offset = 0;
  std::size_t size = 0;
};

/// Host memory for one batch to pass through.
struct StagingSlot {
  std::shared_ptr<std::byte> bytes;
  const Registration* registration = nullptr;
};

/// The memory of one batch at one end. The end that sends packs it, and the other unpacks it.
class BatchBuffer {
 public:
  /// Sets `error` if the memory cannot take part. `completion` is let go of after everything else.
  BatchBuffer(std::vector<RegionSlice> slices, const Claim& claim, bool is_receiving,
              std::shared_ptr<void> completion = {});

  bool uses(const Memory& memory) const;
  bool lacks_slot() const { return is_staged_ && slot_.bytes == nullptr; }
  void set_slot(StagingSlot slot);
  /// Where UCX finds each slice.
  const std::vector<RegisteredSpan>& spans() const { return spans_; }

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
  /// While it is set, the rest belongs to the staging thread.
  std::atomic<bool> is_on_staging_thread = false;
  std::optional<Error> error;

 private:
  bool is_staged(const RegionSlice& slice) const;
  std::uint64_t sum() const;

  std::shared_ptr<void> completion_;
  std::vector<RegionSlice> slices_;
  std::vector<RegisteredSpan> spans_;
  bool is_verified_;
  bool is_one_sided_;
  bool is_staged_ = false;
  std::size_t missing_bytes_ = 0;
  StagingSlot slot_;
};

}  // namespace stepwatch::transport

#include "runtime/transport/memory/batch_buffer.h"

#include <algorithm>

#include "runtime/transport/memory/checksum.h"

namespace stepwatch::transport {

BatchBuffer::BatchBuffer(std::vector<RegionSlice> slices, const Claim& claim, bool is_receiving,
                         std::shared_ptr<void> completion)
    : completion_(std::move(completion)),
      slices_(std::move(slices)),
      is_verified_(claim.is_verified),
      is_one_sided_(claim.is_one_sided) {
  for (const RegionSlice& slice : slices_) {
    const Memory& memory = *slice.memory;
    spans_.push_back({memory.bytes.subspan(slice.offset, slice.size), memory.registration.get()});
    if (is_receiving && !is_one_sided_) missing_bytes_ += slice.size;
    if (is_receiving && !memory.is_writable)
      error.emplace(Failure::kInvalid, "the region is read-only");
    if (!memory.device || !is_staged(slice)) continue;
    is_staged_ = true;
    if (is_receiving ? !memory.device->to_device : !memory.device->to_host) {
      error.emplace(Failure::kInvalid,
                    std::string("the region must pass through the host, and has no function ") +
                        (is_receiving ? "to_device" : "to_host"));
    }
  }
}

bool BatchBuffer::uses(const Memory& memory) const {
  return std::ranges::any_of(slices_, [&](auto& part) { return part.memory.get() == &memory; });
}

bool BatchBuffer::is_staged(const RegionSlice& slice) const {
  const Memory& memory = *slice.memory;
  // A checksum needs the bytes on the host.
  const bool is_direct = is_one_sided_ && memory.registration != nullptr && !is_verified_;
  return slice.size > 0 && memory.device && !is_direct;
}

void BatchBuffer::set_slot(StagingSlot slot) {
  slot_ = std::move(slot);
  std::byte* free = slot_.bytes.get();
  for (std::size_t i = 0; i < spans_.size() && free != nullptr; ++i) {
    if (!is_staged(slices_[i])) continue;
    spans_[i] = {{free, slices_[i].size}, slot_.registration};
    free += slices_[i].size;
  }
}

void BatchBuffer::accept(const Segment& segment, std::span<const std::byte> bytes) {
  if (segment.extent >= spans_.size() || bytes.size() > missing_bytes_) return;
  const std::span<std::byte> span = spans_[segment.extent].bytes;
  if (segment.offset + bytes.size() > span.size()) return;
  std::ranges::copy(bytes, span.subspan(segment.offset).data());
  missing_bytes_ -= bytes.size();
}

std::uint64_t BatchBuffer::sum() const {
  std::uint64_t sum = 0;
  for (const RegisteredSpan& span : spans()) sum = transport::checksum(span.bytes, sum);
  return sum;
}

void BatchBuffer::pack() {
  for (std::size_t i = 0; i < spans_.size(); ++i) {
    const std::optional<DeviceAccess>& device = slices_[i].memory->device;
    if (device && is_staged(slices_[i])) device->to_host(slices_[i].offset, spans_[i].bytes);
  }
  if (is_verified_) checksum = sum();
}

void BatchBuffer::unpack() {
  if (is_verified_ && sum() != checksum) {
    throw Error(Failure::kChecksum,
                "the checksums differ: the data was damaged, or changed during the transfer");
  }
  for (std::size_t i = 0; i < spans_.size(); ++i) {
    const std::optional<DeviceAccess>& device = slices_[i].memory->device;
    if (device && is_staged(slices_[i])) device->to_device(slices_[i].offset, spans_[i].bytes);
  }
}

}  // namespace stepwatch::transport

#include "runtime/transport/parcel.h"

#include <algorithm>

#include "runtime/transport/checksum.h"

namespace stepwatch::transport {

Parcel::Parcel(std::vector<Stretch> stretches, const Claim& claim, bool is_receiving,
               std::shared_ptr<void> receipt)
    : receipt_(std::move(receipt)),
      stretches_(std::move(stretches)),
      is_verified_(claim.is_verified),
      is_one_sided_(claim.is_one_sided) {
  for (const Stretch& stretch : stretches_) {
    const Memory& memory = *stretch.memory;
    places_.push_back(
        {memory.bytes.subspan(stretch.offset, stretch.size), memory.registration.get()});
    if (is_receiving && !is_one_sided_) missing_bytes_ += stretch.size;
    if (is_receiving && !memory.is_writable)
      error.emplace(Failure::kInvalid, "the region is read-only");
    if (!memory.device || !is_staged(stretch)) continue;
    is_staged_ = true;
    if (is_receiving ? !memory.device->to_device : !memory.device->to_host) {
      error.emplace(Failure::kInvalid,
                    std::string("the region must pass through the host, and has no function ") +
                        (is_receiving ? "to_device" : "to_host"));
    }
  }
}

bool Parcel::uses(const Memory& memory) const {
  return std::ranges::any_of(stretches_, [&](auto& part) { return part.memory.get() == &memory; });
}

bool Parcel::is_staged(const Stretch& stretch) const {
  const Memory& memory = *stretch.memory;
  // A checksum needs the bytes on the host.
  const bool is_direct = is_one_sided_ && memory.registration != nullptr && !is_verified_;
  return stretch.size > 0 && memory.device && !is_direct;
}

void Parcel::set_slot(Slot slot) {
  slot_ = std::move(slot);
  std::byte* free = slot_.bytes.get();
  for (std::size_t i = 0; i < places_.size() && free != nullptr; ++i) {
    if (!is_staged(stretches_[i])) continue;
    places_[i] = {{free, stretches_[i].size}, slot_.registration};
    free += stretches_[i].size;
  }
}

void Parcel::accept(const Segment& segment, std::span<const std::byte> bytes) {
  if (segment.extent >= places_.size() || bytes.size() > missing_bytes_) return;
  const std::span<std::byte> place = places_[segment.extent].bytes;
  if (segment.offset + bytes.size() > place.size()) return;
  std::ranges::copy(bytes, place.subspan(segment.offset).data());
  missing_bytes_ -= bytes.size();
}

std::uint64_t Parcel::sum() const {
  std::uint64_t sum = 0;
  for (const Place& place : places()) sum = transport::checksum(place.bytes, sum);
  return sum;
}

void Parcel::pack() {
  for (std::size_t i = 0; i < places_.size(); ++i) {
    const std::optional<DeviceAccess>& device = stretches_[i].memory->device;
    if (device && is_staged(stretches_[i])) device->to_host(stretches_[i].offset, places_[i].bytes);
  }
  if (is_verified_) checksum = sum();
}

void Parcel::unpack() {
  if (is_verified_ && sum() != checksum) {
    throw Error(Failure::kChecksum,
                "the checksums differ: the data was damaged, or changed during the transfer");
  }
  for (std::size_t i = 0; i < places_.size(); ++i) {
    const std::optional<DeviceAccess>& device = stretches_[i].memory->device;
    if (device && is_staged(stretches_[i]))
      device->to_device(stretches_[i].offset, places_[i].bytes);
  }
}

}  // namespace stepwatch::transport

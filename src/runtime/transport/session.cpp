#include "runtime/transport/session.h"

#include <algorithm>

namespace stepwatch::transport {
namespace {

Grant grant_for(const Parcel& parcel) {
  Grant grant{.checksum = parcel.checksum};
  std::vector<const Registration*> known;
  for (const Place& place : parcel.places()) {
    const auto key = std::ranges::find(known, place.registration) - known.begin();
    if (key == std::ssize(known)) {
      known.push_back(place.registration);
      grant.keys.push_back(place.registration != nullptr ? place.registration->key() : "");
    }
    grant.targets.push_back(
        {reinterpret_cast<std::uintptr_t>(place.bytes.data()), static_cast<std::uint32_t>(key)});
  }
  return grant;
}

Outcome refusal(const Error& error) { return {error.failure(), error.what()}; }

}  // namespace

Session::Session(Fabric& fabric, Registry& registry, Assistant& assistant, std::uint64_t link,
                 const Peer& self, const Peer& peer)
    : registry_(registry),
      assistant_(assistant),
      port_(fabric.open_port()),
      conversation_(*port_, link, self, peer) {
  port_->on_segment = [this](std::string_view header, std::span<const std::byte> bytes) {
    const std::optional segment = conversation_.decode<Segment>(header);
    if (!segment) return;
    const auto found = leases_.find(segment->batch);
    if (found != leases_.end()) found->second.parcel->accept(*segment, bytes);
  };
  conversation_.send(0, Welcome{port_->address()});
}

bool Session::progress(Clock::time_point now) {
  bool is_busy = port_->progress();
  for (const std::string& bytes : port_->take_messages()) {
    const std::optional message = conversation_.decode<Message>(bytes);
    if (!message) continue;
    conversation_.note_message(now);
    receive(*message);
    is_busy = true;
  }
  if (is_over_) return is_busy;
  for (auto& [batch, lease] : leases_) {
    for (Stage next{}; (next = advance(batch, lease)) != lease.stage;) {
      lease.stage = next;
      is_busy = true;
    }
  }
  std::erase_if(leases_, [](const auto& entry) { return entry.second.stage == Stage::kOver; });
  conversation_.endpoint().completed();
  if (conversation_.silence(now) > kSessionSilenceLimit) {
    hang_up("it heard nothing for a minute, and hung up");
  }
  is_over_ |= conversation_.loss(now).has_value();
  return is_busy;
}

bool Session::holds(const Memory& memory) const {
  return std::ranges::any_of(leases_,
                             [&](const auto& entry) { return entry.second.parcel->uses(memory); });
}

bool Session::hang_up(std::string cause) {
  is_over_ = true;
  return conversation_.say_bye({std::move(cause)});
}

void Session::receive(const Message& message) {
  if (std::holds_alternative<Bye>(message.body)) {
    is_over_ = true;
  } else if (const auto* claim = std::get_if<Claim>(&message.body)) {
    try {
      leases_.try_emplace(message.batch, admit(*claim));
    } catch (const Error& error) {
      conversation_.send(message.batch, refusal(error));
    }
  } else if (const auto* release = std::get_if<Release>(&message.body)) {
    const auto found = leases_.find(message.batch);
    if (found == leases_.end() || found->second.stage != Stage::kGranted) return;
    Lease& lease = found->second;
    lease.stage = lease.is_write ? Stage::kReleased : Stage::kOver;
    lease.parcel->checksum = release->checksum;
  }
}

Session::Lease Session::admit(const Claim& claim) {
  std::vector<Stretch> stretches;
  std::size_t room = kBatchBytes;
  for (const auto [region, offset, size] : claim.extents) {
    Registry::Use memory = registry_.use_for_peer(region);
    if (memory == nullptr) {
      throw Error(Failure::kBadDescriptor, "the descriptor is stale: its region was closed");
    }
    if (size > room || size > memory->bytes.size() || offset > memory->bytes.size() - size) {
      throw Error(Failure::kInvalid, "the transfer is out of the region's bounds");
    }
    room -= size;
    stretches.push_back({std::move(memory), offset, size});
  }
  return {std::make_shared<Parcel>(std::move(stretches), claim, claim.is_write), claim.is_write,
          claim.is_one_sided};
}

Session::Stage Session::advance(std::uint64_t batch, Lease& lease) {
  Parcel& parcel = *lease.parcel;
  if (parcel.is_being_worked_on || lease.stage == Stage::kOver) return lease.stage;
  if (parcel.error) {
    conversation_.send(batch, refusal(*parcel.error));
    return Stage::kOver;
  }
  switch (lease.stage) {
    case Stage::kNew:
      if (!assistant_.equip(parcel, Side::kPeer)) break;
      if (!lease.is_write) assistant_.start(lease.parcel, &Parcel::pack);
      return Stage::kPacking;
    case Stage::kPacking:
      conversation_.send(
          batch, lease.is_one_sided ? grant_for(parcel) : Grant{.checksum = parcel.checksum});
      if (!lease.is_one_sided && !lease.is_write) conversation_.send(batch, parcel);
      return Stage::kGranted;
    case Stage::kReleased:
      if (parcel.lacks_segments()) break;
      assistant_.start(lease.parcel, &Parcel::unpack);
      return Stage::kUnpacking;
    case Stage::kUnpacking: conversation_.send(batch, Outcome{}); return Stage::kOver;
    case Stage::kGranted:
    case Stage::kOver: break;
  }
  return lease.stage;
}

}  // namespace stepwatch::transport

#include "runtime/transport/connections/server_session.h"

#include <algorithm>

namespace stepwatch::transport {
namespace {

Grant grant_for(const BatchBuffer& buffer) {
  Grant grant{.checksum = buffer.checksum};
  std::vector<const Registration*> known;
  for (const RegisteredSpan& span : buffer.spans()) {
    const auto key = std::ranges::find(known, span.registration) - known.begin();
    if (key == std::ssize(known)) {
      known.push_back(span.registration);
      grant.keys.push_back(span.registration != nullptr ? span.registration->key() : "");
    }
    grant.targets.push_back(
        {reinterpret_cast<std::uintptr_t>(span.bytes.data()), static_cast<std::uint32_t>(key)});
  }
  return grant;
}

Outcome refusal(const Error& error) { return {error.failure(), error.what()}; }

}  // namespace

ServerSession::ServerSession(Fabric& fabric, Registry& registry, StagingThread& staging_thread,
                             std::uint64_t link, const Peer& self, const Peer& peer)
    : registry_(registry),
      staging_thread_(staging_thread),
      port_(fabric.open_port()),
      channel_(*port_, link, self, peer) {
  port_->on_segment = [this](std::string_view header, std::span<const std::byte> bytes) {
    const std::optional segment = channel_.decode<Segment>(header);
    if (!segment) return;
    const auto found = leases_.find(segment->batch);
    if (found != leases_.end()) found->second.buffer->accept(*segment, bytes);
  };
  channel_.send(0, Welcome{port_->address()});
}

bool ServerSession::progress(Clock::time_point now) {
  bool is_busy = port_->progress();
  for (const std::string& bytes : port_->take_messages()) {
    const std::optional message = channel_.decode<Message>(bytes);
    if (!message) continue;
    channel_.note_message(now);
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
  channel_.endpoint().completed();
  if (channel_.silence(now) > kSessionSilenceLimit) {
    hang_up("it heard nothing for a minute, and hung up");
  }
  is_over_ |= channel_.loss(now).has_value();
  return is_busy;
}

bool ServerSession::holds(const Memory& memory) const {
  return std::ranges::any_of(leases_,
                             [&](const auto& entry) { return entry.second.buffer->uses(memory); });
}

bool ServerSession::hang_up(std::string cause) {
  is_over_ = true;
  return channel_.say_bye({std::move(cause)});
}

void ServerSession::receive(const Message& message) {
  if (std::holds_alternative<Bye>(message.body)) {
    is_over_ = true;
  } else if (const auto* claim = std::get_if<Claim>(&message.body)) {
    try {
      leases_.try_emplace(message.batch, admit(*claim));
    } catch (const Error& error) {
      channel_.send(message.batch, refusal(error));
    }
  } else if (const auto* release = std::get_if<Release>(&message.body)) {
    const auto found = leases_.find(message.batch);
    if (found == leases_.end() || found->second.stage != Stage::kGranted) return;
    Lease& lease = found->second;
    lease.stage = lease.is_write ? Stage::kReleased : Stage::kOver;
    lease.buffer->checksum = release->checksum;
  }
}

ServerSession::Lease ServerSession::admit(const Claim& claim) {
  std::vector<RegionSlice> slices;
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
    slices.push_back({std::move(memory), offset, size});
  }
  return {std::make_shared<BatchBuffer>(std::move(slices), claim, claim.is_write), claim.is_write,
          claim.is_one_sided};
}

ServerSession::Stage ServerSession::advance(std::uint64_t batch, Lease& lease) {
  BatchBuffer& buffer = *lease.buffer;
  if (buffer.is_on_staging_thread || lease.stage == Stage::kOver) return lease.stage;
  if (buffer.error) {
    channel_.send(batch, refusal(*buffer.error));
    return Stage::kOver;
  }
  switch (lease.stage) {
    case Stage::kNew:
      if (!staging_thread_.assign_slot(buffer, Side::kPeer)) break;
      if (!lease.is_write) staging_thread_.start(lease.buffer, &BatchBuffer::pack);
      return Stage::kPacking;
    case Stage::kPacking:
      channel_.send(batch,
                    lease.is_one_sided ? grant_for(buffer) : Grant{.checksum = buffer.checksum});
      if (!lease.is_one_sided && !lease.is_write) channel_.send(batch, buffer);
      return Stage::kGranted;
    case Stage::kReleased:
      if (buffer.lacks_segments()) break;
      staging_thread_.start(lease.buffer, &BatchBuffer::unpack);
      return Stage::kUnpacking;
    case Stage::kUnpacking: channel_.send(batch, Outcome{}); return Stage::kOver;
    case Stage::kGranted:
    case Stage::kOver: break;
  }
  return lease.stage;
}

}  // namespace stepwatch::transport

#include "runtime/transport/connections/link.h"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>

namespace stepwatch::transport {
namespace {

bool has_failed(const Batch& batch) { return batch.transfer->error().has_value(); }

}  // namespace

Link::Link(Fabric& fabric, StagingThread& staging_thread, const Peer& self, const Peer& peer,
           const Secret& secret)
    : staging_thread_(staging_thread),
      port_(fabric.open_port()),
      channel_(*port_, random_id(), self, peer) {
  port_->on_segment = [this](std::string_view header, std::span<const std::byte> bytes) {
    const std::optional segment = channel_.decode<Segment>(header);
    if (!segment) return;
    const auto found = in_flight_.find(segment->batch);
    if (found != in_flight_.end()) found->second.buffer->accept(*segment, bytes);
  };
  Hello hello{peer.id, secret, self};
  hello.from.address = port_->address();
  channel_.send(0, std::move(hello));
}

void Link::lose(const std::string& cause) const {
  throw Error(Failure::kPeerLost, fmt::format("{} is lost: {}", peer().process.name(), cause));
}

bool Link::progress(Clock::time_point now) {
  bool is_busy = port_->progress();
  std::optional<Bye> last_bye;
  for (const std::string& bytes : port_->take_messages()) {
    const std::optional message = channel_.decode<Message>(bytes);
    if (!message) continue;
    channel_.note_message(now);
    if (const auto* bye = std::get_if<Bye>(&message->body)) last_bye = *bye;
    if (!last_bye) receive(*message);
    is_busy = true;
  }
  const std::uint64_t completed = channel_.endpoint().completed();
  if (last_bye && last_bye->is_secret_wrong) {
    throw Error(Failure::kBadDescriptor,
                fmt::format("{}: {}", peer().process.name(), last_bye->cause));
  }
  if (last_bye) lose(last_bye->cause);
  if (const std::optional cause = channel_.loss(now)) lose(*cause);

  for (; is_welcome_ && !queue_.empty() && in_flight_.size() < kBatchesInFlight;
       queue_.pop_front()) {
    if (!has_failed(queue_.front())) launch(std::move(queue_.front()));
  }
  for (auto& [number, active] : in_flight_) {
    for (Stage next{}; (next = advance(number, active, completed)) != active.stage;) {
      active.stage = next;
      is_busy = true;
    }
  }
  std::erase_if(in_flight_, [](const auto& entry) { return entry.second.stage == Stage::kOver; });
  return is_busy;
}

void Link::launch(Batch batch) {
  assert(is_welcome_ && in_flight_.size() < kBatchesInFlight);
  const Route& route = channel_.route();
  batch.transfer->route = route.devices;
  batch.claim.is_one_sided = route.is_one_sided;
  auto buffer = std::make_shared<BatchBuffer>(batch.local, batch.claim, !batch.claim.is_write,
                                              batch.completion);
  in_flight_[++last_number_] = {std::move(batch), std::move(buffer)};
}

void Link::receive(const Message& message) {
  if (const auto* welcome = std::get_if<Welcome>(&message.body);
      welcome != nullptr && !is_welcome_) {
    try {
      channel_.redirect(welcome->address);
    } catch (const Error& error) {
      lose(error.what());
    }
    is_welcome_ = true;
  }
  const auto found = in_flight_.find(message.batch);
  if (found == in_flight_.end()) return;
  InFlightBatch& active = found->second;
  if (const auto* grant = std::get_if<Grant>(&message.body)) {
    const Claim& claim = active.batch.claim;
    if (active.stage != Stage::kClaimed) lose("it answers what was not asked");
    if (claim.is_one_sided) move(active, *grant);
    if (claim.is_write && !claim.is_one_sided) channel_.send(message.batch, *active.buffer);
    if (!claim.is_write) active.buffer->checksum = grant->checksum;
    active.moved_at = channel_.endpoint().issued();
    active.stage = Stage::kMoving;
  } else if (const auto* outcome = std::get_if<Outcome>(&message.body)) {
    if (outcome->failure) {
      active.batch.transfer->fail(
          {*outcome->failure, fmt::format("{}: {}", peer().process.name(), outcome->cause)});
    }
    active.stage = Stage::kOver;
  }
}

void Link::move(InFlightBatch& active, const Grant& grant) {
  const std::vector<RegisteredSpan>& spans = active.buffer->spans();
  const auto has_key = [&](const Grant::Target& target) { return target.key < grant.keys.size(); };
  if (grant.targets.size() != spans.size() || !std::ranges::all_of(grant.targets, has_key)) {
    lose("it answers what was not asked");
  }
  Endpoint& endpoint = channel_.endpoint();
  const bool is_write = active.batch.claim.is_write;
  for (std::size_t i = 0; i < spans.size(); ++i) {
    if (spans[i].bytes.empty()) continue;
    const auto [address, key] = grant.targets[i];
    (endpoint.*(is_write ? &Endpoint::put : &Endpoint::get))(spans[i], address, grant.keys[key]);
  }
  if (is_write) endpoint.flush();
}

Link::Stage Link::advance(std::uint64_t number, InFlightBatch& active, std::uint64_t completed) {
  BatchBuffer& buffer = *active.buffer;
  const bool is_write = active.batch.claim.is_write;
  if (buffer.is_on_staging_thread) return active.stage;
  if (buffer.error) {
    active.batch.transfer->fail(*buffer.error);
    return Stage::kOver;
  }
  switch (active.stage) {
    case Stage::kNew:
      if (!staging_thread_.assign_slot(buffer, Side::kOwn)) break;
      if (is_write) staging_thread_.start(active.buffer, &BatchBuffer::pack);
      return Stage::kPacking;
    case Stage::kPacking: channel_.send(number, active.batch.claim); return Stage::kClaimed;
    case Stage::kMoving:
      if (completed < active.moved_at || buffer.lacks_segments()) break;
      channel_.send(number, Release{buffer.checksum});
      if (is_write) return Stage::kReleased;
      staging_thread_.start(active.buffer, &BatchBuffer::unpack);
      return Stage::kUnpacking;
    case Stage::kUnpacking: return Stage::kOver;
    case Stage::kClaimed:
    case Stage::kReleased:
    case Stage::kOver: break;
  }
  return active.stage;
}

bool Link::is_idle(Clock::time_point now) const {
  return queue_.empty() && in_flight_.empty() && channel_.silence(now) > kLinkIdleLimit;
}

void Link::fail(const Error& error, const Memory* memory) {
  const auto fail_if_hit = [&](const Batch& batch) {
    const auto is_hit = [&](const RegionSlice& slice) { return slice.memory.get() == memory; };
    if (memory == nullptr || std::ranges::any_of(batch.local, is_hit)) batch.transfer->fail(error);
  };
  for (const auto& entry : in_flight_) fail_if_hit(entry.second.batch);
  std::ranges::for_each(queue_, fail_if_hit);
}

bool Link::drop_failed() {
  // A peer that has not answered yet gets a new try from the next transfer.
  const bool is_stuck = std::erase_if(queue_, has_failed) > 0 && !is_welcome_;
  return is_stuck || std::ranges::any_of(
                         in_flight_, [](auto& entry) { return has_failed(entry.second.batch); });
}

std::vector<Batch> Link::close() {
  channel_.say_bye({});
  std::vector<Batch> rest;
  for (const auto& entry : in_flight_) rest.push_back(entry.second.batch);
  rest.insert(rest.end(), queue_.begin(), queue_.end());
  std::erase_if(rest, has_failed);
  return rest;
}

}  // namespace stepwatch::transport

#include "runtime/transport/link.h"

#include <fmt/format.h>

#include <algorithm>

namespace stepwatch::transport {
namespace {

bool has_failed(const Batch& batch) { return batch.transfer->error().has_value(); }

}  // namespace

Link::Link(Fabric& fabric, Assistant& assistant, const Peer& self, const Peer& peer,
           const Secret& secret)
    : assistant_(assistant),
      port_(fabric.open_port()),
      conversation_(*port_, random_id(), self, peer) {
  port_->on_segment = [this](std::string_view header, std::span<const std::byte> bytes) {
    const std::optional segment = conversation_.decode<Segment>(header);
    if (!segment) return;
    const auto found = flights_.find(segment->batch);
    if (found != flights_.end()) found->second.parcel->accept(*segment, bytes);
  };
  Hello hello{peer.id, secret, self};
  hello.from.address = port_->address();
  conversation_.send(0, std::move(hello));
}

void Link::lose(const std::string& cause) const {
  throw Error(Failure::kPeerLost, fmt::format("{} is lost: {}", peer().process.name(), cause));
}

bool Link::progress(Clock::time_point now) {
  bool is_busy = port_->progress();
  std::optional<Bye> farewell;
  for (const std::string& bytes : port_->take_messages()) {
    const std::optional message = conversation_.decode<Message>(bytes);
    if (!message) continue;
    conversation_.note_message(now);
    if (const auto* bye = std::get_if<Bye>(&message->body)) farewell = *bye;
    if (!farewell) receive(*message);
    is_busy = true;
  }
  const std::uint64_t completed = conversation_.endpoint().completed();
  if (farewell && farewell->is_secret_wrong) {
    throw Error(Failure::kBadDescriptor,
                fmt::format("{}: {}", peer().process.name(), farewell->cause));
  }
  if (farewell) lose(farewell->cause);
  if (const std::optional cause = conversation_.loss(now)) lose(*cause);

  for (; is_welcome_ && !queue_.empty() && flights_.size() < kBatchesInFlight; queue_.pop_front()) {
    if (!has_failed(queue_.front())) launch(std::move(queue_.front()));
  }
  for (auto& [number, flight] : flights_) {
    for (Stage next{}; (next = advance(number, flight, completed)) != flight.stage;) {
      flight.stage = next;
      is_busy = true;
    }
  }
  std::erase_if(flights_, [](const auto& entry) { return entry.second.stage == Stage::kOver; });
  return is_busy;
}

void Link::launch(Batch batch) {
  const Route& route = conversation_.route();
  batch.transfer->route = route.devices;
  batch.claim.is_one_sided = route.is_one_sided;
  auto parcel =
      std::make_shared<Parcel>(batch.local, batch.claim, !batch.claim.is_write, batch.receipt);
  flights_[++last_number_] = {std::move(batch), std::move(parcel)};
}

void Link::receive(const Message& message) {
  if (const auto* welcome = std::get_if<Welcome>(&message.body);
      welcome != nullptr && !is_welcome_) {
    try {
      conversation_.redirect(welcome->address);
    } catch (const Error& error) {
      lose(error.what());
    }
    is_welcome_ = true;
  }
  const auto found = flights_.find(message.batch);
  if (found == flights_.end()) return;
  Flight& flight = found->second;
  if (const auto* grant = std::get_if<Grant>(&message.body)) {
    const Claim& claim = flight.batch.claim;
    if (flight.stage != Stage::kClaimed) lose("it answers what was not asked");
    if (claim.is_one_sided) move(flight, *grant);
    if (claim.is_write && !claim.is_one_sided) conversation_.send(message.batch, *flight.parcel);
    if (!claim.is_write) flight.parcel->checksum = grant->checksum;
    flight.moved_at = conversation_.endpoint().issued();
    flight.stage = Stage::kMoving;
  } else if (const auto* outcome = std::get_if<Outcome>(&message.body)) {
    if (outcome->failure) {
      flight.batch.transfer->fail(
          {*outcome->failure, fmt::format("{}: {}", peer().process.name(), outcome->cause)});
    }
    flight.stage = Stage::kOver;
  }
}

void Link::move(Flight& flight, const Grant& grant) {
  const std::vector<Place>& places = flight.parcel->places();
  const auto has_key = [&](const Grant::Target& target) { return target.key < grant.keys.size(); };
  if (grant.targets.size() != places.size() || !std::ranges::all_of(grant.targets, has_key)) {
    lose("it answers what was not asked");
  }
  Endpoint& endpoint = conversation_.endpoint();
  const bool is_write = flight.batch.claim.is_write;
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (places[i].bytes.empty()) continue;
    const auto [address, key] = grant.targets[i];
    (endpoint.*(is_write ? &Endpoint::put : &Endpoint::get))(places[i], address, grant.keys[key]);
  }
  if (is_write) endpoint.flush();
}

Link::Stage Link::advance(std::uint64_t number, Flight& flight, std::uint64_t completed) {
  Parcel& parcel = *flight.parcel;
  const bool is_write = flight.batch.claim.is_write;
  if (parcel.is_being_worked_on) return flight.stage;
  if (parcel.error) {
    flight.batch.transfer->fail(*parcel.error);
    return Stage::kOver;
  }
  switch (flight.stage) {
    case Stage::kNew:
      if (!assistant_.equip(parcel, Side::kOwn)) break;
      if (is_write) assistant_.start(flight.parcel, &Parcel::pack);
      return Stage::kPacking;
    case Stage::kPacking: conversation_.send(number, flight.batch.claim); return Stage::kClaimed;
    case Stage::kMoving:
      if (completed < flight.moved_at || parcel.lacks_segments()) break;
      conversation_.send(number, Release{parcel.checksum});
      if (is_write) return Stage::kReleased;
      assistant_.start(flight.parcel, &Parcel::unpack);
      return Stage::kUnpacking;
    case Stage::kUnpacking: return Stage::kOver;
    case Stage::kClaimed:
    case Stage::kReleased:
    case Stage::kOver: break;
  }
  return flight.stage;
}

bool Link::is_idle(Clock::time_point now) const {
  return queue_.empty() && flights_.empty() && conversation_.silence(now) > kLinkIdleLimit;
}

void Link::fail(const Error& error, const Memory* memory) {
  const auto fail_if_hit = [&](const Batch& batch) {
    const auto is_hit = [&](const Stretch& stretch) { return stretch.memory.get() == memory; };
    if (memory == nullptr || std::ranges::any_of(batch.local, is_hit)) batch.transfer->fail(error);
  };
  for (const auto& entry : flights_) fail_if_hit(entry.second.batch);
  std::ranges::for_each(queue_, fail_if_hit);
}

bool Link::drop_failed() {
  // A peer that has not answered yet gets a new try from the next transfer.
  const bool is_stuck = std::erase_if(queue_, has_failed) > 0 && !is_welcome_;
  return is_stuck ||
         std::ranges::any_of(flights_, [](auto& entry) { return has_failed(entry.second.batch); });
}

std::vector<Batch> Link::close() {
  conversation_.say_bye({});
  std::vector<Batch> rest;
  for (const auto& entry : flights_) rest.push_back(entry.second.batch);
  rest.insert(rest.end(), queue_.begin(), queue_.end());
  std::erase_if(rest, has_failed);
  return rest;
}

}  // namespace stepwatch::transport

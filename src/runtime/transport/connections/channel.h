#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/wire.h"
#include "runtime/transport/fabric/fabric.h"
#include "runtime/transport/memory/batch_buffer.h"
#include "runtime/transport/protocol/protocol.h"

namespace stepwatch::transport {

/// One end of the connection between a link and its session.
class Channel {
 public:
  Channel(Port& port, std::uint64_t link, const Peer& self, Peer peer)
      : port_(port),
        link_(link),
        self_(self),
        peer_(std::move(peer)),
        endpoint_(port.connect(peer_.address)) {}

  const Peer& peer() const { return peer_; }
  Endpoint& endpoint() { return *endpoint_; }

  /// Goes on with another port of the peer.
  void redirect(const std::string& address) { endpoint_ = port_.connect(address); }

  void send(std::uint64_t batch, Message::Body body) {
    endpoint_->send(wire::encode(Message{link_, batch, std::move(body)}));
  }

  /// Sends all of a buffer in segments. It must stay until they have arrived.
  void send(std::uint64_t batch, const BatchBuffer& buffer) {
    const std::size_t most = route().segment_bytes;
    for (Segment segment{link_, batch}; const auto& [bytes, registration] : buffer.spans()) {
      for (std::size_t offset = 0; offset < bytes.size(); offset += most) {
        segment.offset = static_cast<std::uint32_t>(offset);
        const std::size_t size = std::min(most, bytes.size() - offset);
        endpoint_->send(wire::encode(segment), {bytes.subspan(offset, size), registration});
      }
      ++segment.extent;
    }
  }

  /// The message or segment in `bytes`, unless it is damaged or not of this channel.
  template <class T>
  std::optional<T> decode(std::string_view bytes) const {
    std::optional<T> value = wire::decode<T>(bytes);
    if (value && value->link != link_) value.reset();
    return value;
  }

  /// Ask only once the peer has answered.
  const Route& route() {
    if (!route_) route_ = endpoint_->route();
    return *route_;
  }

  void note_message(Clock::time_point now) { last_message_ = now; }
  Clock::duration silence(Clock::time_point now) const { return now - last_message_; }

  /// Why the peer is lost, if it is.
  std::optional<std::string> loss(Clock::time_point now) {
    if (now >= next_check_ || endpoint_->failure()) {
      next_check_ = now + kLifeCheckInterval;
      if (self_.process.sees_end_of(peer_.process)) return "it has ended";
    }
    return endpoint_->failure();
  }

  /// Tries briefly to get a last word out, and says whether it did. Over shared memory, the peer
  /// would not notice otherwise.
  bool say_bye(Bye bye) {
    send(0, std::move(bye));
    const auto limit = Clock::now() + std::chrono::milliseconds(2);
    while (!has_sent_all() && Clock::now() < limit) port_.progress();
    return has_sent_all();
  }

  bool has_sent_all() { return endpoint_->completed() == endpoint_->issued(); }

 private:
  Port& port_;
  std::uint64_t link_;
  const Peer& self_;
  Peer peer_;
  std::unique_ptr<Endpoint> endpoint_;
  std::optional<Route> route_;
  Clock::time_point last_message_ = Clock::now();
  Clock::time_point next_check_;
};

}  // namespace stepwatch::transport

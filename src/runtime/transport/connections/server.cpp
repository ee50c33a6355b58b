#include "runtime/transport/connections/server.h"

#include <thread>

namespace stepwatch::transport {

Server::Server(Fabric& fabric, Registry& registry, StagingThread& staging_thread, const Peer& self,
               const Secret& secret)
    : fabric_(fabric),
      registry_(registry),
      staging_thread_(staging_thread),
      self_(self),
      secret_(secret),
      port_(fabric.open_port()) {}

bool Server::progress(Clock::time_point now) {
  bool is_busy = port_->progress();
  for (const std::string& bytes : port_->take_messages()) {
    const std::optional message = wire::decode<Message>(bytes);
    if (!message) continue;
    if (const auto* hello = std::get_if<Hello>(&message->body)) welcome(message->link, *hello);
    if (std::holds_alternative<Bye>(message->body)) sessions_.erase(message->link);
    is_busy = true;
  }
  for (auto& entry : sessions_) is_busy |= entry.second.progress(now);
  std::erase_if(sessions_, [](const auto& entry) { return entry.second.is_over(); });
  drop_closed_channels(now);
  return is_busy;
}

void Server::drop_closed_channels(Clock::time_point now) {
  closing_channels_.remove_if([&](Channel& channel) {
    return channel.has_sent_all() || channel.loss(now) ||
           channel.silence(now) > kSessionSilenceLimit;
  });
}

std::vector<int> Server::arm() {
  std::vector descriptors = {port_->arm()};
  for (auto& entry : sessions_) descriptors.push_back(entry.second.port().arm());
  return descriptors;
}

void Server::welcome(std::uint64_t link, const Hello& hello) {
  if (hello.to != self_.id) return dismiss(link, hello.from, {"its worker was closed"});
  if (!secret_.admits(hello.secret)) {
    return dismiss(link, hello.from,
                   {.cause = "the descriptor does not hold its secret", .is_secret_wrong = true});
  }
  // A worker has one link to this one. What its last link still had under way must not land later.
  std::erase_if(sessions_, [&](auto& entry) { return entry.second.peer().id == hello.from.id; });
  try {
    self_.check_can_reach(hello.from);
    sessions_.try_emplace(link, fabric_, registry_, staging_thread_, link, self_, hello.from);
  } catch (const Error& error) {
    dismiss(link, hello.from, {error.what()});
  }
}

void Server::dismiss(std::uint64_t link, const Peer& peer, Bye bye) {
  try {
    self_.check_can_reach(peer);
    closing_channels_.emplace_back(*port_, link, self_, peer).say_bye(std::move(bye));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has gone.
  }
}

void Server::cut_off(const std::string& cause, const Memory* memory) {
  for (auto& [link, session] : sessions_) {
    if (memory != nullptr && !session.holds(*memory)) continue;
    if (!session.hang_up(cause)) dismiss(link, session.peer(), {cause});
  }
  std::erase_if(sessions_, [](const auto& entry) { return entry.second.is_over(); });
}

void Server::close() {
  using namespace std::chrono_literals;
  cut_off("its worker was closed");
  for (const auto limit = Clock::now() + 500ms;
       !closing_channels_.empty() && Clock::now() < limit;) {
    if (!port_->progress()) std::this_thread::sleep_for(100us);
    drop_closed_channels(Clock::now());
  }
}

}  // namespace stepwatch::transport

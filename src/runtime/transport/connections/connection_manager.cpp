#include "runtime/transport/connections/connection_manager.h"

#include <fmt/format.h>

namespace stepwatch::transport {

ConnectionManager::ConnectionManager(std::shared_ptr<Fabric> fabric, Registry& registry, Peer& self,
                                     const Secret& secret, std::span<std::byte> staging,
                                     std::function<void()> wake)
    : fabric_(std::move(fabric)),
      self_(self),
      staging_thread_(*fabric_, staging, std::move(wake)),
      server_(*fabric_, registry, staging_thread_, self, secret) {
  self.address = server_.address();
}

void ConnectionManager::start(const Peer& peer, const Secret& secret, std::vector<Batch> batches) {
  if (batches.empty()) return;
  const auto fail = [&](const Error& error) {
    for (const Batch& batch : batches) batch.transfer->fail(error);
  };
  try {
    if (!links_.contains(secret)) self_.check_can_reach(peer);
  } catch (const Error& error) {
    return fail(error);
  }
  try {
    Link& link =
        links_.try_emplace(secret, *fabric_, staging_thread_, self_, peer, secret).first->second;
    for (Batch& batch : batches) link.add(std::move(batch));
  } catch (const Error& error) {
    fail({error.failure(),
          fmt::format("{} cannot be reached: {}", peer.process.name(), error.what())});
  }
}

bool ConnectionManager::progress(Clock::time_point now) {
  bool is_busy = server_.progress(now);
  for (auto entry = links_.begin(); entry != links_.end();) {
    Link& link = entry->second;
    bool is_over = false;
    try {
      is_busy |= link.progress(now);
      is_over = link.is_idle(now);
    } catch (const Error& error) {
      link.fail(error);
      is_over = true;
    }
    if (is_over) link.close();
    entry = is_over ? links_.erase(entry) : std::next(entry);
  }
  return is_busy;
}

std::vector<int> ConnectionManager::arm() {
  std::vector descriptors = server_.arm();
  for (auto& entry : links_) descriptors.push_back(entry.second.port().arm());
  return descriptors;
}

void ConnectionManager::stop_failed() {
  std::vector<std::tuple<Peer, Secret, std::vector<Batch>>> unfinished;
  for (auto& [secret, link] : links_) {
    if (link.drop_failed()) unfinished.emplace_back(link.peer(), secret, link.close());
  }
  for (auto& [peer, secret, batches] : unfinished) {
    links_.erase(secret);
    start(peer, secret, std::move(batches));
  }
}

void ConnectionManager::evict(const Memory& memory) {
  for (auto& entry : links_)
    entry.second.fail({Failure::kCancelled, "its region was closed"}, &memory);
  stop_failed();
  server_.cut_off("it closed a region during the transfer", &memory);
}

void ConnectionManager::close() {
  for (auto& entry : links_) {
    entry.second.fail({Failure::kCancelled, "the worker was closed"});
    entry.second.close();
  }
  links_.clear();
  server_.close();
}

}  // namespace stepwatch::transport

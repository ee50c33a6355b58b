// Worker and Transfer.

#include <fmt/format.h>

#include <algorithm>

#include "runtime/transport/batching.h"
#include "runtime/transport/engine.h"
#include "stepwatch/transport.hpp"

namespace stepwatch::transport {
namespace {

Clock::time_point deadline_after(Duration timeout) {
  // Far enough for anyone, and near enough not to overflow.
  return Clock::now() + std::clamp<Duration>(timeout, Duration{0}, std::chrono::years{100});
}

void stop_failed(Engine& engine) {
  engine.post([](ConnectionManager& connections) { connections.stop_failed(); });
}

void wait_without_limit(const TransferState& state) {
  state.wait_until(deadline_after(Duration::max()));
}

Memory host_memory(Engine& engine, std::span<std::byte> bytes, bool is_writable) {
  const std::shared_ptr<Fabric> fabric = engine.fabric();
  Memory memory{bytes, is_writable};
  if (!bytes.empty()) memory.registration = fabric->register_memory(bytes, "host", is_writable);
  return memory;
}

}  // namespace

std::vector<Availability> available(const std::vector<std::string>& interfaces) {
  std::vector<Device> found;
  try {
    found = find_devices();
  } catch (const Error& error) {
    return {{"shm", {}, error.what()}, {"tcp", {}, error.what()}, {"rdma", {}, error.what()}};
  }
  return DeviceSelection(std::move(found), interfaces, process_environment).availability();
}

Transfer::Transfer(std::shared_ptr<Engine> engine, std::shared_ptr<TransferState> state)
    : engine_(std::move(engine)), state_(std::move(state)) {}

bool Transfer::is_over(Duration timeout) const {
  engine_->check_not_inherited();
  return state_->wait_until(deadline_after(timeout));
}

std::optional<Error> Transfer::error() const {
  engine_->check_not_inherited();
  return state_->error();
}

void Transfer::cancel() const {
  if (is_over()) return;
  state_->fail({Failure::kCancelled, "the transfer was cancelled"});
  stop_failed(*engine_);
  wait_without_limit(*state_);
}

Worker::Worker(const Options& options) : engine_(Engine::open(options)) {}

Worker& Worker::operator=(Worker&& other) noexcept {
  Worker old(std::move(other));
  engine_.swap(old.engine_);
  return *this;
}

Worker::~Worker() { close(); }

void Worker::close() noexcept {
  if (engine_ != nullptr) engine_->close();
}

std::vector<std::string> Worker::devices() const { return full_names(engine_->devices()); }

Connection Worker::connection(std::string_view descriptor, Duration timeout) {
  const Region nothing = register_memory(std::span<std::byte>());
  const Piece piece{.local = &nothing, .remote = descriptor, .size = 0};
  const Transfer probe = read({&piece, 1});
  wait({&probe, 1}, timeout);
  return engine_->describe(probe.state_->route, Descriptor::decode(descriptor).owner);
}

Region Worker::register_memory(std::span<std::byte> memory) {
  return {engine_, host_memory(*engine_, memory, true)};
}

Region Worker::register_memory(std::span<const std::byte> memory) {
  const std::span bytes(const_cast<std::byte*>(memory.data()), memory.size());
  return {engine_, host_memory(*engine_, bytes, false)};
}

Region Worker::register_device(void* address, std::size_t size, DeviceAccess access) {
  const std::shared_ptr<Fabric> fabric = engine_->fabric();
  const bool can_copy = access.to_host || access.to_device;
  Memory memory{{static_cast<std::byte*>(address), size}};
  try {
    if (size > 0) memory.registration = fabric->register_memory(memory.bytes, access.kind, true);
  } catch (const Error&) {
    if (!can_copy) throw;
  }
  if (size > 0 && memory.registration == nullptr && !can_copy) {
    throw Error(
        Failure::kUnavailable,
        fmt::format("UCX cannot move `{}` memory here, so it needs copy functions", access.kind));
  }
  memory.device = std::move(access);
  return {engine_, std::move(memory)};
}

Arena Worker::arena(std::size_t size, const ArenaOptions& options) {
  return {engine_, size, options};
}

Transfer Worker::start(std::span<const Piece> pieces, bool is_write, Verify verify) {
  engine_->fabric();  // For its error, if the worker is closed.
  const auto state = std::make_shared<TransferState>();
  const auto batching = std::make_shared<Batching>(state, is_write, verify);
  for (const Piece& piece : pieces) {
    try {
      const bool is_ours = piece.local != nullptr && piece.local->engine_ == engine_;
      const auto local =
          is_ours ? engine_->registry().use_for_self(piece.local->memory_->id) : nullptr;
      if (local == nullptr) {
        throw Error(Failure::kInvalid,
                    is_ours ? "the region is closed" : "the region is not this worker's");
      }
      batching->add(piece, local);
    } catch (const Error& error) {
      if (pieces.size() == 1) throw;
      throw Error(error.failure(),
                  fmt::format("piece {}: {}", &piece - pieces.data(), error.what()));
    }
  }
  for (const auto& entry : batching->by_peer()) {
    state->peers += (state->peers.empty() ? "" : " and ") + entry.second.peer.process.name();
  }
  const auto begin = [batching](ConnectionManager& connections) {
    for (auto& [secret, of_peer] : batching->by_peer()) {
      connections.start(of_peer.peer, secret, std::move(of_peer.batches));
    }
  };
  if (!engine_->post(begin)) throw_closed();
  return {engine_, state};
}

Transfer Worker::read(std::span<const Piece> pieces, Verify verify) {
  return start(pieces, false, verify);
}

Transfer Worker::write(std::span<const Piece> pieces, Verify verify) {
  return start(pieces, true, verify);
}

Transfer Worker::read(std::string_view descriptor, const Region& into, Verify verify) {
  const Piece whole{&into, descriptor};
  return read({&whole, 1}, verify);
}

Transfer Worker::write(const Region& from, std::string_view descriptor, Verify verify) {
  const Piece whole{&from, descriptor};
  return write({&whole, 1}, verify);
}

void Worker::wait(std::span<const Transfer> transfers, Duration timeout, const Handler& forgive) {
  const Clock::time_point deadline = deadline_after(timeout);
  std::vector<Engine*> late;
  for (const Transfer& transfer : transfers) {
    transfer.engine_->check_not_inherited();
    if (transfer.state_->wait_until(deadline)) continue;
    transfer.state_->fail(
        {Failure::kTimeout,
         fmt::format("the transfer with {} was not over in time", transfer.state_->peers)});
    if (std::ranges::find(late, transfer.engine_.get()) == late.end()) {
      late.push_back(transfer.engine_.get());
    }
  }
  for (Engine* engine : late) stop_failed(*engine);
  for (const Transfer& transfer : transfers) wait_without_limit(*transfer.state_);
  for (std::size_t i = 0; i < transfers.size(); ++i) {
    const std::optional<Error> error = transfers[i].error();
    if (error && !(forgive && forgive(i, *error))) throw Error(*error);
  }
}

}  // namespace stepwatch::transport

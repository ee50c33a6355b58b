#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/transport/protocol/descriptor.h"
#include "stepwatch/transport.hpp"

/// What a `Link` and its `ServerSession` at the peer say to each other.
///
/// A link says Hello with the owner's secret. Every later message carries the link's random number,
/// which only these two know.
///
/// The owner first checks each batch, and holds its regions until the batch is released:
///
///   read    Claim ─►  ◄─ Grant   data   Release ─►
///   write   Claim ─►  ◄─ Grant   data   Release ─►  ◄─ Outcome
///
/// A claim that is refused gets an Outcome at once. Where the fabric has one-sided access, the link
/// gets or puts the data. Elsewhere the end that has it sends it in segments, since UCX's own
/// emulation of that checks no address, and aborts the owner if the other end has just gone.
namespace stepwatch::transport {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kBatchBytes = 4 << 20;
constexpr std::size_t kBatchPieces = 128;
/// Enough for the copies at both ends to overlap with the transfer.
constexpr std::size_t kBatchesInFlight = 4;

/// A link closes well before its server would give up on it.
constexpr std::chrono::seconds kLinkIdleLimit{10};
constexpr std::chrono::seconds kSessionSilenceLimit{60};
constexpr std::chrono::milliseconds kLifeCheckInterval{100};

struct Hello {
  std::uint64_t to = 0;
  Secret secret;
  /// With the address of the link's own port.
  Peer from;
};

struct Welcome {
  /// Of the session's own port, where the channel goes on.
  std::string address;
};

struct Extent {
  std::uint64_t region = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

struct Claim {
  bool is_write = false;
  bool is_verified = false;
  bool is_one_sided = false;
  std::vector<Extent> extents;
};

struct Grant {
  struct Target {
    std::uint64_t address = 0;
    std::uint32_t key = 0;
  };
  /// One for each extent of a one-sided claim.
  std::vector<Target> targets;
  std::vector<std::string> keys;
  std::uint64_t checksum = 0;
};

struct Release {
  std::uint64_t checksum = 0;
};

struct Outcome {
  std::optional<Failure> failure;
  std::string cause;
};

struct Bye {
  std::string cause;
  bool is_secret_wrong = false;
};

/// Where the bytes that come with it belong.
struct Segment {
  std::uint64_t link = 0;
  std::uint64_t batch = 0;
  std::uint32_t extent = 0;
  std::uint32_t offset = 0;
};

struct Message {
  using Body = std::variant<Hello, Welcome, Claim, Grant, Release, Outcome, Bye>;

  std::uint64_t link = 0;
  std::uint64_t batch = 0;
  Body body;
};

}  // namespace stepwatch::transport

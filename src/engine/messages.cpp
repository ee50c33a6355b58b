#include "engine/messages.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include "version.inc"

namespace stepwatch::engine {
namespace {

/// The release is part of it, since one that reads a file differently makes other digests.
constexpr std::string_view kVersion = "stepwatch " STEPWATCH_VERSION ", digests 8";

std::string checksum_of(std::string_view body) {
  return wire::encode(static_cast<std::uint32_t>(
      crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size())));
}

std::string pack(const auto& message) {
  return seal(wire::encode(message, wire::Integers::kShort));
}

template <class Message>
Message unpack(std::string_view bytes, auto is_sound) {
  std::string version;
  if (wire::Reader(bytes, wire::Integers::kShort).get(version) && version != kVersion &&
      version.starts_with("stepwatch ")) {
    throw Error(fmt::format("a worker and its client differ: one runs {}, and the other {}",
                            version, kVersion));
  }
  static const std::size_t header_size = seal({}).size();
  const std::string_view body = bytes.substr(std::min(header_size, bytes.size()));
  const bool is_intact =
      version == kVersion && bytes.substr(0, header_size).ends_with(checksum_of(body));
  auto message = is_intact ? wire::decode<Message>(body, wire::Integers::kShort) : std::nullopt;
  if (!message || !is_sound(*message)) refuse_damaged_message();
  return std::move(*message);
}

bool is_sound_report(const FileReport& file) {
  const auto has_rank_and_base = [](const Capture& capture) {
    return capture.rank.value_or(0) >= 0 && capture.origin.world_size.value_or(0) >= 0 &&
           is_valid_time(capture.origin.time_base);
  };
  const auto is_own_rank = [](const auto& own) {
    return own.first >= 0 && own.second.value_or(0) >= 0 && own.second.value_or(0) < INT32_MAX;
  };
  const FileOutcome& outcome = file.outcome;
  return outcome.warnings.is_sound() && std::ranges::all_of(outcome.own_ranks, is_own_rank) &&
         (outcome.unread_ranks.empty() || *outcome.unread_ranks.begin() >= 0) &&
         std::ranges::all_of(outcome.captures, has_rank_and_base);
}

constexpr auto kAnyIsSound = [](const auto& /*message*/) { return true; };

}  // namespace

std::string seal(std::string_view body) {
  return (wire::encode(std::string(kVersion), wire::Integers::kShort) + checksum_of(body))
      .append(body);
}

std::string encode(const Request& request) { return pack(request); }
std::string encode(const Listing& listing) { return pack(listing); }
std::string encode(const Task& task) { return pack(task); }
std::string encode(const PartialResult& result) { return pack(result); }

Request decode_request(std::string_view bytes) { return unpack<Request>(bytes, kAnyIsSound); }
Task decode_task(std::string_view bytes) { return unpack<Task>(bytes, kAnyIsSound); }

Listing decode_listing(std::string_view bytes) {
  return unpack<Listing>(bytes, [](const Listing& listing) { return listing.warnings.is_sound(); });
}

PartialResult decode_partial_result(std::string_view bytes) {
  return unpack<PartialResult>(bytes, [](const PartialResult& result) {
    return std::ranges::all_of(result.files, is_sound_report) &&
           std::ranges::all_of(result.stretches, [](const auto& stretch) {
             return stretch.second.noted.warnings.is_sound();
           });
  });
}

}  // namespace stepwatch::engine

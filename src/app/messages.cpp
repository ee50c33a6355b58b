#include "app/messages.h"

#include <fmt/format.h>

#include "analysis/job/digest_check.h"
#include "base/wire.h"

namespace stepwatch::app {
namespace {

/// The release is part of it, since one that reads a file differently makes other digests.
constexpr std::string_view kVersion = "stepwatch " STEPWATCH_VERSION ", digests 2";

std::string pack(const auto& message) {
  wire::Writer writer(wire::Integers::kShort);
  writer.put(std::string(kVersion));
  writer.put(message);
  return writer.take();
}

template <class Message, class Check>
Message unpack(std::string_view bytes, Check is_sound) {
  wire::Reader reader(bytes, wire::Integers::kShort);
  std::string version;
  if (reader.get(version) && version != kVersion && version.starts_with("stepwatch ")) {
    throw Error(fmt::format("a worker and its client differ: one runs {}, and the other {}",
                            version, kVersion));
  }
  Message message;
  if (version != kVersion || !reader.get(message) || !reader.is_at_end() || !is_sound(message)) {
    throw Error("a message between a worker and its client is damaged");
  }
  return message;
}

bool is_sound(const Source& source) {
  const auto is_time = [](Nanos time) { return is_valid_time(time); };
  const auto& process = source.recorded;
  return source.container <= Container::kRecording && source.producer <= Producer::kMsmonitor &&
         (!process ||
          (is_time(process->life.start) && is_time(process->life.end) && process->life.start >= 0 &&
           process->life.start <= process->life.end && process->rank.value_or(0) >= 0));
}

bool is_sound(const Share::File& file) {
  const auto has_rank_and_base = [](const Capture& capture) {
    return capture.rank.value_or(0) >= 0 && capture.origin.world_size.value_or(0) >= 0 &&
           is_valid_time(capture.origin.time_base);
  };
  const auto& [captures, unread_ranks, matched, is_profile, warnings] = file.outcome;
  return captures.size() == file.digests.size() && warnings.is_sound() &&
         (unread_ranks.empty() || *unread_ranks.begin() >= 0) &&
         std::ranges::all_of(captures, has_rank_and_base) &&
         std::ranges::all_of(file.digests,
                             [](const Digest& one) { return stepwatch::is_sound(one); });
}

constexpr auto kIsSound = [](const auto& part) { return is_sound(part); };

}  // namespace

std::string encode(const Listing& listing) { return pack(listing); }
std::string encode(const Order& order) { return pack(order); }
std::string encode(const Share& share) { return pack(share); }

Listing decode_listing(std::string_view bytes) {
  return unpack<Listing>(bytes, [](const Listing& listing) {
    return listing.warnings.is_sound() && std::ranges::all_of(listing.sources, kIsSound);
  });
}

Order decode_order(std::string_view bytes) {
  return unpack<Order>(bytes, [](const Order& order) {
    return std::ranges::all_of(order.files, kIsSound, &Order::File::source);
  });
}

Share decode_share(std::string_view bytes) {
  return unpack<Share>(bytes, [](const Share& share) {
    return stepwatch::is_sound(share.totals) && std::ranges::all_of(share.files, kIsSound);
  });
}

}  // namespace stepwatch::app

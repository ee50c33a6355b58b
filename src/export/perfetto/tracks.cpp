#include "export/perfetto/tracks.h"

#include <cstdlib>

namespace stepwatch {

void Tracks::begin(const Profile& profile, Rank rank) {
  profile_ = &profile;
  tracks_.clear();
  if (std::exchange(rank_, rank) != rank) ids_of_rank_.clear();
}

std::int64_t Tracks::for_span(Key key, Interval time) {
  Track& track = tracks_[key];
  return id_of(key, track, track.lanes.place(time));
}

std::int64_t Tracks::id_of(Key key, Track& track, std::size_t lane) {
  while (track.ids.size() <= lane) track.ids.push_back(describe(key, track.ids.size()));
  return track.ids[lane];
}

std::int64_t Tracks::describe(Key key, std::size_t lane) {
  const Thread* thread =
      key.kind < Kind::kStream && key.owner >= 0 ? &profile_->threads[key.owner] : nullptr;
  const std::string name =
      lane == 0 ? name_of(key) : fmt::format("{}, overlapping {}", name_of(key), lane);
  // Threads without numbers of their own can only be told apart by their place.
  const bool is_numbered = thread != nullptr && thread->process && thread->id;
  const std::pair identity(
      thread != nullptr ? fmt::format("{} {}", name, thread->id.value_or(0)) : name,
      is_numbered ? thread->process.value_or(0) : -2 - key.owner);
  const std::int64_t id = ids_of_rank_.try_emplace(identity, ++last_id_).first->second;

  events_->metadata("thread_name", id).text("name", name);
  if (thread != nullptr) {
    events_->number("thread", key.owner)
        .number("process", thread->process)
        .number("id", thread->id)
        .flag("autograd", thread->is_autograd);
  }
  constexpr std::int64_t kOwners = 1 << 16;
  const std::int64_t place =
      static_cast<std::int64_t>(key.kind) * kOwners + std::min(key.owner + 1, kOwners - 1);
  events_->metadata("thread_sort_index", id).number("sort_index", place * Lanes::kMostLanes + lane);
  return id;
}

std::string Tracks::name_of(Key key) const {
  const auto of_thread = [&] {
    const Thread& thread = profile_->threads[key.owner];
    const std::string_view name = thread.name ? profile_->names[*thread.name] : "";
    return fmt::format("{} {}", name.empty() ? "thread" : name, thread.id.value_or(key.owner));
  };
  switch (key.kind) {
    case Kind::kSteps: return "steps";
    case Kind::kThread: return of_thread();
    case Kind::kUnended: return of_thread() + ", never ended";
    case Kind::kCollectives: return of_thread() + ", collectives";
    case Kind::kBlocking: return of_thread() + ", blocking calls";
    case Kind::kWaits: return "waits of the host";
    case Kind::kStream: return key.owner >= 0 ? fmt::format("stream {}", key.owner) : "device";
    case Kind::kCommunication: return "communication";
  }
  std::abort();
}

}  // namespace stepwatch

#include "record/session.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/machine.h"
#include "record/mirror.h"
#include "record/names.h"
#include "record/placement.h"

namespace stepwatch::record {
namespace {

using Pause = Chore::Pause;

constexpr Pause kHeartbeat{1000};
constexpr Pause kLocalPoll{40};
/// Thousands of ranks ask one server.
constexpr Pause kRemotePoll{1000};
constexpr Pause kLongestFlush{2000};

std::unique_ptr<recording::Header> make_header(const Settings& settings,
                                               const Membership& membership) {
  auto header = std::make_unique<recording::Header>();
  header->first_anchor = take_anchor();
  header->progress.rank = membership.rank.value_or(recording::kNone);
  header->progress.world_size = membership.world_size.value_or(recording::kNone);

  recording::Identity& identity = header->identity;
  recording::kMagic.copy(identity.magic.data(), identity.magic.size());
  identity.version = recording::kVersion;
  const std::string_view mirror = environment::get("STEPWATCH_MIRROR");
  const bool is_mirror = mirror.empty() ? !is_safe_to_map(settings.folder) : mirror != "0";
  identity.is_mirror = is_mirror ? 1 : 0;
  identity.process = ::getpid();
  fill(identity.run, settings.run);
  ::gethostname(identity.host.data(), identity.host.size() - 1);
  fill(identity.boot, read_system_file("/proc/sys/kernel/random/boot_id"));
  fill(identity.program, program_invocation_short_name);
  return header;
}

/// The lock belongs to a description of its own: a mapping, which a child inherits, would keep it.
OwnFile lock_for_life(const std::string& path) {
  OwnFile file(path, O_RDWR);
  struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  ::fcntl(file.descriptor(), F_OFD_SETLK, &whole);
  return file;
}

}  // namespace

std::shared_ptr<Session> Session::open(const Settings& settings, const Membership& membership,
                                       Hooks hooks) {
  const auto header = make_header(settings, membership);
  const std::string path = choose_path(settings.folder, *header);
  const bool is_mirrored = header->identity.is_mirror != 0;
  auto session = std::make_shared<Session>();
  session->storage_ = std::make_unique<Storage>(
      is_mirrored ? create_local_recording(*header) : create_recording(path, *header),
      settings.max_size,
      [self = session.get(), on_failure = std::move(hooks.on_failure)](
          const std::system_error& error) { on_failure(*self, error); });
  // Two anchors give the clock's rate, however soon the process is killed.
  session->storage_->add_anchor();
  if (!is_mirrored) session->life_ = lock_for_life(path);
  session->start_chores(session, is_mirrored ? path : "", std::move(hooks.poll));
  return session;
}

void Session::start_chores(const std::shared_ptr<Session>& self, const std::string& mirror_path,
                           std::function<void(const Session&)> poll) {
  // The threads hold the session only during a round, so that it can end between two.
  const std::weak_ptr weak = self;
  heartbeat_.emplace("stepwatch", [weak, pause = Pause{1}]() mutable {
    if (const auto session = weak.lock()) session->storage_->add_anchor();
    return pause = std::min(2 * pause, kHeartbeat);
  });
  polling_.emplace("stepwatch-ctl", [weak, poll = std::move(poll),
                                     pause = mirror_path.empty() ? kLocalPoll : kRemotePoll] {
    if (const auto session = weak.lock()) poll(*session);
    return pause;
  });
  if (mirror_path.empty()) return;
  mirroring_.emplace("stepwatch-copy",
                     [self, mirror = std::make_shared<Mirror>(*storage_, mirror_path)] {
                       try {
                         mirror->update();
                       } catch (const std::system_error& error) {
                         self->storage_->fail(error);
                       }
                       return kHeartbeat;
                     });
}

void Session::describe(const Membership& membership) const {
  if (membership.rank) publish(progress().rank, *membership.rank);
  if (membership.world_size) publish(progress().world_size, *membership.world_size);
}

Lane* Session::take_lane() {
  if (!idle_lanes_.empty()) {
    Lane* lane = idle_lanes_.back();
    idle_lanes_.pop_back();
    return lane;
  }
  if (lanes_.size() == storage_->most_lanes()) {
    std::atomic_ref(progress().lost_calls).fetch_add(1);
    return nullptr;
  }
  return lanes_.emplace_back(std::make_unique<Lane>(*storage_, lanes_.size())).get();
}

void Session::give_back(Lane& lane) { idle_lanes_.push_back(&lane); }

Ticks Session::pause() {
  const Ticks time = now();
  publish(progress().paused_at, time);
  for (std::uint32_t& id : storage_->header().open_ids) publish(id, 0);
  return time;
}

void Session::conclude(recording::State state, int code) {
  if (observe(progress().state) != recording::State::kRecording) return;
  storage_->add_anchor();
  publish(progress().code, code);
  publish(progress().ended_at, now());
  publish(progress().state, state);
}

void Session::close(recording::State state, int code) {
  conclude(state, code);
  life_.close();
  for (std::optional<Chore>* chore : {&heartbeat_, &polling_, &mirroring_}) {
    if (*chore) (*chore)->finish(Pause{0});
  }
}

void Session::flush() {
  if (mirroring_) mirroring_->flush(kLongestFlush);
}

void Session::disown() {
  life_.close();
  storage_->disown();
}

}  // namespace stepwatch::record

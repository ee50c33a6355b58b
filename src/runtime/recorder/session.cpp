#include "runtime/recorder/session.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/machine.h"
#include "runtime/recorder/events/names.h"
#include "runtime/recorder/storage/mirror_finisher.h"
#include "runtime/recorder/storage/placement.h"

namespace stepwatch::recorder {
namespace {

using Pause = PeriodicThread::Pause;

constexpr Pause kHeartbeat{1000};
constexpr Pause kLocalPoll{40};
/// Thousands of ranks ask one server.
constexpr Pause kRemotePoll{1000};
/// A process need not wait long for what its finisher can finish.
constexpr Pause kLongestFlushWithFinisher{2000};

std::unique_ptr<recording::Header> make_header(const Settings& settings,
                                               const RankInfo& rank_info) {
  auto header = std::make_unique<recording::Header>();
  header->first_anchor = take_anchor();
  header->progress.rank = rank_info.rank.value_or(recording::kNone);
  header->progress.world_size = rank_info.world_size.value_or(recording::kNone);

  recording::Identity& identity = header->identity;
  recording::kMagic.copy(identity.magic.data(), identity.magic.size());
  identity.version = recording::kVersion;
  identity.is_mirror = settings.is_mirrored ? 1 : 0;
  identity.process = ::getpid();
  fill(identity.run, settings.run);
  ::gethostname(identity.host.data(), identity.host.size() - 1);
  fill(identity.boot, read_system_file("/proc/sys/kernel/random/boot_id"));
  fill(identity.program, program_invocation_short_name);
  header->lineage.launch = SharedFileTable::get().launch();
  describe_rendezvous(header->lineage);
  return header;
}

/// The lock belongs to a description of its own: a mapping, which a child inherits, would keep it.
PrivateFile take_liveness_lock(const std::string& path) {
  PrivateFile file(path, O_RDWR);
  struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  ::fcntl(file.descriptor(), F_OFD_SETLK, &whole);
  return file;
}

}  // namespace

std::shared_ptr<Session> Session::open(const Settings& settings, const RankInfo& rank_info,
                                       Hooks hooks) {
  const auto header = make_header(settings, rank_info);
  auto session = std::make_shared<Session>();
  Session* const self = session.get();
  self->path_ = choose_path(settings.folder, *header);
  self->is_mirrored_ = settings.is_mirrored;
  Disks disks;
  (settings.is_mirrored ? disks.shared : disks.local) = space_at(settings.folder);
  self->quota_ = std::make_unique<DiskQuota>(settings, rank_info, self->path_, disks);
  header->lineage.parent = self->quota_->parent();
  header->lineage.dropped_processes = self->quota_->dropped();

  if (!settings.is_mirrored) bus_errors::put_handler_first();
  self->storage_ = std::make_unique<Storage>(
      settings.is_mirrored ? self->create_original(*header)
                           : create_recording(self->path_, *header),
      Storage::Hooks{
          .may_grow = [self] { return self->quota_->grow(self->disks()); },
          .on_failure = [self, on_failure = std::move(hooks.on_failure)](
                            const std::system_error& error) { on_failure(*self, error); }});
  // Two anchors give the clock's rate, however soon the process is killed.
  self->storage_->add_anchor();
  if (!settings.is_mirrored) self->liveness_lock_ = take_liveness_lock(self->path_);
  self->start_threads(session, std::move(hooks.poll));
  return session;
}

PrivateFile Session::create_original(const recording::Header& header) {
  note_space_of_copy();
  const pid_t finisher = mirror_finisher::find();
  mirror_finisher::start();
  const std::string path = choose_local_path();
  PrivateFile file = create_recording(path, header);
  if (finisher != 0 && quota_->note_original(path)) {
    liveness_lock_ = take_liveness_lock(path);
    original_path_ = path;
    quota_->set_finisher(finisher);
  } else {
    ::unlink(path.c_str());
  }
  return file;
}

void Session::note_space_of_copy() {
  const DiskSpace space =
      space_at(std::filesystem::path(path_).parent_path()).value_or(DiskSpace());
  free_for_copy_ = space.free;
  total_for_copy_ = space.total;
}

Disks Session::disks() {
  wants_space_ = true;
  const DiskSpace for_copy{free_for_copy_, total_for_copy_};
  return {storage_->file().space(), for_copy.total != 0 ? std::optional(for_copy) : std::nullopt};
}

void Session::beat() {
  storage_->add_anchor();
  if (const std::uint64_t dropped = quota_->dropped(); dropped > 0) {
    publish(storage_->header().lineage.dropped_processes, dropped);
  }
}

void Session::start_threads(const std::shared_ptr<Session>& self,
                            std::function<void(const Session&)> poll) {
  // The threads hold the session only during a round, so that it can end between two.
  const std::weak_ptr weak = self;
  heartbeat_.emplace("stepwatch", [weak, pause = Pause{1}]() mutable {
    if (const auto session = weak.lock()) session->beat();
    return pause = std::min(2 * pause, kHeartbeat);
  });
  polling_.emplace("stepwatch-ctl", [weak, poll = std::move(poll), is_remote = is_mirrored_] {
    if (const auto session = weak.lock()) {
      if (!is_remote && !bus_errors::is_handler_first())
        under_control(bus_errors::put_handler_first);
      session->check();
      poll(*session);
    }
    return is_remote ? kRemotePoll : kLocalPoll;
  });
  if (!is_mirrored_) return;
  const auto mirror = std::make_shared<Mirror>(storage_->file(), path_);
  mirroring_.emplace("stepwatch-copy", [self, mirror] {
    self->copy_to(*mirror);
    return kHeartbeat;
  });
}

void Session::copy_to(Mirror& mirror) {
  try {
    quota_->remove_dropped();
    mirror.update(*storage_);
    // The server is asked only while the answer matters.
    if (wants_space_.exchange(false)) note_space_of_copy();
    if (!is_alive(quota_->finisher())) leave_finisher();
  } catch (const std::system_error& error) {
    leave_finisher();
    storage_->fail(error);
  }
}

void Session::describe(const RankInfo& rank_info) {
  if (rank_info.rank) publish(progress().rank, *rank_info.rank);
  if (rank_info.world_size) publish(progress().world_size, *rank_info.world_size);
  const auto if_known = [](std::int64_t value) {
    return value > recording::kNone ? std::optional(value) : std::nullopt;
  };
  quota_->move_to({if_known(observe(progress().rank)), if_known(observe(progress().world_size))});
  publish(storage_->header().lineage.parent, quota_->parent());
  // A script may choose its port after it has begun to record, but has by its first step.
  if (observe(progress().step) < 0 || observe(storage_->header().lineage.port) == 0) {
    describe_rendezvous(storage_->header().lineage);
  }
}

std::uint64_t Session::position_of(std::uint32_t lane) const {
  const std::uint32_t chunk = observe(header().lane_chunks.at(lane));
  recording::ChunkHeader last = {};
  try {
    // The mapping is the lane's own, and may be gone at any moment.
    if (chunk > 0)
      storage_->file().read_at(recording::offset_of_chunk(chunk - 1),
                               std::as_writable_bytes(std::span(&last, 1)));
  } catch (const std::system_error&) {
    return 0;
  }
  return std::uint64_t{last.sequence} << 32 | last.used;
}

void Session::note_steps() {
  quota_->note_steps();
  describe_rendezvous(storage_->header().lineage);
}

Lane* Session::take_lane() {
  if (!idle_lanes_.empty()) {
    Lane* lane = idle_lanes_.back();
    idle_lanes_.pop_back();
    return lane;
  }
  if (!storage_->add_lane(static_cast<std::uint32_t>(lanes_.size()))) {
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
  beat();
  publish(progress().code, code);
  publish(progress().ended_at, now());
  publish(progress().state, state);
}

void Session::close(recording::State state, int code) {
  conclude(state, code);
  if (!is_mirrored_) liveness_lock_.close();
  quota_->end();
  for (std::optional<PeriodicThread>* thread : {&heartbeat_, &polling_, &mirroring_}) {
    if (*thread) (*thread)->finish(Pause{0});
  }
}

void Session::flush(Pause limit) {
  if (!mirroring_) return;
  const bool has_finisher = is_alive(quota_->finisher());
  const bool is_whole =
      mirroring_->flush(has_finisher ? std::min(limit, kLongestFlushWithFinisher) : limit);
  if (is_whole || !has_finisher) leave_finisher();
  if (!is_whole && !has_finisher)
    warn("the end of " + path_ + " is lost: its disk does not answer");
}

void Session::leave_finisher() {
  if (original_path_.empty()) return;
  quota_->set_finisher(0);
  ::unlink(original_path_.c_str());
}

void Session::disown() {
  liveness_lock_.close();
  storage_->disown();
}

}  // namespace stepwatch::recorder

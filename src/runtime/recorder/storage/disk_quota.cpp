#include "runtime/recorder/storage/disk_quota.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <system_error>

#include "format/recording.h"
#include "runtime/recorder/events/names.h"
#include "runtime/recorder/host/host.h"

namespace stepwatch::recorder {
namespace {

using Entry = SharedFileTable::Entry;
using State = SharedFileTable::State;
using recording::kBlockBytes;

constexpr std::uint64_t kBlocksInMiB = (1 << 20) / kBlockBytes;

bool has_reserve(DiskSpace space) {
  constexpr std::uint64_t kMostReserved = std::uint64_t{4} << 30;
  return space.free >= std::min(space.total / 10, kMostReserved);
}

std::uint64_t hash_of(const std::string& text, std::int64_t number) {
  return std::hash<std::string>()(text + '\n' + std::to_string(number));
}

/// Such as a data worker.
bool is_helper(const Entry& entry) {
  return !entry.has_steps && (entry.is_forked || entry.parent != 0);
}

/// The rank as it was before a restart. Its file tells why, so it stays, outside the bound.
bool is_earlier_attempt(const Entry& entry) {
  return entry.state == State::kEnded && entry.has_steps && !entry.is_forked && entry.parent == 0;
}

bool takes_space(const Entry& entry) {
  const State state = entry.state;
  return state == State::kLive || (state == State::kEnded && !is_earlier_attempt(entry));
}

void note_ended(const SharedFileTable& table) {
  for (Entry& entry : table.entries()) {
    if (entry.state == State::kLive && !is_alive(entry.process)) {
      change_state(entry, State::kLive, State::kEnded);
    }
  }
}

}  // namespace

QuotaExceeded::QuotaExceeded(bool first)
    : std::runtime_error("the rank's other processes have taken all of --max-size"),
      is_first(first) {}

DiskQuota::DiskQuota(const Settings& settings, const RankInfo& rank_info, const std::string& path,
                     const Disks& disks)
    : table_(&SharedFileTable::get()),
      entry_(&table_->claim()),
      serial_(entry_->serial),
      folder_(settings.folder),
      is_mirrored_(settings.is_mirrored),
      job_key_(hash_of(settings.folder + '\n' + settings.run, environment::restarts().value_or(0))),
      most_blocks_(settings.max_size / kBlockBytes) {
  // The process has replaced itself by exec.
  for (Entry& other : table_->entries()) {
    if (other.process == entry_->process) change_state(other, State::kLive, State::kEnded);
  }
  auto& file = table_->paths_of(*entry_).file;
  if (path.size() < file.size()) fill(file, path);
  entry_->job_key = job_key_;
  entry_->is_forked = settings.is_inherited;
  entry_->state = State::kLive;
  move_to(rank_info);
  if (const Limit limit = take(kFirstBlocks, room_on(disks)); limit != Limit::kNone) refuse(limit);
}

void DiskQuota::refuse(Limit limit) {
  const std::uint64_t inherited = entry_->dropped;
  entry_->state = State::kFree;
  Entry* oldest = nullptr;
  bool is_first = true;
  for (Entry& other : table_->entries()) {
    if (other.state != State::kLive || !is_sibling(other)) continue;
    if (oldest == nullptr || other.serial < oldest->serial) oldest = &other;
    is_first &= other.dropped == 0;
  }
  if (oldest != nullptr) oldest->dropped += inherited + 1;
  if (limit == Limit::kDisk && is_first) {
    throw std::system_error(ENOSPC, std::generic_category(),
                            "the little free disk space is left to the job");
  }
  throw QuotaExceeded(is_first);
}

void DiskQuota::move_to(const RankInfo& rank_info) {
  if (!is_live()) return;
  if (is_mirrored_) sharing_ranks_ = std::max<std::int64_t>(1, rank_info.world_size.value_or(1));
  const std::uint64_t key =
      hash_of(std::to_string(job_key_), rank_info.rank.value_or(recording::kNone));
  if (rank_key_.exchange(key) == key) return;
  entry_->rank_key = key;
  entry_->parent = 0;
  for (const pid_t ancestor : ancestors()) {
    if (std::ranges::any_of(table_->entries(), [&](const Entry& other) {
          return other.state == State::kLive && other.process == ancestor && is_sibling(other);
        })) {
      entry_->parent = ancestor;
      return;
    }
  }
}

void DiskQuota::note_steps() {
  if (is_live()) entry_->has_steps = true;
}

void DiskQuota::set_finisher(pid_t finisher) {
  if (is_ours()) entry_->finisher = finisher;
}

bool DiskQuota::note_original(const std::string& path) {
  SharedFileTable::Paths& paths = table_->paths_of(*entry_);
  fill(paths.original, path);
  return path.size() < paths.original.size() && paths.file.front() != '\0';
}

bool DiskQuota::grow(const Disks& disks) {
  const Limit limit = is_live() ? take(1, room_on(disks)) : Limit::kSize;
  if (limit == Limit::kDisk && !is_helper(*entry_) && !has_warned_.exchange(true)) {
    warn("the recording in " + folder_ + " drops its oldest data early, to leave room on the disk");
  }
  return limit == Limit::kNone;
}

std::uint64_t DiskQuota::count_live_ranks() const {
  return 1 + std::ranges::count_if(table_->entries(), [&](const Entry& other) {
           return other.state == State::kLive && !is_sibling(other) && other.parent == 0 &&
                  !is_helper(other);
         });
}

std::optional<DiskQuota::Room> DiskQuota::room_on(const Disks& disks) const {
  std::optional<Room> room;
  if (disks.local) room = Room{disks.local->free, has_reserve(*disks.local)};
  if (!disks.shared) return room;
  const std::uint64_t here = count_live_ranks();
  const std::uint64_t all = std::max<std::uint64_t>(here, sharing_ranks_);
  const Room part{disks.shared->free / all * here, has_reserve(*disks.shared)};
  return room && room->free < part.free ? *room : part;
}

/// Nobody tells us how large the next checkpoint is, so a job's recordings take a tenth of what is
/// free. Since job follows job, they take next to nothing of the disk's last part.
bool DiskQuota::leaves_enough(Room room, std::uint64_t rank_blocks,
                              std::uint64_t blocks_of_ended_ranks) const {
  const std::uint64_t live_ranks = count_live_ranks();
  const std::uint64_t for_job = room.free / 9 / kBlockBytes;
  if (rank_blocks <= kBlocksInMiB) return rank_blocks <= for_job / live_ranks;
  return room.has_reserve &&
         rank_blocks <= (for_job - std::min(for_job, blocks_of_ended_ranks)) / live_ranks;
}

DiskQuota::Limit DiskQuota::take(std::uint64_t blocks, std::optional<Room> room) {
  // Booked before the others' are counted, so that two processes cannot both have the last block.
  entry_->blocks += blocks;
  if (find_limit(room) == Limit::kNone) return Limit::kNone;
  note_ended(*table_);
  Limit limit = find_limit(room);
  for (std::uint64_t freed = 0; limit != Limit::kNone;) {
    const std::uint64_t more = drop_oldest(limit);
    if (more == 0) break;
    freed += more;
    // It may go on in the space that the rank had, however full others have made the disk.
    limit = find_limit(freed < blocks ? room : std::nullopt);
  }
  if (limit != Limit::kNone) entry_->blocks -= blocks;
  if (!is_mirrored_) remove_dropped();
  return limit;
}

DiskQuota::Limit DiskQuota::find_limit(std::optional<Room> room) const {
  std::uint64_t of_helpers = 0;
  std::uint64_t of_leaders = 0;
  std::uint64_t of_ended_ranks = 0;
  bool has_helpers = false;
  for (const Entry& other : table_->entries()) {
    if (!is_sibling(other)) {
      if (other.parent != 0 || is_helper(other)) continue;
      if (other.state == State::kEnded && other.job_key == job_key_) of_ended_ranks += other.blocks;
    } else if (takes_space(other)) {
      (is_helper(other) ? of_helpers : of_leaders) += other.blocks;
      has_helpers |= is_helper(other) || other.dropped > 0;
    }
  }
  // Each kind leaves the other a quarter. A file cannot shrink, so where the size is large enough
  // some is kept for helpers that have yet to come.
  const std::uint64_t kept =
      has_helpers ? most_blocks_ / 4 : most_blocks_ / 8 / kBlocksInMiB * kBlocksInMiB;
  if ((is_helper(*entry_) ? of_helpers : of_leaders) > most_blocks_ - kept) return Limit::kKind;
  if (of_helpers + of_leaders > most_blocks_) return Limit::kSize;
  if (room && !leaves_enough(*room, of_helpers + of_leaders, of_ended_ranks)) return Limit::kDisk;
  return Limit::kNone;
}

std::uint64_t DiskQuota::drop_oldest(Limit limit) {
  for (;;) {
    Entry* oldest = nullptr;
    for (Entry& other : table_->entries()) {
      if (other.state == State::kEnded && is_sibling(other) && takes_space(other) &&
          (limit != Limit::kKind || is_helper(other) == is_helper(*entry_)) &&
          (oldest == nullptr || other.serial < oldest->serial) && !is_alive(other.finisher) &&
          table_->paths_of(other).file.front() != '\0') {
        oldest = &other;
      }
    }
    if (oldest == nullptr) return 0;
    if (!change_state(*oldest, State::kEnded, State::kClaimed)) continue;
    const std::uint64_t blocks = oldest->blocks;
    entry_->dropped += oldest->dropped + 1;
    oldest->state = State::kDropped;
    return blocks;
  }
}

void DiskQuota::remove_dropped() const {
  for (Entry& other : table_->entries()) {
    if (!is_sibling(other) || !change_state(other, State::kDropped, State::kClaimed)) continue;
    ::unlink(table_->paths_of(other).file.data());
    other.state = State::kFree;
  }
}

void DiskQuota::end() noexcept {
  if (is_live()) change_state(*entry_, State::kLive, State::kEnded);
}

}  // namespace stepwatch::recorder

#include "runtime/recorder/allowance.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <system_error>

#include "format/recording.h"
#include "runtime/recorder/host.h"
#include "runtime/recorder/names.h"

namespace stepwatch::record {
namespace {

using Entry = Ledger::Entry;
using State = Ledger::State;
using recording::kBlockBytes;

constexpr std::uint64_t kBlocksInMiB = (1 << 20) / kBlockBytes;

std::uint64_t reserve_of(DiskSpace space) {
  constexpr std::uint64_t kMostReserved = std::uint64_t{4} << 30;
  return std::min(space.total / 10, kMostReserved);
}

/// Nobody tells us how large the next checkpoint is, so a job's recordings take a tenth of what is
/// free. Since job follows job, they take next to nothing of the disk's last part.
bool leaves_enough(DiskSpace space, std::uint64_t rank_blocks, std::uint64_t live_ranks,
                   std::uint64_t blocks_of_ended_ranks) {
  const std::uint64_t for_job = space.free / 9 / kBlockBytes;
  if (rank_blocks <= kBlocksInMiB) return rank_blocks <= for_job / live_ranks;
  return space.free >= reserve_of(space) &&
         rank_blocks <= (for_job - std::min(for_job, blocks_of_ended_ranks)) / live_ranks;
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

void note_ended(const Ledger& ledger) {
  for (Entry& entry : ledger.entries()) {
    if (entry.state == State::kLive && !is_alive(entry.process)) {
      change_state(entry, State::kLive, State::kEnded);
    }
  }
}

}  // namespace

NoRoom::NoRoom(bool first)
    : std::runtime_error("the rank's other processes have taken all of --max-size"),
      is_first(first) {}

Allowance::Allowance(const Settings& settings, const Membership& membership,
                     const std::string& path, std::optional<DiskSpace> space)
    : ledger_(&Ledger::get()),
      entry_(&ledger_->claim()),
      serial_(entry_->serial),
      folder_(settings.folder),
      is_mirrored_(settings.is_mirrored),
      job_key_(hash_of(settings.folder + '\n' + settings.run, environment::restarts().value_or(0))),
      most_blocks_(settings.max_size / kBlockBytes) {
  // The process has replaced itself by exec.
  for (Entry& other : ledger_->entries()) {
    if (other.process == entry_->process) change_state(other, State::kLive, State::kEnded);
  }
  auto& file = ledger_->paths_of(*entry_).file;
  if (path.size() < file.size()) fill(file, path);
  entry_->job_key = job_key_;
  entry_->is_forked = settings.is_inherited;
  entry_->state = State::kLive;
  move_to(membership);
  if (space) space = part_of_this_host(*space);
  if (const Limit limit = take(kFirstBlocks, space); limit != Limit::kNone) refuse(limit);
}

void Allowance::refuse(Limit limit) {
  const std::uint64_t inherited = entry_->dropped;
  entry_->state = State::kFree;
  Entry* speaker = nullptr;
  bool is_first = true;
  for (Entry& other : ledger_->entries()) {
    if (other.state != State::kLive || !is_sibling(other)) continue;
    if (speaker == nullptr || other.serial < speaker->serial) speaker = &other;
    is_first &= other.dropped == 0;
  }
  if (speaker != nullptr) speaker->dropped += inherited + 1;
  if (limit == Limit::kDisk && is_first) {
    throw std::system_error(ENOSPC, std::generic_category(), "what is free is left to the job");
  }
  throw NoRoom(is_first);
}

void Allowance::move_to(const Membership& membership) {
  if (!is_live()) return;
  if (is_mirrored_) sharing_ranks_ = std::max<std::int64_t>(1, membership.world_size.value_or(1));
  const std::uint64_t key =
      hash_of(std::to_string(job_key_), membership.rank.value_or(recording::kNone));
  if (rank_key_.exchange(key) == key) return;
  entry_->rank_key = key;
  entry_->parent = 0;
  for (const pid_t ancestor : ancestors()) {
    if (std::ranges::any_of(ledger_->entries(), [&](const Entry& other) {
          return other.state == State::kLive && other.process == ancestor && is_sibling(other);
        })) {
      entry_->parent = ancestor;
      return;
    }
  }
}

void Allowance::note_steps() {
  if (is_live()) entry_->has_steps = true;
}

void Allowance::set_keeper(pid_t keeper) {
  if (is_ours()) entry_->keeper = keeper;
}

bool Allowance::note_original(const std::string& path) {
  Ledger::Paths& paths = ledger_->paths_of(*entry_);
  fill(paths.original, path);
  return path.size() < paths.original.size() && paths.file.front() != '\0';
}

bool Allowance::grow(std::optional<DiskSpace> space) {
  const Limit limit = is_live() ? take(1, space) : Limit::kSize;
  if (limit == Limit::kDisk && !is_helper(*entry_) && !has_warned_.exchange(true)) {
    warn("the recording in " + folder_ + " drops its oldest data early, to leave the disk room");
  }
  return limit == Limit::kNone;
}

std::uint64_t Allowance::count_live_ranks() const {
  return 1 + std::ranges::count_if(ledger_->entries(), [&](const Entry& other) {
           return other.state == State::kLive && !is_sibling(other) && other.parent == 0 &&
                  !is_helper(other);
         });
}

DiskSpace Allowance::part_of_this_host(DiskSpace shared) const {
  const std::uint64_t here = count_live_ranks();
  const std::uint64_t all = std::max<std::uint64_t>(here, sharing_ranks_);
  // The reserve is that of the whole disk.
  const bool has_reserve = shared.free >= reserve_of(shared);
  return {shared.free / all * here, has_reserve ? shared.free / all * here : shared.total};
}

Allowance::Limit Allowance::take(std::uint64_t blocks, std::optional<DiskSpace> space) {
  // Booked before the others' are counted, so that two processes cannot both have the last block.
  entry_->blocks += blocks;
  if (find_limit(space) == Limit::kNone) return Limit::kNone;
  note_ended(*ledger_);
  Limit limit = find_limit(space);
  for (std::uint64_t freed = 0; limit != Limit::kNone;) {
    const std::uint64_t more = drop_oldest(limit);
    if (more == 0) break;
    freed += more;
    // It may go on in the space that the rank had, however full others have made the disk.
    limit = find_limit(freed < blocks ? space : std::nullopt);
  }
  if (limit != Limit::kNone) entry_->blocks -= blocks;
  if (!is_mirrored_) remove_dropped();
  return limit;
}

Allowance::Limit Allowance::find_limit(std::optional<DiskSpace> space) const {
  std::uint64_t of_helpers = 0;
  std::uint64_t of_leaders = 0;
  std::uint64_t of_ended_ranks = 0;
  bool has_helpers = false;
  for (const Entry& other : ledger_->entries()) {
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
  if ((is_helper(*entry_) ? of_helpers : of_leaders) > most_blocks_ - kept) return Limit::kShare;
  if (of_helpers + of_leaders > most_blocks_) return Limit::kSize;
  if (space && !leaves_enough(*space, of_helpers + of_leaders, count_live_ranks(), of_ended_ranks))
    return Limit::kDisk;
  return Limit::kNone;
}

std::uint64_t Allowance::drop_oldest(Limit limit) {
  for (;;) {
    Entry* oldest = nullptr;
    for (Entry& other : ledger_->entries()) {
      if (other.state == State::kEnded && is_sibling(other) && takes_space(other) &&
          (limit != Limit::kShare || is_helper(other) == is_helper(*entry_)) &&
          (oldest == nullptr || other.serial < oldest->serial) && !is_alive(other.keeper) &&
          ledger_->paths_of(other).file.front() != '\0') {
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

void Allowance::remove_dropped() const {
  for (Entry& other : ledger_->entries()) {
    if (!is_sibling(other) || !change_state(other, State::kDropped, State::kClaimed)) continue;
    ::unlink(ledger_->paths_of(other).file.data());
    other.state = State::kFree;
  }
}

void Allowance::end() noexcept {
  if (is_live()) change_state(*entry_, State::kLive, State::kEnded);
}

}  // namespace stepwatch::record

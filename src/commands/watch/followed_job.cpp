#include "commands/watch/followed_job.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "analysis/findings/stop_finding.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/sort_rows.h"
#include "import/recording/control_file.h"
#include "import/recording/process_state.h"
#include "import/recording/status_reader.h"

namespace stepwatch::commands {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

/// Whoever runs `status` suspects a hang, but an alert comes unasked. Healthy jobs do pause for
/// longer than they ever have, and all the more while they load and compile.
constexpr nanoseconds kLeastUnaskedHang = 30s;
constexpr nanoseconds kLeastUnaskedHangAtStart = 5min;
/// For how long a file server may be away.
constexpr auto kLongestLoss = 5min;
constexpr std::size_t kMostPlaces = 100;
/// Two of them must be common to both ranks, which hear of the request at different moments.
constexpr std::int64_t kDetailedSteps = 5;
/// Of all ranks in a window. They take about 400 bytes each.
constexpr std::size_t kMostCollectives = 1'000'000;
constexpr std::size_t kLeastWindowSteps = 24;

/// Calls `work(item, mutex)` for each. A file that cannot be read loses only its own rank.
template <class Item>
void for_each_rank(std::span<Item* const> items, unsigned jobs, Warnings& warnings, auto work) {
  std::mutex mutex;
  parallel_for(items.size(), jobs, [&](std::size_t i) {
    try {
      work(*items[i], mutex);
    } catch (const Error& error) {
      const std::scoped_lock lock(mutex);
      warnings.add(Problem::kUnreadableFile, error.what());
    }
  });
}

/// The same, with the threshold of an alert.
Standstill measure_unasked(std::span<const Standing> ranks, std::optional<Nanos> hang_after) {
  Standstill standstill = measure_standstill(ranks, hang_after);
  if (hang_after) return standstill;
  const bool has_begun =
      std::ranges::any_of(ranks, [](const Standing& one) { return one.longest_step.has_value(); });
  standstill.threshold = std::max(
      standstill.threshold, (has_begun ? kLeastUnaskedHang : kLeastUnaskedHangAtStart).count());
  return standstill;
}

bool is_unharmed(const Standing& rank) {
  return is_alive(rank.state) == true && !rank.failed_at && !rank.wait_failed_at;
}

}  // namespace

void FollowedJob::set_ranks(std::span<const Source> sources) {
  std::map<Rank, Member> members;
  for (const Source& source : sources) {
    const Rank rank = source.stated_rank.value_or(0);
    auto known = members_.extract(rank);
    if (!known.empty() && known.mapped().source.path == source.path) {
      known.mapped().source = source;
      members.insert(std::move(known));
    } else {
      members.emplace(rank, Member{source, recording::Tail(source.file())});
      has_ended_ = false;
    }
  }
  members_ = std::move(members);
}

bool FollowedJob::is_among(std::span<const Source> sources) const {
  return std::ranges::any_of(sources, [&](const Source& source) {
    const auto member = members_.find(source.stated_rank.value_or(0));
    if (member == members_.end()) return false;
    const Path& path = member->second.source.path;
    return source.path == path || std::ranges::count(source.more_paths, path) > 0;
  });
}

bool FollowedJob::gives_way_to(const RunLabel& other) const {
  if (!has_steps()) return true;
  const RunLabel own = members_.begin()->second.source.run.value_or(RunLabel());
  const auto run_of = [](const RunLabel& label) { return label.id.substr(0, label.id.rfind('@')); };
  if (run_of(own) == run_of(other))
    return other.began > own.began && (has_ended_ || has_stopped() || is_lost());
  return other.began > moved_at_ && (has_ended_ || is_lost());
}

SteadyClock::duration FollowedJob::least_hang() const {
  if (hang_after_) return nanoseconds(*hang_after_);
  return std::max(kLeastUnaskedHang, nanoseconds(2 * monitor_.pace().step_time.value_or(0)));
}

void FollowedJob::glance() {
  const SteadyClock::time_point now = SteadyClock::now();
  std::optional<StepId> least;
  std::optional<StepId> least_in_doubt;
  bool has_stepped = false;
  bool has_news = false;
  has_doubts_ = false;
  const recording::Ticks first_began = members_.begin()->second.glance.progress.step_began;
  for (auto& [rank, member] : members_) {
    const recording::Glance before = member.glance;
    member.glance = recording::glance_at(member.source.file()).value_or(before);
    const auto& [progress, pulse, is_remote] = member.glance;
    is_remote_ |= is_remote;
    has_stepped |= progress.step_began != before.progress.step_began;
    if (pulse.seen_at != before.pulse.seen_at) member.heard_at = now;
    const bool is_in_doubt = progress.state != recording::State::kRecording ||
                             now - member.heard_at > (is_remote ? 3s : 1s);
    has_news |= std::exchange(member.is_in_doubt, is_in_doubt) != is_in_doubt;
    has_doubts_ |= is_in_doubt;
    std::optional<StepId>& slowest = is_in_doubt ? least_in_doubt : least;
    if (progress.step >= 0) slowest = std::min(slowest.value_or(progress.step), progress.step);
  }
  if (!least) least = least_in_doubt;
  if (least > step_) {
    unjudged_steps_ += std::min<std::size_t>(least.value_or(0) - step_.value_or(0), kWindowSteps);
  } else if (members_.begin()->second.glance.progress.step_began != first_began) {
    ++unjudged_steps_;
  }
  if (least) step_ = least;
  if (has_stepped) stepped_at_ = now;
  if (has_news) doubted_at_ = now;
  if (has_news || (has_stepped && has_stopped() && !has_doubts_)) {
    next_check_ = now;
  } else if (has_stepped && !has_doubts_ && next_check_ != SteadyClock::time_point()) {
    next_check_ = now + least_hang() * 9 / 10;
  }
}

bool FollowedJob::is_known_pause(const Stop& stop, std::span<const Standing> ranks, Nanos length) {
  if (stop.ranks.empty() ||
      std::ranges::count(ranks, ProcessState::kSuspended, &Standing::state) > 0)
    return false;
  const auto root = std::ranges::find(ranks, stop.ranks.front(), &Standing::rank);
  const Place place(stop.ranks, root != ranks.end() ? root->range : "");
  const auto known = ended_pauses_.find(place);
  if (known != ended_pauses_.end() && nanoseconds(length) < 2 * known->second) return true;
  pause_.emplace(place, SteadyClock::now() - nanoseconds(length));
  return false;
}

/// Empty also while the account of a stop may still change.
std::optional<Finding> FollowedJob::find_sure_stop(std::span<const Standing> ranks, bool is_last) {
  std::optional<Stop> stop = find_stop(ranks, hang_after_);
  const auto [length, threshold] = measure_unasked(ranks, hang_after_);
  if (pause_ && !stop) {
    const auto& [place, began] = *pause_;
    if (ended_pauses_.size() < kMostPlaces || ended_pauses_.contains(place))
      ended_pauses_[place] = std::max(ended_pauses_[place], SteadyClock::now() - began);
    pause_.reset();
  }
  if (stop && std::ranges::all_of(ranks, is_unharmed) &&
      (length < threshold || is_known_pause(*stop, ranks, length)))
    stop.reset();
  if (!stop) {
    stopped_since_.reset();
    return std::nullopt;
  }
  const SteadyClock::time_point now = SteadyClock::now();
  stopped_since_ = stopped_since_.value_or(now);
  // The victims of a crash take a moment to fail, and their order shows who was first.
  const bool is_settled = !stop->is_crash() || is_last ||
                          now - stopped_since_.value_or(now) >= (stop->ranks.empty() ? 4s : 1s);
  return is_settled ? std::optional(finding_of(*stop, ranks)) : std::nullopt;
}

std::vector<Standing> FollowedJob::read_standings(Warnings& warnings) const {
  std::vector<const Member*> members;
  for (const auto& [rank, member] : members_) members.push_back(&member);
  std::vector<Standing> ranks;
  for_each_rank<const Member>(members, jobs_, warnings, [&](const Member& one, std::mutex& mutex) {
    Standing rank =
        find_standing(one.source.stated_rank.value_or(0), recording::read_principal(one.source));
    const std::scoped_lock lock(mutex);
    ranks.push_back(std::move(rank));
  });
  sort_rows(ranks, {}, &Standing::rank);
  return ranks;
}

void FollowedJob::check_standings(bool is_last, Warnings& warnings) {
  std::vector<Standing> ranks = read_standings(warnings);
  if (ranks.empty()) {
    const SteadyClock::time_point now = SteadyClock::now();
    lost_since_ = lost_since_.value_or(now);
    has_ended_ = now - lost_since_.value_or(now) > kLongestLoss;
    next_check_ = now + 1s;
    return;
  }
  lost_since_.reset();
  moved_at_ = std::ranges::max_element(ranks, {}, &Standing::moved_at)->moved_at;
  has_ended_ =
      std::ranges::none_of(ranks, [](const Standing& one) { return is_alive(one.state) == true; });
  const bool had_stopped = has_stopped();
  std::optional<Finding> stop = find_sure_stop(ranks, is_last || has_ended_);
  if (stop && !had_stopped && !has_ended_ &&
      std::ranges::all_of(ranks, [](const Standing& one) { return one.stack.empty(); })) {
    std::vector<Source> sources;
    for (const auto& [rank, member] : members_) sources.push_back(member.source);
    recording::ask_for_stacks(sources);
    ranks = read_standings(warnings);
    stop = find_sure_stop(ranks, is_last);
  }
  // A rank that could not be read may be the one that the stop is about.
  const bool has_all = ranks.size() == members_.size() || SteadyClock::now() - stepped_at_ < 1s;
  if (stop || (!has_stopped() && has_all)) monitor_.book().take_stop(stop);

  const SteadyClock::time_point now = SteadyClock::now();
  const auto [length, threshold] = measure_unasked(ranks, hang_after_);
  SteadyClock::duration pause = least_hang();
  if (length < threshold) pause = std::min<nanoseconds>(pause, nanoseconds(threshold - length));
  if (has_doubts_ || has_stopped())
    pause =
        std::min(pause, (now - std::max(doubted_at_, stopped_since_.value_or(doubted_at_))) / 8);
  next_check_ = now + pause;
}

void FollowedJob::judge_steps(Warnings& warnings) {
  unjudged_steps_ = 0;
  std::vector<Member*> members;
  for (auto& [rank, member] : members_) {
    // One that has fallen silent must not hold the window back, while the others go on.
    const StepId own = member.glance.progress.step;
    if (own >= 0 && (!member.is_in_doubt || own >= step_)) members.push_back(&member);
  }
  NameTotals totals;
  std::vector<CaptureDigest> captures;
  bool has_leader = false;
  const auto digest_tail = [&](Member& member, std::mutex& mutex) {
    Warnings unheard;
    // The first and the unfinished one are left out.
    member.tail.push(
        window_steps_ + 2, kDigestParts, [&](Profile& profile) -> std::unique_ptr<EventSink> {
          if (has_leader && !counter_.follow(profile.steps)) return nullptr;
          if (!has_leader) counter_.lead(profile.steps);
          return make_digest(profile, {}, unheard, [&, origin = profile.origin](Digest digest) {
            const std::scoped_lock lock(mutex);
            totals.merge(std::move(digest.totals));
            captures.push_back({origin.rank.value_or(0), "", origin, std::move(digest.name_table),
                                std::move(digest.by_step)});
          });
        });
  };
  std::span<Member* const> rest = members;
  for (; !rest.empty() && captures.empty(); rest = rest.subspan(1))
    for_each_rank<Member>(rest.first(1), 1, warnings, digest_tail);
  has_leader = true;
  for_each_rank<Member>(rest, jobs_, warnings, digest_tail);
  const Window window = make_window(std::move(totals), std::move(captures));
  std::size_t collectives = 1;
  for (const JobRank& rank : window.job.ranks) collectives += rank.by_step.collectives.size();
  if (!window.steps.empty()) {
    window_steps_ = std::clamp(kMostCollectives * window.steps.size() / collectives,
                               kLeastWindowSteps, kWindowSteps);
  }
  std::vector<Source> chosen;
  for (const Rank rank : monitor_.take(window, has_ended_)) {
    if (const auto member = members_.find(rank); member != members_.end() && !has_ended_)
      chosen.push_back(member->second.source);
  }
  recording::ask_for_detail(chosen, kDetailedSteps);
}

void FollowedJob::look(Warnings& warnings) {
  if (glancing_.is_due()) glancing_.run(is_remote_ ? 400ms : 0ms, [&] { glance(); });
  // A host that could not be heard for a while may be back.
  if (has_ended_ && next_check_ > doubted_at_) return;
  if (SteadyClock::now() >= next_check_ && checking_.is_due())
    checking_.run(200ms, [&] { check_standings(false, warnings); });
  if (has_ended_ || (unjudged_steps_ >= kStepsBetweenWindows && judging_.is_due()))
    judging_.run(0ms, [&] { judge_steps(warnings); });
}

void FollowedJob::give_up(Warnings& warnings) {
  if (!has_ended_) check_standings(true, warnings);
  monitor_.book().close();
}

std::vector<Alert> FollowedJob::take_alerts() {
  std::vector<Alert> alerts = monitor_.book().take_news();
  for (Alert& alert : alerts) {
    counter_.restore(alert.finding.steps);
    alert.step = step_;
    alert.time = recording::wall_time();
  }
  return alerts;
}

void FollowedJob::describe(Outlook& outlook) const {
  const Member& first = members_.begin()->second;
  outlook.phase = has_ended_ ? Outlook::Phase::kEnded : Outlook::Phase::kRunning;
  outlook.ranks = members_.size();
  if (const std::int64_t size = first.glance.progress.world_size; size > 0)
    outlook.world_size = size;
  outlook.step = step_;
  outlook.since_step = nanoseconds(SteadyClock::now() - stepped_at_).count();
  outlook.pace = monitor_.pace();
  outlook.raised = monitor_.book().raised();
  for (Finding& finding : outlook.raised) counter_.restore(finding.steps);
}

}  // namespace stepwatch::commands

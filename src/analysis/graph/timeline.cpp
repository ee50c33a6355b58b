#include "analysis/graph/timeline.h"

#include <algorithm>
#include <utility>

#include "base/interruption.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

constexpr std::size_t kMostRounds = 24;
/// A round that is so many times the usual spans the pause between two captures.
constexpr double kLongestRound = 10;

/// When the match's first member ended it.
Nanos aligned_end(const Job& job, const Match& match) {
  const Member first = job.matching.members_of(match).front();
  return job.matching.clocks[first.rank].align(
      job.ranks[first.rank].by_step.collectives[first.index].time.end);
}

/// The ends of some of the widest collectives of a rank, with as many between each two.
std::vector<Nanos> choose_cuts(const Job& job, const JobRank& rank) {
  std::vector<Match> widest;
  for (const Outcome& outcome : job.outcomes_of(rank)) {
    if (!outcome.is_matched()) continue;
    const Match& match = job.matching.matches[outcome.match];
    if (!widest.empty() && match.count > widest.front().count) widest.clear();
    if (widest.empty() || match.count == widest.front().count) widest.push_back(match);
  }
  std::vector<Nanos> cuts;
  const std::size_t stride = widest.size() / (kMostRounds + 1) + 1;
  for (std::size_t i = 0; i < widest.size(); i += stride)
    cuts.push_back(aligned_end(job, widest[i]));
  std::ranges::sort(cuts);
  return cuts;
}

}  // namespace

Timeline::Timeline(const Job& job, std::span<const JobRank* const> ranks, std::size_t rounds)
    : job_(&job), steps_(rounds) {
  for (const JobRank* rank : ranks) lanes_.push_back({rank, std::vector<Window>(rounds)});
  std::map<std::string_view, std::int32_t> groups;
  for (const CollectiveKind& kind : job.name_table.collectives) {
    const auto stream =
        groups.try_emplace(kind.group, kNoStream - 1 - std::ssize(groups)).first->second;
    streams_.push_back(
        kind.timing == Timing::kOnDevice && !has_one_partner(kind.operation) ? stream : kNoStream);
  }
}

Timeline Timeline::of_steps(const Job& job, std::span<const JobRank* const> ranks,
                            std::span<const StepId> steps) {
  Timeline timeline(job, ranks, steps.size());
  timeline.take_windows(steps);
  timeline.sort_into_rounds(
      [&](std::optional<StepId> step, const Outcome&) -> std::optional<std::size_t> {
        const auto found = std::ranges::lower_bound(steps, step);
        if (found == steps.end() || *found != step) return std::nullopt;
        return found - steps.begin();
      });
  return timeline;
}

Timeline Timeline::of_collectives(const Job& job, std::span<const JobRank* const> ranks) {
  const std::vector<Nanos> cuts = choose_cuts(job, *ranks.front());
  // The first round only marks where the second begins.
  Timeline timeline(job, ranks, cuts.size());
  timeline.sort_into_rounds(
      [&](std::optional<StepId>, const Outcome& outcome) -> std::optional<std::size_t> {
        if (!outcome.is_matched()) return std::nullopt;
        const auto cut =
            std::ranges::lower_bound(cuts, aligned_end(job, job.matching.matches[outcome.match]));
        return cut != cuts.end() ? std::optional<std::size_t>(cut - cuts.begin()) : std::nullopt;
      });
  timeline.end_windows_at_collectives();
  return timeline;
}

Timeline Timeline::of_sums(
    const Job& job, std::span<const JobRank* const> ranks, std::span<const StepId> steps,
    const std::function<Nanos(const JobRank&, const StepFigures&)>& blocked) {
  Timeline timeline(job, ranks, steps.size());
  timeline.take_windows(steps);
  timeline.least_blocked_.assign(steps.size(), kMaxTime);
  for (Lane& lane : timeline.lanes_) {
    for (std::size_t round = 0; round < steps.size(); ++round) {
      Window& window = lane.windows[round];
      if (!window.is_whole) continue;
      window.time = {0, clamp_time(window.time.length())};
      window.blocked = std::clamp<Nanos>(blocked(*lane.rank, *lane.rank->find_step(steps[round])),
                                         0, window.time.end);
      timeline.least_blocked_[round] = std::min(timeline.least_blocked_[round], window.blocked);
    }
  }
  return timeline;
}

void Timeline::take_windows(std::span<const StepId> steps) {
  steps_.assign(steps.begin(), steps.end());
  for (Lane& lane : lanes_) {
    for (std::size_t round = 0; round < steps.size(); ++round) {
      const StepFigures* step = lane.rank->find_step(steps[round]);
      if (step == nullptr || step->is_incomplete || step->captures_graph) continue;
      const Nanos start = clamp_time(step->window_start);
      lane.windows[round] = {.time = {clamp_time(saturating_add(start, -step->gap)),
                                      clamp_time(saturating_add(start, step->length()))},
                             .is_whole = true};
    }
  }
}

void Timeline::Lane::put_in_order(std::vector<std::pair<std::size_t, std::uint32_t>> placed) {
  if (!std::ranges::is_sorted(placed)) std::ranges::sort(placed);
  for (const auto& [round, index] : placed) {
    Window& window = windows[round];
    if (window.count++ == 0) window.first = static_cast<std::uint32_t>(order.size());
    order.push_back(index);
  }
  order.pack();
}

void Timeline::sort_into_rounds(const RoundOf& round_of) {
  std::size_t matches = 0;
  for (Lane& lane : lanes_) {
    check_interruption();
    const Collectives& all = lane.rank->by_step.collectives;
    const Outcomes& outcomes = job_->outcomes_of(*lane.rank);
    std::vector<std::pair<std::size_t, std::uint32_t>> placed;
    std::optional<std::size_t> round;
    for (std::uint32_t i = 0; i < all.size(); ++i) {
      const Outcome outcome = outcomes[i];
      const auto step = all[i].step;
      if (outcome.state == Outcome::State::kOnlyQueued) continue;
      // Without a step or a match, it stays with the one before.
      if (step || outcome.is_matched()) round = round_of(step, outcome);
      if (!round) continue;
      placed.emplace_back(*round, i);
      Nanos& shortest = lane.shortest.try_emplace(all[i].kind, INT64_MAX).first->second;
      shortest = std::min(shortest, all[i].time.length());
      if (!outcome.is_matched()) continue;
      const Member first = job_->matching.members_of(job_->matching.matches[outcome.match]).front();
      matches += &job_->ranks[first.rank] == lane.rank ? 1 : 0;
      if (job_->ranks[first.rank].by_step.collectives[first.index].step != step)
        split_matches_.insert(outcome.match);
    }
    lane.put_in_order(std::move(placed));
  }
  share_split_ = static_cast<double>(split_matches_.size()) /
                 static_cast<double>(std::max<std::size_t>(matches, 1));
}

void Timeline::end_windows_at_collectives() {
  if (steps_.empty()) return;
  steps_.pop_back();
  for (Lane& lane : lanes_) {
    std::optional<Nanos> end;
    std::vector<double> lengths;
    for (Window& window : lane.windows) {
      if (window.count == 0) continue;
      const std::optional<Nanos> start = end;
      for (const std::uint32_t index : lane.order.span(window.first, window.count))
        end = std::max(end, std::optional(lane.rank->by_step.collectives[index].time.end));
      if (!start) continue;
      window.time = {*start, end.value_or(*start)};
      window.is_whole = !lane.rank->by_step.steps.front().is_incomplete;
      lengths.push_back(static_cast<double>(window.time.length()));
    }
    lane.windows.erase(lane.windows.begin());
    if (lengths.empty()) continue;
    const double longest = kLongestRound * median(std::move(lengths));
    for (Window& window : lane.windows)
      window.is_whole &= static_cast<double>(window.time.length()) <= longest;
  }
}

std::optional<Interval> Timeline::window(std::size_t lane, std::size_t round) const {
  const Window& window = lanes_[lane].windows[round];
  return window.is_whole ? std::optional(window.time) : std::nullopt;
}

Nanos Timeline::aligned_start(std::size_t lane, std::size_t round) const {
  if (is_of_sums()) return 0;
  return job_->matching.clocks[job_->index_of(rank(lane))].align(
      lanes_[lane].windows[round].time.start);
}

Exchange Timeline::describe(const Lane& lane, std::uint32_t index) const {
  const Collective& one = lane.rank->by_step.collectives[index];
  const Outcome& outcome = job_->outcomes_of(*lane.rank)[index];
  const CollectiveKind& kind = job_->name_table.collectives[one.kind];
  Exchange exchange{.time = one.time,
                    .ties = one.ties,
                    .is_send = kind.operation == Operation::kSend,
                    .is_receive = kind.operation == Operation::kReceive,
                    .bytes = one.bytes.value_or(0)};
  if (exchange.ties.stream == kNoStream) exchange.ties.stream = streams_[one.kind];
  if (!outcome.is_matched() || split_matches_.contains(outcome.match)) {
    exchange.transfer = keeps_unknown_waits_ ? one.time.length() : lane.shortest.at(one.kind);
    return exchange;
  }
  exchange.match = outcome.match;
  exchange.awaits_members = outcome.state == Outcome::State::kMatched;
  exchange.transfer = outcome.transfer;
  // On a host, a message stays open until it is awaited, however long ago it arrived.
  if (kind.timing != Timing::kOnHost || !has_one_partner(kind.operation) || kind.is_tracked)
    return exchange;
  exchange.transfer = job_->matching.matches[outcome.match].transfer;
  if (const auto blocked = one.ties.blocked;
      !blocked || one.time.start + outcome.wait < blocked->start) {
    exchange.transfer = 0;
    exchange.ties.blocked.reset();
  }
  return exchange;
}

std::size_t Timeline::count_exchanges(std::size_t lane, std::size_t round) const {
  return lanes_[lane].windows[round].count + (is_of_sums() ? 1 : 0);
}

void Timeline::load(std::size_t lane, std::size_t round, std::vector<Exchange>& exchanges) const {
  exchanges.clear();
  const Window& window = lanes_[lane].windows[round];
  if (is_of_sums()) {
    const Interval time{window.time.end - window.blocked, window.time.end};
    exchanges.push_back({time,
                         {.launched = time.start, .released = time.start, .blocked = time},
                         0,
                         true,
                         least_blocked_[round]});
  }
  for (const std::uint32_t index : lanes_[lane].order.span(window.first, window.count))
    exchanges.push_back(describe(lanes_[lane], index));
}

}  // namespace stepwatch

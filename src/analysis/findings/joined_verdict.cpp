#include "analysis/findings/joined_verdict.h"

#include <algorithm>
#include <array>
#include <functional>
#include <iterator>
#include <utility>

#include "analysis/findings/long_trends.h"
#include "base/sort_rows.h"

namespace stepwatch {
namespace {

/// What hides a cause in less of the run, and not at its end, leaves enough for a verdict.
constexpr double kLeastBlindShare = 0.1;

/// Only recordings are cut, and they have no kernels.
constexpr std::array kOutlineTimes = {&StepOutline::length, &StepOutline::communication,
                                      &StepOutline::wait, &StepOutline::idle_on_all,
                                      &StepOutline::fetching};

template <class Item>
void append(std::vector<Item>& to, const std::vector<Item>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

void unite(std::vector<Rank>& ranks, const std::vector<Rank>& more) {
  append(ranks, more);
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
}

/// `mean` is over `before` steps, and `value` over `more`.
void blend(std::optional<double>& mean, std::optional<double> value, double before, double more) {
  if (value && more > 0) mean = (mean.value_or(0) * before + *value * more) / (before + more);
}

}  // namespace

void JoinedVerdict::add(Verdict verdict) {
  if (history_.stretches.empty() && !only_) {
    only_ = std::move(verdict);
    return;
  }
  if (only_) fold(std::move(*only_));
  only_.reset();
  fold(std::move(verdict));
}

void JoinedVerdict::fold(Verdict verdict) {
  const std::size_t number = history_.stretches.size();
  whole_.reach = std::max(whole_.reach, verdict.reach);
  whole_.known_ranks = std::max(whole_.known_ranks, verdict.known_ranks);
  if (verdict.judged_ranks >= whole_.judged_ranks) {
    whole_.judged_ranks = verdict.judged_ranks;
    whole_.peer_groups = std::move(verdict.peer_groups);
    whole_.without_peers = std::move(verdict.without_peers);
    whole_.wait_untraced = std::move(verdict.wait_untraced);
  }
  whole_.likeliest = std::move(verdict.likeliest);
  whole_.has_kernels |= verdict.has_kernels;
  unite(whole_.awaited_ranks, verdict.awaited_ranks);
  if (verdict.most_awaited) whole_.most_awaited = std::move(verdict.most_awaited);
  append(whole_.judged_steps, verdict.judged_steps);
  append(whole_.skipped_steps, verdict.skipped_steps);
  if (verdict.pace.empty()) append(blind_steps_, verdict.judged_steps);
  append(whole_.stalls, verdict.stalls);
  for (const auto& [blindness, ranks] : verdict.blind_spots) {
    Doubt& doubt = doubts_[blindness];
    doubt.steps += static_cast<double>(verdict.judged_steps.size());
    doubt.last_stretch = number;
    unite(doubt.ranks, ranks);
  }
  const auto before = static_cast<double>(history_.pace.size());
  const auto more = static_cast<double>(verdict.pace.size());
  blend(whole_.slowdown, verdict.slowdown, before, more);
  blend(whole_.replay_error, verdict.replay_error, before, more);
  if (!verdict.pictures.empty() &&
      (whole_.pictures.empty() || verdict.slowdown > pictured_slowdown_)) {
    whole_.pictures = std::move(verdict.pictures);
    pictured_slowdown_ = verdict.slowdown;
  }
  if (verdict.outline) add_outline(*verdict.outline);
  history_.add(std::move(verdict.findings), verdict.pace,
               verdict.outline ? verdict.outline->steps.size() : 0);
}

/// Until the end, the outline's times are sums over its steps.
void JoinedVerdict::add_outline(const StepOutline& outline) {
  StepOutline& sums = whole_.outline ? *whole_.outline : whole_.outline.emplace();
  const auto over_steps = [&](Nanos time) {
    return to_nanos(static_cast<double>(time) * static_cast<double>(outline.steps.size()));
  };
  append(sums.steps, outline.steps);
  sums.ranks = std::max(sums.ranks, outline.ranks);
  sums.has_stream_times |= outline.has_stream_times;
  for (const auto time : kOutlineTimes)
    sums.*time = saturating_add(sums.*time, over_steps(outline.*time));
  for (const auto& [place, time] : outline.idle)
    idle_[place] = saturating_add(idle_[place], over_steps(time));
}

void JoinedVerdict::finish_outline() {
  if (!whole_.outline) return;
  StepOutline& outline = *whole_.outline;
  const std::int64_t steps = std::max<std::int64_t>(std::ssize(outline.steps), 1);
  for (const auto time : kOutlineTimes) outline.*time /= steps;
  outline.idle = mean_parts(idle_, steps);
}

Verdict JoinedVerdict::finish() && {
  if (only_) return std::move(*only_);
  finish_outline();
  for (auto& [blindness, doubt] : doubts_) {
    if (doubt.last_stretch + 1 == history_.stretches.size() ||
        doubt.steps >= kLeastBlindShare * static_cast<double>(whole_.judged_steps.size()))
      whole_.blind_spots.emplace(blindness, std::move(doubt.ranks));
  }
  if (!history_.pace.empty()) {
    std::erase_if(whole_.judged_steps,
                  [&](StepId step) { return std::ranges::binary_search(blind_steps_, step); });
    unite(whole_.skipped_steps, blind_steps_);
  }
  history_.ranks = whole_.without_peers;
  for (const std::vector<Rank>& group : whole_.peer_groups) append(history_.ranks, group);
  std::ranges::sort(history_.ranks);
  replace_trends(history_);
  whole_.findings = join_findings(std::move(history_));
  sort_rows(whole_.findings, std::greater{},
            [](const Finding& one) { return std::pair(one.gain.per_step, one.gain.share); });
  std::erase_if(whole_.stalls, [&](const Stall& stall) {
    return std::ranges::none_of(whole_.findings, [&](const Finding& one) {
      return one.kind == Finding::Kind::kStall && std::ranges::binary_search(one.steps, stall.step);
    });
  });
  if (whole_.has_fault()) whole_.likeliest.reset();
  return std::move(whole_);
}

}  // namespace stepwatch

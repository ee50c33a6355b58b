#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "analysis/findings/verdict.h"
#include "base/selection.h"
#include "base/text.h"
#include "base/units.h"

namespace stepwatch {
namespace {

using Status = Verdict::Status;

std::string brief(Nanos time) { return format_duration(static_cast<double>(time), 2); }

std::string numbered(std::string_view noun, const std::vector<std::int64_t>& ids) {
  const bool is_one = std::ranges::count(ids, ids.front()) == std::ssize(ids);
  return fmt::format("{}{} {}", noun, is_one ? "" : "s", format_ids(ids));
}

std::string cost(Nanos per_step, double share) {
  return fmt::format("the job {} a step ({:.0f}%)", brief(per_step), 100 * share);
}

std::string quoted(const QualifiedName& range) {
  constexpr std::size_t kLongestName = 100;
  const std::string_view start = fitting_prefix(range.name, kLongestName);
  return fmt::format("`{}{}`", start, start.size() < range.name.size() ? "..." : "");
}

std::string where(const std::optional<Culprit>& culprit) {
  if (!culprit) return "no single range explains the extra work there";
  const auto ratio = culprit->ratio();
  if (!ratio) return fmt::format("only it runs {}", quoted(culprit->range));
  return fmt::format("{} takes {:.{}f}x its peers there", quoted(culprit->range), *ratio,
                     *ratio < 1.095 ? 2 : 1);
}

std::string evidence_for(const Straggler& straggler) {
  std::string text =
      fmt::format("Rank {} worked longer than its {} in {} of {}.", straggler.rank,
                  straggler.peer_count == 1 ? "peer" : counted(straggler.peer_count, "peer"),
                  straggler.slow_steps.size(), counted(straggler.compared_steps, "step"));
  if (const auto& culprit = straggler.culprit; culprit && culprit->ratio()) {
    text += fmt::format(" {} took {} on the {}, against {}.", quoted(culprit->range),
                        brief(saturating_add(culprit->peers, culprit->excess)),
                        culprit->on_device ? "device" : "host", brief(culprit->peers));
  }
  if (const auto& arrivals = straggler.arrivals) {
    text +=
        fmt::format(" It arrived last at {} of {}, and waited {} a step where a peer waited {}.",
                    arrivals->last_at, counted(arrivals->collectives, "collective"),
                    brief(arrivals->own_wait), brief(arrivals->peers_wait));
  }
  return text;
}

Statement accuse(std::string subject, const Straggler& worst, bool is_first) {
  if (!worst.is_always_slow) subject += " in " + numbered("step", worst.slow_steps);
  return {fmt::format("{}: {}, which {} {}.", subject, where(worst.culprit),
                      is_first ? "costs" : "alone would cost",
                      cost(worst.excess_per_step, worst.share_of_step)),
          evidence_for(worst)};
}

void add_stragglers(const Verdict& verdict, std::size_t most, std::vector<Statement>& words) {
  std::map<std::string_view, std::vector<Rank>> slow_hosts;
  for (const Straggler& one : verdict.stragglers) {
    if (one.is_host_slow) slow_hosts[one.host].push_back(one.rank);
  }
  std::set<std::string_view> hosts_named;
  std::vector<Rank> rest;
  for (const Straggler& one : verdict.stragglers) {
    if (one.is_host_slow && hosts_named.contains(one.host)) continue;
    if (words.size() >= most) {
      rest.push_back(one.rank);
    } else if (one.is_host_slow) {
      hosts_named.insert(one.host);
      const std::string ranks = numbered("rank", slow_hosts[one.host]);
      words.push_back(
          accuse(fmt::format("Host {} ({}) is slow", one.host, ranks), one, words.empty()));
    } else {
      words.push_back(accuse(fmt::format("Rank {} is slow", one.rank), one, words.empty()));
    }
  }
  if (!rest.empty()) {
    words.push_back(
        {fmt::format("Also slow: {} ({}).", counted(rest.size(), "more rank"), format_ids(rest))});
  }
}

Statement describe_stalls(const Verdict& verdict) {
  std::vector<Rank> ranks;
  std::vector<StepId> steps;
  for (const Stall& stall : verdict.stalls) {
    ranks.push_back(stall.rank);
    steps.push_back(stall.step);
  }
  const std::string place =
      verdict.stall_culprit ? " in " + quoted(verdict.stall_culprit->range) : "";
  const std::string price = cost(verdict.stall_excess_per_step, verdict.stall_share_of_step);
  const Stall& worst = *std::ranges::max_element(verdict.stalls, {}, &Stall::excess);
  const std::string longest = fmt::format("The longest was {}, on rank {} in step {}.",
                                          brief(worst.excess), worst.rank, worst.step);
  if (verdict.status == Status::kMovingStall) {
    return {
        fmt::format("No one rank is slow, but a stall{} moves from rank to rank, which costs {}.",
                    place, price),
        fmt::format("It struck {} in {}. {} Garbage collection and data loading look like this.",
                    numbered("rank", ranks), numbered("step", steps), longest)};
  }
  return {fmt::format("{} {} stalled{} in {}, which cost {}.",
                      verdict.status == Status::kIsolatedStall ? "No rank is slow as a rule, but"
                                                               : "Besides,",
                      numbered("rank", ranks), place, numbered("step", steps), price),
          verdict.stalls.size() > 1 ? longest : fmt::format("It lasted {}.", brief(worst.excess))};
}

Statement describe_few_steps(const Verdict& verdict) {
  const std::string reason = fmt::format("Too few steps for a verdict ({}, where 5 are needed).",
                                         verdict.judged_steps.size());
  if (!verdict.likeliest) return {reason + " So far no rank stands out."};
  return accuse(fmt::format("{} A tentative guess is rank {}", reason, verdict.likeliest->rank),
                *verdict.likeliest, true);
}

Statement describe_balance(const Verdict& verdict) {
  std::size_t judged = 0;
  for (const std::vector<Rank>& group : verdict.peer_groups) judged += group.size();
  const std::string who =
      judged == verdict.known_ranks
          ? "No rank is slow"
          : fmt::format("Of {} or more ranks, {} could be judged, and none of those is slow",
                        verdict.known_ranks, judged);
  return {fmt::format("{}: over {}, none works longer than its peers beyond the noise.", who,
                      counted(verdict.judged_steps.size(), "step"))};
}

Statement describe_fast_ranks(const Verdict& verdict) {
  const bool is_one = verdict.fast_ranks.size() == 1;
  return {fmt::format("The work is uneven: {} {} up to {} a step before the rest.",
                      numbered("rank", verdict.fast_ranks), is_one ? "finishes" : "finish",
                      brief(verdict.fast_by)),
          fmt::format("Either {} less to do, or all the others are slow.",
                      is_one ? "it has" : "they have")};
}

Statement describe_absent(const AbsentRank& absent) {
  std::string claim = put_in_words(absent) + ", which is not in the input.";
  claim.front() = 'R';
  return {claim, fmt::format("Add the profile of rank {}. It may be slow, or waiting for another.",
                             absent.rank)};
}

/// Why some ranks could not be judged, and what to capture so that they can.
Statement describe_blind_spot(Blindness blindness, const std::string& ranks) {
  switch (blindness) {
    case Blindness::kHostOnly:
      return {fmt::format("the collectives of {} ran on devices, and only the hosts were captured.",
                          ranks),
              "There a rank that waits looks like one that works. Capture the devices too, as with "
              "ProfilerActivity.CUDA."};
    case Blindness::kLostTasks:
      return {fmt::format("the profiler lost too many kernels or launches of {}.", ranks),
              "Capture again with fewer steps, or with a larger buffer for the profiler."};
    case Blindness::kPartialSteps:
      return {fmt::format("the steps of {} leave out collectives.", ranks),
              "A wait in those would pass for work. Give --step-range a range around the whole "
              "iteration."};
    case Blindness::kUnrelated:
      return {
          fmt::format("nothing shows that {} are of one job.", ranks),
          "Their files give no rank and have no collective. If they are, name them rank0, rank1 "
          "and so on. For two runs, use `stepwatch compare`."};
  }
  std::abort();
}

void add_blind_spots(const Verdict& verdict, std::vector<Statement>& words) {
  for (const auto& [blindness, ranks] : verdict.blind_spots) {
    Statement statement = describe_blind_spot(blindness, numbered("rank", ranks));
    statement.claim.insert(0, words.empty() ? "Cannot tell whether a rank is slow: " : "Besides, ");
    words.push_back(std::move(statement));
  }
}

/// What was left out of the comparison, or could not be seen.
std::string caveats(const Verdict& verdict) {
  std::vector<std::string> notes;
  if (!verdict.skipped_steps.empty()) {
    notes.push_back(
        fmt::format("Left out as warm-up or stub: {}.", numbered("step", verdict.skipped_steps)));
  }
  if (verdict.peer_groups.size() > 1) {
    notes.push_back(fmt::format("Ranks were compared within {} groups that do the same work.",
                                verdict.peer_groups.size()));
  }
  if (!verdict.without_peers.empty()) {
    notes.push_back(fmt::format("Not judged, for lack of peers or of whole steps: {}.",
                                numbered("rank", verdict.without_peers)));
  }
  if (!verdict.sees_waiting)
    notes.emplace_back("No communication was recorded, so waiting can pass for work.");
  return fmt::format("{}", fmt::join(notes, " "));
}

std::vector<Statement> describe_comparison(const Verdict& verdict, std::size_t most) {
  std::vector<Statement> words;
  switch (verdict.status) {
    case Status::kOneRank: return {{"Too little data for a verdict: there is only one rank."}};
    case Status::kNoSteps:
      return {
          {"Too little data for a verdict: it needs steps, and no two ranks share one.",
           "--step-range makes steps of any range. A recording gets them from an optimizer under "
           "--torch, or from calls of stepwatch.step()."}};
    case Status::kNoPeers:
      return {{"Too little data for a verdict: no two of these ranks do the same work."}};
    case Status::kFewSteps: words.push_back(describe_few_steps(verdict)); break;
    case Status::kBalanced: words.push_back(describe_balance(verdict)); break;
    case Status::kCannotTell: break;
    default: add_stragglers(verdict, most, words);
  }
  if (!verdict.fast_ranks.empty()) words.push_back(describe_fast_ranks(verdict));
  if (!verdict.stalls.empty()) words.push_back(describe_stalls(verdict));
  add_blind_spots(verdict, words);
  if (std::string notes = caveats(verdict); !notes.empty()) words.push_back({"", std::move(notes)});
  return words;
}

}  // namespace

std::vector<Statement> put_in_words(const Verdict& verdict, std::size_t most) {
  std::vector<Statement> words = describe_comparison(verdict, most);
  if (verdict.most_awaited) {
    words.insert(words.begin() + (verdict.stragglers.empty() ? 0 : 1),
                 describe_absent(*verdict.most_awaited));
  }
  return words;
}

}  // namespace stepwatch

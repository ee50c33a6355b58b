#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "analysis/findings/outline_words.h"
#include "analysis/findings/verdict.h"
#include "base/selection.h"
#include "base/text.h"

namespace stepwatch {
namespace {

using Reach = Verdict::Reach;

void describe_findings(const Verdict& verdict, std::size_t most, std::vector<Statement>& words) {
  std::map<std::string_view, std::vector<Rank>> slow_hosts;
  for (const Finding& one : verdict.findings) {
    if (one.is_host_slow) slow_hosts[one.host].push_back(one.rank());
  }
  std::set<std::string_view> hosts_named;
  std::set<std::string> advice_given;
  std::vector<Rank> slow_ranks;
  std::size_t others = 0;
  for (const Finding& one : verdict.findings) {
    if (one.is_host_slow && hosts_named.contains(one.host)) continue;
    if (words.size() < most) {
      if (one.is_host_slow) hosts_named.insert(one.host);
      words.push_back(one.is_host_slow ? describe_slow_host(one, slow_hosts[one.host])
                                       : put_in_words(one));
      if (!advice_given.insert(words.back().advice).second) words.back().advice.clear();
    } else if (one.kind == Finding::Kind::kSlowRank) {
      slow_ranks.push_back(one.rank());
    } else {
      ++others;
    }
  }
  if (!slow_ranks.empty())
    words.push_back({fmt::format("Also slow: {} ({}).", counted(slow_ranks.size(), "more rank"),
                                 format_ids(slow_ranks))});
  if (others > 0)
    words.push_back({fmt::format("The table `findings` has {}.", counted(others, "more finding"))});
}

Statement describe_balance(const Verdict& verdict) {
  const std::string who =
      verdict.judged_ranks == verdict.known_ranks
          ? "No rank is slow"
          : fmt::format("Of {} or more ranks, {} could be judged, and none of those is slow",
                        verdict.known_ranks, verdict.judged_ranks);
  const std::size_t steps = verdict.judged_steps.size();
  return {fmt::format("{}: over {}, no rank or stage holds the others up beyond the noise, and no "
                      "link is slower than others like it.",
                      who, steps > 0 ? counted(steps, "step") : "the capture"),
          fmt::format("With all work made even, the job would be {:.1f}% quicker.",
                      100 * (1 - 1 / verdict.slowdown.value_or(1)))};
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
              "On the host, a rank that waits looks like one that works. Capture the devices too, "
              "as with ProfilerActivity.CUDA."};
    case Blindness::kLostTasks:
      return {fmt::format("the profiler lost too many kernels or launches of {}.", ranks),
              "Capture again with fewer steps, or with a larger buffer for the profiler."};
    case Blindness::kPartialSteps:
      return {fmt::format("the steps of {} leave out collectives.", ranks),
              "A wait in those collectives would look like work. Let a step, or the range of "
              "--step-range, cover the whole iteration."};
    case Blindness::kUnrelated:
      return {fmt::format("nothing shows that {} belong to one job.", ranks),
              "Their files give no rank and have no collective. If they do belong to one job, name "
              "the files rank0, rank1 and so on. For two runs, use `stepwatch compare`."};
    case Blindness::kUntimedWaits:
      return {
          fmt::format("the recording of {} does not time all their waits.", ranks),
          "Some collectives run in a graph, or are waited for where the recorder cannot see it. Or "
          "the recording comes from an earlier release of stepwatch, or was made without --torch. "
          "Capture five steps or more with torch.profiler, on all ranks and with their devices."};
    case Blindness::kUnknownPeers:
      return {fmt::format("the sends and receives of {} could not be paired.", ranks),
              "The files do not name their peers, and the times do not show them. Capture all "
              "ranks, with sends that are not batched: in Megatron, with "
              "--overlap-p2p-communication or batch_p2p_comm=False. On Ascend, use level 1."};
    case Blindness::kShiftedSteps:
      return {fmt::format("{} do not number their steps alike.", ranks),
              "Their captures began in different iterations. Start the profiler in the same step "
              "on all ranks."};
    case Blindness::kAbsentMembers:
      return {fmt::format("{} may be waiting for ranks that are not in the input.", ranks),
              "A tenth or more of the time is in collectives of which some members have no "
              "profile. Add the profiles of the other ranks."};
    case Blindness::kUnmatched:
      return {fmt::format("too many collectives of {} could not be matched.", ranks),
              "The warnings say why. Capture the same steps on all ranks, and without CUDA graphs, "
              "so that each kernel names its group."};
    case Blindness::kNoWaits:
      return {fmt::format("no communication of {} was recorded.", ranks),
              "Without it, a rank that waits looks like one that works. Record with `run --torch`, "
              "mark the collectives, or put a range named like `all_reduce` around them."};
    case Blindness::kUnexplained:
      return {
          fmt::format("the work and the collectives of {} do not add up to their steps.", ranks),
          "They also wait in some way that was not recorded. Capture all ranks with their devices, "
          "and name your own communication kernels with --communication."};
    case Blindness::kIdle:
      return {
          fmt::format("nothing shows why the devices of {} idle more than their peers'.", ranks),
          "They may wait in a way that was not recorded, or for their hosts, or for another "
          "process "
          "on the device. Put ranges around the host's work, and capture again."};
    case Blindness::kNoPeers:
      return {
          fmt::format("others wait for {}, whose work is of a different kind than theirs.", ranks),
          "Nothing shows how long that work should take. For a pipeline, capture the sends and "
          "receives too. Otherwise `stepwatch compare` can compare this run with a good one."};
    case Blindness::kRing:
      return {
          fmt::format("the waits of {} are in sends and receives that go around a ring.", ranks),
          "Their batches name no peers, so a slow link looks like a wait. Test the links of the "
          "ring with nccl-tests or hccl_test."};
    case Blindness::kCausalMask:
      return {
          fmt::format("attention takes longer on {}, in a ring.", ranks),
          "A causal mask gives the later ranks of a ring more to do, unless the sequence is dealt "
          "out in zigzag. Check that before you suspect a device."};
    case Blindness::kCrowded:
      return {
          fmt::format("the small delay of {} may come from sharing CPUs.", ranks),
          "The other ranks wait for a CPU for about as long in each step, so the scheduler alone "
          "can cause it. Give each rank cores of its own, and record again."};
    case Blindness::kUnevenLinks:
      return {fmt::format(
                  "the transfers of {} take much longer than the quickest comparable transfers.",
                  ranks),
              "Their links may be slow, or of a slower kind, or carry more traffic. The table "
              "`collectives` has the times. Test the links with nccl-tests or hccl_test."};
  }
  std::abort();
}

void add_blind_spots(const Verdict& verdict, std::vector<Statement>& words) {
  for (const auto& [blindness, ranks] : verdict.blind_spots) {
    Statement statement = describe_blind_spot(blindness, numbered("rank", ranks));
    statement.claim.insert(0, words.empty() && !verdict.has_fault()
                                  ? "Cannot tell whether a rank is slow: "
                                  : "Besides, ");
    if (verdict.has_fault() &&
        (blindness == Blindness::kAbsentMembers || blindness == Blindness::kUnmatched))
      statement.evidence += " Until then, the gains may be far too low.";
    words.push_back(std::move(statement));
  }
}

/// What was left out of the comparison, or could not be seen.
std::string caveats(const Verdict& verdict) {
  std::vector<std::string> notes;
  if (!verdict.skipped_steps.empty()) {
    notes.push_back(fmt::format("Left out as warm-up or incomplete: {}.",
                                numbered("step", verdict.skipped_steps)));
  }
  if (verdict.peer_groups.size() > 1) {
    notes.push_back(fmt::format("Ranks were compared within {} groups that do the same work.",
                                verdict.peer_groups.size()));
  }
  if (!verdict.without_peers.empty()) {
    notes.push_back(fmt::format(
        "No comparison was possible for {}, for lack of a replica or of complete steps.",
        numbered("rank", verdict.without_peers)));
  }
  if (!verdict.wait_untraced.empty()) {
    notes.push_back(
        fmt::format("Some idle time of {} was counted as waiting, because removing it would not "
                    "shorten a step.",
                    numbered("rank", verdict.wait_untraced)));
  }
  return fmt::format("{}", fmt::join(notes, " "));
}

/// What the comparison of the ranks says, beyond its findings.
std::vector<Statement> describe_comparison(const Verdict& verdict) {
  std::vector<Statement> words;
  if (verdict.reach == Reach::kOneRank) return words;
  if (verdict.reach == Reach::kNoSteps) {
    return {
        {"Too little data for a verdict: it needs steps that two ranks share, or six collectives.",
         "--step-range can treat any range as a step. A recording gets its steps from an optimizer "
         "under --torch, or from calls of stepwatch.step()."}};
  }
  add_blind_spots(verdict, words);
  if (verdict.reach == Reach::kFewSteps && words.empty()) {
    words.push_back({fmt::format("Too few steps for a verdict ({}, where 5 are needed).",
                                 verdict.judged_steps.size())});
    const Statement guess = verdict.likeliest ? describe_guess(*verdict.likeliest)
                                              : Statement{"So far no rank stands out."};
    words.back().claim += " " + guess.claim;
    words.back().evidence = guess.evidence;
  } else if (verdict.likeliest) {
    words.push_back(describe_guess(*verdict.likeliest));
  }
  if (words.empty() && !verdict.has_fault() && !verdict.most_awaited)
    words.push_back(describe_balance(verdict));
  return words;
}

Statement describe_lack_of_kernels(const Verdict& verdict) {
  if (verdict.has_kernels) {
    return {"Cannot tell what limits the step: the profiler lost too many kernels or launches.", "",
            "Capture again with fewer steps, or with a larger buffer for the profiler."};
  }
  return {"Too little data for a verdict: there is only one rank.", "No kernel was captured.",
          "To see what limits the step, profile the device too, as with ProfilerActivity.CUDA."};
}

}  // namespace

std::string doubt_of(const Verdict& verdict) {
  const std::vector<Statement> words = describe_comparison(verdict);
  return words.empty() ? headline_of(verdict) : words.front().claim;
}

std::vector<Statement> put_in_words(const Verdict& verdict, std::size_t most) {
  std::vector<Statement> words;
  describe_findings(verdict, most, words);
  const auto found = std::ssize(words);
  std::ranges::move(describe_comparison(verdict), std::back_inserter(words));
  if (verdict.findings.empty() && verdict.outline && verdict.outline->compute) {
    words.insert(verdict.reach != Reach::kJudged && verdict.blind_spots.empty() ? words.begin()
                                                                                : words.end(),
                 describe_outline(*verdict.outline));
  }
  if (words.empty() && !verdict.most_awaited) words.push_back(describe_lack_of_kernels(verdict));
  if (verdict.most_awaited) {
    words.insert(words.begin() + (verdict.has_fault() ? std::min<std::ptrdiff_t>(found, 1) : 0),
                 describe_absent(*verdict.most_awaited));
  }
  if (std::string notes = caveats(verdict); !notes.empty()) words.push_back({"", std::move(notes)});
  if (verdict.stop) words.insert(words.begin(), put_in_words(*verdict.stop));
  return words;
}

}  // namespace stepwatch

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <utility>

#include "analysis/findings/finding.h"
#include "analysis/findings/phrases.h"
#include "base/selection.h"
#include "base/text.h"

namespace stepwatch {
namespace {

using phrases::brief;
using phrases::costs;
using phrases::in_backticks;
using phrases::would_gain;

std::string times_over(double ratio) {
  return fmt::format("{:.{}f}x", ratio, ratio < 1.095 ? 2 : 1);
}

std::string ratio_of(const Finding& finding) {
  return times_over(static_cast<double>(finding.time) /
                    static_cast<double>(std::max<Nanos>(finding.usual, 1)));
}

std::string capitalised(std::string text) {
  text.front() = static_cast<char>(std::toupper(text.front()));
  return text;
}

/// The name of a module may be a bare number, so it gets its noun.
std::string name_range(const QualifiedName& range) {
  constexpr std::string_view kBackward = " (backward)";
  std::string_view name = range.name;
  if (range.domain != kModuleDomain) return in_backticks(name);
  if (!name.ends_with(kBackward)) return "module " + in_backticks(name);
  name.remove_suffix(kBackward.size());
  return "the backward pass of module " + in_backticks(name);
}

std::string in_range(const Finding& finding) {
  return finding.culprit ? " in " + name_range(finding.culprit->range) : "";
}

std::string on_host(const Finding& finding) {
  return finding.host.empty() ? "" : " on host " + finding.host;
}

std::string in_steps(const Finding& finding) {
  if (finding.pattern == Finding::Pattern::kAlways) return "";
  if (finding.steps.empty()) return " at times";
  if (finding.pattern == Finding::Pattern::kSomeSteps)
    return " in " + numbered("step", finding.steps);
  return fmt::format(" from step {} on", finding.steps.front());
}

std::string where(const Finding& finding) {
  const std::optional<Culprit>& culprit = finding.culprit;
  if (finding.is_in_all_phases)
    return fmt::format("its device takes {} as long as its peers' in all phases",
                       ratio_of(finding));
  if (!culprit) return fmt::format("it works {} as long as its peers", ratio_of(finding));
  const auto ratio = culprit->ratio();
  if (!ratio) return fmt::format("only it runs {}", name_range(culprit->range));
  return fmt::format("{} takes {} as long as on its peers", name_range(culprit->range),
                     times_over(*ratio));
}

/// `baseline` says where the range takes its usual time.
std::string range_times(const Finding& finding, std::string_view baseline) {
  const std::optional<Culprit>& culprit = finding.culprit;
  if (!culprit || !culprit->ratio()) return "";
  return fmt::format(" {}{} took {} on the {}, against {} {}.",
                     capitalised(name_range(culprit->range)),
                     culprit->has_backward ? ", forward and backward," : "",
                     brief(saturating_add(culprit->peers, culprit->excess)),
                     culprit->on_device ? "device" : "host", brief(culprit->peers), baseline);
}

/// What its vitals show of the cause.
std::string vital_signs(const Finding& finding) {
  const Vitals& own = finding.vitals.own;
  const Vitals& usual = finding.vitals.usual;
  if (finding.cause == Cause::kCpuStarved)
    return fmt::format(
        " It was ready to run but had no CPU for {} a step, against {} for its peers.",
        brief(own.run_queue.value_or(0)), brief(usual.run_queue.value_or(0)));
  if (finding.cause == Cause::kMoreWork && own.input && usual.input)
    return fmt::format(" Its input had {} elements, against {} for its peers.",
                       own.input.value_or(0), usual.input.value_or(0));
  if (finding.cause != Cause::kDevice || !own.megahertz || !usual.megahertz) return "";
  return fmt::format(
      " Its device ran at {} MHz, against {} MHz for its peers{}{}.", own.megahertz.value_or(0),
      usual.megahertz.value_or(0),
      own.celsius ? fmt::format(", and was at {} degrees Celsius", *own.celsius) : "",
      own.throttles.value_or(0) > 0
          ? ". It was throttled by: " + name_throttles(own.throttles.value_or(0))
          : "");
}

std::string evidence_against_rank(const Finding& finding) {
  const bool has_steps = finding.gain.per_step.has_value();
  const std::string peers = finding.peer_count == 1 ? "peer" : counted(finding.peer_count, "peer");
  std::string when =
      fmt::format("{} of {}", finding.high_rounds,
                  has_steps ? counted(finding.rounds, "step")
                            : fmt::format("{} parts of the capture", finding.rounds));
  if (finding.pattern == Finding::Pattern::kSinceFirstStep && !finding.steps.empty())
    when = fmt::format("{}, which are all or nearly all since step {}",
                       counted(finding.high_rounds, "step"), finding.steps.front());
  std::string text =
      fmt::format("Rank {} worked longer than its {} in {}.{}", finding.rank(), peers, when,
                  has_steps ? range_times(finding, "for its peers") : "");
  if (const auto& arrivals = finding.arrivals; arrivals && arrivals->is_beyond_chance) {
    text += fmt::format(
        " The rank arrived last at {} of {}, and waited {}{} while its peers waited {}.",
        arrivals->last_at, counted(arrivals->collectives, "collective"), brief(arrivals->own_wait),
        has_steps ? " a step" : "", brief(arrivals->peers_wait));
  }
  return text + vital_signs(finding);
}

std::string advice_on_rank(const Finding& finding) {
  const std::string place = on_host(finding);
  if (finding.is_ambiguous)
    return fmt::format(
        "The rank may be sent more tokens than its peers, which the capture does not show. Check "
        "the load of its experts before you suspect its device{}.",
        place);
  if (finding.cause == Cause::kCpuStarved)
    return fmt::format(
        "Something else takes its CPU. Look for other busy processes{}, and for ranks or loader "
        "workers that are pinned to the same cores.",
        place);
  if (finding.cause == Cause::kDevice && finding.vitals.own.throttles.value_or(0) > 0 &&
      finding.vitals.own.throttles != finding.vitals.usual.throttles)
    return fmt::format(
        "Its device is throttled. Check its cooling, power supply and clock settings{}.", place);
  if (finding.cause == Cause::kDevice)
    return fmt::format(
        "Its kernels run longer. If its inputs are no larger than its peers', check the clock, "
        "temperature and other users of its device{}.",
        place);
  if (finding.cause == Cause::kInput)
    return fmt::format("The rank gets its data late. Check the loader's workers and the storage{}.",
                       place);
  if (finding.cause == Cause::kGc)
    return "The rank loses that time to garbage collection. Find what creates so many objects, or "
           "call gc.freeze() after the set-up.";
  if (finding.cause == Cause::kHostCode)
    return fmt::format(
        "Its device idles while it waits for the host. Check for code that only this rank runs, "
        "and for what else uses its CPUs{}.",
        place);
  return fmt::format(
      "Check whether this rank is given more to do or runs other code, and what else runs{}. To "
      "rule out the machine, move the rank to another: if it is still slow, the cause is its code "
      "or its data.",
      finding.host.empty() ? " on its host" : place);
}

Statement accuse(const std::string& subject, const Finding& finding) {
  return {fmt::format("{} is slow{}: {}, which {}.", subject, in_steps(finding), where(finding),
                      costs(finding.gain)),
          evidence_against_rank(finding), advice_on_rank(finding)};
}

Statement describe_against_own_past(const Finding& finding) {
  return {fmt::format("Rank {} is slower than it was{}{}: its work takes {} as long, which {}.",
                      finding.rank(), in_range(finding), in_steps(finding), ratio_of(finding),
                      costs(finding.gain)),
          fmt::format("It worked for {} a step before, and works for {} since. The work of the "
                      "other ranks has not grown.",
                      brief(finding.usual), brief(finding.time)),
          fmt::format("No other rank does the same work, so it may have been given more to do. If "
                      "not, check its device and what else runs{}.",
                      finding.host.empty() ? " on its host" : on_host(finding))};
}

Statement describe_slow_stage(const Finding& finding) {
  const bool is_one = finding.stages.size() == 1;
  std::string advice = fmt::format(
      "Move layers from {} to the lighter ones. The embedding and the loss count as layers too.",
      is_one ? "this stage" : "these stages");
  if (finding.is_ambiguous) {
    advice += finding.ranks.size() == 1
                  ? " The stage has no replica in the input, so the rank itself may be the cause."
                  : fmt::format(
                        " The stage has no replica on another host, so {} itself may be the cause.",
                        finding.host);
  }
  return {fmt::format("{} ({}) {} {} the work of the others{}. Evening out the stages {}.",
                      capitalised(numbered("stage", finding.stages)),
                      numbered("rank", finding.ranks), is_one ? "has" : "have", ratio_of(finding),
                      in_steps(finding), would_gain(finding.gain)),
          finding.gain.per_step
              ? fmt::format("{} works for {} a step, against {} for the other stages.{}",
                            is_one ? "It" : "Each", brief(finding.time), brief(finding.usual),
                            range_times(finding, "for the other stages"))
              : "",
          std::move(advice)};
}

Statement describe_slow_link(const Finding& finding) {
  const std::string_view operation = name_of(finding.operation.value_or(Operation::kOther));
  const std::string ranks = numbered("rank", finding.ranks);
  return {
      fmt::format("The link between {} is slow{}: {} takes {} as long as elsewhere, though no rank "
                  "arrives late. Fixing the link {}.",
                  ranks, in_steps(finding), operation, ratio_of(finding), would_gain(finding.gain)),
      fmt::format("Once the last rank has arrived, the transfer takes {}, against {} on {}.",
                  brief(finding.time), brief(finding.usual),
                  counted(finding.peer_count, "comparable link")),
      fmt::format(
          "{}est the path between these ranks{} with nccl-tests or hccl_test, and check its ports "
          "for errors and a lowered speed.",
          finding.is_ambiguous
              ? "The input has no sizes, so first check that their messages are no larger. Then t"
              : "T",
          on_host(finding))};
}

Statement describe_imbalance(const Finding& finding) {
  if (finding.cause == Cause::kMoreWork && !finding.ranks.empty() && finding.vitals.own.input) {
    return {
        fmt::format("Rank {} is given larger inputs than its peers{}, and works {} as long. "
                    "Spreading them evenly {}.",
                    finding.rank(), in_steps(finding), ratio_of(finding), would_gain(finding.gain)),
        evidence_against_rank(finding),
        "The larger load can explain the delay. Before suspecting its device, give each rank the "
        "same load, as by packing or sorting sequences by length."};
  }
  if (finding.cause == Cause::kMoreWork && !finding.ranks.empty()) {
    return {fmt::format("Rank {} is sent more tokens than its peers, and works {} as long. "
                        "Spreading them evenly {}.",
                        finding.rank(), ratio_of(finding), would_gain(finding.gain)),
            "Its all-to-alls are larger. " + evidence_against_rank(finding),
            "The larger load can explain the delay. Before suspecting its device, balance the "
            "router, or move some of its experts to other ranks."};
  }
  if (const bool is_one = finding.fast_ranks.size() == 1; !finding.fast_ranks.empty()) {
    return {fmt::format("The work is uneven: {} {} before the rest. Evening it out {}.",
                        numbered("rank", finding.fast_ranks), is_one ? "finishes" : "finish",
                        would_gain(finding.gain)),
            fmt::format("Either {} less to do, or all the others are slow.",
                        is_one ? "it has" : "they have"),
            "Compare the inputs and the devices of the two sets of ranks."};
  }
  Statement words{
      fmt::format("The work is uneven{}{}, and no one rank is at fault. Evening it out {}.",
                  in_range(finding), in_steps(finding), would_gain(finding.gain)),
      "The time that the same part of a step takes keeps varying, so the ranks wait for each "
      "other.",
      "Give each rank and microbatch the same load, as by packing or sorting sequences by length."};
  if (finding.time <= finding.usual || !finding.gain.per_step) return words;
  words.evidence =
      fmt::format("In a typical step, the busiest rank works for {}, against {} for its peers.",
                  brief(finding.time), brief(finding.usual)) +
      vital_signs(finding);
  if (finding.peer_count > 1) {
    words.evidence +=
        fmt::format(" The busiest rank changes: each of {} was the busiest at least once.",
                    counted(finding.peer_count, "rank"));
  } else {
    words.evidence += " The busiest rank is always the same, but others are nearly as slow.";
    words.advice =
        "Compare the inputs and the devices of the ranks, from the slowest to the quickest.";
  }
  return words;
}

/// Where the time went, when all ranks lost it.
std::string growth_of(const Finding& finding) {
  if (finding.is_in_transfers) return " No rank's work grew, so the time went into transfers.";
  if (finding.grown_ranks.empty()) return range_times(finding, "in a usual step");
  return fmt::format(" Only the work of {} grew.{}", numbered("rank", finding.grown_ranks),
                     range_times(finding, "in a usual step"));
}

Statement describe_common_stall(const Finding& finding) {
  std::string advice =
      "Look for what all ranks share, such as their storage, or the end of an epoch.";
  if (finding.culprit && finding.culprit->on_device)
    advice =
        "The kernels ran longer. Compare the inputs of those steps, and the clocks of the devices.";
  if (finding.is_in_transfers)
    advice =
        "Between hosts, look for other traffic on the network at those times, and for errors on "
        "its ports. Within a host, check whether the ranks compete for its CPUs.";
  if (!finding.grown_ranks.empty()) advice = "Capture more steps, to see whether it happens again.";
  return {fmt::format("The whole job was slower{}{}, which {}.", in_range(finding),
                      in_steps(finding), costs(finding.gain)),
          fmt::format("Such a step took {}, against {} for a usual step.{}", brief(finding.time),
                      brief(finding.usual), growth_of(finding)),
          std::move(advice)};
}

Statement describe_stall(const Finding& finding) {
  if (finding.ranks.empty()) return describe_common_stall(finding);
  const std::string ranks = numbered("rank", finding.ranks);
  const std::string length =
      fmt::format("A pause lasted about {}.", brief(finding.time - finding.usual));
  std::string advice =
      "Garbage collection and data loading look like this. Put ranges around them to tell which.";
  if (finding.cause == Cause::kGc)
    advice = "Turn automatic garbage collection off, and collect on all ranks in the same step.";
  if (finding.cause == Cause::kCpuStarved)
    advice = "The ranks were ready to run, but had no CPU. Look for what else runs on their hosts.";
  if (finding.cause == Cause::kInput)
    advice = "Give the loader more workers, or let it fetch further ahead.";
  if (finding.cause == Cause::kDevice)
    advice =
        "The kernels ran longer, as they do for a very long sequence. Compare the inputs of those "
        "steps.";
  if (finding.is_moving()) {
    return {fmt::format("A stall{} moves from rank to rank, which {}.", in_range(finding),
                        costs(finding.gain)),
            fmt::format("It struck {}{}. {}", ranks, in_steps(finding), length), std::move(advice)};
  }
  return {
      fmt::format("{} stalled{}{}, which {}.", capitalised(ranks), in_range(finding),
                  in_steps(finding), costs(finding.gain)),
      length +
          (finding.is_ambiguous
               ? " No other rank does the same work, so the pause may only have been extra work."
               : " That is too rare to call a rank slow."),
      "Capture more steps, to see whether it happens again, and on which rank."};
}

Statement describe_chore(const Finding& finding) {
  const std::vector<StepId>& steps = finding.steps;
  const std::string when =
      steps.size() > 2 ? fmt::format(" every {} steps", clamp_time(steps[1]) - clamp_time(steps[0]))
                       : in_steps(finding);
  return {
      fmt::format("{} {} extra work{}{}, which {}.", capitalised(numbered("rank", finding.ranks)),
                  finding.ranks.size() == 1 ? "does" : "do", in_range(finding), when,
                  costs(finding.gain)),
      fmt::format("It takes about {} each time. A checkpoint or an evaluation looks like this, and "
                  "it does not point to a faulty machine.",
                  brief(finding.time - finding.usual)),
      "Do it in the background or less often, or share it among the ranks."};
}

Statement describe_slowdown(const Finding& finding) {
  // `compare` holds its steps in memory.
  constexpr StepId kEnough = 1000;
  const StepId onset = clamp_time(finding.steps.front());
  const bool is_long = std::cmp_greater(finding.rounds, 2 * kEnough);
  return {
      fmt::format("The whole job is slower{}{}, which {}.", in_range(finding), in_steps(finding),
                  costs(finding.gain)),
      fmt::format("A step took {} before and takes {} since.{}", brief(finding.usual),
                  brief(finding.time), growth_of(finding)),
      fmt::format(
          "Look for what changed then. To see which ranges and kernels grew, give this run to "
          "`stepwatch compare` as both BASE and NEW, with --base-steps {}-{} --new-steps {}-{}.",
          is_long ? std::max<StepId>(0, onset - kEnough) : 0, onset - 1, onset,
          is_long ? std::to_string(onset + kEnough - 1) : "")};
}

}  // namespace

std::string_view name_of(Finding::Kind kind) {
  constexpr std::array kNames = {
      "slow_rank", "slow_stage",  "slow_link",  "imbalance",           "stall", "periodic",
      "slowdown",  "input_bound", "host_bound", "communication_bound", "hang",  "crash"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string_view name_of(Cause cause) {
  constexpr std::array kNames = {"device", "input", "gc", "more_work", "host_code", "cpu_starved"};
  return kNames.at(static_cast<std::size_t>(cause));
}

Statement put_in_words(const Finding& finding) {
  using enum Finding::Kind;
  switch (finding.kind) {
    case kSlowRank:
      if (finding.peer_count == 0) return describe_against_own_past(finding);
      return accuse(fmt::format("Rank {}", finding.rank()), finding);
    case kSlowStage: return describe_slow_stage(finding);
    case kSlowLink: return describe_slow_link(finding);
    case kImbalance: return describe_imbalance(finding);
    case kStall: return describe_stall(finding);
    case kPeriodic: return describe_chore(finding);
    case kSlowdown: return describe_slowdown(finding);
    case kInputBound:
    case kHostBound:
    case kCommunicationBound:
    case kHang:
    case kCrash: return finding.account;
  }
  std::abort();
}

Statement describe_slow_host(const Finding& worst, const std::vector<Rank>& ranks) {
  return accuse(fmt::format("Host {} ({})", worst.host, numbered("rank", ranks)), worst);
}

Statement describe_guess(const Finding& guess) {
  return {fmt::format("A tentative guess is rank {}: {}, which is {} a step more.", guess.rank(),
                      where(guess), brief(guess.gain.per_step.value_or(0))),
          evidence_against_rank(guess)};
}

}  // namespace stepwatch

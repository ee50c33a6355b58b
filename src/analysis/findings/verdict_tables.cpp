#include "analysis/findings/finding_columns.h"
#include "analysis/findings/verdict.h"
#include "table/make_table.h"

namespace stepwatch {
namespace {

using enum Unit;

std::string_view status_name(const Verdict& verdict) {
  using enum Finding::Kind;
  if (verdict.stop) return name_of(verdict.stop->kind);
  if (verdict.cannot_tell()) return "unknown";
  // A capture without steps may be any stretch of a job, so its bound is not the job's status.
  const bool is_whole_capture = verdict.outline && verdict.outline->steps.empty();
  if (verdict.findings.empty() ||
      (!verdict.has_fault() && is_whole_capture && verdict.reach != Verdict::Reach::kJudged))
    return verdict.reach == Verdict::Reach::kJudged ? "balanced" : "too_little_data";
  if (verdict.find(kSlowRank) != nullptr) return "straggler";
  const Finding& first = verdict.findings.front();
  if (first.kind == kStall) return first.is_moving() ? "moving_stall" : "isolated_stall";
  return first.fast_ranks.empty() ? name_of(first.kind) : "uneven";
}

Table verdict_table(const Verdict& verdict) {
  const auto stall = [](const Verdict& one) { return one.find(Finding::Kind::kStall); };
  const auto fast_ranks = [](const Verdict& one) {
    const Finding* imbalance = one.find(Finding::Kind::kImbalance);
    return imbalance != nullptr ? IdList(imbalance->fast_ranks) : IdList();
  };
  return one_row_table(
      "verdict", "The [verdict](verdict.md) on the job.", verdict,
      column("status", status_name,
             "`hang` or `crash` if the job has stopped, `straggler` if a rank is slow, and else "
             "the kind of the first finding. A stall is "
             "`moving_stall` or `isolated_stall`, and an imbalance with `fast_ranks` is `uneven`. "
             "Without a finding it is `balanced` or `too_little_data`. It is `unknown` where the "
             "input could not show a slow rank, even beside a bound."),
      column("message", headline_of, "The opening sentence of the text."),
      column("steps", &Verdict::judged_steps, "The steps that were judged."),
      column("skipped_steps", &Verdict::skipped_steps,
             "The warm-up and stub steps, which were not."),
      column("peer_groups", size_of(&Verdict::peer_groups), kCount,
             "How many groups of peers were compared."),
      column("unjudged_ranks", &Verdict::without_peers, "The ranks that are in none of those."),
      column("fast_ranks", fast_ranks, "The ranks that make the work uneven."),
      column("awaited_ranks", &Verdict::awaited_ranks,
             "The ranks that others wait for, and that are not in the input."),
      columns_of(&Verdict::likeliest,
                 column("likeliest_rank", &Finding::rank,
                        "A guess at the slow rank, from too little for a verdict.")),
      columns_of(
          stall,
          columns_of(&Finding::culprit,
                     column("stall_range", range_name, "The range in which the stalls are.")),
          columns_of(&Finding::gain, column("stall_ns_per_step", &Gain::per_step, kTimeDifference,
                                            "What the stalls cost; null if there are none."))),
      column(
          "slowdown", &Verdict::slowdown,
          "The real step time over that with all ranks, stages, microbatches and links made even."),
      column("replay_error", &Verdict::replay_error, kFraction,
             "By how much the replay without any change misses the real step time."));
}

Table findings_table(const Verdict& verdict) {
  const auto generate = [&verdict](const auto& emit) {
    if (verdict.stop) emit(*verdict.stop);
    std::ranges::for_each(verdict.findings, emit);
  };
  Table table = generated_table<Finding>(
      "findings",
      "A [reason](verdict.md#findings) why the job is slower than it could be. The greatest gain "
      "comes first, after a hang or a crash.",
      generate, finding_columns(std::identity()));
  table.is_empty = !verdict.stop && verdict.findings.empty();
  return table;
}

auto in_range_columns() {
  const auto domain = [](const Culprit& culprit) { return &culprit.range.domain; };
  const auto side = [](const Culprit& culprit) {
    return std::string_view(culprit.on_device ? "device" : "host");
  };
  return column_group("in_range", &Finding::culprit, "What that range takes in a slow step.",
                      column("domain", domain, "The range's domain."),
                      column("side", side, "`host` or `device`."),
                      column("excess_ns", &Culprit::excess, kTimeDifference,
                             "How much longer it is than on a peer."),
                      column("peers_ns", &Culprit::peers, kDuration, "What it takes on a peer."),
                      column("ratio", &Culprit::ratio, "The rank's time in it over a peer's."));
}

auto arrivals_columns() {
  return column_group(
      "arrivals", &Finding::arrivals, "What the collectives of its slow steps show.",
      column("collectives", &Arrivals::collectives, kCount, "How many there are."),
      column("last", &Arrivals::last_at, kCount, "At how many of them the rank came last."),
      column("wait_ns", &Arrivals::own_wait, kDuration, "Its own wait in a typical step."),
      column("peers_wait_ns", &Arrivals::peers_wait, kDuration, "That of its peers."));
}

Table stragglers_table(const Verdict& verdict) {
  const auto pattern = [](const Finding& one) {
    return std::string_view(one.pattern == Finding::Pattern::kAlways ? "always" : "some_steps");
  };
  const auto scope = [](const Finding& one) {
    return std::string_view(one.is_host_slow ? "host" : "rank");
  };
  const auto generate = [&verdict](const auto& emit) {
    for (const Finding& finding : verdict.findings) {
      if (finding.kind == Finding::Kind::kSlowRank) emit(finding);
    }
  };
  return generated_table<Finding>(
      "stragglers",
      "A `slow_rank` finding, the worst first. There is none unless the status is `straggler`.",
      generate, rank_column(&Finding::rank),
      columns_of(
          &Finding::culprit,
          column("range", range_name, "The range in which it loses the time, if one is known.")),
      columns_of(&Finding::gain,
                 column("excess_ns_per_step", &Gain::per_step, kTimeDifference,
                        "What it costs, which is the finding's gain."),
                 column("share_of_step", &Gain::share, kFraction, "The same as a part of a step.")),
      column("pattern", pattern, "`always` or `some_steps`."),
      column("steps", &Finding::steps, "The steps in which it was slow."),
      column("host", unless_empty(&Finding::host), "Its host."),
      column("scope", scope, "`host` if the whole host is slow, and else `rank`."),
      column("peers", &Finding::peer_count, kCount, "How many ranks it was compared with."),
      in_range_columns(), arrivals_columns());
}

}  // namespace

std::vector<Table> verdict_tables(const Verdict& verdict) {
  return {verdict_table(verdict), findings_table(verdict), shares_table(verdict.outline),
          stragglers_table(verdict),
          make_table("stalls", "A step in which a rank that is no straggler held its peers up.",
                     verdict.stalls, rank_column(&Stall::rank),
                     column("step", &Stall::step, "The step's number."),
                     column("excess_ns", &Stall::excess, kTimeDifference,
                            "How much longer it worked than its peers."))};
}

}  // namespace stepwatch

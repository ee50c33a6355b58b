#include "analysis/findings/verdict.h"
#include "table/make_table.h"

namespace stepwatch {
namespace {

using enum Unit;

std::string_view status_name(const Verdict& verdict) {
  using enum Verdict::Status;
  switch (verdict.status) {
    case kStraggler: return "straggler";
    case kUneven: return "uneven";
    case kMovingStall: return "moving_stall";
    case kIsolatedStall: return "isolated_stall";
    case kBalanced: return "balanced";
    case kCannotTell: return "unknown";
    default: return "too_little_data";
  }
}

const std::string& range_name(const Culprit& culprit) { return culprit.range.name; }

Table verdict_table(const Verdict& verdict) {
  const auto stall_cost = [](const Verdict& one) {
    return one.stalls.empty() ? std::nullopt : std::optional(one.stall_excess_per_step);
  };
  return one_row_table(
      "verdict", "The [verdict](verdict.md) on the job.", verdict,
      column("status", status_name,
             "`straggler`, `uneven`, `moving_stall`, `isolated_stall`, `balanced`, `unknown` or "
             "`too_little_data`."),
      column("message", headline_of, "The opening sentence of the text."),
      column("steps", &Verdict::judged_steps, "The steps that were judged."),
      column("skipped_steps", &Verdict::skipped_steps,
             "The warm-up and stub steps, which were not."),
      column("peer_groups", size_of(&Verdict::peer_groups), kCount,
             "How many groups of peers were compared."),
      column("unjudged_ranks", &Verdict::without_peers, "The ranks that are in none of those."),
      column("fast_ranks", &Verdict::fast_ranks, "The ranks that make the work uneven."),
      column("awaited_ranks", &Verdict::awaited_ranks,
             "The ranks that others wait for, and that are not in the input."),
      columns_of(&Verdict::likeliest, column("likeliest_rank", &Straggler::rank,
                                             "A guess at the slow rank, from too few steps.")),
      columns_of(&Verdict::stall_culprit,
                 column("stall_range", range_name, "The range in which the stalls are.")),
      column("stall_ns_per_step", stall_cost, kTimeDifference,
             "What the stalls cost; null if there are none."));
}

auto in_range_columns() {
  const auto domain = [](const Culprit& culprit) { return &culprit.range.domain; };
  const auto side = [](const Culprit& culprit) {
    return std::string_view(culprit.on_device ? "device" : "host");
  };
  return column_group("in_range", &Straggler::culprit, "What that range takes in a slow step.",
                      column("domain", domain, "The range's domain."),
                      column("side", side, "`host` or `device`."),
                      column("excess_ns", &Culprit::excess, kTimeDifference,
                             "How much longer it is than on a peer."),
                      column("peers_ns", &Culprit::peers, kDuration, "What it takes on a peer."),
                      column("ratio", &Culprit::ratio, "The rank's time in it over a peer's."));
}

auto arrivals_columns() {
  return column_group(
      "arrivals", &Straggler::arrivals, "What the collectives of its slow steps show.",
      column("collectives", &Arrivals::collectives, kCount, "How many there are."),
      column("last", &Arrivals::last_at, kCount, "At how many of them the rank came last."),
      column("wait_ns", &Arrivals::own_wait, kDuration, "Its own wait in a typical step."),
      column("peers_wait_ns", &Arrivals::peers_wait, kDuration, "That of its peers."));
}

Table stragglers_table(const Verdict& verdict) {
  const auto pattern = [](const Straggler& one) {
    return std::string_view(one.is_always_slow ? "always" : "some_steps");
  };
  const auto scope = [](const Straggler& one) {
    return std::string_view(one.is_host_slow ? "host" : "rank");
  };
  return make_table(
      "stragglers", "A slow rank, the worst first. There is none unless the status is `straggler`.",
      verdict.stragglers, rank_column(&Straggler::rank),
      columns_of(
          &Straggler::culprit,
          column("range", range_name, "The range in which it loses the time, if one is known.")),
      column("excess_ns_per_step", &Straggler::excess_per_step, kTimeDifference,
             "What it costs, spread over all the steps that were judged."),
      column("share_of_step", &Straggler::share_of_step, kFraction,
             "The same as a part of a step."),
      column("pattern", pattern, "`always` or `some_steps`."),
      column("steps", &Straggler::slow_steps, "The steps in which it was slow."),
      column("host", unless_empty(&Straggler::host), "Its host."),
      column("scope", scope, "`host` if the whole host is slow, and else `rank`."),
      column("peers", &Straggler::peer_count, kCount, "How many ranks it was compared with."),
      in_range_columns(), arrivals_columns());
}

}  // namespace

std::vector<Table> verdict_tables(const Verdict& verdict) {
  return {verdict_table(verdict), stragglers_table(verdict),
          make_table("stalls", "A step in which a rank that is no straggler held its peers up.",
                     verdict.stalls, rank_column(&Stall::rank),
                     column("step", &Stall::step, "The step's number."),
                     column("excess_ns", &Stall::excess, kTimeDifference,
                            "How much longer it worked than its peers."))};
}

}  // namespace stepwatch

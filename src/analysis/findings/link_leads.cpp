#include "analysis/findings/link_leads.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

#include "analysis/comm/comm_report.h"
#include "base/interruption.h"
#include "base/sort_rows.h"

namespace stepwatch {
namespace {

constexpr double kSlowerBy = 1.8;
/// Than the quickest of many, which is quick partly by chance.
constexpr double kFarSlowerBy = 3;
constexpr std::size_t kLeastTransfers = 4;
constexpr std::size_t kMostLinkLeads = 8;
/// From this size on, a transfer takes as long as its bytes do.
constexpr std::int64_t kBandwidthBound = 1 << 20;

/// What makes transfers comparable.
struct Likeness {
  Operation operation = Operation::kOther;
  std::int64_t members = 0;
  std::size_t hosts = 0;
  /// The bits of the size or, without one, the replicas that run it.
  bool has_size = false;
  std::size_t size_class = 0;

  friend auto operator<=>(const Likeness&, const Likeness&) = default;
};

/// A group, and for a message its two ranks.
using LinkId = std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>;

struct Transfers {
  std::vector<std::uint32_t> matches;
  /// Scaled to one size.
  std::vector<double> times;
  double typical = 0;
  /// They may then hold a wait. That can clear another link, but not accuse this one.
  bool lacks_members = false;
};

using Factors = std::unordered_map<std::uint32_t, double>;

Mend scale_transfers(Factors by_match) {
  return [by_match = std::move(by_match)](const StepGraph& graph, std::span<double> factors) {
    for (std::size_t i = 0; i < graph.meetings().size(); ++i) {
      const auto found = by_match.find(graph.meetings()[i].match);
      if (found != by_match.end()) factors[graph.transfer_label(i)] *= found->second;
    }
  };
}

class LinkScreen {
 public:
  explicit LinkScreen(const Scene& scene)
      : scene_(&scene), job_(&scene.timeline.job()), communication_(job_->communication()) {
    for (const std::size_t lane : scene.all_lanes())
      lanes_[job_->index_of(scene.timeline.rank(lane))] = lane;
  }

  std::vector<Lead> run() {
    for (const auto& [index, lane] : lanes_) {
      check_interruption();
      for (const Outcome& outcome : job_->matching.outcomes[index]) {
        if (outcome.is_matched() && first_of(outcome.match).rank == index) add(outcome.match);
      }
    }
    for (auto& [likeness, links] : transfers_) compare(likeness, links);
    return conclude();
  }

 private:
  struct SlowLink {
    Finding finding;
    Factors factors;
    /// In all, and in the transfers that the finding quotes.
    double lost = 0;
    double lost_in_quoted = 0;
    std::uint32_t group = 0;
  };

  Member first_of(std::uint32_t match) const {
    return job_->matching.members_of(job_->matching.matches[match]).front();
  }

  void add(std::uint32_t index) {
    const Match& match = job_->matching.matches[index];
    const Members members = job_->matching.members_of(match);
    const Collective& part =
        job_->ranks[members.front().rank].by_step.collectives[members.front().index];
    const auto bytes = match.bytes;
    const bool is_message = has_one_partner(match.operation);
    if (is_message && match.is_inferred) {
      inferred_.push_back(index);
      if (communication_.kind_of(part).timing != Timing::kOnDevice) return;
    }
    if (match.count < 2 || !match.is_timed || (match.operation == Operation::kOther && !bytes) ||
        !std::ranges::binary_search(scene_->timeline.steps(), part.step))
      return;
    const auto [low, high] = std::minmax({members.front().rank, members.back().rank});
    const LinkId link = is_message ? LinkId(match.group, low, high) : LinkId(match.group, 0, 0);
    const auto [hosts, is_new] = hosts_.try_emplace(link);
    if (is_new) hosts->second = count_hosts(members);
    const auto size_of_group = job_->matching.groups[match.group].size;
    Likeness likeness{match.operation, is_message ? 2 : size_of_group.value_or(match.count),
                      hosts->second, bytes.has_value()};
    auto time = static_cast<double>(match.transfer);
    if (bytes) {
      const auto size = static_cast<std::uint64_t>(*bytes);
      likeness.size_class = std::bit_width(size);
      if (*bytes >= kBandwidthBound)
        time *= static_cast<double>(std::bit_floor(size)) / static_cast<double>(size);
    } else if (!is_message) {
      likeness.size_class = scene_->group_of[lanes_.at(members.front().rank)];
    }
    Transfers& transfers = transfers_[likeness][link];
    transfers.lacks_members |= match.lacks_members;
    transfers.matches.push_back(index);
    transfers.times.push_back(time);
  }

  std::size_t count_hosts(Members members) const {
    std::set<std::string_view> hosts;
    for (const Member member : members) hosts.insert(job_->ranks[member.rank].origin.host);
    return hosts.size();
  }

  /// Without sizes, a rank's tensor group looks like its data group. Like groups share no rank.
  bool overlap(const LinkId& a, const LinkId& b) const {
    const auto& groups = job_->matching.groups;
    const std::vector<Rank>& other = groups[std::get<0>(b)].ranks;
    return std::ranges::any_of(groups[std::get<0>(a)].ranks,
                               [&](Rank rank) { return std::ranges::binary_search(other, rank); });
  }

  void compare(const Likeness& likeness, std::map<LinkId, Transfers>& links) {
    std::erase_if(links,
                  [](const auto& link) { return link.second.times.size() < kLeastTransfers; });
    // Groups that serve one end are used equally often.
    std::map<std::size_t, std::vector<std::pair<const LinkId*, Transfers*>>> alike;
    for (auto& [link, transfers] : links) {
      transfers.typical = median(transfers.times);
      alike[likeness.has_size || has_one_partner(likeness.operation) ? 0 : transfers.times.size()]
          .emplace_back(&link, &transfers);
    }
    for (auto& [count, ranked] : alike) {
      sort_rows(ranked, {}, [](const auto& one) { return one.second->typical; });
      const auto [usual_link, usual] = ranked[(ranked.size() - 1) / 2];
      for (const auto& [link, transfers] : ranked) {
        const bool is_comparable = likeness.has_size || has_one_partner(likeness.operation) ||
                                   !overlap(*link, *usual_link);
        if (!is_comparable || transfers->lacks_members) continue;
        if (usual->typical > 0 && transfers->typical >= kSlowerBy * usual->typical) {
          note(likeness, *link, *transfers, usual->typical / transfers->typical, ranked.size() - 1);
        } else if (const double quickest = ranked.front().second->typical;
                   likeness.has_size && transfers->typical > kFarSlowerBy * quickest) {
          for (const std::uint32_t match : transfers->matches)
            doubtful_[match] = quickest / transfers->typical;
        }
      }
    }
  }

  void note(const Likeness& likeness, const LinkId& link, const Transfers& transfers, double factor,
            std::size_t others) {
    SlowLink& slow = slow_[link];
    std::vector<double> times;
    for (const std::uint32_t match : transfers.matches) {
      slow.factors[match] = factor;
      times.push_back(static_cast<double>(job_->matching.matches[match].transfer));
    }
    const double lost = mean(times) * static_cast<double>(times.size()) * (1 - factor);
    slow.lost += lost;
    if (lost <= slow.lost_in_quoted) return;
    Lanes lanes;
    for (const Member member :
         job_->matching.members_of(job_->matching.matches[transfers.matches.front()])) {
      if (lanes_.contains(member.rank)) lanes.push_back(lanes_.at(member.rank));
    }
    slow.lost_in_quoted = lost;
    slow.group = std::get<0>(link);
    Finding& finding = slow.finding = scene_->about(Finding::Kind::kSlowLink, lanes);
    finding.steps = scene_->steps_of(scene_->all_rounds());
    finding.time = to_nanos(median(times));
    finding.usual = to_nanos(median(times) * factor);
    finding.peer_count = static_cast<std::int64_t>(others);
    finding.is_ambiguous = !likeness.has_size;
    finding.operation = likeness.operation;
  }

  std::vector<Lead> conclude() {
    const double least =
        kLeastShare * scene_->step_length * static_cast<double>(scene_->timeline.rounds());
    std::vector<SlowLink> ranked;
    for (auto& [link, slow] : slow_) {
      if (slow.lost >= least / 2) ranked.push_back(std::move(slow));
    }
    sort_rows(ranked, std::greater{}, &SlowLink::lost);
    Factors capped = cap_inferred();
    capped.merge(doubtful_);
    for (const SlowLink& slow : ranked) {
      for (const auto& [match, factor] : slow.factors) capped.erase(match);
    }
    const std::vector<std::string> names =
        ranked.empty() ? std::vector<std::string>() : name_groups(job_->matching);
    std::vector<Lead> leads(std::min(ranked.size(), kMostLinkLeads + 1));
    std::vector<Factors> factors(leads.size());
    for (std::size_t i = 0; i < ranked.size(); ++i) {
      ranked[i].finding.group = names[ranked[i].group];
      leads[std::min(i, kMostLinkLeads)].findings.push_back(std::move(ranked[i].finding));
      factors[std::min(i, kMostLinkLeads)].merge(ranked[i].factors);
    }
    for (std::size_t i = 0; i < leads.size(); ++i)
      leads[i].mend = scale_transfers(std::move(factors[i]));
    if (!capped.empty()) leads.push_back(make_doubt(std::move(capped)));
    return leads;
  }

  /// Transfers that are too long, though no one link can be named for it.
  Lead make_doubt(Factors factors) const {
    std::map<Rank, double> lost;
    double most = 0;
    for (const auto& [index, factor] : std::map(factors.begin(), factors.end())) {
      const Match& match = job_->matching.matches[index];
      for (const Member member : job_->matching.members_of(match)) {
        double& sum = lost[job_->ranks[member.rank].rank];
        most = std::max(most, sum += static_cast<double>(match.transfer) * (1 - factor));
      }
    }
    Lead lead{.findings = {{Finding::Kind::kSlowLink}}, .doubt = Blindness::kUnevenLinks};
    lead.mend = scale_transfers(std::move(factors));
    for (const auto& [rank, sum] : lost) {
      if (sum >= most / 4) lead.findings.front().ranks.push_back(rank);
    }
    return lead;
  }

  Factors cap_inferred() const {
    std::vector<double> times;
    for (const std::uint32_t match : inferred_)
      times.push_back(static_cast<double>(job_->matching.matches[match].transfer));
    if (times.empty()) return {};
    std::vector<double> sorted = times;
    std::ranges::sort(sorted);
    const double usual = quantile<double>(sorted, 0.25);
    Factors factors;
    for (std::size_t i = 0; i < times.size(); ++i) {
      if (times[i] > kSlowerBy * usual) factors[inferred_[i]] = usual / times[i];
    }
    return factors;
  }

  const Scene* scene_;
  const Job* job_;
  Communication communication_;
  /// By a rank's index in the job.
  std::map<std::size_t, std::size_t> lanes_;
  std::map<LinkId, std::size_t> hosts_;
  std::map<Likeness, std::map<LinkId, Transfers>> transfers_;
  std::vector<std::uint32_t> inferred_;
  std::map<LinkId, SlowLink> slow_;
  /// Where most like links are slow, the median is.
  Factors doubtful_;
};

}  // namespace

std::vector<Lead> find_link_leads(const Scene& scene) {
  return scene.timeline.is_of_sums() ? std::vector<Lead>() : LinkScreen(scene).run();
}

}  // namespace stepwatch

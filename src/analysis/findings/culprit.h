#pragma once

#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "analysis/findings/finding.h"
#include "analysis/findings/peer_group.h"

namespace stepwatch {

/// Compares peers range by range, as far as it is asked to.
class RangeExcesses {
 public:
  /// Peers are measured against those that are not `suspect`.
  RangeExcesses(const PeerGroup& group, std::vector<bool> suspect)
      : group_(&group), suspect_(std::move(suspect)), work_(group.work(), suspect_) {}

  const Excess& of(std::uint32_t range, Measure measure);

  /// The peers' whole work, against the same others.
  const Excess& work() const { return work_; }

  /// The innermost range that explains 80% of the excess that the peers at `spots` typically have.
  /// That is a module if one does so in the steps in which modules were timed.
  std::optional<Culprit> find_culprit(std::span<const RankStep> spots);

 private:
  struct Candidate;
  std::optional<Culprit> search(std::span<const RankStep> spots, bool with_modules);
  /// Whether a delay of the host's, of at least `least`, fails to show on the stream.
  bool is_hidden_from_stream(std::uint32_t range, std::span<const RankStep> spots, double least);
  /// The modules that lose `least` only with both their passes.
  std::vector<Candidate> assess_whole_modules(Measure measure, std::span<const RankStep> spots,
                                              double least);
  Candidate assess(std::uint32_t range, Measure measure, std::span<const RankStep> spots);

  const PeerGroup* group_;
  std::vector<bool> suspect_;
  Excess work_;
  std::map<std::pair<std::uint32_t, Measure>, Excess> known_;
};

}  // namespace stepwatch

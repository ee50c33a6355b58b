#pragma once

#include <span>
#include <vector>

#include "analysis/findings/culprit.h"

namespace stepwatch {

/// Tells why some peers worked longer than the others, where the input shows it. A figure counts
/// only by how far it exceeds that of the others, and only if that much explains the delay.
class Causes {
 public:
  /// All three must outlive this.
  Causes(const PeerGroup& group, const std::vector<bool>& is_suspect, RangeExcesses& ranges)
      : group_(&group), is_suspect_(&is_suspect), ranges_(&ranges) {}

  /// Gives a finding that has its times and its range a cause, and the vitals behind that.
  void explain(Finding& finding, std::span<const RankStep> spots);

 private:
  std::optional<Cause> find_cause(Finding& finding, std::span<const RankStep> spots);
  std::optional<Cause> find_on_stream(Finding& finding, std::span<const RankStep> spots);
  VitalsAgainstPeers compare_vitals(std::span<const RankStep> spots) const;

  const PeerGroup* group_;
  const std::vector<bool>* is_suspect_;
  RangeExcesses* ranges_;
  std::optional<Excess> compute_;
};

/// Whether its delay is as small as what the scheduler deals out among ranks that share CPUs.
bool may_be_unlucky(const Finding& finding);

/// Whether `ratio` times the peers' load accounts for working `extra` more than they do, as a
/// share.
bool is_overloaded(double ratio, double extra);

}  // namespace stepwatch

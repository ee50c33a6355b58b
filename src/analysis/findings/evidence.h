#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analysis/findings/causes.h"
#include "analysis/findings/suspects.h"

namespace stepwatch {

/// Puts figures to what was found among some replicas, against those that are not under suspicion.
class Evidence {
 public:
  Evidence(const Scene& scene, Lanes lanes, const PeerGroup& group, std::vector<bool> is_suspect);
  Evidence(const Evidence&) = delete;
  Evidence& operator=(const Evidence&) = delete;
  ~Evidence() = default;

  const Scene& scene() const { return *scene_; }
  /// One for each peer.
  const Lanes& lanes() const { return lanes_; }
  const Excess& work() const { return ranges_.work(); }
  /// The lanes that are not under suspicion, but for that of `peer`.
  Lanes references(std::size_t peer) const;

  /// A finding about the peers at `spots`, with its steps, times, range and cause.
  Finding describe(Finding::Kind kind, std::span<const RankStep> spots);

  /// A host that runs ahead of its device hides some of a delay, and passes some on to later steps.
  /// Its own ranges show when it was really late.
  struct OnHost {
    std::vector<std::size_t> rounds;
    /// How often the same befell a peer that is under no suspicion.
    std::size_t elsewhere = 0;
  };
  /// For a finding about one peer. Empty unless it has a device, and is late in a range on the
  /// host.
  std::optional<OnHost> trace_on_host(std::size_t peer, const Finding& finding);

  std::optional<Arrivals> count_arrivals(std::span<const RankStep> spots) const;
  /// What the peer exchanges in all-to-alls, over what the others do. It is 0 if it has none, and
  /// empty if their sizes are unknown.
  std::optional<double> token_ratio(std::size_t peer) const;

 private:
  const Scene* scene_;
  Lanes lanes_;
  const PeerGroup* group_;
  std::vector<bool> is_suspect_;
  RangeExcesses ranges_;
  Causes causes_;
};

}  // namespace stepwatch

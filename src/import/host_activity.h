#pragma once

#include <string_view>
#include <vector>

#include "model/profile.h"

namespace stepwatch {

/// Finds when the host waited for the collectives that gloo runs beside it. No event says so, but a
/// host that waits is in no operator, or in one that only waits.
class HostActivity {
 public:
  /// Whether `add` has a use for the operator. Those without a namespace only wrap others.
  static bool matters(std::string_view name);
  void add(std::string_view name, ThreadIndex thread, Interval host);

  /// Fills in the profile's `host_waits`, and lets each send and receive begin with its call.
  void apply(Profile& profile) const;

 private:
  struct OfThread {
    std::vector<Interval> working;
    std::vector<Interval> waiting;
    /// Of torch.distributed.
    std::vector<Interval> calls;
  };

  std::vector<Interval> find_work(const Profile& profile) const;
  void move_starts(Profile& profile) const;

  std::vector<OfThread> threads_;
};

}  // namespace stepwatch

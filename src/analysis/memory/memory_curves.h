#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "analysis/memory/memory_report.h"
#include "model/profile.h"

namespace stepwatch {

/// Thins any number of memory levels out to a few hundred points for each pool.
class MemoryCurves {
 public:
  /// Takes usages in time order.
  void add(const MemoryEvent& level);
  /// Each curve goes on until `end`.
  std::vector<MemoryCurve> finish(const Profile& profile, Nanos end) const;

 private:
  using Point = MemoryCurve::Point;

  struct Bin {
    Point lowest;
    Point highest;
    Point last;
  };

  /// Bins are `1 << shift` long, and double whenever there are too many.
  struct Curve {
    Nanos start = 0;
    int shift = 0;
    std::vector<Bin> bins;

    void add(const Bin& bin);
  };

  std::map<std::tuple<std::optional<std::int64_t>, NameId, bool>, Curve> curves_;
};

}  // namespace stepwatch

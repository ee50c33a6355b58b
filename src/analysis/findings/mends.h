#pragma once

#include <map>
#include <span>
#include <vector>

#include "analysis/findings/scene.h"

/// The changes that what-ifs make to work.
namespace stepwatch {

/// Work that one lane is to be rid of.
struct Relief {
  std::size_t lane = 0;
  /// By round.
  std::map<std::size_t, double> amounts;
  /// How much longer each slot takes than on its replicas, which says where the work is.
  std::vector<Slot> excess;
};

/// Compares the lane with a few `references` in the same rounds or, without any, with itself in the
/// rounds around them.
Relief locate_excess(const Scene& scene, std::size_t lane, std::map<std::size_t, double> amounts,
                     std::span<const std::size_t> references);

Mend relieve(std::vector<Relief> reliefs);

/// Multiplies all work of each lane, and the transfers of collectives within its stage, as giving
/// it more or fewer layers would.
Mend scale_stages(const Scene& scene, std::vector<double> factors);

/// Gives each slot of `lanes` its mean work and its mean size, over their replicas and the rounds.
/// The work of `reliefs` is not shared out, and the rounds that are `spared` stay as they are.
Mend even_out(const Scene& scene, Lanes lanes, std::span<const Relief> reliefs = {},
              std::vector<std::size_t> spared = {});

Mend one_after_another(std::vector<Mend> mends);

}  // namespace stepwatch

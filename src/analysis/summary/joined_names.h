#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "analysis/job/digest.h"
#include "analysis/ranges/name_folder.h"

namespace stepwatch {

/// Adds up the figures by name of a run's stretches. A name for each step is too few to be folded
/// in one stretch, and too many in all of them, so that is done here too.
class JoinedNames {
 public:
  struct Joined {
    NameTotals totals;
    /// For each number that `add` has given out, the place of its range among those totals.
    std::vector<std::uint32_t> ranges;
  };

  /// Returns a number for each range of the part.
  std::vector<std::uint32_t> add(NameTotals part);
  void warn(Warnings& warnings) const;
  Joined finish() &&;

 private:
  QualifiedName shown(QualifiedName name) const;
  std::uint32_t number_of(const QualifiedName& range);
  void rename(NameTotals& totals) const;
  void fold();

  NameTotals totals_;
  std::map<QualifiedName, std::uint32_t> numbers_;
  /// For each number, that of the range which it has been folded into, or else its own.
  std::vector<std::uint32_t> folded_into_;
  std::set<std::string> patterns_;
  std::size_t most_names_ = NameFolder::kMostNames;
};

}  // namespace stepwatch

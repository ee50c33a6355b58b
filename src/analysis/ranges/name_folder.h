#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/warnings.h"
#include "model/profile.h"
#include "model/step_filter.h"

namespace stepwatch {

/// A program that puts a counter into its names makes millions of them, and each would take more
/// than a kilobyte. Once a profile has too many, those that differ only in their numbers count as
/// one, such as `batch #`.
class NameFolder {
 public:
  static constexpr std::size_t kMostNames = 100'000;
  /// A model's layers are numbered too, but they are fewer: under a hundredth of the limit.
  static constexpr std::size_t kPartOfLimit = 100;

  explicit NameFolder(const StringPool& names, std::size_t most_names = kMostNames)
      : names_(&names), most_names_(most_names) {}

  /// Gives all further ranges and marks of a pattern the name of one of them. Only those in the
  /// selected steps count.
  void fold(Batch& batch, const StepFilter& filter);
  /// What a name is listed as, once all have been seen.
  std::string shown(std::string_view name) const;
  void warn(Warnings& warnings) const;

 private:
  struct Pattern {
    std::size_t names = 0;
    /// Set once it is folded.
    std::optional<NameId> stand_in;
  };

  void fold(NameId& name);
  NameId choose_stand_in(NameId name);

  const StringPool* names_;
  std::size_t most_names_;
  /// By name, if it has been seen.
  std::vector<std::optional<NameId>> stand_ins_;
  /// The names that stand for themselves.
  std::vector<NameId> kept_;
  /// Empty until there are too many names.
  std::unordered_map<std::string, Pattern> patterns_;
  /// Stands for what fits no pattern, once there are twice too many.
  std::optional<NameId> rest_;
};

/// With `#` for each number, and for each long run of hexadecimal digits.
std::string pattern_of(std::string_view name);

}  // namespace stepwatch

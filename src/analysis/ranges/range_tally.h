#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "analysis/ranges/communicating.h"
#include "analysis/ranges/device_time.h"
#include "analysis/ranges/range_figures.h"
#include "base/selection.h"
#include "model/step_index.h"

namespace stepwatch {

/// Reduces the ranges of one rank to figures per name, and per name and step. They may come in any
/// order, but it is fastest if those of a step come together.
class RangeTally {
 public:
  RangeTally(const StepIndex& steps, const Selection& selection, Communicating communicating);

  /// `launched` is what the range launched, and `device_work` its busy time without communication.
  void add(const Range& range, const RangeNesting& nested, std::optional<DeviceTime> launched,
           Nanos device_work);
  /// Ranges that launched nothing.
  void add(std::span<const Range> ranges, std::span<const RangeNesting> nesting);

  const Communicating& communicating() const { return communicating_; }

  /// The host time that one name spent directly inside another.
  struct Inside {
    Label inner;
    Label outer;
    Nanos time = 0;
  };
  std::vector<Inside> nesting() const;

  /// In the order of their steps. A cell's range is an index into the totals.
  std::vector<RangeCell> take_cells();
  std::vector<std::pair<Label, RangeTimes<Distribution>>> take_totals();

 private:
  static constexpr std::uint32_t kNone = UINT32_MAX;

  struct Name {
    Label label;
    /// The one that was used last, and in which visit to a step.
    std::uint32_t cell = kNone;
    std::uint64_t visit = 0;
    RangeTimes<DistributionBuilder> times;
    /// The range that it was inside last, and the entry of insides_ for that.
    Label outer;
    Nanos* time_in_outer = nullptr;
  };

  void count(const Range& range, const RangeNesting& nested, std::optional<DeviceTime> launched,
             Nanos device_work);
  void move_to_step_at(Nanos time);
  std::uint32_t find_name(const Label& label);
  void make_room();
  void open_cell(std::uint32_t index);

  const StepIndex* steps_;
  const Selection* selection_;
  Communicating communicating_;
  /// Most ranges lie between the same two collectives as the one before.
  Interval quiet_;

  // The step of the latest range, and the times of which the same is true.
  Interval stretch_;
  const Step* step_ = nullptr;
  std::optional<StepId> step_id_;
  bool is_selected_ = false;
  std::uint64_t visit_ = 0;

  std::vector<Name> names_;
  /// By NameId, the entry of names_ that it had last, in whichever domain.
  std::vector<std::uint32_t> recent_names_;
  std::unordered_map<std::uint64_t, std::uint32_t> name_indices_;
  std::vector<RangeCell> cells_;
  /// The ranges have returned to an earlier step.
  bool has_repeats_ = false;
  /// By an index into names_, and the domain and name of the outer range.
  std::map<std::tuple<std::uint32_t, NameId, NameId>, Nanos> insides_;
};

}  // namespace stepwatch

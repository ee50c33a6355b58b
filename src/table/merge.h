#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "base/members.h"
#include "base/numbers.h"
#include "base/time.h"
#include "table/columns.h"
#include "table/distribution.h"

/// What follows from the columns of a row that is made in parts: how two parts merge, and which
/// values are possible. Such a row declares a column for each of its members.
namespace stepwatch {

/// The rules. Each gives the same result in any order, since all figures are integers.
namespace merge {

/// Of the parts that are known. Sums stop at the limit of their type.
struct Sum {
  void operator()(std::int64_t& total, std::int64_t part) const {
    total = saturating_add(total, part);
  }
  void operator()(std::optional<std::int64_t>& total, std::optional<std::int64_t> part) const {
    add_known(total, part);
  }
  void operator()(Distribution& total, const Distribution& part) const { total.merge(part); }
};

/// Unknown if any part is.
struct StrictSum {
  void operator()(std::optional<std::int64_t>& total, std::optional<std::int64_t> part) const {
    total = total && part ? std::optional(saturating_add(*total, *part)) : std::nullopt;
  }
};

struct Max {
  void operator()(std::int64_t& total, std::int64_t part) const { total = std::max(total, part); }
};

}  // namespace merge

/// Merges each column of `part` into that of `total`, by its rule.
template <HasColumns Row>
void merge_row(Row& total, const Row& part) {
  static constexpr auto kColumns = Row::columns();
  static_assert(std::tuple_size_v<decltype(kColumns)> == kMemberCount<Row>,
                "each member of a row that is merged needs a column");
  for_each_column(kColumns, [&]<class Declaration>(const Declaration& one) {
    if constexpr (!std::is_same_v<decltype(one.rule), NotMerged>) {
      one.rule(total.*one.get, part.*one.get);
    } else if constexpr (HasColumns<std::remove_reference_t<decltype(total.*one.get)>>) {
      merge_row(total.*one.get, part.*one.get);
    }
  });
}

/// Whether each column has a value that its unit allows.
template <HasColumns Row>
bool has_sound_columns(const Row& row) {
  bool is_sound = true;
  for_each_column(Row::columns(), [&](const auto& one) {
    const auto& value = std::invoke(one.get, row);
    using Value = std::remove_cvref_t<decltype(value)>;
    if constexpr (requires { value.is_sound(); }) {
      is_sound &= value.is_sound();
    } else if constexpr (HasColumns<Value>) {
      is_sound &= has_sound_columns(value);
    } else {
      const std::int64_t number = std::optional<std::int64_t>(value).value_or(0);
      if (one.unit == Unit::kDuration) is_sound &= number >= 0;
      if (one.unit == Unit::kCount) is_sound &= is_count(number);
    }
  });
  return is_sound;
}

}  // namespace stepwatch

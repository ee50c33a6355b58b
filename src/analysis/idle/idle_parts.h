#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "base/time.h"
#include "table/columns.h"

namespace stepwatch {

/// What made a device's next task late.
enum class IdleReason : std::uint8_t {
  kInput,
  /// The host ran other code, or launched slower than the device computed.
  kHost,
  kSynchronization,
  kMemory,
  /// The task had been launched, or the host waited for a collective, or the file does not tell.
  kOther,
};
constexpr std::size_t kIdleReasons = 5;

std::string_view name_of(IdleReason reason);

/// Why and where a device idles. Texts are empty where unknown.
struct IdlePlace {
  IdleReason reason = IdleReason::kOther;
  std::string range;
  /// The call in which the host waited for the device, or allocated.
  std::string call;

  static constexpr auto columns() {
    return std::tuple(column("reason", &IdlePlace::reason,
                             "`input`, `host`, `synchronization`, `memory` or `other`."),
                      column("range", unless_empty(&IdlePlace::range),
                             "The innermost range that the host was in."),
                      column("call", unless_empty(&IdlePlace::call),
                             "The call in which it waited for the device, or allocated."));
  }

  friend auto operator<=>(const IdlePlace&, const IdlePlace&) = default;
};

struct IdleCell {
  std::optional<StepId> step;
  /// An index into the job's places.
  std::uint32_t place = 0;
  Nanos time = 0;
};

/// Idle time of one reason, by where in its step it lies. Short stretches are added to a later one.
struct Lull {
  /// A moment of the last stretch, by the host's clock.
  Nanos time = 0;
  Nanos length = 0;
  IdleReason reason = IdleReason::kOther;
};

/// Without kernels, it is only the waits for input.
struct Idleness {
  std::vector<IdleCell> cells;
  /// In order.
  std::vector<Lull> lulls;
};

struct IdlePart {
  IdlePlace place;
  Nanos time = 0;
};

/// Divides the time of each place by `count`, so that the parts add up to the mean of the whole.
/// The longest comes first.
std::vector<IdlePart> mean_parts(const std::map<IdlePlace, Nanos>& totals, std::int64_t count);

struct IdleRow {
  Rank rank = 0;
  IdlePart part;
};

Table idle_table(const std::vector<IdleRow>& rows);

}  // namespace stepwatch

#include "import/ascend_db/annotations.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "format/ascend_schema.h"

namespace stepwatch::ascend_db {

void Annotations::read(const sqlite::Database& database, Cells& cells, NameId default_domain,
                       Warnings& warnings) {
  const auto add = [&](const Row& row) {
    const auto start = Cells::time(row, 0);
    const auto end = Cells::time(row, 1);
    const std::int64_t type = row.integer(2).value_or(-1);
    if (!start || type < ascend::kMarker || type > ascend::kMarkerEx) {
      warnings.add(Problem::kInvalidEvent, "MSTX_EVENTS");
      return;
    }
    const bool is_mark = type == ascend::kMarker || type == ascend::kMarkerEx;
    const auto connection = Cells::connection(row, 6);
    const bool is_connected =
        connection || row.integer(6).value_or(ascend::kUnset) != ascend::kUnset;
    if (connection) {
      by_connection_.add(*connection, static_cast<std::uint32_t>(events_.size()));
      connections_ = hull(connections_, {*connection, *connection});
    }
    has_marks_ |= is_mark;
    events_.push_back({
        .label = {cells.string(row, 5).value_or(default_domain), cells.name(row, 3),
                  cells.thread(row, 4)},
        .is_mark = is_mark,
        .is_stream_ordered =
            type == ascend::kMarkerEx || (type == ascend::kStartEnd && is_connected),
        .start = *start,
        .end = end >= start ? end : std::nullopt,
        .connection = connection,
    });
  };
  scan(database, "MSTX_EVENTS",
       {"startNs", "endNs", "eventType", "message", "globalTid?", "domainId?", "connectionId?"},
       add);
  by_connection_.seal();
}

bool Annotations::link_task(std::int64_t connection, Interval device) {
  const auto linked = by_connection_.all(connection);
  for (const auto& [key, index] : linked) {
    events_[index].device = hull(events_[index].device, device);
  }
  return !linked.empty();
}

void Annotations::link_framework(std::int64_t connection, Nanos start) {
  if (!connections_ || connection < connections_->start) return;
  for (const auto& [key, index] : by_connection_.all(connection)) {
    std::optional<Nanos>& framework = events_[index].framework;
    framework = std::min(start, framework.value_or(start));
  }
}

void Annotations::add_to(ProfileBuilder& builder) const {
  // Rows are written as ranges end, but connections count up as they begin, which tells the outer
  // of two ranges with equal bounds.
  std::vector<std::uint32_t> order(events_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::uint32_t i) {
    return std::tuple(events_[i].start, events_[i].is_mark ? 0 : events_[i].connection.value_or(0));
  });
  Batch& batch = builder.events();
  batch.ranges.reserve(batch.ranges.size() + events_.size());
  for (const std::uint32_t i : order) {
    const Event& event = events_[i];
    const auto& device = event.device;
    if (event.is_mark) {
      batch.marks.push_back({event.label, event.is_stream_ordered, event.start, event.framework,
                             device ? std::optional(device->start) : std::nullopt});
    } else if (event.end) {
      batch.ranges.push_back(
          {.label = event.label,
           .is_stream_ordered = event.is_stream_ordered,
           .host = {event.start, *event.end},
           .marker_ns = device ? std::optional(device->length()) : std::nullopt});
    } else {
      builder.profile().open_ranges.push_back({event.label, event.start});
    }
  }
}

}  // namespace stepwatch::ascend_db

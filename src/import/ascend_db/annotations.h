#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "import/ascend_db/profile_database.h"

namespace stepwatch::ascend_db {

/// The MSTX events of a database, while their device and framework sides are looked up.
class Annotations {
 public:
  /// Reads MSTX_EVENTS.
  void read(const sqlite::Database& database, Cells& cells, NameId default_domain,
            Warnings& warnings);

  /// The least and greatest connection id in use; empty if there is none.
  const std::optional<Interval>& connections() const { return connections_; }
  bool has_marks() const { return has_marks_; }

  /// Gives a device task to the events with this connection. False if there are none.
  bool link_task(std::int64_t connection, Interval device);
  /// Gives the start of a framework call to the marks with this connection.
  void link_framework(std::int64_t connection, Nanos start);

  void add_to(ProfileBuilder& builder) const;

 private:
  struct Event {
    Label label;
    bool is_mark = false;
    bool is_stream_ordered = false;
    Nanos start = 0;
    std::optional<Nanos> end;
    std::optional<std::int64_t> connection;
    std::optional<Interval> device;
    std::optional<Nanos> framework;
  };

  std::vector<Event> events_;
  SortedIndex<std::int64_t, std::uint32_t> by_connection_;
  std::optional<Interval> connections_;
  bool has_marks_ = false;
};

}  // namespace stepwatch::ascend_db

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "base/string_pool.h"

namespace stepwatch {

/// A rank's communication as its profiler summed it up, in milliseconds and megabytes.
struct StatedCommunication {
  struct Subject {
    std::optional<StepId> step;
    NameId name{};
    NameId group{};
  };

  struct Time {
    Subject subject;
    bool is_message = false;
    std::optional<double> start_us;
    double elapsed = 0;
    double transit = 0;
    double wait = 0;
    double synchronization = 0;
    double idle = 0;
  };

  /// What one operator moved over one kind of link, with its packets of one size.
  struct Traffic {
    Subject subject;
    NameId transport{};
    double size = 0;
    double time = 0;
    double bandwidth = 0;
    double large_packet_ratio = 0;
    double packet_size = 0;
    std::int64_t packets = 0;
    double packet_time = 0;
  };

  /// Its ends are numbered within the group. Its name says which operator it is of, such as the
  /// quickest of a kind, or all of them.
  struct Link {
    Subject subject;
    std::int64_t from = 0;
    std::int64_t to = 0;
    NameId transport{};
    NameId operator_name{};
    double size = 0;
    double time = 0;
  };

  /// As the framework declares it.
  struct Group {
    std::string id;
    std::string description;
    std::vector<Rank> members;
  };

  /// The sizes of the kinds of parallelism; 0 if unknown.
  struct Layout {
    std::int64_t tensor = 0;
    std::int64_t context = 0;
    std::int64_t data = 0;
    /// All that the framework says of it but the rank, as JSON.
    std::string text;
  };

  StringPool names;
  std::vector<Time> times;
  std::vector<Traffic> traffic;
  std::vector<Link> links;
  std::vector<Group> groups;
  Layout layout;
  // Where the rank ran, if it has a database.
  std::string host_id;
  std::optional<std::int64_t> device;
  std::string folder;

  /// Empty for an id that a damaged message has brought.
  std::string_view text(NameId id) const { return index_of(id) < names.size() ? names[id] : ""; }
};

}  // namespace stepwatch

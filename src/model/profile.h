#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/recovery.h"
#include "base/string_pool.h"
#include "base/time.h"
#include "model/supplement.h"

namespace stepwatch {

/// An index into Profile::threads.
using ThreadIndex = std::uint32_t;

/// An index into Profile::launches.
using LaunchIndex = std::uint32_t;
constexpr LaunchIndex kNoLaunch = std::numeric_limits<LaunchIndex>::max();

struct Thread {
  std::optional<std::int64_t> process;
  std::optional<std::int64_t> id;
  /// Runs backward passes on behalf of the thread that runs the step.
  bool is_autograd = false;
  std::optional<NameId> name;
};

struct Step {
  StepId id = 0;
  Interval host;
  std::optional<ThreadIndex> thread;
  /// A step that a recording breaks off in has its ranges, but no length of its own.
  bool is_finished = true;
};

/// What a range or mark is called, and where it was made.
struct Label {
  NameId domain{};
  NameId name{};
  ThreadIndex thread = 0;
};

struct Range {
  Label label;
  /// Whether msprof-analyze's recipes look at this kind of range.
  bool in_recipes = false;
  Interval host;
  std::optional<Nanos> framework_ns;
  /// The time between the range's two markers on a device stream.
  std::optional<Nanos> marker_ns;
};

struct OpenRange {
  Label label;
  Nanos start = 0;
};

struct Mark {
  Label label;
  /// Whether msprof-analyze's recipes look at this kind of mark.
  bool in_recipes = false;
  Nanos host = 0;
  std::optional<Nanos> framework;
  std::optional<Nanos> device;
};

/// An index into Profile::launch_details.
using DetailsIndex = std::uint32_t;
constexpr DetailsIndex kNoDetails = std::numeric_limits<DetailsIndex>::max();

/// A host call that put at least one task on a device, or that the program has reported as such.
struct Launch {
  Interval host;
  /// Empty where the input tells when the call was made but not what it was.
  std::optional<NameId> name;
  ThreadIndex thread = 0;
  DetailsIndex details = kNoDetails;

  friend bool operator==(const Launch&, const Launch&) = default;
};

enum class TaskKind : std::uint8_t { kCompute, kCommunication, kCopy };

constexpr std::int32_t kNoStream = -1;

constexpr std::int32_t stream_numbered(std::optional<std::int64_t> number) {
  return number >= 0 && number <= INT32_MAX ? static_cast<std::int32_t>(number.value_or(0))
                                            : kNoStream;
}

struct DeviceTask {
  Interval device;
  NameId name{};
  LaunchIndex launch = kNoLaunch;
  TaskKind kind = TaskKind::kCompute;
  std::int32_t stream = kNoStream;
};

/// What a file says about a collective, beyond its name.
struct CollectiveId {
  std::optional<NameId> operation;
  /// Equal for the members of one communication group, and for no one else.
  std::optional<NameId> group;
  std::optional<std::int64_t> group_size;
  /// Counts the collectives of the group.
  std::optional<std::int64_t> sequence;
};

/// A communication library's range on the host.
struct HostCollective {
  Interval host;
  NameId name{};
  ThreadIndex thread = 0;
  CollectiveId id;
};

struct MemoryEvent {
  enum class Action : std::uint8_t { kRegister, kRelease, kUsage, kEndProcess };

  Nanos time = 0;
  Action action = Action::kRegister;
  /// What an allocator has reserved, as opposed to a region that it has handed out.
  bool is_heap = false;
  /// Counts the rank's processes, each of which has its own addresses.
  std::uint32_t process = 0;
  NameId domain{};
  NameId name{};
  /// The innermost one that was open on the thread.
  std::optional<NameId> range;
  /// Empty for the host, and in a release.
  std::optional<std::int64_t> device;
  std::uint64_t address = 0;
  /// For a usage, all that is in use, and the most that has been.
  std::int64_t bytes = 0;
  std::int64_t peak = 0;
};

/// Texts are empty where they are unknown.
struct LaunchDetails {
  std::string op_type;
  std::string task_type;
  std::optional<std::int64_t> blocks;
  /// Such as `float16[8,64] ND, float16[64,2] ND -> float16[8,2] ND`.
  std::string tensors;

  friend auto operator<=>(const LaunchDetails&, const LaunchDetails&) = default;
};

struct NestedRange {
  Range range;
  /// Empty if some of what it contained is lost.
  std::optional<Nanos> self;
  /// The time that launches inside it cover; 0 if none is known.
  Nanos launching = 0;
  /// The innermost range that contains it.
  std::optional<Label> parent;
};

/// Some of a profile's bulk. The ranges and launches of a thread come in the order of their ends,
/// and memory events in that of time. Marks are no parts of pairs, and launches have no tasks.
struct Batch {
  std::vector<NestedRange> ranges;
  std::vector<Mark> marks;
  std::vector<Launch> launches;
  std::vector<MemoryEvent> memory;
};
using BatchSink = std::function<void(const Batch&)>;

struct Profile;

/// Events that are too many to hold, and are read from the input when they are asked for.
struct Bulk {
  Interval extent;
  std::function<void(Profile&, const BatchSink&)> read;
};

/// What a file says about where it comes from.
struct Origin {
  /// The name that reports give the file's format.
  std::string format;
  std::optional<Rank> rank;
  std::optional<std::int64_t> world_size;
  std::string host;
  /// Added to every time in the profile, this gives the host's clock.
  Nanos time_base = 0;
};

/// A self-contained set of one rank's events, in no particular order: every range comes with
/// what it contains and what it launched. Intervals never end before they start.
struct Profile {
  Origin origin;
  StringPool names;
  std::vector<Thread> threads;
  std::vector<Step> steps;
  std::vector<Range> ranges;
  /// The operators and launches that count as ranges on request.
  std::set<NameId> chosen_names;
  std::vector<OpenRange> open_ranges;
  std::vector<Mark> marks;
  std::vector<Launch> launches;
  std::vector<LaunchDetails> launch_details;
  std::vector<DeviceTask> tasks;
  /// These are among the ranges too. One that was timed on a stream has that length.
  std::vector<HostCollective> host_collectives;
  /// For the communication tasks of which the file says more, by index into `tasks`.
  std::map<std::size_t, CollectiveId> task_collectives;
  /// In time order.
  std::vector<MemoryEvent> memory;
  std::vector<Recovery> recoveries;
  Supplement supplement;
  std::optional<Bulk> bulk;

  /// Works only while the importer's sink runs. It may add names and threads.
  void read_bulk(const BatchSink& sink) {
    if (bulk) bulk->read(*this, sink);
  }

  /// From the first to the last event on the host or, with none there, on the device.
  std::optional<Interval> host_extent() const;

  bool empty() const {
    return steps.empty() && ranges.empty() && open_ranges.empty() && marks.empty() &&
           tasks.empty() && supplement.empty() && !bulk;
  }
};

/// The parts of a profile that an importer can be asked for. Steps always come.
enum class Part : std::uint8_t {
  /// Ranges and marks that the format stores as such.
  kAnnotations,
  /// Ranges among the framework's operators, device tasks and their launches.
  kActivity,
  kMemory,
  // The members of Supplement.
  kComputeOperators,
  kCommunicationOperators,
  kRuntimeCalls,
  kCopies,
  kStepTraces,
  /// The names, types and shapes of the compute operators.
  kOperatorNames,
  /// When the runtime was called for each compute and communication operator that is asked for.
  kDispatchTimes,
};

class Parts {
 public:
  constexpr Parts(std::initializer_list<Part> parts = {}) {
    for (const Part part : parts) bits_ |= 1U << static_cast<unsigned>(part);
  }
  constexpr bool has(Part part) const { return (bits_ & Parts{part}.bits_) != 0; }
  constexpr void add(Parts more) { bits_ |= more.bits_; }

 private:
  unsigned bits_ = 0;
};

}  // namespace stepwatch

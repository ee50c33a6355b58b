#pragma once

#include <cstdint>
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
#include "model/operators.h"
#include "model/process_status.h"
#include "model/stated_communication.h"
#include "model/vitals.h"

/// The events of one rank, in terms that no vendor owns. Importers produce them and analyses
/// consume them, and neither knows the other.
///
/// What an analysis must know beforehand is sparse, and is held in a Profile: threads, steps,
/// device tasks and collectives. Ranges, marks, launches and memory events can be too many to hold,
/// so they follow in Batches, through the sink of sink.h. That is their only route, whatever the
/// format.
///
/// Times are integer nanoseconds that pass `is_valid_time`, and no interval ends before it starts.
/// Names are UTF-8, interned in the profile. What is unknown is empty, and never zero.
namespace stepwatch {

/// An index into Profile::threads.
using ThreadIndex = std::uint32_t;

/// An index into Profile::launch_sites.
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
  /// It was made of a range, and so may leave out part of an iteration.
  bool is_range = false;
  /// Its launches went into a graph, and not to the device.
  bool captures_graph = false;
  /// The rank waited for others in some way that was not timed.
  bool lacks_waits = false;
  /// Where no task is known: when the device passed the last marker that the step put on it.
  std::optional<Nanos> device_end;
  Vitals vitals;
};

/// What a range or mark is called, and where it was made.
struct Label {
  NameId domain{};
  NameId name{};
  ThreadIndex thread = 0;
};

struct Range {
  Label label;
  /// Made by a call that can also place it in a device's stream.
  bool is_stream_ordered = false;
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
  /// Made by a call that can also place it in a device's stream.
  bool is_stream_ordered = false;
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
  /// None where the input cannot link tasks to their launches.
  LaunchIndex site = kNoLaunch;

  friend bool operator==(const Launch&, const Launch&) = default;
};

/// When and where a launch began, which is all that its tasks need to know of it.
struct LaunchSite {
  Nanos time = 0;
  ThreadIndex thread = 0;
};

/// A launch that must have put a task on a device, which the profiler did not keep.
struct LostLaunch {
  LaunchSite site;
  /// Unlike one kernel among many, these two leave nothing to be said of their step.
  bool is_graph = false;
  bool is_collective = false;
};

enum class TaskKind : std::uint8_t { kCompute, kCommunication, kCopy };

constexpr std::int32_t kNoStream = -1;

constexpr std::int32_t stream_numbered(std::optional<std::int64_t> number) {
  return number >= 0 && number <= INT32_MAX ? static_cast<std::int32_t>(number.value_or(0))
                                            : kNoStream;
}

constexpr std::int16_t kNoDevice = -1;

constexpr std::int16_t device_numbered(std::optional<std::int64_t> number) {
  return number >= 0 && number <= INT16_MAX ? static_cast<std::int16_t>(number.value_or(0))
                                            : kNoDevice;
}

/// The arithmetic of a matrix product, a convolution or attention. A multiply-add counts as two.
struct Flops {
  std::int64_t count = 0;
  /// The file leaves out what could make it less, such as whether attention is causal.
  bool is_upper_bound = false;

  friend auto operator<=>(const Flops&, const Flops&) = default;
};

/// One call of a framework's operator, which launched at least one task.
struct OperatorCall {
  NameId name{};
  /// Of its input tensors, such as `[[8, 64], [64, 2]]`.
  std::optional<NameId> shapes;
  std::optional<Flops> flops;
};

/// An index into Profile::operator_calls.
using CallIndex = std::uint32_t;
constexpr CallIndex kNoCall = std::numeric_limits<CallIndex>::max();

/// A call in which a thread cannot launch ahead of its device.
struct BlockingCall {
  Interval host;
  NameId name{};
  ThreadIndex thread = 0;
  /// It gets or frees memory. Any other waits for the device.
  bool allocates = false;
};

struct DeviceTask {
  Interval device;
  NameId name{};
  LaunchIndex launch = kNoLaunch;
  TaskKind kind = TaskKind::kCompute;
  /// Communication that only serves a collective, such as a kernel that packs its buffer.
  bool is_auxiliary = false;
  std::int16_t device_id = kNoDevice;
  std::int32_t stream = kNoStream;
  CallIndex call = kNoCall;
  /// When another thread passed it on to the device, where the framework has a queue of its own.
  Nanos dispatched = -kMaxTime;
};

/// What a rank's own file shows of a collective's other members, whose files may be absent.
struct StatedWait {
  /// How long it waited for the last of them, and for which.
  std::optional<Nanos> length;
  std::optional<std::int32_t> peer;
  /// A ring shows only its neighbours, so there may be more.
  std::int32_t least_members = 0;
};

/// What a file says about a collective, beyond its name.
struct CollectiveId {
  std::optional<NameId> operation;
  /// Equal for the members of one communication group, and for no one else.
  std::optional<NameId> group;
  std::optional<std::int64_t> group_size;
  /// Counts the collectives of the group.
  std::optional<std::int64_t> sequence;
  StatedWait wait;
  /// The larger of what the rank puts in and what it takes out.
  std::optional<std::int64_t> bytes;
  /// The other end of a send or receive, by its rank in the job.
  std::optional<Rank> peer;
};

/// The kind of parallelism that a group serves.
enum class GroupRole : std::uint8_t { kData, kTensor, kPipeline, kExpert };

/// A communication group that a file declares, whether or not its collectives name it.
struct ProcessGroup {
  /// As in CollectiveId::group.
  NameId name{};
  /// Empty if unknown.
  std::vector<Rank> members;
  std::optional<GroupRole> role;
};

/// How well the end of a collective is known.
enum class End : std::uint8_t {
  kExact,
  /// It had ended by then, and perhaps long before.
  kAtLatest,
  /// Its interval is only its start.
  kUnseen,
};

/// What is known of a collective that the recorder followed from its issue to the wait for it.
struct Tracking {
  /// The call that waited for it or, without one, the moment of its issue. This decides its step.
  Interval call;
  /// When the rank stood still for it. Empty if that was for a later one, or never.
  std::optional<Interval> blocked;
  /// Whether that was its compute stream, and not its host.
  bool is_on_stream = false;
  End end = End::kExact;
};

/// A communication library's range on the host, or an operation of a recording. Times on a stream
/// have been put on the host's clock.
struct HostCollective {
  Interval host;
  NameId name{};
  ThreadIndex thread = 0;
  CollectiveId id;
  /// It was timed on a stream. It begins when the host queued it, and lasts as long as it did
  /// there.
  bool has_only_length = false;
  std::optional<Tracking> tracking;

  /// The step that has this time is its step.
  Nanos anchor() const { return tracking ? tracking->call.start : host.start; }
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

/// How a range lies among the others of its thread.
struct RangeNesting {
  /// Empty if some of what it contained is lost.
  std::optional<Nanos> self;
  /// The time that launches inside it cover; 0 if none is known.
  Nanos launching = 0;
  /// The innermost range that contains it.
  std::optional<Label> parent;
};

/// Some of a profile's events. Memory events come in the order of time, also from batch to batch.
/// The launches that have a site are all in the first batch, in the order of their sites.
struct Batch {
  std::vector<Range> ranges;
  /// One for each range if Part::kNesting was asked for, and else none.
  std::vector<RangeNesting> nesting;
  std::vector<Mark> marks;
  std::vector<Launch> launches;
  std::vector<MemoryEvent> memory;
  /// Which comes first of two ranges, or two launches, with equal bounds.
  bool is_inner_first = false;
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
  /// Set by profilers that serve one kind of device. A job's files should agree on it.
  std::string platform;
  /// Set in a file of several profiles, and counts them.
  std::optional<std::uint32_t> part;
  /// A server's replicas may each count their ranks from 0.
  std::optional<std::int64_t> replica;
  /// The rank's place in a pipeline.
  std::optional<std::int64_t> stage;
  /// It communicates in ways whose waits the file does not time.
  bool has_untimed_waits = false;
  /// Nothing gave it a rank but the order of the files. No importer sets this.
  bool is_rank_made_up = false;
};

/// One capture of one rank, but for its batches. Its lists are in no particular order.
struct Profile {
  Origin origin;
  /// Names, threads and launch details may grow while the batches come.
  StringPool names;
  std::vector<Thread> threads;
  std::vector<LaunchDetails> launch_details;
  /// From the first to the last event on the host or, with none there, on the device.
  std::optional<Interval> extent;
  /// The input gives the extent itself, so the events that are shown may not span it.
  bool is_extent_stated = false;
  /// The importer has already seen ranges or marks.
  bool has_annotations = false;
  /// Tells the process where no step does.
  std::optional<ThreadIndex> first_thread;
  std::vector<Step> steps;
  /// Set if this is a stretch of a long recording. Steps with other numbers, and their collectives,
  /// are there only as the neighbours of these. All other events are the stretch's own.
  std::optional<Interval> own_steps;
  /// The steps are known only by `stated_breakdowns`, and their times only span their collectives.
  bool has_only_sums = false;
  /// The names that an expression of the user's has chosen, as ranges, steps or communication.
  std::set<NameId> chosen_names;
  std::vector<OpenRange> open_ranges;
  std::vector<LaunchSite> launch_sites;
  std::vector<DeviceTask> tasks;
  std::vector<OperatorCall> operator_calls;
  std::vector<BlockingCall> blocking_calls;
  std::vector<LostLaunch> lost_launches;
  /// Those that are ranges are among the ranges too.
  std::vector<HostCollective> host_collectives;
  /// For the communication tasks of which the file says more, by index into `tasks`.
  std::map<std::size_t, CollectiveId> task_collectives;
  std::vector<ProcessGroup> groups;
  /// When the host stood still, in a call that waits for its device or beside a collective that
  /// runs on the host. Empty where the format does not tell.
  std::vector<Interval> host_waits;
  std::vector<Recovery> recoveries;
  Operators operators;
  std::vector<StatedBreakdown> stated_breakdowns;
  StatedCommunication stated_communication;
  std::vector<ProcessStatus> processes;

  bool owns(StepId step) const { return !own_steps || own_steps->contains(step); }
  bool empty() const {
    return !has_annotations && !is_extent_stated && steps.empty() && open_ranges.empty() &&
           tasks.empty() && operators.empty() && stated_breakdowns.empty() && processes.empty();
  }
};

/// What an importer can be asked for. It gives what its format has, and steps in any case.
enum class Part : std::uint8_t {
  /// Ranges and marks that the format stores as such.
  kAnnotations,
  /// Marks named `X_start` and `X_stop` as a range X. The marks that are left have no partner.
  kMarkPairs,
  kNesting,
  /// Ranges among the framework's operators, device tasks and their launches.
  kActivity,
  kMemory,
  /// Where each process is now. Without kAnnotations, it needs no pass over the events.
  kProcessStatus,
  kStatedBreakdowns,
  kStatedCommunication,
  /// A profile that `has_only_sums` will do where there is no other.
  kSums,
  // The members of Operators.
  kComputeOperators,
  kCommunicationOperators,
  kRuntimeCalls,
  kCopies,
  kAllTasks,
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
  constexpr bool empty() const { return bits_ == 0; }
  constexpr bool has(Part part) const { return has_any_of({part}); }
  constexpr bool has_any_of(Parts others) const { return (bits_ & others.bits_) != 0; }
  constexpr void add(Parts more) { bits_ |= more.bits_; }

 private:
  unsigned bits_ = 0;
};

}  // namespace stepwatch

#include "import/recording/operations.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "base/interval_set.h"
#include "model/collective_names.h"

namespace stepwatch::recording {
namespace {

using Issue = OperationRecords::Issue;

/// A wait returns within this if there is nothing left to wait for.
constexpr Nanos kPromptReturn = 100'000;
/// By how much the times of two streams can be off against each other.
constexpr Nanos kStreamSkew = 2'000'000;
/// A step may spend one part in so many in waits for what is unknown.
constexpr Nanos kNegligiblePart = 50;

struct TimedWait {
  Interval call;
  Interval blocked;
  bool is_on_stream = false;
  std::span<const AwaitRecord> awaits;
};

/// An operation on its way to the profile.
struct Followed {
  Issue issue;
  Operation operation = Operation::kOther;
  /// As its library or its markers tell.
  std::optional<Nanos> start;
  std::optional<Nanos> end;
  /// The longest that was for it, among others.
  const TimedWait* wait = nullptr;
  /// Of the operations of a wait, the last one is what the rank stood still for.
  const TimedWait* held = nullptr;

  bool has(std::uint32_t flag) const { return (issue.flags & flag) != 0; }
};

class OperationJoiner {
 public:
  OperationJoiner(OperationRecords records, StreamTimes& streams, std::span<Step> steps,
                  Profile& profile)
      : records_(std::move(records)), streams_(&streams), steps_(steps), profile_(&profile) {}

  void run() {
    std::ranges::sort(records_.awaits, {}, &AwaitRecord::wait);
    tie_streams();
    list_operations();
    if (operations_.empty() && records_.waits.empty()) return add_those_of_libraries();
    take_times_from_libraries();
    find_threads_of_job();
    time_waits();
    doubt_waits_of_helpers();
    for (const TimedWait& wait : waits_) give_to_operations(wait);
    add_to_profile();
    find_device_ends();
    for (const Nanos time : records_.unseen) note_unknown_wait(time);
    profile_->origin.has_untimed_waits |=
        2 * std::ranges::count(steps_, true, &Step::lacks_waits) > std::ssize(steps_);
  }

 private:
  Step* step_at(Nanos time) const {
    const auto after = std::ranges::upper_bound(steps_, time, {},
                                                [](const Step& step) { return step.host.start; });
    return after != steps_.begin() && after[-1].host.contains(time) ? &after[-1] : nullptr;
  }

  void note_unknown_wait(Nanos time) const {
    if (Step* step = step_at(time)) step->lacks_waits = true;
  }

  /// Empty if its marker was not read.
  std::optional<Nanos> time_of(Moment moment) const {
    if (moment.marker == 0) return moment.time;
    const std::optional<Nanos> passed = streams_->at(moment.marker);
    return passed ? std::optional(std::max(*passed, moment.time)) : std::nullopt;
  }

  std::span<const AwaitRecord> awaits_of(RangeId wait) const {
    return std::ranges::equal_range(records_.awaits, wait, {}, &AwaitRecord::wait);
  }

  /// The streams of collectives seldom idle, so their clocks are set by that of the compute stream.
  /// A wait there ends no sooner than its operations do, and at once if it was needed.
  void tie_streams() {
    constexpr Nanos kLongestPoll = 60'000'000;
    std::map<OperationId, MarkerId> ends;
    for (const auto& [record, time] : records_.finishes) {
      if (record.marker != 0) ends[record.id] = record.marker;
    }
    for (const Moment end : records_.marked_ends) streams_->add_earliest(end.marker, end.time);
    streams_->conclude();
    for (const auto& wait : records_.waits) {
      const std::optional<Nanos> passed = streams_->at(wait.end.marker);
      if (!passed) continue;
      for (const AwaitRecord& await : awaits_of(wait.id)) {
        const auto end = ends.find(await.operation);
        if (end != ends.end() && streams_->at(end->second) < *passed + kLongestPoll)
          streams_->add_latest(end->second, *passed);
      }
    }
    streams_->conclude();
  }

  void list_operations() {
    std::vector<Issue>& issues = records_.issues;
    std::ranges::sort(issues, {}, &Issue::number);
    std::ranges::sort(records_.finishes, {}, &OperationRecords::Finish::time);
    for (const auto& [record, time] : records_.finishes) {
      const auto issue = std::ranges::lower_bound(issues, record.id, {}, &Issue::number);
      if (issue == issues.end() || issue->number != record.id) continue;
      issue->finished = {time, record.marker};
      if (record.length >= 0) issue->kernel_length = clamp_time(record.length);
    }
    std::map<NameId, Operation> kinds;
    for (const Issue& issue : std::exchange(issues, {})) {
      const auto [kind, is_new] = kinds.try_emplace(issue.id.operation.value_or(NameId()));
      if (is_new) kind->second = operation_named(profile_->names[kind->first]);
      Followed one{issue, kind->second};
      if (!one.has(IssueRecord::kOnStream) || issue.issued.marker != 0)
        one.start = time_of(issue.issued);
      if (issue.finished) one.end = time_of(*issue.finished);
      if (one.end && issue.kernel_length) one.start = clamp_time(*one.end - *issue.kernel_length);
      if (!one.has(IssueRecord::kOfLibrary)) {
        operations_.push_back(one);
      } else if (one.start && one.end) {
        of_libraries_.push_back(one);
      }
    }
  }

  /// Nothing tells what the job did while these ran.
  void add_those_of_libraries() {
    for (const Followed& one : of_libraries_) {
      const Nanos start = one.start.value_or(0);
      profile_->host_collectives.push_back({{start, std::max(start, one.end.value_or(0))},
                                            one.issue.id.operation.value_or(NameId()),
                                            one.issue.thread,
                                            one.issue.id});
      profile_->origin.has_untimed_waits = true;
    }
  }

  /// NCCL tells of a collective within the framework's call, and HCCL from a queue, in order.
  void take_times_from_libraries() {
    if (of_libraries_.empty()) return;
    std::map<Operation, std::array<std::vector<Followed*>, 2>> by_kind;
    for (std::vector<Followed>* list : {&operations_, &of_libraries_}) {
      for (Followed& one : *list) {
        const bool is_own = list == &operations_;
        if (has_one_partner(one.operation) || (is_own && !one.has(IssueRecord::kOnStream)))
          continue;
        by_kind[one.operation == Operation::kBarrier ? Operation::kAllReduce : one.operation]
            .at(is_own ? 0 : 1)
            .push_back(&one);
      }
    }
    for (auto& [kind, lists] : by_kind) copy_times(lists.back(), lists.front());
  }

  static void copy_times(std::vector<Followed*>& theirs, std::vector<Followed*>& own) {
    const auto issued = [](const Followed* one) { return one->issue.issued.time; };
    std::ranges::sort(own, {}, issued);
    std::ranges::sort(theirs, {}, issued);
    for (std::size_t i = 0; i < theirs.size(); ++i) {
      const auto after = std::ranges::upper_bound(own, issued(theirs[i]), {}, issued);
      const bool is_in_call =
          after != own.begin() && after[-1]->issue.thread == theirs[i]->issue.thread;
      if (!is_in_call && own.size() != theirs.size()) continue;
      Followed& one = is_in_call ? *after[-1] : *own[i];
      // One call can run several kernels.
      if (!std::exchange(one.issue.kernel_length, 0)) one.start = theirs[i]->start;
      one.end = theirs[i]->end;
    }
  }

  /// A wait holds up the step only on a thread that runs it, and not on one that saves a checkpoint
  /// in the background. The set stays empty if that cannot be told.
  void find_threads_of_job() {
    for (const Step& step : steps_) threads_.insert(step.thread.value_or(0));
    for (ThreadIndex thread = 0; thread < profile_->threads.size() && !steps_.empty(); ++thread) {
      if (profile_->threads[thread].is_autograd) threads_.insert(thread);
    }
    const auto is_known = [&](const auto& one) { return threads_.contains(one.thread); };
    if (std::ranges::none_of(records_.waits, is_known) &&
        std::ranges::none_of(operations_, is_known, &Followed::issue))
      threads_.clear();
  }
  bool is_of_job(ThreadIndex thread) const { return threads_.empty() || threads_.contains(thread); }

  /// The longest come first, since of two waits for one operation only one can have been needed.
  void time_waits() {
    for (const auto& [id, thread, start, end] : records_.waits) {
      const std::span<const AwaitRecord> awaits = awaits_of(id);
      if (awaits.empty() || !is_of_job(thread)) continue;
      TimedWait wait{{start.time, end.time}, {start.time, end.time}, false, awaits};
      if (awaits.front().is_on_stream != 0) {
        const std::optional<Nanos> length = streams_->between(start.marker, end.marker);
        const std::optional<Nanos> passed = time_of(end);
        if (!length || !passed) {
          note_unknown_wait(start.time);
          continue;
        }
        wait = {wait.call, {clamp_time(*passed - *length), *passed}, true, awaits};
        compute_streams_.insert(streams_->stream_of(end.marker));
      }
      waits_.push_back(wait);
    }
    std::ranges::sort(waits_, std::greater{},
                      [](const TimedWait& one) { return one.blocked.length(); });
  }

  /// A thread that waits within most steps may be one that the step in turn waits for, unseen.
  void doubt_waits_of_helpers() const {
    std::map<Step*, Nanos> waited;
    for (const auto& [id, thread, start, end] : records_.waits) {
      Step* step = is_of_job(thread) ? nullptr : step_at(start.time);
      if (step != nullptr && end.time <= step->host.end)
        waited[step] = saturating_add(waited[step], Interval{start.time, end.time}.length());
    }
    if (2 * waited.size() <= steps_.size()) return;
    for (const auto& [step, time] : waited)
      step->lacks_waits |= time > step->host.length() / kNegligiblePart;
  }

  void give_to_operations(const TimedWait& wait) {
    std::vector<Followed*> free;
    for (const AwaitRecord& await : wait.awaits) {
      const auto one = std::ranges::lower_bound(
          operations_, await.operation, {}, [](const Followed& any) { return any.issue.number; });
      if (one == operations_.end() || one->issue.number != await.operation || one->held != nullptr)
        continue;
      if (one->wait == nullptr) one->wait = &wait;
      free.push_back(&*one);
    }
    if (free.empty()) {
      Step* step = step_at(wait.call.start);
      if (step == nullptr) return;
      Nanos& unexplained = unexplained_[step];
      unexplained = saturating_add(unexplained, wait.blocked.length());
      step->lacks_waits |= unexplained > step->host.length() / kNegligiblePart;
      return;
    }
    const Followed last = *std::ranges::max(free, {}, [](const Followed* one) {
      return std::pair(one->end.value_or(kMaxTime), one->issue.number);
    });
    for (Followed* one : free) {
      // The legs of a batch are launched together, after the last has been issued.
      const bool is_leg = has_one_partner(one->operation) && has_one_partner(last.operation);
      if (!is_leg && one->issue.number != last.issue.number) continue;
      one->start = last.start;
      one->held = &wait;
    }
  }

  static HostCollective describe(const Followed& one, const IntervalSet& blocked) {
    const Nanos issued = one.issue.issued.time;
    const TimedWait* wait = one.wait;
    Tracking tracking{.call = wait != nullptr ? wait->call : Interval{issued, issued}};
    Nanos start = one.start.value_or(wait != nullptr ? wait->blocked.start : issued);
    // What begins as a wait on another stream ends has been let go by that end.
    if (const auto held = blocked.piece_at(start);
        held && one.issue.issued.marker != 0 &&
        held->end - start < std::min(kStreamSkew, start - held->start) &&
        (wait == nullptr || wait->blocked.start >= held->end))
      start = held->end;
    Nanos end = one.end.value_or(start);
    if (!one.end && wait == nullptr) tracking.end = End::kUnseen;
    if (!one.end && wait != nullptr) {
      // The host runs ahead of a stream that waits for it.
      const Interval time = one.has(IssueRecord::kOnStream) ? wait->blocked : wait->call;
      const bool was_needed = time.length() > std::max(kPromptReturn, (time.end - start) / 50) ||
                              time.start - start < 2 * kPromptReturn;
      end = time.end;
      tracking.end = one.held == wait && was_needed ? End::kExact : End::kAtLatest;
    }
    if (one.held != nullptr)
      tracking = {one.held->call, one.held->blocked, one.held->is_on_stream, tracking.end};
    return {.host = {std::min(start, end), end},
            .name = one.issue.id.operation.value_or(NameId()),
            .thread = one.issue.thread,
            .id = one.issue.id,
            .tracking = tracking};
  }

  void add_to_profile() {
    std::vector<Interval> on_streams;
    for (const TimedWait& wait : waits_) {
      if (wait.is_on_stream) on_streams.push_back(wait.blocked);
    }
    const IntervalSet blocked(std::move(on_streams));
    Nanos first_capture = kMaxTime;
    for (const Followed& one : operations_) {
      const Nanos issued = one.issue.issued.time;
      if (one.has(IssueRecord::kCaptured)) first_capture = std::min(first_capture, issued);
      if (one.has(IssueRecord::kCaptured) || (one.wait == nullptr && !is_of_job(one.issue.thread)))
        continue;
      // Jobs do leave their sends to finish alone. For anything else, they wait in some other way.
      if (one.wait == nullptr && one.operation != Operation::kSend) note_unknown_wait(issued);
      profile_->host_collectives.push_back(describe(one, blocked));
    }
    for (Step& step : steps_) step.lacks_waits |= step.host.end > first_capture;
  }

  /// The waits on a stream lie in their step only if that lasts as long as it did there.
  void find_device_ends() {
    for (const Moment end : records_.marked_ends) {
      Step* step = step_at(end.time - 1);
      if (step != nullptr && compute_streams_.contains(streams_->stream_of(end.marker)))
        step->device_end = std::max(step->device_end, streams_->at(end.marker));
    }
  }

  OperationRecords records_;
  StreamTimes* streams_;
  std::span<Step> steps_;
  Profile* profile_;
  /// In the order of their numbers.
  std::vector<Followed> operations_;
  std::vector<Followed> of_libraries_;
  std::vector<TimedWait> waits_;
  std::set<ThreadIndex> threads_;
  std::set<std::optional<std::uint64_t>> compute_streams_;
  std::map<const Step*, Nanos> unexplained_;
};

}  // namespace

void add_operations(OperationRecords records, StreamTimes& streams, std::span<Step> steps,
                    Profile& profile) {
  OperationJoiner(std::move(records), streams, steps, profile).run();
}

}  // namespace stepwatch::recording

#include "sim/execute.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <stdexcept>
#include <string>
#include <unordered_map>

namespace stepwatch::sim {
namespace {

struct StreamState {
  std::deque<int> queue;
  bool is_running = false;
  Nanos free_at = 0;
};

struct RankState {
  Program* program = nullptr;
  std::size_t next = 0;
  Nanos now = 0;
  std::vector<StreamState> streams;
  /// By kernel, what is left before its end is known: its start, and each of its legs.
  std::vector<int> unfinished;
  /// By channel.
  std::unordered_map<int, std::int64_t> legs_begun;
  bool is_due = true;

  std::optional<Nanos> end_of(int kernel) const {
    if (unfinished[kernel] > 0) return std::nullopt;
    return program->kernels[kernel].time.end;
  }
};

struct Arrival {
  RankState* rank = nullptr;
  int kernel = 0;
  Nanos scatter = 0;
};

struct Meeting {
  std::vector<Arrival> arrivals;
  Nanos last = 0;
  Nanos transfer = 0;
};

/// No length depends on when a thing happens, so events need no order in time. Each rank runs as
/// far as it can, and again when a meeting of its own is complete.
class Executor {
 public:
  Executor(const Scenario& job, std::vector<Program>& programs)
      : launch_queue_(job.launch_queue), kernel_gap_(job.kernel_gap), ranks_(programs.size()) {
    for (std::size_t i = 0; i < programs.size(); ++i) {
      RankState& rank = ranks_[i];
      rank.program = &programs[i];
      rank.streams.resize(programs[i].streams);
      for (const Kernel& kernel : programs[i].kernels)
        rank.unfinished.push_back(1 + kernel.legs.count);
      due_.push_back(&rank);
    }
  }

  /// Returns whether all ranks came to their end.
  bool run() {
    for (; !due_.empty(); due_.pop_front()) {
      RankState& rank = *due_.front();
      rank.is_due = false;
      for (bool has_moved = true; has_moved;) {
        has_moved = false;
        while (advance_host(rank)) has_moved = true;
        for (StreamState& stream : rank.streams) {
          while (advance_stream(rank, stream)) has_moved = true;
        }
      }
    }
    return meetings_.empty();
  }

 private:
  bool advance_host(RankState& rank) const {
    if (rank.next == rank.program->instructions.size()) return false;
    Instruction& call = rank.program->instructions[rank.next];
    const bool is_launch = call.type == Instruction::Type::kLaunch;
    std::optional<Nanos> unblocked = 0;
    if (call.type == Instruction::Type::kSynchronize) unblocked = rank.end_of(call.kernel);
    if (is_launch && call.kernel >= launch_queue_)
      unblocked = rank.end_of(call.kernel - launch_queue_);
    if (!unblocked) return false;
    const Nanos start = rank.now + call.before;
    rank.now = std::max(start, *unblocked) + call.length;
    call.time = {start, rank.now};
    ++rank.next;
    if (is_launch) {
      Kernel& kernel = rank.program->kernels[call.kernel];
      kernel.time.start = rank.now;
      rank.streams[kernel.stream].queue.push_back(call.kernel);
    }
    return true;
  }

  bool advance_stream(RankState& rank, StreamState& stream) {
    if (stream.queue.empty()) return false;
    if (!stream.is_running) return stream.is_running = start_next(rank, stream);
    const std::optional<Nanos> end = rank.end_of(stream.queue.front());
    if (!end) return false;
    stream.queue.pop_front();
    stream.is_running = false;
    stream.free_at = *end;
    return true;
  }

  bool start_next(RankState& rank, const StreamState& stream) {
    const int index = stream.queue.front();
    Kernel& kernel = rank.program->kernels[index];
    Nanos ready = stream.free_at;
    for (const int earlier : kernel.waits.of(rank.program->waits)) {
      const std::optional<Nanos> end = rank.end_of(earlier);
      if (!end) return false;
      ready = std::max(ready, *end);
    }
    const Nanos start = std::max(kernel.time.start, ready) + kernel_gap_;
    kernel.time = {start, start + kernel.length};
    --rank.unfinished[index];
    for (const Leg& leg : kernel.legs.of(rank.program->legs))
      arrive({&rank, index, leg.scatter}, leg, start);
    return true;
  }

  void arrive(const Arrival& arrival, const Leg& leg, Nanos time) {
    const std::int64_t key =
        (std::int64_t{leg.channel} << 32) + arrival.rank->legs_begun[leg.channel]++;
    Meeting& meeting = meetings_[key];
    meeting.arrivals.reserve(leg.parties);
    meeting.arrivals.push_back(arrival);
    meeting.last = std::max(meeting.last, time);
    meeting.transfer = std::max(meeting.transfer, leg.transfer);
    if (std::ssize(meeting.arrivals) < leg.parties) return;
    for (const auto& [rank, kernel, scatter] : meeting.arrivals) {
      Nanos& end = rank->program->kernels[kernel].time.end;
      end = std::max(end, meeting.last + meeting.transfer + scatter);
      --rank->unfinished[kernel];
      if (!rank->is_due) due_.push_back(rank);
      rank->is_due = true;
    }
    meetings_.erase(key);
  }

  int launch_queue_;
  Nanos kernel_gap_;
  std::vector<RankState> ranks_;
  std::deque<RankState*> due_;
  /// Those that still lack a party.
  std::unordered_map<std::int64_t, Meeting> meetings_;
};

}  // namespace

void execute(const Scenario& job, std::vector<Program>& programs) {
  if (!Executor(job, programs).run()) throw std::logic_error("deadlock in " + describe(job));
}

}  // namespace stepwatch::sim

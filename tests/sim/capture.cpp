#include "sim/capture.h"

#include <fmt/format.h>

#include <map>

namespace stepwatch::sim {
namespace {

class Profiler {
 public:
  Profiler(const Conditions& conditions, Rank rank, const Program& program) : program_(&program) {
    const Noise& noise = conditions.job().noise;
    Dice dice(conditions.random(Topic::kClock).at(host_of(rank)));
    offset_ = scaled(noise.skew, dice.between(0, 2));
    drift_ = noise.drift * dice.between(-1, 1);
    trace_.rank = rank;
    if (conditions.job().metadata.has_hosts) trace_.host = fmt::format("node{:03}", host_of(rank));
    for (const Axis axis :
         {Axis::kWorld, Axis::kData, Axis::kTensor, Axis::kExpert, Axis::kModel, Axis::kPipeline}) {
      const int group = conditions.topology().group_of(rank, axis);
      if (group != kNoGroup) trace_.groups.push_back(group);
    }
  }

  RankTrace run() {
    const std::size_t first = program_->steps.front().instructions;
    for (const Instruction& call : std::span(program_->instructions).subspan(first)) add(call);
    return std::move(trace_);
  }

 private:
  Nanos by_clock(Nanos time) const { return offset_ + time + scaled(time, drift_); }
  Interval by_clock(Interval time) const { return {by_clock(time.start), by_clock(time.end)}; }

  void add(const Instruction& call) {
    const Interval time = by_clock(call.time);
    switch (call.type) {
      case Instruction::Type::kLaunch: return add_launch(program_->kernels[call.kernel], time);
      case Instruction::Type::kSynchronize: return trace_.host_waits.push_back(time);
      case Instruction::Type::kOpen:
        open_.push_back(trace_.ranges.size());
        return trace_.ranges.push_back({call.name == kStepRange
                                            ? fmt::format("{}#{}", kStepRange, ++step_)
                                            : std::string(call.name),
                                        time});
      case Instruction::Type::kClose:
        trace_.ranges[open_.back()].host.end = time.end;
        return open_.pop_back();
    }
  }

  void add_launch(const Kernel& kernel, Interval host) {
    constexpr int kDefaultStream = 7;
    TraceTask task{by_clock(kernel.time), kernel.name, static_cast<int>(trace_.launches.size()),
                   kDefaultStream};
    if (kernel.legs.count == 0) {
      trace_.launches.push_back({host, task.is_copy() ? "cudaMemcpyAsync" : "cudaLaunchKernel"});
      return trace_.tasks.push_back(task);
    }
    trace_.launches.push_back({host, "cudaLaunchKernelExC"});
    for (const Leg& leg : kernel.legs.of(program_->legs)) {
      task.stream = streams_.try_emplace(leg.channel, 20 + 4 * static_cast<int>(streams_.size()))
                        .first->second;
      task.message = static_cast<int>(trace_.messages.size());
      trace_.messages.push_back(leg.message);
      trace_.tasks.push_back(task);
    }
  }

  const Program* program_;
  Nanos offset_ = 0;
  double drift_ = 0;
  RankTrace trace_;
  int step_ = 0;
  /// Indices of ranges.
  std::vector<std::size_t> open_;
  /// By channel.
  std::map<int, int> streams_;
};

}  // namespace

RankTrace capture(const Conditions& conditions, Rank rank, const Program& program) {
  return Profiler(conditions, rank, program).run();
}

}  // namespace stepwatch::sim

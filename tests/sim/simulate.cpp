#include "sim/simulate.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "sim/capture.h"
#include "sim/execute.h"
#include "sim/training_loop.h"

namespace stepwatch::sim {
namespace {

std::vector<Program> run_programs(const Conditions& conditions) {
  std::vector<Program> programs;
  for (Rank rank = 0; rank < conditions.job().ranks(); ++rank)
    programs.push_back(program_of(conditions, rank));
  execute(conditions.job(), programs);
  return programs;
}

std::vector<Nanos> ends_of_steps(const Program& program) {
  std::vector<Nanos> ends;
  Nanos on_device = 0;
  int kernel = 0;
  for (const StepEnd& end : program.steps) {
    for (; std::cmp_less(kernel, end.kernels); ++kernel)
      on_device = std::max(on_device, program.kernels[kernel].time.end);
    ends.push_back(std::max(on_device, program.instructions[end.instructions - 1].time.end));
  }
  return ends;
}

/// From the fault's first step on, each as the mean over the ranks.
std::vector<Nanos> step_times(const Scenario& job, const std::vector<Program>& programs) {
  std::vector<std::vector<Nanos>> ends;
  std::ranges::transform(programs, std::back_inserter(ends), ends_of_steps);
  std::vector<Nanos> times;
  for (int step = std::max(job.fault.first_step, 1); step <= job.steps; ++step) {
    Nanos sum = 0;
    for (const std::vector<Nanos>& of_rank : ends) sum += of_rank[step] - of_rank[step - 1];
    times.push_back(sum / job.ranks());
  }
  return times;
}

Nanos mean_of(std::span<const Nanos> times) {
  return std::accumulate(times.begin(), times.end(), Nanos{0}) / std::ssize(times);
}

Truth judge_against_twin(const Scenario& job, const std::vector<Nanos>& steps) {
  const Fault& fault = job.fault;
  Truth truth{.kind = std::string(kind_of(fault)),
              .ranks = fault.ranks,
              .step = mean_of(steps),
              .steps = steps};
  if (fault.type == FaultType::kNone) return truth;
  if (fault.type == FaultType::kSlowStage) truth.ranks = Topology(job).ranks_of_stage(fault.stage);
  std::ranges::sort(truth.ranks);
  truth.ranks.erase(std::ranges::unique(truth.ranks).begin(), truth.ranks.end());
  if (!fault.range.empty()) truth.range = fault.range;
  if (fault.type == FaultType::kSlowLoader) truth.range = "data";
  if (fault.first_step > 0) truth.first_step = fault.first_step;
  std::ranges::transform(steps, step_times(job, run_programs(Conditions(job, true))),
                         std::back_inserter(truth.gains), std::minus{});
  truth.gain = mean_of(truth.gains);
  return truth;
}

}  // namespace

Truth truth_of(const Scenario& scenario) {
  return judge_against_twin(scenario,
                            step_times(scenario, run_programs(Conditions(scenario, false))));
}

Run simulate(const Scenario& scenario) {
  const Conditions conditions(scenario, false);
  std::vector<Program> programs = run_programs(conditions);
  const std::vector<Nanos> steps = step_times(scenario, programs);
  Run run{.world_size = scenario.ranks(),
          .groups = conditions.topology().groups(),
          .metadata = scenario.metadata};
  for (Rank rank = 0; rank < scenario.ranks(); ++rank) {
    const Program program = std::exchange(programs[rank], {});
    if (std::ranges::count(scenario.missing, rank) == 0)
      run.ranks.push_back(capture(conditions, rank, program));
  }
  run.truth = judge_against_twin(scenario, steps);
  return run;
}

}  // namespace stepwatch::sim

#include "sim/simulate.h"

#include <algorithm>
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

Nanos end_of_step(const Program& program, int step) {
  const StepEnd& end = program.steps[step];
  Nanos time = program.instructions[end.instructions - 1].time.end;
  for (const Kernel& kernel : std::span(program.kernels).first(end.kernels))
    time = std::max(time, kernel.time.end);
  return time;
}

Nanos mean_step(const Scenario& job, const std::vector<Program>& programs) {
  const int before = std::max(job.fault.first_step, 1) - 1;
  Nanos sum = 0;
  for (const Program& program : programs)
    sum += end_of_step(program, job.steps) - end_of_step(program, before);
  return sum / (Nanos{job.ranks()} * (job.steps - before));
}

Truth judge_against_twin(const Scenario& job, Nanos step) {
  const Fault& fault = job.fault;
  Truth truth{.kind = std::string(kind_of(fault)), .ranks = fault.ranks, .step = step};
  if (fault.type == FaultType::kNone) return truth;
  if (fault.type == FaultType::kSlowStage) truth.ranks = Topology(job).ranks_of_stage(fault.stage);
  std::ranges::sort(truth.ranks);
  truth.ranks.erase(std::ranges::unique(truth.ranks).begin(), truth.ranks.end());
  if (!fault.range.empty()) truth.range = fault.range;
  if (fault.type == FaultType::kSlowLoader) truth.range = "data";
  if (fault.first_step > 0) truth.first_step = fault.first_step;
  truth.gain = step - mean_step(job, run_programs(Conditions(job, true)));
  return truth;
}

}  // namespace

Truth truth_of(const Scenario& scenario) {
  const Nanos step = mean_step(scenario, run_programs(Conditions(scenario, false)));
  return judge_against_twin(scenario, step);
}

Run simulate(const Scenario& scenario) {
  const Conditions conditions(scenario, false);
  std::vector<Program> programs = run_programs(conditions);
  const Nanos step = mean_step(scenario, programs);
  Run run{.world_size = scenario.ranks(),
          .groups = conditions.topology().groups(),
          .metadata = scenario.metadata};
  for (Rank rank = 0; rank < scenario.ranks(); ++rank) {
    const Program program = std::exchange(programs[rank], {});
    if (std::ranges::count(scenario.missing, rank) == 0)
      run.ranks.push_back(capture(conditions, rank, program));
  }
  run.truth = judge_against_twin(scenario, step);
  return run;
}

}  // namespace stepwatch::sim

// Watches long healthy jobs that have heavy-tailed noise and checkpoints, and prints a line of JSON
// for each with the alerts that were raised.
// usage: watch_healthy SEED FIRST END STRIDE STEPS

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <span>
#include <vector>

#include "base/numbers.h"
#include "sim/draw_job.h"
#include "sim/watching.h"

namespace stepwatch::sim {
namespace {

nlohmann::ordered_json watch_healthy(std::uint64_t seed, int number, StepId steps) {
  constexpr int kStepsAtOnce = 600;
  constexpr int kOverlap = kWindowSteps;
  // Every third job that is drawn is healthy. A small model keeps its thousands of windows quick.
  Scenario job = draw(seed, 3 * number, number % 10 == 0 ? 8 : 4);
  job.layers = 1;
  job.microbatches = std::min(job.microbatches, job.stages);
  job.steps = kStepsAtOnce;
  Dice dice(Random(seed).at(number, 1));
  job.noise.jitter = dice.between(0.005, 0.04);
  job.noise.pause = scaled(rough_step(job), dice.between(0.05, 1));
  job.fault = {.type = FaultType::kCheckpoint,
               .ranks = {0},
               .delay = scaled(rough_step(job), dice.between(2, 50)),
               .range = dice.chance(0.5) ? "checkpoint" : "",
               .has_barrier = dice.chance(0.5)};
  const int period = dice.one_of({20, 50, 100, 250, 500});

  Watching watching;
  while (watching.steps() < steps) {
    const StepId shift = std::max<StepId>(0, watching.steps() - kOverlap);
    job.fault.steps.clear();
    for (int step = 1; step <= job.steps; ++step) {
      if ((step + shift) % period == 0) job.fault.steps.push_back(step);
    }
    watching.add(job);
    ++job.seed;
  }
  nlohmann::ordered_json line = {{"number", number}, {"job", describe(job)}};
  line["alerts"] = nlohmann::ordered_json::array();
  for (const Alert& alert : watching.alerts()) {
    if (alert.state != Alert::State::kRaised) continue;
    line["alerts"].push_back({{"kind", name_of(alert.finding.kind)},
                              {"step", alert.step.value_or(0)},
                              {"message", put_in_words(alert.finding).claim}});
  }
  return line;
}

}  // namespace
}  // namespace stepwatch::sim

int main(int count, char** words) try {
  std::vector<int> numbers;
  for (const char* word : std::span(words, count).subspan(1))
    numbers.push_back(static_cast<int>(stepwatch::parse_digits(word).value_or(0)));
  if (numbers.size() != 5 || numbers[3] == 0) {
    fmt::print(stderr, "usage: watch_healthy SEED FIRST END STRIDE STEPS\n");
    return 2;
  }
  for (int number = numbers[1]; number < numbers[2]; number += numbers[3])
    fmt::print("{}\n", stepwatch::sim::watch_healthy(numbers[0], number, numbers[4]).dump());
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);  // NOLINT(cert-err33-c): nothing is left to report to.
  return 1;
}

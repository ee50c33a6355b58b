// Prints a line of JSON for each of some simulated jobs, with how the verdict did on it.
// usage: evaluate SEED FIRST COUNT [STRIDE]

#include <fmt/format.h>

#include <cstdio>
#include <nlohmann/json.hpp>
#include <span>
#include <vector>

#include "base/numbers.h"
#include "sim/evaluation.h"

namespace stepwatch::sim {
namespace {

nlohmann::ordered_json evaluate(std::uint64_t seed, int number) {
  const Scenario scenario = draw(seed, number);
  const Run run = simulate(scenario);
  const Verdict verdict = summary_of(run).verdict;
  const Score result = score(run.truth, verdict);
  nlohmann::ordered_json line = {{"number", number},
                                 {"layout", name_of(scenario.layout)},
                                 {"kind", run.truth.kind},
                                 {"ranks", scenario.ranks()},
                                 {"loss", result.loss},
                                 {"is_right", result.is_right},
                                 {"accuses_healthy_rank", result.accuses_healthy_rank},
                                 {"cannot_tell", result.cannot_tell},
                                 {"gain_error", nullptr},
                                 {"job", describe(scenario)}};
  if (result.gain_error) line["gain_error"] = *result.gain_error;
  for (const Statement& statement : put_in_words(verdict, 3))
    line["verdict"].push_back(statement.claim);
  return line;
}

}  // namespace
}  // namespace stepwatch::sim

int main(int count, char** words) try {
  std::vector<int> numbers;
  for (const char* word : std::span(words, count).subspan(1))
    numbers.push_back(static_cast<int>(stepwatch::parse_digits(word).value_or(0)));
  if (numbers.size() == 3) numbers.push_back(1);
  if (numbers.size() != 4 || numbers[3] == 0) {
    fmt::print(stderr, "usage: evaluate SEED FIRST COUNT [STRIDE]\n");
    return 2;
  }
  for (int number = numbers[1]; number < numbers[1] + numbers[2]; number += numbers[3])
    fmt::print("{}\n", stepwatch::sim::evaluate(numbers[0], number).dump());
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);  // NOLINT(cert-err33-c): nothing is left to report to.
  return 1;
}

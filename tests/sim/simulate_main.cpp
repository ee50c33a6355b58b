#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdio>
#include <map>
#include <span>

#include "base/error.h"
#include "base/numbers.h"
#include "sim/simulate.h"

namespace stepwatch::sim {
namespace {

constexpr const char* kUsage =
    "usage: simulate --seed S --number N [--most-ranks R] --format kineto|ascend-db|timeline "
    "--out DIR\n"
    "       simulate --replicas R --steps S --microbatches M --layers L --out DIR";

using Options = std::map<std::string_view, std::string_view>;

Options parse_options(std::span<char*> words) {
  Options options = {{"--seed", "1"},    {"--number", "0"},      {"--most-ranks", "1024"},
                     {"--replicas", ""}, {"--steps", "10"},      {"--microbatches", "2"},
                     {"--layers", "1"},  {"--format", "kineto"}, {"--out", ""}};
  for (std::size_t i = 0; i < words.size(); i += 2) {
    if (i + 1 == words.size() || !options.contains(words[i])) throw UsageError(kUsage);
    options[words[i]] = words[i + 1];
  }
  if (options["--out"].empty()) throw UsageError(kUsage);
  return options;
}

int number_at(const Options& options, std::string_view name, int least) {
  const auto number = parse_digits(options.at(name));
  if (!number || *number < least || *number > INT32_MAX)
    throw UsageError(fmt::format("{} takes a number from {} to {}", name, least, INT32_MAX));
  return static_cast<int>(*number);
}

auto writer_of(std::string_view format) {
  if (format == "kineto") return &write_kineto;
  if (format == "ascend-db") return &write_ascend_db;
  if (format == "timeline") return &write_timeline;
  throw UsageError(kUsage);
}

/// None of the texts needs escaping.
void print_truth(const Scenario& job, const Truth& truth) {
  fmt::print(
      R"({{"description": "{}", "layout": "{}", "world_size": {}, "kind": "{}", "ranks": [{}], )"
      R"("range": {}, "first_step": {}, "step_ns": {}, "gain_ns": {}}})"
      "\n",
      describe(job), name_of(job.layout), job.ranks(), truth.kind, fmt::join(truth.ranks, ", "),
      truth.range ? fmt::format(R"("{}")", *truth.range) : "null",
      truth.first_step ? std::to_string(*truth.first_step) : "null", truth.step, truth.gain);
}

/// Each replica is a pipeline of five hosts, with tensor parallelism in each. One device is slow.
Scenario hybrid_job(const Options& options) {
  Scenario job{.layout = Layout::kOneFOneB,
               .replicas = number_at(options, "--replicas", 2),
               .stages = 5,
               .tensor = kRanksPerHost,
               .microbatches = number_at(options, "--microbatches", 1),
               .layers = number_at(options, "--layers", 1),
               .steps = number_at(options, "--steps", 1),
               .noise = {.jitter = 0.01, .device_spread = 0.005, .skew = kMillisecond}};
  job.fault = {.type = FaultType::kSlowDevice, .ranks = {job.ranks() / 3}, .factor = 2};
  return job;
}

void write_job(const Options& options) {
  const auto write = writer_of(options.at("--format"));
  const Scenario job =
      !options.at("--replicas").empty()
          ? hybrid_job(options)
          : draw(number_at(options, "--seed", 0), number_at(options, "--number", 0),
                 number_at(options, "--most-ranks", 2));
  const Run run = simulate(job);
  write(run, options.at("--out"));
  print_truth(job, run.truth);
}

}  // namespace
}  // namespace stepwatch::sim

int main(int argc, char** argv) {
  try {
    stepwatch::sim::write_job(stepwatch::sim::parse_options(std::span(argv, argc).subspan(1)));
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 1;
  }
}

// One rank of a data-parallel job that only sleeps. All ranks work out the same timetable, so they
// seem to wait for each other without ever talking. RANK and WORLD_SIZE say which one it is.
//
// usage: paced_rank FOLDER START STEP_MS STEPS [NAME=NUMBER ...]
//
// START is the time of the first step, in milliseconds since 1970. The rest plants faults:
//   slow=R from=S until=S percent=P   rank R, or with -2 every rank, works longer in `mlp`
//   absent=R at=S pause=MS            rank R stays away from step S's all-reduce
//   every=N                           that pause is a checkpoint, and comes every N steps
//   named=0                           that checkpoint has no range of such a name
//   epoch=N                           the numbers of steps begin again after N
//   crash=R                           rank R fails in step S instead

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <numeric>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "stepwatch/stepwatch.hpp"

namespace {

using Time = std::chrono::time_point<std::chrono::system_clock, std::chrono::microseconds>;
using std::chrono::microseconds;
using std::chrono::milliseconds;

std::int64_t from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoll(value) : 0;
}

class PacedRank {
 public:
  explicit PacedRank(std::span<char*> words)
      : time_(milliseconds(std::stoll(words[2]))),
        step_length_(milliseconds(std::stoll(words[3]))) {
    for (const std::string word : words.subspan(5))
      plan_[word.substr(0, word.find('='))] = std::stoll(word.substr(word.find('=') + 1));
    std::vector<std::int64_t> ranks(from_environment("WORLD_SIZE"));
    std::iota(ranks.begin(), ranks.end(), 0);
    operation_.group = stepwatch_group_create("0", "", ranks.data(), ranks.size());
    std::this_thread::sleep_until(time_);
  }

  void run_step(std::int64_t step) {
    stepwatch_step_numbered(step % plan_["epoch"]);
    const bool is_slowed = plan_["slow"] != -1 && plan_["from"] <= step && step < plan_["until"];
    const microseconds delay = step_length_ * (is_slowed ? plan_["percent"] : 0) / 100;
    const bool is_slow = plan_["slow"] == rank_ || plan_["slow"] == -2;
    work("data", step_length_ / 10);
    stepwatch_range_push("forward");
    work_in_module("attention", step_length_ / 10);
    work_in_module("mlp", step_length_ / 5 + delay * (is_slow ? 1 : 0));
    stepwatch_range_pop();
    work("backward", step_length_ / 2);

    const std::int64_t since = step - plan_["at"];
    if (since == 0 && plan_["crash"] >= 0) fail();
    const bool pauses =
        since == 0 || (since > 0 && plan_["every"] > 0 && since % plan_["every"] == 0);
    microseconds pause = milliseconds(pauses ? plan_["pause"] : 0);
    if (plan_["absent"] == rank_ && pause.count() > 0)
      work(plan_["every"] > 0 && plan_["named"] != 0 ? "checkpoint" : "logging",
           std::exchange(pause, {}));
    all_reduce(step_length_ / 40 + delay * (is_slow ? 0 : 1) + pause);
    for (int bucket = 1; bucket < 4; ++bucket) all_reduce(step_length_ / 40);
  }

 private:
  void pass(microseconds length) { std::this_thread::sleep_until(time_ += length); }

  void work(const char* name, microseconds length) {
    stepwatch_range_push(name);
    pass(length);
    stepwatch_range_pop();
  }

  void work_in_module(const std::string& name, microseconds length) {
    const bool is_timed = stepwatch_is_detailed_step() != 0;
    if (is_timed) stepwatch_range_push_in(modules_, name.data(), name.size(), nullptr);
    pass(length);
    if (is_timed) stepwatch_range_pop_in(modules_);
  }

  void all_reduce(microseconds length) {
    const std::uint64_t id = stepwatch_operation_issue(&operation_, nullptr);
    ++operation_.sequence;
    const std::uint64_t wait = stepwatch_wait_start(&id, 1, nullptr);
    pass(length);
    stepwatch_range_end(wait);
  }

  [[noreturn]] void fail() {
    if (plan_["crash"] == rank_) {
      const std::string text = "ValueError: planted\n  File \"train.py\", line 7 in main\n";
      stepwatch_note(STEPWATCH_EXCEPTION, text.data(), text.size());
    } else {
      const std::uint64_t id = stepwatch_operation_issue(&operation_, nullptr);
      stepwatch_wait_start(&id, 1, nullptr);
      pass(milliseconds(300));
      stepwatch_note(STEPWATCH_FAILED_WAIT, nullptr, 0);
    }
    std::exit(1);  // NOLINT(concurrency-mt-unsafe)
  }

  std::int64_t rank_ = from_environment("RANK");
  Time time_;
  microseconds step_length_;
  std::map<std::string, std::int64_t> plan_ = {
      {"slow", -1},   {"until", INT64_MAX}, {"percent", 20}, {"epoch", INT64_MAX},
      {"absent", -1}, {"named", 1},         {"crash", -1}};
  stepwatch_operation operation_ = {sizeof operation_, "all_reduce", nullptr, 0, 1 << 20, -1, 0};
  stepwatch_domain modules_ = stepwatch_domain_create("module");
};

}  // namespace

int main(int count, char** arguments) try {
  const std::span words(arguments, count);
  if (count < 5) return 2;
  stepwatch_options options = STEPWATCH_OPTIONS_INIT;
  // A long job then overwrites its own chunks.
  options.max_size = 1 << 20;
  const stepwatch::Recording recording(words[1], &options);
  PacedRank rank(words);
  for (std::int64_t step = 0; step < std::stoll(words[4]); ++step) rank.run_step(step);
  stepwatch_step_end();
  return 0;
} catch (const std::exception&) {
  return 2;
}

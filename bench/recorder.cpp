// Times a begin and an end beside two bare reads of the cycle counter, or writes a recording.
// bench/overhead.py runs it.

#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <stepwatch/stepwatch.hpp>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "runtime/recorder/events/clock.h"

namespace {

constexpr int kPairs = 500'000;
constexpr int kRounds = 61;
std::string folder;

template <class Pair>
double time_pairs(Pair pair) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kPairs; ++i) pair();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
             .count() /
         kPairs;
}

double read_counter() {
  std::uint64_t sum = 0;
  const double time = time_pairs([&] {
    sum += stepwatch::recorder::read_cycle_counter();
    sum += stepwatch::recorder::read_cycle_counter();
  });
  return sum != 0 ? time : 0;
}

/// Work that shares nothing. If it slows down on two threads, those share a core.
double add_up() {
  std::array<volatile std::uint64_t, 32> sums = {};
  return time_pairs([&] {
    for (volatile std::uint64_t& sum : sums) sum = sum + 1;
  });
}

/// What the page cache alone charges for as many bytes as the pairs take.
double write_bytes() {
  static std::FILE* const file = std::fopen((folder + "/plain").c_str(), "wbe");
  static const std::array<char, 1 << 16> block = {};
  int pairs = 0;
  return time_pairs([&] {
    if (pairs++ % (block.size() / 8) == 0)
      static_cast<void>(std::fwrite(block.data(), block.size(), 1, file));
  });
}

double push_and_pop() {
  return time_pairs([] {
    stepwatch_range_push("attention");
    stepwatch_range_pop();
  });
}

double scope() {
  return time_pairs([] { STEPWATCH_RANGE("attention"); });
}

double start_and_end() {
  return time_pairs([] { stepwatch_range_end(stepwatch_range_start("attention")); });
}

double long_names() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all;
    for (int i = 0; i < 128; ++i) all.push_back("model.layers." + std::to_string(i) + ".attention");
    return all;
  }();
  std::size_t next = 0;
  return time_pairs([&] { STEPWATCH_RANGE(names[next++ % 128]); });
}

template <stepwatch::Level Level>
double launch() {
  stepwatch::set_level(Level);
  const std::array<std::int64_t, 2> shape = {4096, 1024};
  const double time = time_pairs([&] {
    const std::uint64_t start = stepwatch::now();
    stepwatch::report_launch(
        "matmul", start, stepwatch::now(), "MatMul", "AI_CORE", 24,
        {stepwatch::input("float16", shape, "ND"), stepwatch::input("float16", shape, "ND"),
         stepwatch::output("float16", shape, "ND")});
  });
  stepwatch::set_level(stepwatch::Level::kRanges);
  return time;
}

/// Each thread gets a processor of its own, which a scheduler can take its time over.
template <double (*Work)()>
double on_two_threads() {
  cpu_set_t allowed;
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  std::array<double, 2> times{};
  {
    std::vector<std::jthread> threads;
    for (int cpu = 0; cpu < CPU_SETSIZE && threads.size() < times.size(); ++cpu) {
      if (!CPU_ISSET(cpu, &allowed)) continue;
      threads.emplace_back([cpu, &time = times.at(threads.size())] {
        cpu_set_t own;
        CPU_ZERO(&own);
        CPU_SET(cpu, &own);
        ::sched_setaffinity(0, sizeof own, &own);
        time = Work();
      });
    }
  }
  return (times[0] + times[1]) / 2;
}

struct Case {
  const char* name;
  double (*run)();
  std::vector<double> times;
};

/// Prints each case's median. They take turns, so that drift affects all alike.
void compare(std::vector<Case> cases) {
  for (int round = 0; round < kRounds; ++round) {
    for (Case& one : cases) one.times.push_back(one.run());
  }
  for (Case& one : cases) {
    std::ranges::sort(one.times);
    std::printf("%s %.2f\n", one.name, one.times[kRounds / 2]);
  }
}

/// Steps of 2,000 ranges with 41 names, two deep, whose lengths vary.
void write_job(int steps) {
  std::vector<std::string> names;
  for (int i = 0; i < 40; ++i) names.push_back("layer" + std::to_string(i));
  std::uint32_t random = 1;
  for (int step = 0; step < steps; ++step) {
    STEPWATCH_STEP();
    for (int block = 0; block < 200; ++block) {
      STEPWATCH_RANGE("block");
      for (int layer = 0; layer < 9; ++layer) {
        STEPWATCH_RANGE(names[(block * 9 + layer) % names.size()]);
        random = random * 1664525 + 1013904223;
        for (std::uint32_t spin = random >> 28; spin > 0; --spin)
          stepwatch::recorder::read_cycle_counter();
      }
    }
  }
}

stepwatch_operation first_all_reduce(int size) {
  std::vector<std::int64_t> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  return {sizeof(stepwatch_operation),
          "all_reduce",
          stepwatch_group_create("0", "", ranks.data(), ranks.size()),
          0,
          4096,
          -1};
}

/// Returns the range of the wait.
auto issue_and_wait(const stepwatch_operation& operation) {
  const std::uint64_t id = stepwatch_operation_issue(&operation, nullptr);
  return stepwatch_wait_start(&id, 1, nullptr);
}

/// Dies a second after its last collective, in which it waits unless it `stays_away`.
[[noreturn]] void write_hang(int size, bool stays_away) {
  stepwatch_operation operation = first_all_reduce(size);
  for (; operation.sequence < 500; ++operation.sequence) {
    if (operation.sequence % 100 == 0) STEPWATCH_STEP();
    stepwatch_range_end(issue_and_wait(operation));
  }
  if (!stays_away) issue_and_wait(operation);
  std::this_thread::sleep_for(std::chrono::seconds(1));
  std::_Exit(0);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string_view> arguments(argv + 1, argv + argc);
  if (arguments.size() == 2 && arguments[0] == "time") {
    folder = arguments[1];
    compare({{"off", push_and_pop}});
    stepwatch_options options = STEPWATCH_OPTIONS_INIT;
    options.max_size = std::uint64_t{16} << 30;
    const stepwatch::Recording recording(argv[2], &options);
    compare({{"counter", read_counter},
             {"write", write_bytes},
             {"push", push_and_pop},
             {"scope", scope},
             {"start", start_and_end},
             {"long_names", long_names},
             {"two_threads", on_two_threads<push_and_pop>},
             {"launch_ranges", launch<stepwatch::Level::kRanges>},
             {"launch_l0", launch<stepwatch::Level::kL0>},
             {"launch_l1", launch<stepwatch::Level::kL1>},
             {"sums", add_up},
             {"sums_two_threads", on_two_threads<add_up>}});
    return recording.error();
  }
  if (arguments.size() == 3 && arguments[0] == "write") {
    const stepwatch::Recording recording(argv[2]);
    write_job(std::stoi(argv[3]));
    return recording.error();
  }
  if (arguments.size() == 3 && (arguments[0] == "wait" || arguments[0] == "stay-away")) {
    const stepwatch::Recording recording(argv[2]);
    write_hang(std::stoi(argv[3]), arguments[0] == "stay-away");
  }
  static_cast<void>(
      std::fputs("usage: recorder time FOLDER | write FOLDER STEPS | "
                 "wait|stay-away FOLDER RANKS\n",
                 stderr));
  return 2;
}

// Uses the recorder as a hard-pressed program would. usage: writer SCENARIO [ARGUMENT]

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <source_location>
#include <stepwatch/stepwatch.hpp>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;

void expect(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  static_cast<void>(std::fprintf(stderr, "writer.cpp:%u does not hold\n", where.line()));
  std::abort();
}

template <class Work>
void on_threads(int count, Work work) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

/// Counts, in a file that outlives it, the rounds that each thread has completed.
void until_killed(const char* counters) {
  constexpr int kThreads = 4;
  auto* done = static_cast<std::atomic<std::uint64_t>*>(
      ::mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ::open(counters, O_RDWR), 0));
  on_threads(kThreads, [done](int thread) {
    const std::string outer = "outer" + std::to_string(thread);
    const stepwatch::Domain domain(outer.c_str());
    for (std::uint64_t round = 0;; done[thread] = ++round) {
      const stepwatch::ScopedRange range(outer);
      const stepwatch::UniqueRange inner(std::string(1 + round % 40, 'x'), domain);
    }
  });
}

void many(const char* count) {
  STEPWATCH_RANGE("whole");
  for (int step = 0; step < std::stoi(count) / 1000; ++step) {
    STEPWATCH_STEP();
    for (int i = 0; i < 1000; ++i) STEPWATCH_RANGE("work");
  }
  expect(std::puts("finished") >= 0);
}

void hostile(const char* /*unused*/) {
  errno = EDOM;
  expect(stepwatch_range_pop() == -1);
  const auto exported_push = &stepwatch_range_push;
  expect(exported_push(nullptr) == 0 && stepwatch_range_pop() == 0);
  expect(errno == EDOM);
  stepwatch_mark(nullptr);
  stepwatch_mark_in(0, nullptr, SIZE_MAX, nullptr);
  const std::string huge(std::size_t{8} << 20, 'h');
  stepwatch_range_end(stepwatch_range_start(huge.c_str()));
  stepwatch_mark("caf\xe9 \x1b[2J");
  std::string euros;
  for (int i = 0; i < 500; ++i) euros += "\u20ac";
  stepwatch_mark(euros.c_str());
  stepwatch_mark_in(stepwatch_domain_create(huge.c_str()), "far", 3, nullptr);
  for (const std::uint64_t id : {0UL, 12345UL, 1UL << 40, UINT64_MAX}) stepwatch_range_end(id);
  for (const stepwatch_domain domain : {900U, 1022U, 1023U, 1024U, UINT32_MAX}) {
    expect(stepwatch_range_push_in(domain, "x", 1, nullptr) == -1);
    expect(stepwatch_range_pop_in(domain) == -1);
    stepwatch_domain_destroy(domain);
  }
  const stepwatch_stream no_such_driver{99, nullptr};
  stepwatch_mark_in(0, "odd stream", 10, &no_such_driver);

  const std::string long_name(1000, 'd');
  for (int depth = 0; depth < 50'000; ++depth)
    expect(stepwatch_range_push(long_name.c_str()) == depth);
  for (int depth = 49'999; depth >= -5; --depth)
    expect(stepwatch_range_pop() == std::max(depth, -1));
  expect(stepwatch_start(nullptr, nullptr) == EINVAL);
}

void short_threads(const char* /*unused*/) {
  for (int wave = 0; wave < 1000; ++wave) {
    on_threads(5, [](int) { STEPWATCH_RANGE("brief"); });
  }
  std::jthread([] { stepwatch_range_push("left open"); }).join();
  std::jthread([] { expect(stepwatch_range_pop() == -1); }).join();
}

struct MarksWhenDestroyed {
  const char* name;
  ~MarksWhenDestroyed() { STEPWATCH_RANGE(name); }
};

void during_exit(const char* /*unused*/) {
  static const MarksWhenDestroyed global{"static destructor"};
  std::jthread([] {
    thread_local const MarksWhenDestroyed local{"thread_local destructor"};
    STEPWATCH_MARK("thread");
    pthread_key_t key = 0;
    ::pthread_key_create(&key, [](void*) { STEPWATCH_RANGE("key destructor"); });
    ::pthread_setspecific(key, &key);
  }).join();
  std::atomic<bool> has_begun = false;
  std::thread([&has_begun] {
    STEPWATCH_MARK("background");
    for (has_begun = true;;) STEPWATCH_MARK("background");
  }).detach();
  while (!has_begun) std::this_thread::yield();
}

void main_thread_exits(const char* /*unused*/) {
  STEPWATCH_MARK("main");
  ::pthread_exit(nullptr);
}

void in_signal_handlers(const char* /*unused*/) {
  STEPWATCH_MARK("first");
  expect(std::signal(SIGALRM, [](int) { STEPWATCH_RANGE("handler"); }) !=
         SIG_ERR);  // NOLINT(*-signal-handler,cert-*)
  const itimerval often = {{0, 50}, {0, 50}};
  ::setitimer(ITIMER_REAL, &often, nullptr);
  for (int i = 0; i < 300'000; ++i) STEPWATCH_RANGE("interrupted");
  const itimerval never = {};
  ::setitimer(ITIMER_REAL, &never, nullptr);
}

void do_everything(int thread, int round) {
  static std::atomic<std::uint64_t> handed_over = 0;
  const std::string name = "thread" + std::to_string(thread);
  const stepwatch::Domain domain(round % 2 == 0 ? "even" : "odd");
  const auto stream = round % 16 == 0 ? stepwatch::Stream::cuda(nullptr) : stepwatch::Stream();
  for (int i = 0; i < 50; ++i) STEPWATCH_RANGE(name, domain);
  const stepwatch::UniqueRange range(name, domain, stream);
  stepwatch_range_end(handed_over.exchange(stepwatch_range_start("handed over")));
  stepwatch_region_register(domain.handle(), 0, &round, 8, "round");
  stepwatch_region_unregister(domain.handle(), &round);
  const std::uint64_t start = stepwatch::now();
  stepwatch::report_launch(name, start, stepwatch::now(), "Op", "AIV", round % 4);
  if (round % 8 == 0) STEPWATCH_STEP();
  if (round % 97 == 0) domain.destroy();
  if (round % 31 == 0) std::jthread([] { STEPWATCH_MARK("brief"); }).join();
  if (round % 53 != 0) return;
  int changes = 0;
  const stepwatch::Subscription subscription([&changes](stepwatch::Level) { ++changes; });
  stepwatch::set_level(static_cast<stepwatch::Level>(round % 4));
}

/// Everything at once, for ThreadSanitizer.
void contend(const char* folder) {
  std::atomic<bool> is_over = false;
  const std::jthread workers([&] {
    on_threads(4, [&](int thread) {
      for (int round = 0; !is_over; ++round) do_everything(thread, round);
    });
  });
  stepwatch_options options = STEPWATCH_OPTIONS_INIT;
  options.max_size = 1 << 20;
  for (const auto length : {1ms, 5ms, 1ms, 20ms, 1ms, 1ms, 50ms, 1500ms}) {
    const stepwatch::Recording recording(folder, &options);
    expect(recording.error() == 0);
    stepwatch_set_rank(0, 1);
    std::this_thread::sleep_for(length);
  }
  is_over = true;
}

void launches(const char* /*unused*/) {
  using stepwatch::Level;
  std::vector<Level> heard;
  const stepwatch::Subscription subscription([&heard](Level level) { heard.push_back(level); });
  const std::array<std::int64_t, 2> matrix = {8, 64};
  const std::vector<std::int64_t> scalar;
  for (const Level level : {Level::kRanges, Level::kL1, Level::kL0, Level::kOff}) {
    stepwatch::set_level(level);
    const std::uint64_t start = stepwatch::now();
    const bool is_recorded = stepwatch::report_launch(
        "matmul", start, stepwatch::now(), "MatMul", "AI_CORE", 24,
        {stepwatch::input("float16", matrix, "ND"), stepwatch::output("float32", scalar)});
    expect(is_recorded == (level >= Level::kL0));
  }
  expect(heard == std::vector{Level::kRanges, Level::kL1, Level::kL0, Level::kOff});

  stepwatch::set_level(Level::kL1);
  constexpr std::size_t kSize = sizeof(stepwatch_launch_details);
  const std::string huge(5000, 't');
  const std::vector<std::int64_t> deep(100, 1);
  const std::vector many(100, stepwatch::input(huge.c_str(), deep, huge.c_str()));
  for (const stepwatch_launch_details details :
       {stepwatch_launch_details{kSize, huge.c_str(), nullptr, -1, many.data(), many.size()},
        stepwatch_launch_details{kSize, nullptr, nullptr, 0, nullptr, 3},
        stepwatch_launch_details{}}) {
    for (int i = 0; i < 100; ++i) {
      const std::string name = std::to_string(i) + huge;
      const std::uint64_t start = stepwatch_now();
      expect(stepwatch_report_launch(name.data(), name.size(), start, start, &details) == 1);
    }
  }
}

/// Pushes through this copy of the library, and pops through another.
void second_copy(const char* path) {
  void* library = ::dlopen(path, RTLD_NOW);
  expect(library != nullptr);
  const auto pop = reinterpret_cast<int (*)()>(::dlsym(library, "stepwatch_range_pop"));
  expect(pop != &stepwatch_range_pop);
  expect(stepwatch_range_push("outer") == 0 && stepwatch_range_push("inner") == 1);
  expect(pop() == 1);
  expect(pop() == 0);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string_view, void (*)(const char*)> scenarios = {
      {"until_killed", until_killed},
      {"many", many},
      {"hostile", hostile},
      {"short_threads", short_threads},
      {"during_exit", during_exit},
      {"main_thread_exits", main_thread_exits},
      {"in_signal_handlers", in_signal_handlers},
      {"contend", contend},
      {"launches", launches},
      {"second_copy", second_copy}};
  const auto scenario = argc > 1 ? scenarios.find(argv[1]) : scenarios.end();
  if (scenario == scenarios.end()) return 2;
  scenario->second(argv[2]);
}

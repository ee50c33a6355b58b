#include "analysis/findings/outline.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "analysis/job/job.h"
#include "table/make_table.h"

namespace stepwatch {
namespace {

using TimesByName = std::map<std::string_view, double>;

/// With its share of all.
std::pair<std::string, double> find_longest(const TimesByName& times) {
  std::pair<std::string_view, double> longest;
  double total = 0;
  for (const auto& [name, time] : times) {
    total += time;
    if (time > longest.second) longest = {name, time};
  }
  return {std::string(longest.first), longest.second / std::max(total, 1.0)};
}

void add_top_operator(const Job& job, StepOutline& outline) {
  TimesByName times;
  for (const auto& [key, calls] : job.totals.operators.calls) {
    if (!is_collective_operator(key.name) && !key.name.starts_with("c10d") &&
        key.name != "record_param_comms")
      times[key.name] += static_cast<double>(calls.sum());
  }
  double all = 0;
  for (const auto& [kernel, runs] : job.totals.kernels)
    all += kernel.second != TaskKind::kCommunication ? static_cast<double>(runs.sum()) : 0;
  times.erase("");
  const std::string name = find_longest(times).first;
  // Otherwise the table `kernels` says more.
  constexpr double kLeastTopShare = 0.05;
  outline.top_share = std::min(1.0, times[name] / std::max(all, 1.0));
  if (outline.top_share >= kLeastTopShare) outline.top_operator = name;
}

struct Sums {
  std::set<StepId> steps;
  std::size_t ranks = 0;
  bool has_only_sums = false;
  double count = 0;
  double length = 0;
  double compute = 0;
  double communication = 0;
  double wait = 0;
  double kernels = 0;
  double copies = 0;
  double idle_on_all = 0;
  double fetching = 0;
  std::map<std::uint32_t, Nanos> idle;

  void add(const StepFigures& step) {
    const auto known = [](std::optional<Nanos> time) {
      return static_cast<double>(time.value_or(0));
    };
    const double exposed = known(step.times.communication) - known(step.times.overlap);
    ++count;
    if (const auto id = step.step) steps.insert(*id);
    has_only_sums |= step.has_only_sums();
    length += known(step.length());
    compute += known(step.times.compute);
    communication += exposed;
    wait += std::min(exposed, known(step.times.exposed_wait));
    kernels +=
        known(step.compute_tasks) / static_cast<double>(std::max<std::int64_t>(step.devices, 1));
    copies += known(step.copying);
    idle_on_all += known(step.idle_on_all);
  }

  void add_rank(const JobRank& rank, std::span<const std::uint32_t> loaders, auto counts) {
    const double before = count;
    for (const StepFigures& step : rank.by_step.steps) {
      if (!counts(&step)) continue;
      add(step);
      for (const std::uint32_t range : loaders) {
        if (const auto cell = rank.find_cell(step.step, range))
          fetching += static_cast<double>(cell->row.times.host.value_or(0));
      }
    }
    for (const auto& [step, place, time] : rank.by_step.idleness.cells) {
      if (counts(rank.find_step(step))) idle[place] = saturating_add(idle[place], time);
    }
    ranks += count > before ? 1 : 0;
  }

  Nanos mean(double sum) const { return to_nanos(sum / count); }
};

/// PyTorch's own. Other ranges for input may hold a copy, which waits for the device.
std::vector<std::uint32_t> find_loaders(const Job& job) {
  std::vector<std::uint32_t> loaders;
  for (std::uint32_t range = 0; range < job.name_table.ranges.size(); ++range) {
    if (job.name_table.ranges[range].name.starts_with("enumerate(DataLoader)"))
      loaders.push_back(range);
  }
  return loaders;
}

void divide_busy_time(const Job& job, const Sums& sums, StepOutline& outline) {
  // A step's first tasks can run in the window of the step before, on another stream.
  const Nanos busy = std::max<Nanos>(0, outline.length - outline.all_idle());
  const Nanos compute = std::min(sums.mean(sums.compute), busy);
  outline.compute = compute;
  const bool is_on_host =
      std::ranges::none_of(
          job.totals.kernels,
          [](const auto& kernel) { return kernel.first.second == TaskKind::kCommunication; }) &&
      !outline.has_only_sums;
  outline.communication =
      std::clamp<Nanos>(outline.communication, 0, is_on_host ? outline.all_idle() : busy - compute);
  outline.on_host = is_on_host ? outline.communication : 0;
  outline.wait = std::min(outline.wait, outline.communication);
  const Nanos rest = busy - compute - (outline.communication - outline.on_host);
  outline.copies = std::min(sums.mean(sums.copies), rest);
  outline.other_tasks = rest - outline.copies;
}

}  // namespace

Nanos StepOutline::all_idle() const {
  Nanos total = 0;
  for (const IdlePart& part : idle) total = saturating_add(total, part.time);
  return total;
}

Nanos StepOutline::idle_for(IdleReason reason) const {
  Nanos total = 0;
  for (const auto& [place, time] : idle)
    total = saturating_add(total, place.reason == reason ? time : 0);
  return total;
}

std::string StepOutline::main_place(IdleReason reason, std::string IdlePlace::* name) const {
  TimesByName times;
  for (const auto& [place, time] : idle) {
    if (place.reason == reason) times[place.*name] += static_cast<double>(time);
  }
  auto [longest, share] = find_longest(times);
  return share > 0.5 ? std::move(longest) : "";
}

double StepOutline::share(Nanos time) const {
  return static_cast<double>(time) / static_cast<double>(std::max<Nanos>(length, 1));
}

std::optional<StepOutline> draw_outline(const Job& job) {
  const std::vector<StepId> regular = choose_steps(job, 1).regular;
  const bool has_kernels = std::ranges::any_of(job.ranks, [](const JobRank& rank) {
    return std::ranges::any_of(rank.by_step.steps, [](auto& step) { return step.devices > 0; });
  });
  const auto counts = [&](const StepFigures* step) {
    return step != nullptr && !step->captures_graph && (!has_kernels || step->times.compute) &&
           (step->step ? std::ranges::binary_search(regular, step->step) : regular.empty());
  };
  const std::vector<std::uint32_t> loaders = find_loaders(job);
  Sums sums;
  for (const JobRank& rank : job.ranks) sums.add_rank(rank, loaders, counts);
  if (sums.length == 0) return std::nullopt;
  std::map<IdlePlace, Nanos> idle;
  for (const auto& [place, time] : sums.idle) idle.emplace(job.name_table.idle_places[place], time);
  StepOutline outline{.steps = {sums.steps.begin(), sums.steps.end()},
                      .ranks = sums.ranks,
                      .length = sums.mean(sums.length),
                      .communication = sums.mean(sums.communication),
                      .wait = sums.mean(sums.wait),
                      .idle = mean_parts(idle, to_nanos(sums.count)),
                      .idle_on_all = sums.mean(sums.idle_on_all),
                      .fetching = sums.mean(std::min(sums.fetching, sums.length)),
                      .kernels = sums.mean(sums.kernels),
                      .has_only_sums = sums.has_only_sums};
  outline.has_stream_times = std::ranges::any_of(
      job.totals.ranges, [](const auto& range) { return !range.second.device.empty(); });
  if (!has_kernels) return outline;
  divide_busy_time(job, sums, outline);
  add_top_operator(job, outline);
  return outline;
}

std::vector<StepShare> shares_of(const std::optional<StepOutline>& outline) {
  std::vector<StepShare> shares;
  if (!outline || !outline->compute) return shares;
  const auto add = [&](std::string_view part, Nanos time) {
    if (time > 0) shares.push_back({part, time, outline->share(time)});
  };
  add("compute", *outline->compute);
  const Nanos on_device = outline->communication - outline->on_host;
  add("communication", on_device - std::min(outline->wait, on_device));
  add("wait", std::min(outline->wait, on_device));
  add("copies", outline->copies);
  add("other_tasks", outline->other_tasks);
  constexpr std::array kIdle = {"idle_input", "idle_host", "idle_synchronization", "idle_memory",
                                "idle_other"};
  for (std::size_t i = 0; i < kIdleReasons; ++i)
    add(kIdle.at(i), outline->idle_for(static_cast<IdleReason>(i)));
  return shares;
}

Table shares_table(const std::optional<StepOutline>& outline) {
  const auto generate = [&outline](const auto& emit) {
    std::ranges::for_each(shares_of(outline), emit);
  };
  Table table = generated_table<StepShare>(
      "shares",
      "A [part of the mean step](steps.md#what-bounds-the-step), without warm-up and stub steps. "
      "The parts add up to the step.",
      generate,
      column(
          "part", &StepShare::part,
          "`compute`, `communication`, `wait`, `copies`, `other_tasks`, or `idle_` and a reason."),
      column("ns_per_step", &StepShare::time, Unit::kDuration,
             "Its mean over ranks and steps. Without steps, all of it."),
      column("share_of_step", &StepShare::share, Unit::kFraction, "The same as a part of a step."));
  table.is_empty = !outline || !outline->compute;
  return table;
}

}  // namespace stepwatch

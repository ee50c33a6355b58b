#include "import/host_activity.h"

#include <algorithm>
#include <set>

#include "base/interval_set.h"
#include "base/text.h"
#include "model/collective_names.h"

namespace stepwatch {
namespace {

/// A shorter pause between two operators is the interpreter's.
constexpr Nanos kLeastPause = 20'000;

}  // namespace

bool HostActivity::matters(std::string_view name) {
  return name.starts_with("aten::") || (contains(name, "::") && !name.starts_with("autograd::"));
}

void HostActivity::add(std::string_view name, ThreadIndex thread, Interval host) {
  if (thread >= threads_.size()) threads_.resize(thread + 1);
  auto& [working, waiting, calls] = threads_[thread];
  if (starts_with_any(name, {"c10d::", "_c10d_functional"})) {
    waiting.push_back(host);
    if (name.starts_with("c10d::")) calls.push_back(host);
  } else if (!working.empty() && working.back().start <= host.start &&
             host.start < working.back().end + kLeastPause) {
    working.back().end = std::max(working.back().end, host.end);
  } else {
    working.push_back(host);
  }
}

/// Other threads, such as gloo's own and the data loader's, go on while the step waits.
std::vector<Interval> HostActivity::find_work(const Profile& profile) const {
  std::set<std::optional<ThreadIndex>> step_threads;
  for (const Step& step : profile.steps) step_threads.insert(step.thread);
  std::vector<Interval> work;
  for (ThreadIndex thread = 0; thread < threads_.size(); ++thread) {
    const auto& [working, waiting, calls] = threads_[thread];
    if (calls.empty() && !step_threads.contains(thread) && !profile.threads[thread].is_autograd)
      continue;
    // An operator on a sharded tensor waits for it inside itself.
    const IntervalSet waits(waiting);
    for (const Interval time : working)
      std::ranges::copy(waits.gaps_in(time), std::back_inserter(work));
  }
  return work;
}

/// gloo opens the range only once it has begun to send, so a receive can end before that.
void HostActivity::move_starts(Profile& profile) const {
  std::vector<IntervalSet> calls;
  for (const OfThread& thread : threads_) calls.emplace_back(thread.calls);
  for (HostCollective& one : profile.host_collectives) {
    if (one.thread >= calls.size() || !is_point_to_point(profile.names[one.name])) continue;
    if (const auto call = calls[one.thread].piece_at(one.host.start)) one.host.start = call->start;
  }
}

void HostActivity::apply(Profile& profile) const {
  std::vector<Interval> running;
  for (const HostCollective& one : profile.host_collectives) {
    if (is_blocking_range(profile.names[one.name])) running.push_back(one.host);
  }
  if (running.empty()) return;
  move_starts(profile);
  const IntervalSet work(find_work(profile));
  if (work.length() == 0) return;
  const IntervalSet collectives(std::move(running));
  for (const Interval pause : work.gaps_in({-kMaxTime, kMaxTime})) {
    if (pause.length() < kLeastPause || collectives.overlap(pause) == 0) continue;
    profile.host_waits.push_back({std::max(pause.start, collectives.pieces().front().start),
                                  std::min(pause.end, collectives.pieces().back().end)});
  }
}

}  // namespace stepwatch

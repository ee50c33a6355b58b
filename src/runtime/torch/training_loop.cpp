#include "runtime/torch/training_loop.h"

#include <fcntl.h>
#include <unistd.h>

#include <cassert>
#include <cstdlib>
#include <string_view>
#include <utility>

namespace stepwatch::torch {
namespace {

constexpr std::array<std::string_view, 6> kPhases = {"data",      "forward",    "backward",
                                                     "optimizer", "evaluation", "replay"};

std::size_t phase_of(LoopEvent event) {
  assert(event < LoopEvent::kClearing);
  return static_cast<std::size_t>(event);
}

/// PyTorch's allocator for the CPU keeps no figures, so the resident size stands in for them.
void note_resident_size() {
  static const stepwatch_domain domain = stepwatch_domain_create("resident");
  static const auto page_bytes = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  static std::pair<pid_t, int> file;
  if (file.first != ::getpid())
    file = {::getpid(), ::open("/proc/self/statm", O_RDONLY | O_CLOEXEC)};
  std::array<char, 64> text{};
  if (::pread(file.second, text.data(), text.size() - 1, 0) <= 0) return;
  const std::string_view sizes = text.data();
  const std::uint64_t pages = std::strtoull(&text[sizes.find(' ') + 1], nullptr, 10);
  stepwatch_memory_usage(domain, STEPWATCH_HOST, pages * page_bytes, 0, 0);
}

}  // namespace

TrainingLoop::TrainingLoop(Job& job)
    : job_(&job),
      steps_({[this] { return job_->live_optimizers(); },
              [this](std::uint64_t ticks, int boundary) { pass_boundary(ticks, boundary); },
              [this] { note_memory(); }}) {}

bool TrainingLoop::begin(LoopEvent event, Owner owner) {
  switch (event) {
    case LoopEvent::kData:
      if (std::exchange(is_fetching_, true)) return false;
      steps_.before_data();
      break;
    case LoopEvent::kForward:
    case LoopEvent::kBackward:
    case LoopEvent::kReplay:
      if (std::exchange(is_in_pass_, true)) return false;
      steps_.before_pass(owner);
      has_seen_forward_ |= event != LoopEvent::kBackward;
      break;
    case LoopEvent::kEvaluation:
      if (is_fetching_ || std::exchange(is_in_pass_, true)) return false;
      break;
    case LoopEvent::kReceiving:
      if (updater_ == 0 && !is_in_pass_) steps_.before_receiving();
      return false;
    case LoopEvent::kFailure: steps_.after_failure(); return false;
    case LoopEvent::kUpdate:
      if (is_in_pass_ || updater_ != 0) return false;
      updater_ = owner;
      steps_.before_update(owner);
      break;
    case LoopEvent::kClearing:
      // An optimizer's closure clears gradients for each of its trials.
      if (updater_ == 0 && !is_in_pass_) steps_.before_clearing(owner);
      return false;
  }
  start_range(event);
  if (job_->surface_error()) end(event, 0);
  return true;
}

void TrainingLoop::end(LoopEvent event, Owner owner) {
  using enum LoopEvent;
  if (event == kUpdate && owner != 0 && updater_ != owner) return steps_.after_update(owner);
  end_range(event);
  job_->surface_error();
  if (event == kData) is_fetching_ = false;
  if (event != kData && event != kUpdate) is_in_pass_ = false;
  if (event == kForward || event == kReplay) steps_.after_forward();
  if (event == kUpdate) updater_ = 0;
  if (event == kBackward && owner != 0) steps_.after_backward();
  if (event == kUpdate && owner != 0) steps_.after_update(owner);
}

bool TrainingLoop::is_sampled() const {
  // A short job needs a few samples too. The later period is prime, so that no chore keeps pace.
  constexpr std::int64_t kFirstSteps = 32;
  return stepwatch_is_active() != 0 &&
         (step_ % (step_ < kFirstSteps ? 4 : 13) == 3 || stepwatch_is_detailed_step() != 0);
}

void TrainingLoop::forget() {
  steps_.forget();
  is_fetching_ = is_in_pass_ = false;
  updater_ = 0;
  steps_until_rescan_ = 0;
}

void TrainingLoop::start_range(LoopEvent event) {
  const bool is_of_pass = event != LoopEvent::kData && event != LoopEvent::kEvaluation;
  const stepwatch_stream stream =
      stepwatch_is_active() != 0 ? job_->current_stream(is_of_pass) : stepwatch_stream{};
  const std::string_view name = kPhases[phase_of(event)];
  ranges_[phase_of(event)] = stepwatch_range_start_in(
      STEPWATCH_DEFAULT_DOMAIN, name.data(), name.size(), stream.driver != 0 ? &stream : nullptr);
}

void TrainingLoop::end_range(LoopEvent event) {
  stepwatch_range_end(std::exchange(ranges_[phase_of(event)], 0));
}

void TrainingLoop::pass_boundary(std::uint64_t ticks, int boundary) {
  constexpr int kStepsBetweenRescans = 64;
  const bool had_forward = std::exchange(has_seen_forward_, false);
  if (boundary == STEPWATCH_FIRST_STEP) step_ = steps_until_rescan_ = 0;
  if (boundary == STEPWATCH_NEXT_STEP) ++step_;
  if ((boundary == STEPWATCH_NEXT_STEP || boundary == STEPWATCH_FIRST_STEP) &&
      (--steps_until_rescan_ <= 0 || !had_forward)) {
    steps_until_rescan_ = job_->rescan(had_forward) ? 0 : kStepsBetweenRescans;
  }
  if (!job_->marks_own_steps()) stepwatch_step_at(ticks, boundary);
}

void TrainingLoop::note_memory() {
  if (stepwatch_is_active() != 0 && !job_->note_device_memory()) note_resident_size();
}

}  // namespace stepwatch::torch

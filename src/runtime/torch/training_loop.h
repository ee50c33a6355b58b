// The PyTorch integration finds the steps and phases of a training loop that has no annotations,
// and records PyTorch's own ranges and operators. It uses only the recorder's public interface,
// links nothing of PyTorch, and knows nothing of Python.
//
// It assumes that one loop trains at a time in a process, whichever threads it uses, and that the
// caller serialises the calls of a `TrainingLoop`, as Python's lock does. The observers may run on
// any thread. They rely on a private interface of PyTorch, so they are used only if its installed
// headers declare that as expected and a trial on one operator works.
//
// Hooks in stepwatch/torch/_phases.py tell a `TrainingLoop` when the job fetches a batch, runs a
// pass, updates its weights or clears its gradients. The loop records a range for each outermost
// phase, and its `StepDetector` decides from their order where a step ends. That state is kept here
// because Python is slow between two steps, when the caches are cold. `observers` registers
// callbacks with PyTorch's RecordFunction, which record_function.h reaches through the loader.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "runtime/torch/step_detector.h"
#include "stepwatch/stepwatch.h"

namespace stepwatch::torch {

/// As in stepwatch/torch/_phases.py. All but the last are phases, which have an end.
enum class LoopEvent : std::uint8_t { kData, kForward, kBackward, kUpdate, kClearing };

/// Turns the events of a training loop into ranges and steps.
class TrainingLoop {
 public:
  /// What only the job's interpreter can tell or do.
  class Job {
   public:
    Job() = default;
    Job(const Job&) = delete;
    Job& operator=(const Job&) = delete;
    virtual ~Job() = default;

    virtual std::vector<Owner> live_optimizers() = 0;
    /// Looks for a new model, device or rank. Returns whether to look at the next step too.
    virtual bool rescan(bool had_forward) = 0;
    /// Its driver is 0 without an accelerator.
    virtual stepwatch_stream current_stream() = 0;
    /// Records the allocator's figures. False without an accelerator.
    virtual bool note_device_memory() = 0;
    /// Whether the program marks its steps itself, so that ours would count them twice.
    virtual bool marks_own_steps() = 0;
    /// Raises in the job an error that a marker has met on its stream. Returns whether the job
    /// has any error raised.
    virtual bool surface_error() = 0;
  };

  explicit TrainingLoop(Job& job);

  /// Returns whether `end` has to follow. It does not for what is part of another phase, such as
  /// modules that a backward pass runs again, or an optimizer that another wraps.
  bool begin(LoopEvent event, Owner owner);
  /// `owner` is 0 for an update that failed, and a backward pass that left no gradients.
  void end(LoopEvent event, Owner owner);
  /// The backward pass has run its last operator. stepwatch/torch/_reduction.py says more.
  void begin_wait(bool is_on_device);

  bool is_in_pass() const { return is_in_pass_; }
  // As in StepDetector.
  void finish() { steps_.finish(); }
  void forget();

 private:
  void start_range(LoopEvent event);
  void end_range(LoopEvent event);
  void pass_boundary(std::uint64_t ticks, int boundary);
  void note_memory();

  Job* job_;
  StepDetector steps_;
  bool is_fetching_ = false;
  bool is_in_pass_ = false;
  bool has_seen_forward_ = false;
  Owner updater_ = 0;
  int steps_until_rescan_ = 0;
  /// By phase.
  std::array<std::uint64_t, 4> ranges_ = {};
  std::uint64_t wait_ = 0;
  stepwatch_stream backward_stream_ = {0, nullptr};
};

}  // namespace stepwatch::torch

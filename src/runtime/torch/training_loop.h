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

/// As in stepwatch/torch/_phases.py. Those before kClearing are phases, which have an end.
enum class LoopEvent : std::uint8_t {
  kData,
  kForward,
  kBackward,
  kUpdate,
  /// A fetch or a forward pass that is no part of training, and so begins no step.
  kEvaluation,
  /// The replay of a graph that holds a pass.
  kReplay,
  kClearing,
  kReceiving,
  /// A pass has raised an exception.
  kFailure,
};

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
    /// Its driver is 0 without an accelerator. That of a pass is the one that the job computes on.
    virtual stepwatch_stream current_stream(bool is_of_pass) = 0;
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
  /// modules that a backward pass runs again, or an optimizer that another wraps. `owner` is the
  /// optimizer, the model or the graph.
  bool begin(LoopEvent event, Owner owner);
  /// `owner` is 0 for an update that failed, and a backward pass that left no gradients.
  void end(LoopEvent event, Owner owner);

  bool is_in_pass() const { return is_in_pass_; }
  /// Whether modules are timed in this step. All ranks choose the same ones.
  bool is_sampled() const;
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
  std::int64_t step_ = -1;
  /// By phase.
  std::array<std::uint64_t, 6> ranges_ = {};
};

}  // namespace stepwatch::torch

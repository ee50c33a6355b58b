#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "stepwatch/stepwatch.h"

namespace stepwatch::torch {

/// An optimizer, or whatever clears gradients, known by its address.
using Owner = std::uintptr_t;

/// Tells where one step ends and the next begins, from what a training loop does.
///
/// A step is all up to an update of the weights, and on until the loop comes round again. So
/// accumulated batches are one step, and logging and checkpoints belong to the step before them. A
/// loop without an optimizer, such as a server's, has a step for each batch. If an optimizer does
/// come later, those were only its preparation.
class StepDetector {
 public:
  struct Hooks {
    std::function<std::vector<Owner>()> live_optimizers;
    /// Takes what stepwatch_step_at does.
    std::function<void(std::uint64_t ticks, int boundary)> on_boundary;
    /// Once in each step, when its work is done.
    std::function<void()> on_complete;
  };

  explicit StepDetector(Hooks hooks) : hooks_(std::move(hooks)) {}

  /// Fetching a batch after any update begins a step.
  void before_data();
  /// A pass begins one only when every optimizer has had its turn, as in a GAN. Without an
  /// optimizer, a model begins one when its turn comes again. `model` is 0 for any other pass.
  void before_pass(Owner model = 0);
  /// A later stage of a pipeline waits for its input before it does anything else.
  void before_receiving();
  void after_backward();
  /// A step whose pass has raised an exception is tried again, unless it has gradients to keep.
  void after_failure() { has_failed_ = true; }
  void after_forward();
  /// An optimizer whose turn comes again shows that the loop has come round.
  void before_update(Owner optimizer);
  /// Also for an update that a gradient scaler has skipped.
  void after_update(Owner optimizer);
  /// Gradients that are cleared unused were a step too, whose update the loop has skipped.
  void before_clearing(Owner owner);

  /// Ends the last step at its update. What has no update, such as an evaluation, is no step.
  void finish();
  /// Leaves the step to whoever began it, as a forked child has to.
  void forget();

 private:
  void begin(std::uint64_t ticks, int boundary = STEPWATCH_NEXT_STEP);
  /// The job has an optimizer, or clears gradients.
  void note_training();
  /// Returns whether it does, or has done.
  bool look_for_training();
  bool has_updated(Owner optimizer) const;

  Hooks hooks_;
  bool is_open_ = false;
  bool is_complete_ = false;
  /// Whether the loop has a data loader, and since the latest backward pass has fetched from it,
  /// and has cleared gradients unused.
  bool fetches_batches_ = false;
  bool has_new_batch_ = false;
  bool was_cleared_ = false;
  bool has_failed_ = false;
  bool is_training_ = false;
  /// Until then: the steps that have ended, and the models that this one has run.
  std::uint64_t steps_served_ = 0;
  std::vector<Owner> models_;
  /// The optimizers that updated in the previous step, and those that have in this one.
  std::vector<Owner> expected_;
  std::vector<Owner> updated_;
  /// The ticks of the latest update, and of the first activity since the latest backward pass.
  std::uint64_t updated_at_ = 0;
  std::uint64_t resumed_at_ = 0;
  /// Backward passes so far, and how many there were at the latest update and at each clearing.
  std::uint64_t passes_ = 0;
  std::uint64_t passes_applied_ = 0;
  std::map<Owner, std::uint64_t> passes_cleared_;
};

}  // namespace stepwatch::torch

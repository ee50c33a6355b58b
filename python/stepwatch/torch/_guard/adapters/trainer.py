"""A guard for Hugging Face's Trainer.

The Trainer's loop over an epoch steps the optimizer, and cannot go back. So this takes its place,
and calls the Trainer's own methods and callbacks around each step of a guard.
"""

from __future__ import annotations

import functools
import sys
from pathlib import Path
from typing import Any

import torch

from stepwatch.repair import Recovery
from stepwatch.torch._guard.adapters.accelerate import Microbatches, accumulate
from stepwatch.torch._guard.guard import Guard

_NEEDED = "_run_epoch _clip_grad_norm _get_grad_norm _track_num_input_tokens"
_OF_TRAINER = "_total_loss_scalar _globalstep_last_logged current_flos"
_OF_STATE = "best_metric best_global_step best_model_checkpoint total_flos num_input_tokens_seen"
# The Trainer steps these after an evaluation.
_BY_METRIC = "ReduceLROnPlateau", "GreedyLR"


class _Totals:
    """What the Trainer adds up over the steps."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer

    def _places(self) -> list[tuple[Any, str]]:
        owners = (self._trainer, _OF_TRAINER), (self._trainer.state, _OF_STATE)
        return [(owner, name) for owner, names in owners for name in names.split()]

    def state_dict(self) -> dict[str, Any]:
        totals = {name: getattr(owner, name) for owner, name in self._places()}
        return totals | {"loss": self._trainer._tr_loss.item()}

    def load_state_dict(self, totals: dict[str, Any]) -> None:
        for owner, name in self._places():
            setattr(owner, name, totals[name])
        self._trainer._tr_loss.fill_(totals["loss"])


class TrainerGuard:
    """Guards each later `trainer.train()`. The options are those of `Guard`."""

    def __init__(self, trainer: Any, **options: Any) -> None:
        for name in _NEEDED.split():
            if not hasattr(trainer, name):
                raise TypeError(
                    f"the guard needs a Trainer with `{name}`; it is tested with transformers 5.27"
                )
        if taken := options.keys() & {"loader", "scaler", "scheduler", "max_grad_norm"}:
            raise TypeError(f"the guard takes `{min(taken)}` from the Trainer")
        self._trainer, self._options = trainer, options
        self._guard: Guard | None = None
        # Of the latest step, for the log.
        self._norm: Any = None
        self._rate: float | None = None
        trainer._run_epoch = self._run_all_epochs

    @property
    def recoveries(self) -> list[Recovery]:
        """Every recovery of the latest `train()`, with those from before a restart."""
        return self._guard.recoveries if self._guard else []

    def report_fault(self, time: int | None = None, address: int | None = None) -> None:
        """Do as `Guard.report_fault` does, once training has begun."""
        if self._guard is None:
            raise RuntimeError("the Trainer has not begun to train")
        self._guard.report_fault(time, address)

    def _tell(self, event: str) -> None:
        trainer = self._trainer
        tell = getattr(trainer.callback_handler, event)
        trainer.control = tell(trainer.args, trainer.state, trainer.control)

    def _make_guard(self, model: torch.nn.Module, loader: Any, resumed: str | None) -> Guard:
        trainer, options = self._trainer, dict(self._options)
        options["state"] = {"(trainer)": _Totals(trainer), **(options.get("state") or {})}
        scheduler = trainer.lr_scheduler
        if type(scheduler).__name__ in _BY_METRIC:
            options["replicated"] = {"(scheduler)": scheduler, **(options.get("replicated") or {})}
        else:
            # So it steps once, and not after an update that a scaler has skipped.
            wrapper = sys.modules["accelerate.scheduler"].AcceleratedScheduler
            options["scheduler"] = wrapper(scheduler, trainer.optimizer, split_batches=True)
        first_step = trainer.state.global_step
        if resumed is not None:
            trainer._load_rng_state(resumed)
            # What the guard has saved of a run from elsewhere must not replace the user's choice.
            if options.get("checkpoint_dir") is not None:
                options["checkpoint_dir"] = Path(options["checkpoint_dir"], f"from-{first_step}")
        groups = Microbatches(loader, trainer.args.gradient_accumulation_steps)
        guard = Guard(model, trainer.optimizer, loader=groups, **options)
        guard._progress.next_step = max(guard.next_step, first_step)
        return guard

    def _passes(self, model: torch.nn.Module, step: int, group: list[Any]) -> Any:
        """Return the loss."""
        trainer, state = self._trainer, self._trainer.state
        if step < state.global_step:
            state.log_history[:] = [one for one in state.log_history if one.get("step", 0) <= step]
            state.global_step = step
        batches, items = trainer.get_batch_samples(iter(group), len(group), trainer.args.device)
        trainer.current_gradient_accumulation_steps = len(batches)

        def of_batch(inputs: Any) -> Any:
            loss = trainer.training_step(model, inputs, items)
            if trainer.args.logging_nan_inf_filter and not loss.isfinite():
                steps = 1 + trainer.state.global_step - trainer._globalstep_last_logged
                trainer._tr_loss += trainer._tr_loss / max(steps, 1)
            else:
                trainer._tr_loss += loss
            trainer.current_flos += float(trainer.floating_point_ops(inputs))
            trainer._track_num_input_tokens(inputs)
            if not trainer.accelerator.sync_gradients:
                self._tell("on_substep_end")
            return loss

        loss = sum(accumulate(trainer.accelerator, model, of_batch, batches))
        norm = trainer._clip_grad_norm(model) if trainer.args.max_grad_norm > 0 else None
        self._norm = trainer._get_grad_norm(model, grad_norm=norm)
        self._tell("on_pre_optimizer_step")
        self._rate = trainer._get_learning_rate()
        return loss

    def _run_all_epochs(
        self,
        *,
        model: torch.nn.Module,
        train_dataloader: Any,
        resume_from_checkpoint: Any,
        **loop: Any,
    ) -> None:
        trainer, self._norm, self._rate = self._trainer, None, None
        self._guard = guard = self._make_guard(model, train_dataloader, resume_from_checkpoint)
        with guard:
            if guard.next_step > trainer.state.global_step:
                # The guard saves before the step's evaluation, which may never have ended.
                self._after_step(model, guard.next_step, **loop)
            while (
                not trainer.control.should_training_stop
                and guard.next_step < trainer.state.max_steps
            ):
                self._tell("on_step_begin")
                guard.step(functools.partial(self._passes, model))
                self._tell("on_optimizer_step")
                model.zero_grad()
                self._after_step(model, guard.next_step, **loop)
        trainer.control.should_training_stop = True

    def _after_step(self, model: torch.nn.Module, done: int, **loop: Any) -> None:
        trainer, state = self._trainer, self._trainer.state
        epoch, in_epoch = divmod(done, loop["num_update_steps_per_epoch"])
        state.global_step = done
        state.epoch = (
            epoch + in_epoch * trainer.args.gradient_accumulation_steps / loop["steps_in_epoch"]
        )
        log_save_evaluate = functools.partial(
            trainer._maybe_log_save_evaluate,
            trainer._tr_loss,
            self._norm,
            model,
            loop["trial"],
            epoch - (in_epoch == 0),
            loop["ignore_keys_for_eval"],
            loop["start_time"],
            learning_rate=self._rate,
        )
        self._tell("on_step_end")
        log_save_evaluate()
        if (
            trainer.control.should_epoch_stop
            and in_epoch
            and not trainer.control.should_training_stop
        ):
            raise RuntimeError("under the guard, a callback cannot end an epoch early")
        if in_epoch == 0 or trainer.control.should_training_stop:
            self._tell("on_epoch_end")
            log_save_evaluate()
            if not trainer.control.should_training_stop:
                self._tell("on_epoch_begin")

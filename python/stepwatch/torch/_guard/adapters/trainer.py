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
from stepwatch.torch._guard.adapters.accelerate import Group, Microbatches, accumulate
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
        # Where in its epoch the latest step has ended.
        self._place: dict[str, Any] = {}
        # Up to which step all has been logged, evaluated and saved. It is kept with the weights,
        # since an evaluation can change the learning rate.
        self._reported = {"steps": 0}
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
        options["state"] = {
            "(trainer)": _Totals(trainer),
            "(epoch)": self._place,
            **(options.get("state") or {}),
        }
        options["replicated"] = {"(reported)": self._reported, **(options.get("replicated") or {})}
        scheduler = trainer.lr_scheduler
        if type(scheduler).__name__ in _BY_METRIC:
            options["replicated"]["(scheduler)"] = scheduler
        else:
            # So it steps once, and not after an update that a scaler has skipped.
            wrapper = sys.modules["accelerate.scheduler"].AcceleratedScheduler
            options["scheduler"] = wrapper(scheduler, trainer.optimizer, split_batches=True)
        self._reported["steps"] = first_step = trainer.state.global_step
        self._place.update(epoch=0, batches_done=0, ends_epoch=False)
        if resumed is not None:
            trainer._load_rng_state(resumed)
            # What the guard has saved of a run from elsewhere must not replace the user's choice.
            if options.get("checkpoint_dir") is not None:
                options["checkpoint_dir"] = Path(options["checkpoint_dir"], f"from-{first_step}")
        groups = Microbatches(loader, trainer.args.gradient_accumulation_steps)
        guard = Guard(model, trainer.optimizer, loader=groups, **options)
        guard._progress.next_step = max(guard.next_step, first_step)
        return guard

    def _passes(self, model: torch.nn.Module, _step: int, fetched: Any) -> Any:
        """Return the loss."""
        trainer, group = self._trainer, Group(*fetched)
        self._place.update(
            epoch=group.epoch, batches_done=group.batches_done, ends_epoch=group.ends_epoch
        )
        device = trainer.args.device
        batches, items = trainer.get_batch_samples(iter(group.batches), len(group.batches), device)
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
        guard._stepper.before_passes = catch_up = functools.partial(self._catch_up, model, loop)
        with guard:
            catch_up(guard.next_step)
            while (
                not trainer.control.should_training_stop
                and guard.next_step < trainer.state.max_steps
            ):
                self._tell("on_step_begin")
                guard.step(functools.partial(self._passes, model))
                self._tell("on_optimizer_step")
                model.zero_grad()
                catch_up(guard.next_step)
        trainer.control.should_training_stop = True

    def _catch_up(self, model: torch.nn.Module, loop: dict[str, Any], done: int) -> None:
        """Bring the Trainer to where the guard is, after a step, a restart or a way back."""
        state, is_reported = self._trainer.state, self._reported["steps"] == done
        if done < state.global_step:
            kept = done + is_reported
            state.log_history[:] = [one for one in state.log_history if one.get("step", 0) < kept]
        if done != state.global_step:
            state.global_step = done
            state.epoch = (
                self._place["epoch"] + self._place["batches_done"] / loop["steps_in_epoch"]
            )
        if not is_reported:
            self._report(model, loop)
            self._reported["steps"] = done
            assert self._guard is not None
            self._guard._stepper.note_own_state()

    def _report(self, model: torch.nn.Module, loop: dict[str, Any]) -> None:
        trainer, place = self._trainer, self._place
        log_save_evaluate = functools.partial(
            trainer._maybe_log_save_evaluate,
            trainer._tr_loss,
            self._norm,
            model,
            loop["trial"],
            place["epoch"],
            loop["ignore_keys_for_eval"],
            loop["start_time"],
            learning_rate=self._rate,
        )
        self._tell("on_step_end")
        log_save_evaluate()
        ends_epoch = place["ends_epoch"] or place["batches_done"] == loop["steps_in_epoch"]
        if ends_epoch or trainer.control.should_training_stop:
            self._tell("on_epoch_end")
            log_save_evaluate()
            if not trainer.control.should_training_stop:
                self._tell("on_epoch_begin")
        elif trainer.control.should_epoch_stop:
            raise RuntimeError("under the guard, a callback cannot end an epoch early")

"""Accelerate's wrappers work under the guard, and the adapters train as the plain loops do."""

import contextlib
import functools
import os
import shutil
import signal

import pytest
import torch
import torch.distributed as dist

from ranks import on_ranks
from stepwatch import repair
from stepwatch.torch import AccelerateGuard, Guard, NeedsCheckpoint, TrainerGuard

pytestmark = pytest.mark.release_only

DATA = torch.rand(24, 4, generator=torch.Generator().manual_seed(0))


def as_under_a_launcher():
    rank, size = str(dist.get_rank()), str(dist.get_world_size())
    os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE=size, LOCAL_WORLD_SIZE=size)
    os.environ.update(MASTER_ADDR="127.0.0.1", OMP_NUM_THREADS="1", HF_HUB_OFFLINE="1")


def accelerated(how, microbatches=3):
    from accelerate import Accelerator

    as_under_a_launcher()
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=3)
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
    optimizer = torch.optim.Adam(net.parameters(), 0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 3, 0.5)
    model, optimizer, scheduler = accelerator.prepare(net, optimizer, scheduler)

    def train_step(step):
        for micro_step in range(microbatches):
            with accelerator.accumulate(model):
                accelerator.backward(model(DATA[step * 3 + micro_step] + dist.get_rank()).sum())

    if how == "guarded":
        guard = Guard(model, optimizer, scheduler)
        guard.run(train_step, 5)
        assert len(guard.recoveries) == 2
    for step in range(5 if how == "plain" else 0):
        train_step(step)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    return [one.tolist() for one in net.parameters()]


def test_accumulation_with_a_prepared_optimizer_and_scheduler_is_repaired():
    drills = {"STEPWATCH_DRILL": "rank=1,step=1,phase=forward; rank=0,step=3,phase=update"}
    repaired = on_ranks(accelerated, "guarded", size=2, env=drills, limit=180)
    assert repaired == on_ranks(accelerated, "plain", size=2, limit=180)


def test_a_step_that_ends_in_the_middle_of_an_accumulation_is_refused():
    with pytest.raises(AssertionError, match="run all microbatches of an update within one"):
        on_ranks(accelerated, "guarded", microbatches=1, size=2, limit=180)


def with_a_prepared_loader(folder, steps, is_stateful):
    from accelerate import Accelerator, DataLoaderConfiguration

    as_under_a_launcher()
    configuration = DataLoaderConfiguration(use_stateful_dataloader=is_stateful)
    accelerator = Accelerator(cpu=True, dataloader_config=configuration)
    torch.manual_seed(0)
    net, seen = torch.nn.Linear(4, 1), []
    loader = torch.utils.data.DataLoader(DATA, 4, shuffle=True)
    model, optimizer, loader = accelerator.prepare(net, torch.optim.SGD(net.parameters()), loader)

    def train_step(step, batch):
        model(batch).sum().backward()
        seen.append((step, batch.tolist()))

    Guard(model, optimizer, loader=loader, checkpoint_dir=folder, checkpoint_every=4).run(
        train_step, steps
    )
    return seen[-4:]


@pytest.mark.parametrize(("is_stateful", "lost"), [(False, "rank-1*"), (True, "nothing")])
@pytest.mark.slow
def test_a_prepared_loader_resumes_even_without_one_ranks_position(is_stateful, lost, tmp_path):
    run = functools.partial(on_ranks, with_a_prepared_loader, size=2, is_stateful=is_stateful)
    run(tmp_path / "resumed", 4)
    for path in list(tmp_path.rglob(lost)):
        path.unlink()
    assert run(tmp_path / "resumed", 8) == run(tmp_path / "straight", 8)


def with_the_adapter(is_guarded, folder=None, killed_in=None):
    """Each rank has five batches in an epoch, so every third update has only one."""
    from accelerate import Accelerator

    as_under_a_launcher()
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout(0.2), torch.nn.Linear(4, 1))
    optimizer = torch.optim.Adam(net.parameters(), 0.1)
    model, optimizer, scheduler, loader = accelerator.prepare(
        net,
        optimizer,
        torch.optim.lr_scheduler.StepLR(optimizer, 3, 0.5),
        torch.utils.data.DataLoader(DATA[:20], 2, shuffle=True),
    )

    def train_step(step, batch):
        if (dist.get_rank(), step) == (1, killed_in):
            signal.raise_signal(signal.SIGKILL)
        accelerator.backward(model(batch).square().mean())

    if is_guarded:
        guard = AccelerateGuard(
            accelerator, model, optimizer, scheduler, loader=loader, checkpoint_dir=folder
        )
        with contextlib.suppress(*[NeedsCheckpoint] * bool(killed_in)):
            guard.run(train_step, 9)
    for batch in () if is_guarded else (one for _ in range(3) for one in loader):
        with accelerator.accumulate(model):
            train_step(0, batch)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
    return [one.tolist() for one in net.parameters()], is_guarded and len(guard.recoveries)


@pytest.mark.slow
def test_accelerates_adapter_accumulates_repairs_and_resumes(tmp_path):
    run = functools.partial(on_ranks, with_the_adapter, size=2, limit=180)
    drills = {"STEPWATCH_DRILL": "rank=1,step=1,phase=forward; rank=0,step=2,phase=update"}
    run(True, tmp_path, killed_in=4, env=drills)
    assert run(True, tmp_path) == [(weights, 3) for weights, _ in run(False)]


def under_the_adapter(
    folder, options=None, killed_in=None, resumes=None, stale_in=None, streams=False, **settings
):
    """Returns the weights, the log, the events and the number of recoveries."""
    import transformers

    class Listener(transformers.TrainerCallback):
        def on_step_begin(self, _arguments, state, _control, **_):
            if (dist.get_rank(), state.global_step) == (1, killed_in):
                signal.raise_signal(signal.SIGKILL)

        def on_step_end(self, _arguments, state, _control, **_):
            if (dist.get_rank(), state.global_step) == (1, stale_in) and not guard.recoveries:
                guard.report_fault(repair.get_update_start_end_time()[0])

        def on_epoch_end(self, _arguments, state, _control, **_):
            epochs.append(state.epoch)

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(rows)

    as_under_a_launcher()
    torch.manual_seed(0)
    epochs, rows = [], [{"input_ids": one, "labels": one} for one in torch.randint(30, (20, 6))]
    shape = {"n_embd": 8, "n_layer": 1, "n_head": 1, "n_positions": 6, "vocab_size": 30}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**shape))
    arguments = transformers.TrainingArguments(
        folder / "output",
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        learning_rate=0.01,
        logging_steps=2,
        eval_strategy="epoch",
        save_steps=4,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
        **settings,
    )
    trainer = transformers.Trainer(
        model,
        arguments,
        train_dataset=Stream() if streams else rows,
        eval_dataset=rows[:4],
        callbacks=[Listener],
    )
    guard = options is not None and TrainerGuard(trainer, **options)
    with contextlib.suppress(*[NeedsCheckpoint] * bool(killed_in)):
        trainer.train(resumes and str(folder / "output" / resumes))
    figures = "step", "epoch", "loss", "eval_loss", "grad_norm", "learning_rate", "train_loss"
    log = [[one.get(name) for name in figures] for one in trainer.state.log_history]
    return (
        [one.tolist() for one in model.parameters()],
        log,
        epochs,
        guard and len(guard.recoveries),
    )


train_with_adapter = functools.partial(on_ranks, under_the_adapter, size=2, limit=180)


@pytest.fixture(scope="module")
def plain_trainer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    return folder, train_with_adapter(folder)[0]


@pytest.mark.slow
def test_the_trainers_adapter_gives_the_weights_log_and_events_of_a_plain_trainer(
    plain_trainer, tmp_path
):
    drills = {"STEPWATCH_DRILL": "rank=1,step=1,phase=forward; rank=0,step=5,phase=update"}
    assert train_with_adapter(tmp_path, {}, env=drills)[0] == (*plain_trainer[1][:3], 2)


@pytest.mark.parametrize("step", [3, 5])
@pytest.mark.slow
def test_the_trainers_adapter_resumes_after_a_kill(step, plain_trainer, tmp_path):
    options = {"checkpoint_dir": tmp_path / "guard"}
    train_with_adapter(tmp_path, options, killed_in=step)
    weights, _, _, recoveries = train_with_adapter(tmp_path, options)[0]
    assert (weights, recoveries) == (plain_trainer[1][0], 1)


@pytest.mark.slow
def test_the_trainers_adapter_goes_on_from_a_checkpoint_of_the_trainers(plain_trainer, tmp_path):
    shutil.copytree(plain_trainer[0] / "output", tmp_path / "output")
    weights, log, _, _ = train_with_adapter(tmp_path, {}, resumes="checkpoint-4")[0]
    assert [one[:2] for one in log] == [one[:2] for one in plain_trainer[1][1]]
    assert torch.allclose(torch.tensor(weights[0]), torch.tensor(plain_trainer[1][0][0]), atol=1e-5)


@pytest.mark.slow
def test_the_trainers_adapter_evaluates_again_after_going_back(plain_trainer, tmp_path):
    options = {"checkpoint_dir": tmp_path / "guard", "checkpoint_every": 3}
    weights, log, _, recoveries = train_with_adapter(tmp_path, options, stale_in=5)[0]
    assert (weights, recoveries) == (plain_trainer[1][0], 1)
    assert [one[:4] for one in log] == [one[:4] for one in plain_trainer[1][1]]


@pytest.mark.slow
def test_the_trainers_adapter_sees_the_epochs_of_a_stream(tmp_path):
    run = functools.partial(train_with_adapter, tmp_path, streams=True, max_steps=8)
    assert run({})[0][:3] == run()[0][:3]


@pytest.mark.slow
def test_a_scheduler_that_follows_the_evaluation_steps_once_for_each(tmp_path):
    run = functools.partial(
        train_with_adapter,
        tmp_path,
        lr_scheduler_type="reduce_lr_on_plateau",
        lr_scheduler_kwargs={"patience": 0, "factor": 0.5, "threshold": 0.9},
    )
    options = {"checkpoint_dir": tmp_path / "guard"}
    run(options, killed_in=6)
    assert run(options)[0][0] == run()[0][0]


class Regression(torch.nn.Linear):
    def forward(self, x):
        return {"loss": super().forward(x).sum()}


def under_trainer(folder):
    from transformers import Trainer, TrainingArguments

    class GuardedTrainer(Trainer):
        guard = None

        def training_step(self, model, *arguments):
            self.guard = self.guard or Guard(model, self.optimizer, replicas=[0])
            return self.guard.step(lambda _: Trainer.training_step(self, model, *arguments))

    as_under_a_launcher()
    arguments = TrainingArguments(folder, max_steps=2, use_cpu=True, report_to=[])
    trainer = GuardedTrainer(Regression(4, 1), arguments, train_dataset=[{"x": x} for x in DATA])
    with pytest.raises(RuntimeError, match="would update the weights twice"):
        trainer.train()
    return [int(state["step"]) for state in trainer.optimizer.state.values()]


@pytest.mark.slow
def test_a_trainer_without_its_adapter_is_refused_before_it_updates_a_second_time(tmp_path):
    assert on_ranks(under_trainer, tmp_path, size=1, limit=180) == [[1, 1]]


def with_another_optimizer():
    net, other = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)
    same_weights = torch.optim.SGD(net.parameters())
    with Guard(net, torch.optim.SGD(net.parameters()), replicas=[0]) as guard:
        guard.step(lambda _: None)
        torch.optim.SGD(other.parameters()).step()
        with pytest.raises(RuntimeError, match="would update the weights twice"):
            same_weights.step()
    return same_weights.step()


def test_only_the_guarded_weights_are_claimed_and_only_until_the_guard_closes():
    assert on_ranks(with_another_optimizer, size=1) == [None]

"""Every step gets its own batch, after a repair, a rollback or a restart."""

import functools
import itertools
import multiprocessing
import random
import time

import pytest
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler, IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader

from ranks import on_ranks
from small_job import SmallJob, report_old_error, results, terminate, train, uce
from stepwatch.torch._guard import randomness
from stepwatch.torch._guard.feed import Feed

pytestmark = pytest.mark.release_only

STEPS = 9
DATA = torch.rand(12, 4, generator=torch.Generator().manual_seed(0))


class Augmented(Dataset):
    def __len__(self):
        return len(DATA)

    def __getitem__(self, index):
        return DATA[index] + torch.rand(1) + random.random()


class Stream(IterableDataset):
    def __iter__(self):
        waiting = list(DATA)
        while waiting:
            yield waiting.pop(torch.randint(len(waiting), ()))


class OwnOrder:
    def __init__(self):
        self.draw = random.Random(1)

    def __iter__(self):
        return iter(self.draw.sample(range(len(DATA)), len(DATA)))


def seeded():
    return torch.Generator().manual_seed(1)


# Each has four batches an epoch, but for the one that two ranks share.
LOADERS = {
    "shuffled": lambda: DataLoader(DATA, 3, shuffle=True),
    "generator": lambda: DataLoader(DATA, 3, shuffle=True, generator=seeded()),
    "augmented": lambda: DataLoader(Augmented(), 3, shuffle=True),
    "workers": lambda: DataLoader(
        Augmented(), 3, shuffle=True, num_workers=1, persistent_workers=True
    ),
    "stream": lambda: DataLoader(Stream(), 3),
    "stateful": lambda: StatefulDataLoader(Augmented(), 3, shuffle=True),
    "stateful generator": lambda: StatefulDataLoader(DATA, 3, shuffle=True, generator=seeded()),
    "stateful workers": lambda: StatefulDataLoader(DATA, 3, shuffle=True, num_workers=1),
    "sampler": lambda: DataLoader(DATA, 3, sampler=OwnOrder()),
    "list": lambda: list(DATA.split(3)),
}


def take(feed, steps):
    """Each step's batch and a random number of the step's own, and the state after it."""
    for step in steps:
        feed.fetch(step)
        seen = feed.batch().tolist(), torch.rand(1).item(), random.random()
        yield seen, (feed.state_dict(), randomness.take())


def new_feed(kind, seed):
    randomness.seed(seed)
    return Feed(LOADERS[kind](), world_size=1)


@pytest.mark.parametrize(
    "kind", [pytest.param(one, marks=[pytest.mark.slow] * ("workers" in one)) for one in LOADERS]
)
def test_a_feed_goes_on_from_any_position_in_this_process_or_a_new_one(kind):
    feed = new_feed(kind, seed=0)
    seen, states = zip(*take(feed, range(13)), strict=True)
    for step, (position, random_state) in enumerate(states[:STEPS], 1):
        for resumed in feed, new_feed(kind, seed=step):
            resumed.load_state_dict(position)
            randomness.restore(random_state)
            assert tuple(one for one, _ in take(resumed, range(step, 13))) == seen[step:], step


def test_a_feed_without_a_position_skips_the_batches_that_are_done():
    ((batch, *_), _), *_ = take(new_feed("list", 0), [6])
    assert batch == DATA[6:9].tolist()


def shared_loader():
    return DataLoader(DATA, 2, sampler=DistributedSampler(DATA))


def loader_of(kind):
    return shared_loader() if kind == "shared" else LOADERS[kind]()


def feeding(kind, _job):
    return {"loader": loader_of(kind)}


def batches_of(loader):
    for epoch in itertools.count():
        getattr(loader.sampler, "set_epoch", int)(epoch)
        yield from loader


def unguarded(kind):
    job = SmallJob()
    for step, batch in zip(range(STEPS), batches_of(loader_of(kind)), strict=False):
        job.optimizer.zero_grad()
        job.train_step(step, batch)
        job.optimizer.step()
    return [one.tolist() for one in job.net.parameters()]


@pytest.mark.parametrize("kind", ["shuffled", "shared"])
def test_a_guard_with_a_loader_trains_as_a_plain_loop_does_whatever_happens(kind, tmp_path):
    options = {"size": 2, "checkpoint_dir": tmp_path, "checkpoint_every": 3}
    run = functools.partial(on_ranks, train, STEPS, prepare=functools.partial(feeding, kind))
    first = run(events={(1, 1): uce, (0, 5): report_old_error, (1, 7): terminate}, **options)
    assert [one.outcome for one in first[0].recoveries] == ["redone", "rolled_back"]
    second = run(**options)
    assert [one.first_step for one in second] == [7, 7]
    assert results(second) == on_ranks(unguarded, kind, size=2)


def changing_the_batch(job):
    train_step = job.train_step
    job.train_step = lambda step, batch: train_step(step, batch.pop("x").mul_(2))
    return {"loader": DataLoader([{"x": one} for one in DATA], 3)}


def test_a_second_try_gets_the_batch_as_it_was():
    run = functools.partial(on_ranks, train, size=2, prepare=changing_the_batch)
    assert results(run(events={(1, 2): uce})) == results(run())


def terminate_with_workers(job):
    terminate(job)
    for worker in multiprocessing.active_children():
        worker.kill()
    time.sleep(0.5)


def test_workers_that_end_with_the_job_do_not_disturb_its_last_checkpoint(tmp_path):
    prepare, events = functools.partial(feeding, "workers"), {(0, 2): terminate_with_workers}
    (outcome,) = on_ranks(train, size=1, prepare=prepare, events=events, checkpoint_dir=tmp_path)
    assert "(terminated); stopped with a checkpoint at step 2" in outcome.error


def an_iterator(_job):
    return {"loader": iter(DATA)}


def a_loader_in_state(_job):
    return {"state": {"data": LOADERS["stateful"]()}}


@pytest.mark.parametrize(
    ("prepare", "message"),
    [(an_iterator, "cannot be read again"), (a_loader_in_state, "pass the loader as `loader=`")],
)
def test_data_whose_position_cannot_be_kept_is_refused(prepare, message):
    assert message in on_ranks(train, size=1, prepare=prepare)[0].error


def own_loop(kind, job, steps):
    """Brings its loader to `next_step`, seeded by the epoch where it can."""
    loader = loader_of(kind)
    with job.guard as guard:
        while guard.next_step < steps:
            epoch, done = divmod(guard.next_step, len(loader))
            getattr(loader.sampler, "set_epoch", int)(epoch)
            if loader.generator:
                loader.generator.manual_seed(epoch)
            for step, batch in enumerate(itertools.islice(loader, done, None), guard.next_step):
                guard.step(functools.partial(job.train_step, batch=batch))
                if guard.next_step != step + 1 or guard.next_step == steps:
                    break


def skipping_loop(kind, job, steps):
    """Reads all the epochs that are done."""
    with job.guard as guard:
        for batch in itertools.islice(batches_of(loader_of(kind)), guard.next_step, steps):
            guard.step(functools.partial(job.train_step, batch=batch))


def run_own_loop(kind, loop=own_loop, **options):
    return on_ranks(train, STEPS, size=2, loop=functools.partial(loop, kind), **options)


def test_a_step_after_a_rollback_never_trains_on_a_later_batch(tmp_path):
    options = {"checkpoint_dir": tmp_path, "checkpoint_every": 4}
    for outcome in run_own_loop("generator", events={(0, 7): report_old_error}, **options):
        assert "went back to step 4" in outcome.error
    assert results(run_own_loop("generator", **options)) == results(run_own_loop("generator"))


@pytest.mark.parametrize("loop", [own_loop, skipping_loop])
@pytest.mark.parametrize("step", [4, 6])
@pytest.mark.slow
def test_a_loop_that_skips_the_batches_that_are_done_resumes_bit_for_bit(loop, step, tmp_path):
    run = functools.partial(run_own_loop, "shared", loop)
    run(events={(0, step): terminate}, checkpoint_dir=tmp_path)
    resumed = run(checkpoint_dir=tmp_path)
    assert ([one.first_step for one in resumed], results(resumed)) == ([step] * 2, results(run()))


@pytest.mark.parametrize(("loop", "step"), [(own_loop, 6), (skipping_loop, 6), (skipping_loop, 4)])
@pytest.mark.slow
def test_an_epoch_whose_order_is_lost_is_not_resumed(loop, step, tmp_path):
    run_own_loop("shuffled", loop, events={(0, step): terminate}, checkpoint_dir=tmp_path)
    for outcome in run_own_loop("shuffled", loop, checkpoint_dir=tmp_path):
        assert "shuffles without `generator=`" in outcome.error


def test_a_loader_takes_over_from_a_loop_of_ones_own(tmp_path):
    run_own_loop("shared", events={(0, 4): terminate}, checkpoint_dir=tmp_path)
    prepare = functools.partial(feeding, "shared")
    resumed = on_ranks(train, STEPS, size=2, prepare=prepare, checkpoint_dir=tmp_path)
    assert results(resumed) == results(run_own_loop("shared"))
    assert "4 batches are skipped" in resumed[0].log

"""Values that go wrong without any error: in the weights, or in one run of a step."""

import functools

import pytest
import torch

import sharded_job
from guarded_job import Strike, digests
from ranks import on_ranks
from small_job import results, train
from stepwatch.torch._guard.replicas import find_odd
from stepwatch.torch._guard.reruns import Sign, find_source

pytestmark = pytest.mark.release_only

STEPS = 12


@functools.cache
def undisturbed(size=3):
    return results(on_ranks(train, STEPS, size=size))


@pytest.mark.parametrize(
    ("digests", "sets", "odd"),
    [
        ([7, 8, 7], [0, 0, 0], {1: 0}),
        ([8, 7, 7, 9, 7], [0] * 5, {0: 1, 3: 1}),
        ([7, 8], [0, 0], {}),
        ([7, 8, 9], [0, 0, 0], {}),
        ([7, 7, 8, 8], [0] * 4, {}),
        ([7, 0, 8], [0, 0, 0], {}),
        ([7, 7, 8, 1, 2], [0, 0, 0, 3, 3], {}),
    ],
)
def test_only_a_majority_names_a_rank(digests, sets, odd):
    assert find_odd(digests, sets) == odd


@pytest.mark.parametrize(
    ("signs", "share_gradients", "source"),
    [
        ([Sign.REDUCED_GRADIENT, Sign.REDUCED_GRADIENT | Sign.OWN_GRADIENT], True, 1),
        ([Sign.LOSS, 0], False, 0),
        ([Sign.REDUCED_GRADIENT] * 2, True, None),
        ([Sign.REDUCED_GRADIENT, 0], True, 0),
        # A shard's gradient has come from all ranks.
        ([Sign.REDUCED_GRADIENT, 0], False, None),
    ],
)
def test_the_source_of_a_nan(signs, share_gradients, source):
    assert find_source(signs, share_gradients=share_gradients) == source


def flip(job):
    job.net[0].weight.data[0, 0] += 1


def summary(outcome):
    return [(one.causes, one.outcome, one.checkpoint_step) for one in outcome.recoveries]


def test_of_three_replicas_the_odd_one_is_named_and_repaired():
    outcomes = on_ranks(train, STEPS, events={(0, 8): flip}, compare_every=5)
    assert summary(outcomes[1]) == [({0: "corrupted"}, "rolled_forward", None)]
    assert outcomes[1].recoveries[0].detail == "`module.0.weight` differs between ranks 0 and 1"
    first, second, third = results(outcomes)
    assert first == second == third


@pytest.mark.parametrize("size", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_with_a_mirror_the_job_goes_back_to_the_last_comparison(size):
    outcomes = on_ranks(
        train, STEPS, events={(1, 8): flip}, compare_every=5, mirror=True, size=size
    )
    causes = {1: "corrupted"} if size == 3 else dict.fromkeys((0, 1), "replicas_differ")
    assert summary(outcomes[0]) == [(causes, "rolled_back", 5)]
    assert results(outcomes) == undisturbed(size)


def spoil_next_loss(job):
    def once(_layer, _inputs, output):
        hook.remove()
        return output * torch.nan

    hook = job.net[0].register_forward_hook(once)


def test_a_nan_that_does_not_repeat_names_its_rank_and_changes_no_bit():
    outcomes = on_ranks(train, STEPS, events={(2, 4): spoil_next_loss})
    assert summary(outcomes[0]) == [({2: "non_finite"}, "redone", None)]
    assert results(outcomes) == undisturbed()


def with_a_bad_batch(job, steps):
    def train_step(step):
        job.train_step(step, torch.full((3, 4), torch.nan if (job.rank, step) == (1, 3) else 1.0))

    job.guard.run(train_step, steps)


def test_a_nan_that_repeats_is_the_datas_and_is_reported_once():
    outcome = on_ranks(train, 4, loop=with_a_bad_batch)[0]
    assert summary(outcome) == [({}, "repeated", None)]
    assert "the batch of rank 1 or the weights cause it" in outcome.recoveries[0].detail


def make_a_weight_nan(job):
    job.net[0].weight.data[0, 0] = torch.nan


@pytest.mark.slow
def test_a_nan_from_corrupt_weights_is_not_taken_for_the_datas():
    outcomes = on_ranks(train, STEPS, events={(1, 5): make_a_weight_nan})
    assert [one.causes for one in outcomes[0].recoveries] == [{1: "corrupted"}]
    first, second, third = results(outcomes)
    assert first == second == third


def with_a_passing_nan(job):
    job.spoil = lambda: spoil_next_loss(job)


@pytest.mark.slow
def test_a_passing_nan_under_fsdp():
    found = sharded_job.run(
        "fsdp", Strike(1, 3, "before forward", "spoil"), prepare=with_a_passing_nan
    )
    assert summary(found[0]) == [({1: "non_finite"}, "redone", None)]
    assert digests(found) == sharded_job.unfaulted("fsdp")

"""Repairs after which the job ends exactly as if nothing had happened."""

import functools
import itertools
import os
import random
import signal

import pytest
import torch
import torch.distributed as dist

from guarded_job import PHASES, STEPS, Job, Strike, digests, train, train_each, unfaulted
from ranks import on_ranks
from stepwatch import _guard, transport
from stepwatch.torch._guard import communicator, tensors

pytestmark = pytest.mark.release_only


def check_each(cases, size=3, **options):
    clean, *faulted = zip(
        *on_ranks(train_each, [[], *cases], size=size, limit=900, **options), strict=True
    )
    assert len(set(digests(clean))) == size
    for strikes, results in zip(cases, faulted, strict=True):
        assert digests(results) == digests(clean), strikes
        recoveries = results[0].recoveries
        assert all(result.recoveries == recoveries for result in results)
        assert {(one.step, rank) for one in recoveries for rank in one.ranks} == {
            (one.step, one.rank) for one in strikes
        }
    return [results[0].recoveries for results in faulted]


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.slow
def test_a_fault_in_any_phase_step_and_rank_changes_no_bit(phase):
    # DDP reorders its buckets between steps 0 and 1.
    places = list(itertools.product((0, 2), (0, 1, 2, STEPS - 1)))
    found = check_each([[Strike(rank, step, phase)] for rank, step in places])
    for (rank, _), (recovery,) in zip(places, found, strict=True):
        assert recovery.outcome == ("rolled_forward" if "update" in phase else "redone")
        assert (recovery.causes, recovery.transport) == ({rank: "uce"}, "ucx")
        assert recovery.donors == {rank: sorted({0, 1, 2} - {rank})}


@pytest.mark.slow
def test_two_victims_at_once_and_one_after_the_other():
    pairs = itertools.combinations_with_replacement(PHASES[::2], 2)
    check_each([[Strike(0, 1, first), Strike(2, 1, second)] for first, second in pairs])


@pytest.mark.parametrize(
    "options",
    [
        # Accumulation under no_sync, a scaler, clipping, an average, and the user's collective.
        {"kind": "mixed", "micro_steps": 3},
        {"micro_steps": 3},
        {"kind": "hook"},
        {"kind": "compiled"},
        {"ddp": {"find_unused_parameters": True}},
        {"ddp": {"gradient_as_bucket_view": True}},
        {"transport": "gloo"},
        {"transport": "tcp"},
        {"kind": "hybrid", "size": 4},
        {"kind": "hybrid", "size": 4, "max_grad_norm": 0.1},
    ],
    ids=str,
)
@pytest.mark.slow
def test_other_kinds_of_job(options):
    check_each([[Strike(step % 2, step, phase)] for phase in PHASES for step in (0, 1)], **options)


@pytest.mark.slow
def test_a_static_graph_from_its_second_step():
    check_each(
        [[Strike(1, step, phase)] for phase in PHASES for step in (1, 3)],
        ddp={"static_graph": True},
    )


@pytest.mark.parametrize("options", [{}, {"kind": "hybrid", "size": 4}], ids=str)
@pytest.mark.parametrize(
    ("how", "cause"), [("masked_uce", "uce"), ("ecc", "hbm_ecc"), ("report", "reported")]
)
@pytest.mark.slow
def test_an_error_after_the_update_began_is_repaired(how, cause, options):
    found = check_each([[Strike(0, 2, phase, how)] for phase in PHASES], **options)
    assert [recovery.causes for (recovery,) in found] == [{0: cause}] * len(PHASES)


@pytest.mark.parametrize("phase", ["before forward", "after backward"])
def test_a_real_sigbus(phase):
    results = on_ranks(train, Strike(1, 2, phase, "truncate"), prepare=Job.map_weight)
    assert digests(results) == unfaulted()
    assert [one.causes for one in results[0].recoveries] == [{1: "sigbus"}]


def read_unguarded_page(job):
    job.guard.step(job.train_step)
    job.map_weight()
    job.truncate()
    job.net[5].weight.sum()


def test_any_other_sigbus_is_passed_on():
    assert on_ranks(train, loop=read_unguarded_page) == [-signal.SIGBUS] * 3


def test_a_first_update_that_was_rolled_forward_counts_as_ended():
    check_each([[Strike(1, 0, "in update"), Strike(1, 1, "in forward", "ecc")]])


def test_a_second_fault_while_the_victim_releases_its_peers():
    (found,) = check_each([[Strike(1, 2, "after forward", times=2)]])
    assert [one.causes for one in found] == [{1: "uce"}]


def own_loop(faults, job):
    with job.guard as guard:
        while guard.next_step < STEPS:
            assert guard.step(job.train_step) == guard.next_step - 1
            job.seen["samples"] += 1
            if (job.rank, guard.next_step) in faults:
                job.report()
            if guard.next_step == 3:
                guard.vote()


@pytest.mark.slow
def test_faults_between_the_steps_of_ones_own_loop_and_after_the_last():
    results = on_ranks(train, loop=functools.partial(own_loop, [(0, 2), (2, 3), (1, STEPS)]))
    assert digests(results) == digests(on_ranks(train, loop=functools.partial(own_loop, [])))
    assert [one.outcome for one in results[2].recoveries] == ["redone"] + ["rolled_forward"] * 2


def with_checks(job):
    forward, passes = job.model.forward, job.train_step

    def checked_forward(batch):
        dist.all_gather_object([None] * 3, {"rank": job.rank})
        output = forward(batch)
        assert output.isfinite().all()
        return output

    def checked_passes(step):
        passes(step)
        torch.nn.utils.clip_grad_norm_(job.parameters, 1, error_if_nonfinite=True)

    job.model.forward, job.train_step = checked_forward, checked_passes


@pytest.mark.slow
def test_the_steps_own_checks_and_gathered_objects_do_not_prevent_a_repair():
    phases = "before forward", "after forward", "in backward"
    check_each(
        [[Strike(1, 2, phase, how)] for phase in phases for how in ("uce", "report")],
        prepare=with_checks,
    )


def train_only_the_head(job):
    del job.optimizer.param_groups[0]["params"][:4]


def test_gradients_that_no_optimizer_clears_do_not_survive_a_try():
    check_each(
        [[Strike(1, 2, "after forward", "report")]], prepare=train_only_the_head, max_grad_norm=0.1
    )


def buffers_and_weights(*strikes):
    job = Job(strikes, steps=3)
    job.run()
    return job.net[1].running_mean.tolist(), job.net[0].weight.tolist()


def test_buffers_come_from_a_replica_only_if_the_error_was_in_one():
    first, victim, _ = on_ranks(buffers_and_weights, Strike(1, 2, "after update", "report"))
    assert (victim[0] != first[0], victim[1] == first[1]) == (True, True)
    first, victim, _ = on_ranks(
        buffers_and_weights, Strike(1, 2, "after update", "report_in_buffer")
    )
    assert victim == first


def test_without_ucx_the_copy_goes_over_gloo():
    results = on_ranks(train, Strike(0, 2, "in backward"), env={"STEPWATCH_UCX": "/nowhere"})
    assert digests(results) == unfaulted()
    assert [(one.transport, one.donors) for one in results[0].recoveries] == [("gloo", {0: [1]})]


def break_transport(_):
    def fail(*_):
        raise transport.ChecksumError("other bytes arrived")

    _guard.copy_from_donors = fail


def treat_as_device_memory(_):
    tensors.is_on_host = lambda _: False


@pytest.mark.parametrize(
    ("prepare", "chosen", "used"),
    [
        (break_transport, "auto", "gloo"),
        (treat_as_device_memory, "auto", "ucx"),
        (treat_as_device_memory, "gloo", "gloo"),
    ],
)
def test_other_ways_of_the_copy(prepare, chosen, used):
    results = on_ranks(train, Strike(0, 2, "in backward"), prepare=prepare, transport=chosen)
    assert digests(results) == unfaulted()
    assert [(one.causes, one.transport) for one in results[1].recoveries] == [({0: "uce"}, used)]


def on_hosts(hosts, folder, *strikes):
    _guard.host_key = lambda: hosts[dist.get_rank()]
    communicator.SHARED_MEMORY = folder
    return train(*strikes)


@pytest.mark.parametrize(
    ("hosts", "folder"),
    [([1, 2, 1, 2, 3], "."), ([1, 2, 3, 4, 5], "."), ([1] * 5, "missing")],
    ids=str,
)
@pytest.mark.slow
def test_votes_cross_hosts_and_do_without_shared_memory(hosts, folder, tmp_path):
    strikes = Strike(0, 1, "in backward"), Strike(3, 2, "in update"), Strike(4, 4, "after update")
    results = on_ranks(on_hosts, hosts, tmp_path / folder, *strikes, size=5)
    assert digests(results) == unfaulted(5)
    assert ([len(one.recoveries) for one in results], list(tmp_path.iterdir())) == ([3] * 5, [])


def listening_between_hosts(folder):
    opened, worker = [], transport.Worker
    transport.Worker = lambda **options: opened.append(options) or worker(**options)
    (recovery,) = on_hosts([1, 2, 3], folder, Strike(0, 1, "in backward")).recoveries
    return recovery.transport, opened


def test_between_hosts_the_copy_goes_over_the_jobs_own_group(tmp_path):
    assert on_ranks(listening_between_hosts, tmp_path) == [("gloo", [])] * 3


def fault_while_giving(how, job):
    make_offer = job.guard._training.shared.offer

    def then_fault():
        job.guard._training.shared.offer = make_offer
        offer = make_offer()
        getattr(job, how)()
        return offer

    if job.rank == 0:
        job.guard._training.shared.offer = then_fault


@pytest.mark.parametrize("how", ["report", "uce"])
@pytest.mark.slow
def test_a_donor_that_faults_during_the_copy_becomes_a_victim(how):
    results = on_ranks(
        train, Strike(1, 2, "in backward"), prepare=functools.partial(fault_while_giving, how)
    )
    assert digests(results) == unfaulted()
    assert [one.donors for one in results[0].recoveries] == [{0: [2], 1: [2]}]


def test_an_error_from_before_a_donation_is_stale():
    strikes = Strike(0, 2, "before forward", "flip_silently"), Strike(1, 2, "after backward")
    results = on_ranks(train, *strikes, prepare=report_in_second_try)
    assert [result.error.reason for result in results] == ["stale_error"] * 3


def report_in_second_try(job):
    train_step = job.train_step

    def step_and_report(step):
        if job.rank == 0 and job.guard.recoveries:
            job.report_flip()
        train_step(step)

    job.train_step = step_and_report


@pytest.mark.parametrize(
    "phase", ["before-forward", "forward", "backward", "after-backward", "update", "after-update"]
)
@pytest.mark.slow
def test_a_drill(phase):
    drills = f"rank=1,step=0,phase={phase}; rank=0,step=3,phase={phase}"
    results = on_ranks(train, env={"STEPWATCH_DRILL": drills})
    assert digests(results) == unfaulted()
    assert [(one.step, one.causes) for one in results[2].recoveries] == [
        (0, {1: "drill"}),
        (3, {0: "drill"}),
    ]


def wrecked_by_drill():
    seen = []
    job = Job(
        reset_device=lambda: seen.extend(
            one.isnan().all() for one in job.tensors() if one.is_floating_point()
        )
    )
    job.run()
    return len(seen), all(seen)


def test_a_drill_wrecks_all_of_the_victims_state():
    found = on_ranks(wrecked_by_drill, env={"STEPWATCH_DRILL": "rank=1,step=2"})
    # Ten parameters with three tensors of Adam each, and two buffers.
    assert found == [(0, True), (42, True), (0, True)]


def odd_layouts():
    from stepwatch.torch import Guard

    torch.manual_seed(0)
    net = torch.nn.Conv2d(3, 4, 3).to(torch.bfloat16, memory_format=torch.channels_last)
    net.empty, net.frozen = (
        torch.nn.Parameter(torch.empty(0), False),
        torch.nn.Parameter(torch.rand(()), False),
    )
    net.register_buffer("mask", torch.rand(1 << 19), persistent=False)
    optimizers = [torch.optim.SGD([one], 0.1, 0.9) for one in (net.weight, net.bias)]
    guard = Guard(net, optimizers, replicas=dist.group.WORLD)
    guard.run(lambda _: net(torch.rand(1, 3, 5, 5).bfloat16()).sum().backward(), 3)
    return [one.tolist() for one in (*net.parameters(), net.mask)], len(guard.recoveries)


def test_any_layout_and_several_optimizers_with_given_replicas():
    first, victim = on_ranks(odd_layouts, size=2, env={"STEPWATCH_DRILL": "rank=1,step=1"})
    assert (victim, victim[1]) == (first, 1)


@pytest.mark.skipif("STEPWATCH_SOAK" not in os.environ, reason="`make soak` runs it")
@pytest.mark.parametrize(
    ("options", "faults"),
    [({}, 80), ({"kind": "mixed", "micro_steps": 2}, 80), ({"kind": "hybrid", "size": 4}, 40)],
    ids=str,
)
@pytest.mark.slow
def test_a_soak_of_200_random_faults(options, faults):
    draw, size = random.Random(os.environ["STEPWATCH_SOAK"] + str(options)), options.get("size", 3)
    cases = []
    for _ in range(faults // 4):
        steps = draw.sample(range(STEPS), 3)
        ranks = [draw.randrange(size) for _ in steps]
        # The last two strike together, and in hybrid sharding are no replicas of each other.
        steps, ranks = [*steps, steps[-1]], [*ranks, (ranks[-1] + 1) % size]
        cases.append(
            [
                Strike(
                    rank,
                    step,
                    draw.choice(PHASES),
                    draw.choice(["uce", "ecc", "report"] if step else ["uce"]),
                )
                for rank, step in zip(ranks, steps, strict=True)
            ]
        )
    check_each(cases, **options)

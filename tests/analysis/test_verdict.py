"""Who is slow, where, and when nobody is."""

import json

import pytest

import accuracy
import scenarios
from jobs import USUAL, slow, write_job
from support import ROOT, STEPWATCH, annotation, generate_ascend, run, step, summary


def accused(report):
    return [(row["rank"], row["range"]) for row in report["stragglers"]]


def opening(folder, *options):
    return run("summary", folder, *options, env={"COLUMNS": "500"}).stdout.split("\n\n")[0]


def test_the_demo_names_its_slow_rank_and_range():
    assert accused(summary(ROOT / "examples/traces")) == [(2, "mlp")]


def test_the_text_opens_with_the_verdict_and_its_evidence(tmp_path):
    write_job(tmp_path, slow([2], "mlp", 6000))
    assert opening(tmp_path).splitlines() == [
        "Rank 2 is slow: `mlp` takes 3.0x as long as on its peers, "
        "which costs the job 6.0 ms a step (36%).",
        "Rank 2 worked longer than its 3 peers in 10 of 10 steps."
        " `mlp` took 9.0 ms on the host, against 3.0 ms for its peers."
        " The rank arrived last at 10 of 10 collectives,"
        " and waited 0 ns a step while its peers waited 6.0 ms.",
        "Check whether this rank is given more to do or runs other code, and what else runs on its"
        " host. To rule out the machine, move the rank to another: if it is still slow, the cause"
        " is its code or its data.",
    ]
    (row,) = summary(tmp_path)["stragglers"]
    assert (row["excess_ns_per_step"], row["pattern"]) == (6_000_000, "always")


@pytest.mark.parametrize("collective", ["gloo", "nccl"])
@pytest.mark.parametrize("name", ["data", "mlp", "backward", "logging"])
@pytest.mark.parametrize("ranks", [2, 5])
def test_any_range_on_host_or_device_from_two_ranks_up(tmp_path, collective, name, ranks):
    write_job(tmp_path, slow([1], name, 2000), ranks, steps=5, noise=0.02, collective=collective)
    report = summary(tmp_path)
    assert accused(report) == [(1, name)]
    assert report["stragglers"][0]["in_range"]["side"] == (
        "host" if collective == "gloo" else "device"
    )


def test_the_range_is_the_innermost_that_explains_most(tmp_path):
    write_job(tmp_path / "a", lambda rank, _: rank == 0 and {"attention": 1000, "mlp": 1000})
    write_job(tmp_path / "b", lambda rank, _: rank == 0 and {"attention": 100, "mlp": 1900})
    write_job(tmp_path / "c", lambda rank, _: rank == 0 and {"data": 1000, "mlp": 1000})
    assert [accused(summary(tmp_path / job)) for job in "abc"] == [
        [(0, "forward")],
        [(0, "mlp")],
        [(0, None)],
    ]


@pytest.mark.parametrize("seed", range(6))
def test_a_balanced_job_accuses_nobody(tmp_path, seed):
    quiet = summary(write_job(tmp_path / "quiet", ranks=2 + seed, noise=0.03, seed=seed))
    assert (quiet["findings"], quiet["verdict"]["status"]) == ([], "balanced")
    noisy = summary(write_job(tmp_path / "noisy", ranks=2 + seed, noise=0.1, seed=seed))
    assert [row["ranks"] for row in noisy["findings"]] in ([], [[]])


def test_a_sure_but_tiny_excess_and_a_fast_rank_accuse_nobody(tmp_path):
    assert accused(summary(write_job(tmp_path / "tiny", slow([1], "mlp", 150)))) == []
    assert accused(summary(write_job(tmp_path / "fast", slow([1], "mlp", -2000)))) == []


@pytest.mark.parametrize("steps", [[4, 9], [3, 4, 11], list(range(5, 13)), list(range(3, 13))])
@pytest.mark.parametrize("ranks", [2, 8])
def test_a_rank_that_is_slow_in_some_steps(tmp_path, steps, ranks):
    write_job(tmp_path, slow([1], "data", 4000, steps), ranks, steps=12, noise=0.01)
    (row,) = summary(tmp_path)["stragglers"]
    assert (row["rank"], row["range"], row["pattern"], row["steps"]) == (
        1,
        "data",
        "some_steps",
        steps,
    )
    is_slow_now = steps[-1] == 12
    cost = 4e6 if is_slow_now else 4e6 * len(steps) / 12
    assert row["excess_ns_per_step"] == pytest.approx(cost, rel=0.05)
    when = f"from step {steps[0]} on" if is_slow_now else "in steps "
    assert opening(tmp_path).startswith(f"Rank 1 is slow {when}")


def test_two_slow_ranks_come_worst_first(tmp_path):
    delays = {1: {"mlp": 2000}, 6: {"data": 5000}}
    write_job(tmp_path, lambda rank, _: delays.get(rank), ranks=8, noise=0.02)
    assert accused(summary(tmp_path)) == [(6, "data"), (1, "mlp")]


def test_a_slow_host(tmp_path):
    write_job(
        tmp_path, slow([4, 5, 6, 7], "data", 3000), 8, noise=0.02, host=lambda r: f"n{r // 4}"
    )
    rows = summary(tmp_path)["stragglers"]
    assert sorted((r["rank"], r["host"], r["scope"]) for r in rows) == [
        (r, "n1", "host") for r in range(4, 8)
    ]
    assert opening(tmp_path).startswith("Host n1 (ranks 4-7) is slow: `data`")


def test_a_host_may_be_known_from_file_names(tmp_path):
    for rank, path in enumerate(sorted(write_job(tmp_path, slow([2, 3], "data", 3000)).iterdir())):
        path.rename(tmp_path / f"node_{'ab'[rank // 2]}_{100 + rank}.1700000000.pt.trace.json")
    assert opening(tmp_path).startswith("Host node_b (ranks 2-3) is slow")


@pytest.mark.parametrize("ranks", [2, 3, 8])
def test_a_stall_that_moves_is_no_ranks_fault(tmp_path, ranks):
    write_job(tmp_path, lambda rank, n: rank == n % ranks and {"gc": 4000}, ranks, 16, noise=0.01)
    report = summary(tmp_path)
    assert report["stragglers"] == []
    assert (report["verdict"]["status"], report["verdict"]["stall_range"]) == ("moving_stall", "gc")
    assert [(row["rank"], row["step"]) for row in report["stalls"]] == [
        (n % ranks, n) for n in range(1, 17)
    ]


def test_a_moving_stall_that_strikes_one_rank_twice_is_still_no_ranks_fault(tmp_path):
    struck = [0, 1, 0, 2, 3]
    write_job(
        tmp_path,
        lambda rank, n: {"data": 4000 * (rank == struck[n - 1]) + 10 * (rank == 0)},
        steps=5,
    )
    assert summary(tmp_path)["verdict"]["status"] == "moving_stall"


def test_a_rank_that_is_always_slow_and_sometimes_worse_is_always_slow(tmp_path):
    write_job(
        tmp_path, lambda rank, n: rank == 1 and {"mlp": 9000 if n % 3 == 0 else 1000}, noise=0.01
    )
    assert [(row["rank"], row["pattern"]) for row in summary(tmp_path)["stragglers"]] == [
        (1, "always")
    ]


def test_where_most_ranks_are_slow_the_work_is_called_uneven(tmp_path):
    verdict = summary(write_job(tmp_path, slow(range(5), "mlp", 3000), 8, noise=0.01))["verdict"]
    assert (verdict["status"], verdict["fast_ranks"]) == ("uneven", [5, 6, 7])


def test_one_rank_that_is_slow_for_the_first_steps_is_not_all_warm_up(tmp_path):
    (row,) = summary(write_job(tmp_path, slow([1], "data", 30_000, range(1, 7)), steps=20))[
        "stragglers"
    ]
    assert (row["rank"], row["steps"]) == (1, [3, 4, 5, 6])


@pytest.mark.parametrize("lost", [slice(None), slice(3, 4)])
def test_a_lost_collective_does_not_turn_waiting_into_work(tmp_path, lost):
    path = write_job(tmp_path, slow([2], "mlp", 4000)) / "rank1.json"
    document = json.loads(path.read_text())
    for event in [e for e in document["traceEvents"] if e["name"].startswith("gloo")][lost]:
        document["traceEvents"].remove(event)
    path.write_text(json.dumps(document))
    report = summary(tmp_path)
    assert (accused(report), report["stalls"]) == ([(2, "mlp")], [])


def test_a_range_named_after_its_rank_does_not_keep_peers_apart(tmp_path):
    write_job(tmp_path, slow([2], "mlp", 3000), work=lambda r: {f"load_rank{r}": 500, **USUAL})
    assert accused(summary(tmp_path)) == [(2, "mlp")]


def test_a_group_of_all_ranks_does_not_join_stages(tmp_path):
    heavier = {"work": lambda rank: USUAL | {"mlp": 3000 * (1 + rank // 2)}, "args": stage_by_group}
    for path in write_job(tmp_path, **heavier).iterdir():
        document = json.loads(path.read_text())
        starts = [e["ts"] for e in document["traceEvents"] if e["name"].startswith("Profiler")]
        everyone = {"Process Group Name": "world", "thread": 3}
        document["traceEvents"] += [
            annotation("gloo:barrier", at, 400, **everyone) for at in starts
        ]
        path.write_text(json.dumps(document))
    assert summary(tmp_path)["verdict"]["status"] == "balanced"


def test_an_all_clear_says_when_ranks_are_missing(tmp_path):
    (write_job(tmp_path) / "rank3.json").unlink()
    assert opening(tmp_path).startswith("Of 4 or more ranks, 3 could be judged")


def test_ranks_that_may_be_waiting_for_a_missing_one_are_not_cleared(tmp_path):
    (write_job(tmp_path, slow([3], "mlp", 3000)) / "rank3.json").unlink()
    assert summary(tmp_path)["verdict"]["status"] == "unknown"
    assert "ranks 0-2 may be waiting for ranks that are not in the input" in opening(tmp_path)


@pytest.mark.parametrize("blip_on", [0, 1])
def test_a_blip_neither_clears_a_rank_that_stalls_twice_nor_hides_its_range(tmp_path, blip_on):
    def delay(rank, number):
        stalls, blips = (rank, number) in ((0, 10), (0, 20)), (rank, number) == (blip_on, 19)
        return {"data": 400_000 * stalls, "mlp": 4000 * blips}

    report = summary(write_job(tmp_path, delay, ranks=2, steps=28, noise=0.01))
    assert (accused(report), report["stragglers"][0]["steps"]) == ([(0, "data")], [10, 20])


def test_a_long_checkpoint_does_not_make_ordinary_pauses_a_ranks_fault(tmp_path):
    pauses = {(0, 3), (1, 7), (0, 12), (1, 18), (0, 22), (0, 25)}

    def delay(rank, number):
        return {"mlp": 5000 * ((rank, number) in pauses) + 900_000 * ((rank, number) == (0, 15))}

    assert summary(write_job(tmp_path, delay, ranks=2, steps=28, noise=0.01))["stragglers"] == []


def test_one_stall_is_reported_but_accuses_nobody(tmp_path):
    write_job(tmp_path, slow([0], "data", 50_000, [6]))
    assert summary(tmp_path)["verdict"]["status"] == "isolated_stall"
    assert "Rank 0 stalled in `data` in step 6" in opening(tmp_path)


def test_one_checkpoint_is_no_stall(tmp_path):
    write_job(tmp_path, slow([0], "checkpoint", 50_000, [6]))
    assert summary(tmp_path)["verdict"]["status"] == "periodic"
    assert "Rank 0 does extra work in `checkpoint` in step 6" in opening(tmp_path)


def test_a_short_warm_up_of_all_ranks_is_no_periodic_work(tmp_path):
    extra = round(0.4 * sum(USUAL.values()))
    job = write_job(tmp_path, slow(range(4), "save_checkpoint", extra, steps=[1]))
    assert summary(job)["verdict"]["status"] == "balanced"


def test_warm_up_and_stub_steps_are_left_out(tmp_path):
    for path in write_job(tmp_path, slow([3], "data", 90_000, [1, 2])).iterdir():
        document = json.loads(path.read_text())
        document["traceEvents"].append(step(11, 10**7, 49))
        path.write_text(json.dumps(document))
    verdict = summary(tmp_path)["verdict"]
    assert (verdict["status"], verdict["skipped_steps"]) == ("balanced", [1, 2, 11])


def test_with_under_five_steps_the_likeliest_rank_is_only_tentative(tmp_path):
    report = summary(write_job(tmp_path, slow([2], "mlp", 6000), steps=4))
    assert report["stragglers"] == []
    assert (report["verdict"]["status"], report["verdict"]["likeliest_rank"]) == (
        "too_little_data",
        2,
    )
    assert "A tentative guess is rank 2: `mlp`" in opening(tmp_path)
    assert "only one rank" in opening(tmp_path, "--ranks", "2")


def stage_by_name(rank):
    return USUAL if rank < 2 else {"lm_head": 4000, **USUAL}


def stage_by_group(rank):
    return {"Process Group Name": f"dp{rank // 2}", "Group size": 2}


@pytest.mark.parametrize(
    "stages",
    [
        {"work": stage_by_name},
        {"work": lambda rank: USUAL | {"mlp": 3000 * (1 + rank // 2)}, "args": stage_by_group},
    ],
    ids=["other ranges", "other groups"],
)
def test_pipeline_stages_are_not_peers(tmp_path, stages):
    report = summary(write_job(tmp_path / "even", **stages))
    assert (report["stragglers"], report["verdict"]["peer_groups"]) == ([], 2)
    assert accused(summary(write_job(tmp_path / "slow", slow([3], "data", 3000), **stages))) == [
        (3, "data")
    ]


def test_stages_whose_messages_all_end_together_are_not_mistaken_for_replicas(tmp_path):
    generate_ascend(tmp_path, "--ranks 8 --steps 8 --stages 4 --heavier-stages 0.3")
    report = summary(tmp_path)
    assert (report["findings"], report["verdict"]["peer_groups"]) == ([], 4)
    assert "others wait for ranks 6-7" in report["verdict"]["message"]


def test_a_stage_without_a_replica_may_be_a_slow_rank(tmp_path):
    generate_ascend(tmp_path, "--ranks 2 --steps 6 --stages 2 --heavier-stages 0.5")
    assert opening(tmp_path).startswith("Stage 1 (rank 1) has 1.5x the work of the others.")
    assert "the rank itself may be the cause" in opening(tmp_path)


@pytest.mark.parametrize("ranks", [2, 4])
def test_without_recorded_collectives_nobody_is_accused_or_cleared(tmp_path, ranks):
    write_job(tmp_path, slow([1], "mlp", 3000), ranks, noise=0.01, collective=None)
    report = summary(tmp_path)
    assert (report["findings"], report["verdict"]["status"]) == ([], "unknown")
    assert "no communication of ranks 0-" in opening(tmp_path)


def test_a_users_own_all_reduce_range_counts_as_waiting(tmp_path):
    work = {"work": lambda _: USUAL | {"all_reduce": 0}, "collective": None}
    assert accused(summary(write_job(tmp_path, slow([0], "backward", 3000), 2, **work))) == [
        (0, "backward")
    ]


def test_a_rank_that_was_cut_short_does_not_spoil_the_verdict(tmp_path):
    path = write_job(tmp_path, slow([1], "mlp", 3000)) / "rank3.json"
    path.write_text(path.read_text()[:2000])
    report = summary(tmp_path, status=3)
    assert (accused(report), report["verdict"]["unjudged_ranks"]) == ([(1, "mlp")], [3])


def test_a_name_filter_does_not_change_the_verdict(tmp_path):
    write_job(tmp_path, slow([1], "mlp", 3000))
    assert accused(summary(tmp_path, "--name", "data")) == [(1, "mlp")]


def test_ascend_json(tmp_path):
    for path in write_job(tmp_path, slow([1], "data", 3000), collective="nccl").iterdir():
        events = json.loads(path.read_text())["traceEvents"]
        for i, event in enumerate(events):
            category, args = event.pop("cat"), event.pop("args")
            event["ts"] = str(event["ts"])
            if category == "user_annotation":
                event["cat"] = "cpu_op"
                continue
            event["args"] = {"connection_id": args["correlation"]}
            if event["name"].startswith("nccl"):
                event["name"] = f"hcom_allReduce__7_{i}_1"
            elif category == "kernel":
                event["args"]["Task Type"] = "AI_CORE"
        path.write_text(json.dumps(events))
    report = summary(tmp_path, "--as-range", "data|mlp")
    assert (report["ranks"][0]["format"], accused(report)) == ("ascend-json", [(1, "data")])


def test_the_evidence_counts_only_the_steps_that_a_rank_has(tmp_path):
    job = write_job(tmp_path, slow([2], "mlp", 3000), steps=12)
    trace = json.loads((job / "rank2.json").read_text())
    trace["traceEvents"] = [e for e in trace["traceEvents"] if e["ts"] < 8 * 13_500]
    (job / "rank2.json").write_text(json.dumps(trace))
    assert "in 8 of 8 steps" in run("summary", job).stdout


@pytest.mark.release_only
def test_a_quick_part_of_the_evaluation():
    drawn = [scenarios.draw(number, accuracy.SEED, most_ranks=8) for number in range(45)]
    outcomes = [accuracy.ask_stepwatch(scenario, STEPWATCH) for scenario in drawn]
    decided = [o for o in outcomes if o.is_costly or not o.scenario.slow_ranks]
    assert sum(outcome.is_costly for outcome in decided) >= 10
    assert [outcome for outcome in decided if not outcome.all_right] == []

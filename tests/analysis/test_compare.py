"""`stepwatch compare`."""

import json

import pytest

from jobs import USUAL, slow, write_job
from support import annotation, by_name, generate_ascend, run, step, warnings_of, write_trace

EVERYONE = range(4)


def compare(*arguments, status=0):
    return json.loads(run("compare", "--format", "json", *arguments, status=status).stdout)


def changed(rows):
    return {row["name"]: row["status"] for row in rows if row["status"] != "unchanged"}


@pytest.fixture
def base(tmp_path):
    return write_job(tmp_path / "base", noise=0.02)


def test_runs_of_different_length_compare_per_step(base, tmp_path):
    result = compare(
        base, write_job(tmp_path / "new", steps=30, noise=0.02, seed=1), "--fail-above", "1%"
    )
    assert (result["step"]["status"], result["step"]["check"]) == ("unchanged", "passed")
    assert changed(result["ranges"]) == {}


def test_what_grew_shrank_appeared_and_vanished(tmp_path):
    work = {"data": 500, "attention": 2000, "mlp": 4000, "loss": 300}
    before = write_job(tmp_path / "a", collective="nccl")
    result = compare(before, write_job(tmp_path / "b", work=lambda _: work, collective="nccl"))
    statuses = {"data": "shrank", "mlp": "grew", "loss": "appeared", "backward": "vanished"}
    assert changed(result["kernels"]) == {f"{name}_k": status for name, status in statuses.items()}
    assert result["kernels"][0]["name"] == "backward_k"
    assert by_name(result["ranges"])["mlp"]["device"] == {
        "status": "grew",
        "base_ns": 3_000_000,
        "new_ns": 4_000_000,
        "change_ns": 1_000_000,
        "change": pytest.approx(1 / 3),
        "noise_ns": 0,
        "is_waiting": False,
    }
    assert by_name(result["ranges"])["loss"]["base_ns"] is None


def test_fail_above_exits_4_only_beyond_the_limit(base, tmp_path):
    new = write_job(tmp_path / "new", slow(EVERYONE, "mlp", 1000), noise=0.02, seed=1)
    text = run("compare", base, new, "--fail-above", "5%", status=4).stdout
    assert text.startswith("A step grew from 10.")
    assert "mlp" in text
    run("compare", base, new, "--fail-above", "15%")
    run("compare", new, base, "--fail-above", "5%")
    run("compare", base, new)


def test_growth_within_the_noise_passes_with_a_warning(tmp_path):
    def job(name, extras):
        return write_job(tmp_path / name, lambda _, n: {"mlp": extras[n - 1]}, steps=4)

    result = compare(
        job("a", [0, 4000, 0, 4000]), job("b", [1000, 5000, 1000, 5000]), "--fail-above", "5%"
    )
    assert result["step"]["change"] > 0.05
    assert "inconclusive" in warnings_of(result)


def test_one_odd_step_neither_fakes_nor_hides_a_regression(base, tmp_path):
    hiccup = write_job(tmp_path / "hiccup", slow([0], "data", 90_000, [5]), noise=0.02, seed=1)
    assert "inconclusive" in run("compare", base, hiccup, "--fail-above", "5%").stderr
    slower = write_job(tmp_path / "slower", slow(EVERYONE, "mlp", 1000), noise=0.02, seed=2)
    run("compare", hiccup, slower, "--fail-above", "5%", status=4)


def test_one_odd_step_does_not_lift_a_small_change_over_the_limit(tmp_path):
    new = write_job(tmp_path / "new", lambda _, n: {"mlp": 90_000 if n == 5 else 300})
    result = compare(write_job(tmp_path / "old"), new, "--fail-above", "5%")
    assert (result["step"]["status"], result["step"]["change_ns"]) == ("grew", 300_000)


def test_a_regression_in_every_sixth_step_counts(tmp_path):
    new = write_job(tmp_path / "new", lambda _, n: n % 6 == 0 and {"checkpoint": 9000}, steps=60)
    result = compare(write_job(tmp_path / "old", steps=60), new, "--fail-above", "5%", status=4)
    assert by_name(result["ranges"])["checkpoint"]["new_ns"] == 1_500_000


def test_two_long_steps_are_a_regression_and_their_range_is_named(base, tmp_path):
    new = write_job(tmp_path / "new", slow([1], "data", 100_000, [5, 9]), noise=0.02, seed=1)
    result = compare(base, new, "--fail-above", "5%", status=4)
    assert result["step"]["change_ns"] == pytest.approx(20_000_000, rel=0.05)
    assert changed(result["ranges"])["data"] == "grew"
    assert compare(new, base)["step"]["status"] == "shrank"


def test_warm_up_is_not_compared(base, tmp_path):
    new = write_job(tmp_path / "new", slow(EVERYONE, "compile", 90_000, [1]), noise=0.02, seed=1)
    result = compare(base, new)
    assert (result["new"]["steps"], changed(result["ranges"])) == (list(range(2, 11)), {})


def test_a_new_slow_rank_is_named(base, tmp_path):
    new = write_job(tmp_path / "new", slow([1], "mlp", USUAL["mlp"]))
    assert "In the new run: Rank 1 is slow" in run("compare", base, new).stdout


def test_numbered_ascend_collectives_compare_by_operation(generated, tmp_path):
    longer = generate_ascend(tmp_path, "--ranks 2 --steps 6 --ranges-per-step 10")
    kernels = by_name(compare(generated("small"), longer)["kernels"])
    assert [name for name in kernels if name.startswith("hcom")] == ["hcom_allReduce"]


def test_profiles_without_steps_compare_whole_but_not_with_steps(base, tmp_path):
    short = write_trace(tmp_path / "a.json", [annotation("r", 0, 100)])
    long = write_trace(tmp_path / "b.json", [annotation("r", 0, 150)])
    result = compare(short, long, "--fail-above", "5%", status=4)
    assert (result["step"]["change"], result["step"]["noise_ns"]) == (0.5, None)
    assert "NEW has no steps" in run("compare", base, long, status=1).stderr


@pytest.mark.parametrize("limit", ["", "five", "0.05", "-5%", "nan%", "5%%"])
def test_an_unclear_limit_is_wrong_usage(base, limit):
    run("compare", base, base, "--fail-above", limit, status=2)


def test_lost_input_shows_in_the_exit_status(base, tmp_path):
    new = write_job(tmp_path / "new", noise=0.02)
    (new / "rank1.json").write_text("corrupt")
    assert "rank1.json" in run("compare", base, new, status=3).stderr
    run("compare", base, tmp_path / "absent", status=1)


@pytest.mark.parametrize(
    ("extra", "error", "at_95", "at_99"),
    [([0, 200], 100, 12.7062, 63.6567), ([0, 100, 200], 100 / 3**0.5, 4.30265, 9.92484)],
    ids=["one degree of freedom", "two"],
)
def test_the_noise_of_a_few_steps_is_that_of_students_t(tmp_path, extra, error, at_95, at_99):
    """Only the new run varies, so the standard error and the degrees of freedom are its own."""

    def write(name, extras):
        events = [
            event
            for i, more in enumerate(extras)
            for event in (
                step(i, 20_000 * i, 10_000 + more),
                annotation("work", 20_000 * i, 5000 + more),
            )
        ]
        return write_trace(tmp_path / name, events)

    result = compare(write("base.json", [0] * len(extra)), write("new.json", extra))
    assert result["step"]["noise_ns"] == pytest.approx(at_95 * error * 1000, rel=1e-5)
    assert result["ranges"][0]["noise_ns"] == pytest.approx(at_99 * error * 1000, rel=1e-5)

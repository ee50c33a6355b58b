"""A long recording is read a stretch of steps at a time, and must come out as if it were whole."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import stepwatch as sw
from recording import PROGRAMS, codes, counts, execute, record
from support import by_name, column, read_csv, run, summary, warnings_of

ALL = -1
END = 10**9
TABLES = ("ranks", "steps", "totals", "groups", "collectives", "ranges", "marks", "warnings")


def delay(rank, milliseconds, first=0, last=END, every=1, layer=7):
    """Of a step of 31 ms."""
    return f"{rank}:{layer}:{round(1000 * milliseconds)}:{first}:{last}:{every}"


def long_job(folder, *delays, ranks=4, steps=1000):
    execute([PROGRAMS / "long_job", folder, ranks, steps, *delays])
    return folder


def tables(report, names=TABLES):
    return {name: report[name] for name in names}


def told(report):
    return [(one["kind"], one["ranks"], one["range"], one["steps"]) for one in report["findings"]]


def test_the_tables_are_those_of_a_whole_reading(tmp_path):
    job = long_job(tmp_path / "job", delay(1, 5), steps=300)
    assert tables(summary(job, "--stretch=37")) == tables(summary(job))
    for name, options in {"whole": [], "cut": ["--stretch=37"]}.items():
        run("summary", job, "--format=csv", "-o", tmp_path / name, *options)
    rows = read_csv(tmp_path / "cut/step_ranges.csv")
    assert (len(rows), rows) == (4 * 300 * 31, read_csv(tmp_path / "whole/step_ranges.csv"))


@pytest.mark.parametrize(
    ("delays", "findings"),
    [
        ([], []),
        ([delay(2, 5)], [("slow_rank", [2], "layer7", range(1000))]),
        ([delay(2, 5, first=333)], [("slow_rank", [2], "layer7", range(333, 1000))]),
        ([delay(2, 5, first=400)], [("slow_rank", [2], "layer7", range(400, 1000))]),
        ([delay(2, 20, first=985)], [("slow_rank", [2], "layer7", range(985, 1000))]),
        ([delay(2, 9, 200, 599)], [("slow_rank", [2], "layer7", range(200, 600))]),
        # It costs less than a hundredth of the run, and has passed.
        ([delay(2, 2, 200, 299)], []),
        ([delay(ALL, 5, first=333)], [("slowdown", [], "layer7", range(333, 1000))]),
        ([delay(ALL, 20, 230, 629)], [("stall", [], "layer7", range(230, 630))]),
        ([delay(ALL, 20, 50, 749)], [("stall", [], "layer7", range(50, 750))]),
        (
            [delay(ALL, 20, 130, 329), delay(ALL, 3, first=750, layer=9)],
            [
                ("stall", [], "layer7", range(130, 330)),
                ("slowdown", [], "layer9", range(750, 1000)),
            ],
        ),
        (
            [delay(2, 20, last=699), delay(2, 20, first=970)],
            [("slow_rank", [2], "layer7", [*range(700), *range(970, 1000)])],
        ),
        (
            [delay(2, 5, last=499), delay(2, 5, first=500, layer=9)],
            [("slow_rank", [2], None, range(1000))],
        ),
        (
            [delay(ALL, 900, first=50, every=150)],
            [("periodic", [0, 1, 2, 3], "layer7", range(50, 1000, 150))],
        ),
        # Each is the first step of a stretch, where a warm-up would be.
        (
            [delay(0, 900, first=100, every=200)],
            [("periodic", [0], "layer7", range(100, 1000, 200))],
        ),
        (
            [delay(1, 4), delay(3, 8, first=650, layer=9)],
            [
                ("slow_rank", [3], "layer9", range(650, 1000)),
                ("slow_rank", [1], "layer7", range(1000)),
            ],
        ),
    ],
)
def test_the_verdict_names_what_was_planted(tmp_path, delays, findings):
    report = summary(long_job(tmp_path, *delays), "--stretch=100")
    assert told(report) == [(*rest, list(steps)) for *rest, steps in findings]
    if len(findings) == 1:
        (whole,) = summary(tmp_path)["findings"]
        assert report["findings"][0]["share_of_step"] == pytest.approx(whole["share_of_step"], 0.05)


def test_a_slowdown_that_no_stretch_can_see_is_found(tmp_path):
    creep = [delay(ALL, 0.5, first=first) for first in range(100, 1000, 100)]
    (finding,) = summary(long_job(tmp_path, *creep), "--stretch=100")["findings"]
    assert (finding["kind"], finding["ranks"]) == ("slowdown", [])


def test_a_slow_rank_whose_file_ends_early_is_no_slowdown_of_the_rest(tmp_path):
    slow = long_job(tmp_path, delay(2, 5)) / "long.rank2.stepwatch"
    os.truncate(slow, int(0.85 * slow.stat().st_size))
    report = summary(tmp_path, "--stretch=100", status=3)
    assert [one[:3] for one in told(report)] == [("slow_rank", [2], "layer7")]


def test_a_rank_gains_nothing_in_the_stretches_in_which_another_is_as_slow(tmp_path):
    job = long_job(tmp_path, delay(1, 4, last=499), delay(2, 4))
    gains = {tuple(one["ranks"]): one for one in summary(job, "--stretch=100")["findings"]}
    assert gains[2,]["gain_ns_per_step"] == pytest.approx(2e6, 0.05)


def test_names_are_folded_over_all_stretches(tmp_path):
    script = """
        for i in range(120_000):
            if i % 200 == 0:
                sw.step()
            with sw.range(f"batch {i}"):
                pass
        sw.step_end()
    """
    record(tmp_path, script)
    cut = sw.summary(tmp_path, stretch=100)
    assert (counts(cut.to_dict()["ranges"]), codes(cut.to_dict())) == (
        {"batch #": 120_000},
        {"folded_names"},
    )
    assert cut.step_ranges.columns["count"] == [200] * 600


def test_some_steps_are_read_without_the_rest(tmp_path):
    job = long_job(tmp_path, delay(2, 5, first=500))
    for steps in ("520-560", "10-40,700-760,2000", "990-"):
        whole, cut = (summary(job, "--steps", steps, *more) for more in ([], ["--stretch=500"]))
        assert cut == whole
    cut = summary(job, "--steps=400-799,2000", "--ranks=1-3", "--stretch=100")
    assert told(cut) == [("slow_rank", [2], "layer7", list(range(500, 800)))]
    assert warnings_of(cut)["nothing_selected"]["message"].endswith("step 2000")


def test_a_page_and_python_have_all_rows_wherever_the_stretches_are_reduced(tmp_path):
    job = long_job(tmp_path, delay(2, 5, first=120), steps=200)
    local = sw.summary(job, stretch=32)
    assert local.step_ranges.columns == sw.summary(job).step_ranges.columns
    with ThreadPoolExecutor(2) as pool:
        spread = sw.summary(job, stretch=32, executor=pool)
    assert (spread.to_dict(), spread.to_html()) == (local.to_dict(), local.to_html())


def test_a_lack_of_room_for_the_rows_is_an_error_that_names_the_folder(tmp_path):
    job = long_job(tmp_path, steps=100)
    nowhere = {"TMPDIR": str(tmp_path / "absent")}
    refusal = run("summary", job, "--stretch=40", "--format=json", env=nowhere, status=1)
    assert "cannot keep the rows of a long run there (TMPDIR names the folder)" in refusal.stderr
    assert "No rank is slow" in run("summary", job, "--stretch=40", env=nowhere).stdout


# Each step fills a few kilobytes, so that the stretches lie in different chunks.
RECORDED = """
    def work():
        for _ in range(300):
            with sw.range("inner"):
                pass

    def abandon():
        sw.range_push("abandoned")

    def in_thread(target):
        thread = threading.Thread(target=target)
        thread.start()
        thread.join()

    with sw.range("set-up"):
        sw.region_register(4096, 1000)
    for epoch in range(2):
        with sw.range("epoch"):
            for step in range(100 * epoch, 100 * epoch + 100):
                # A rollback, across a place where a cut would be.
                for number in [step] if step != 81 else [81, 78, 79, 80, 81]:
                    sw.step(number)
                    across = sw.range_start("across")
                    work()
                    sw.mark("tick")
                    if step % 10 == 0:
                        in_thread(abandon if step == 30 else work)
                    sw.step_end()
                    with sw.range("between"):
                        sw.range_end(across)
    sw.region_register(8192, 500)
    sw.range_push("unended")
    os._exit(0)
"""


def test_each_event_of_a_real_recording_counts_once(tmp_path):
    record(tmp_path, RECORDED)
    whole, cut = summary(tmp_path), summary(tmp_path, "--stretch=40")
    assert counts(cut["ranges"]) == counts(whole["ranges"])
    assert counts(cut["ranges"])["epoch"] == 2
    for name in ("inner", "across", "between", "set-up"):
        assert by_name(cut["ranges"])[name] == by_name(whole["ranges"])[name]
    same = ("steps", "totals", "marks", "warnings")
    assert tables(cut, same) == tables(whole, same)
    assert by_name(cut["open_ranges"]) == by_name(whole["open_ranges"])
    assert column(cut["open_ranges"], "name") == ["abandoned", "unended"]
    assert codes(cut) == {"repeated_step"}


def test_ranks_may_begin_and_end_in_different_stretches(tmp_path):
    for rank, steps in enumerate([range(200), range(70, 200), range(45)]):
        script = f"for step in {steps}:\n  sw.step(step)\n  sw.mark('tick')\nsw.step_end()"
        job = {"RANK": rank, "WORLD_SIZE": 3, "STEPWATCH_RUN_ID": "ragged"}
        record(tmp_path, script, env=job)
    (tmp_path / "config.json").write_text('{"lr": 1}')
    cut = summary(tmp_path, "--stretch=40")
    assert column(cut["totals"], "steps") == [200, 130, 45]
    same = ("ranks", "steps", "totals", "marks")
    assert tables(cut, same) == tables(summary(tmp_path), same)


def test_a_file_that_is_cut_short_or_unreadable_is_reported_once(tmp_path):
    job = long_job(tmp_path)
    os.truncate(job / "long.rank1.stepwatch", 300_000)
    os.truncate(job / "long.rank3.stepwatch", 100)
    whole, cut = (warnings_of(summary(job, *more, status=3)) for more in ([], ["--stretch=100"]))
    assert [cut[code] for code in ("cut_short", "unreadable_file")] == [
        whole[code] for code in ("cut_short", "unreadable_file")
    ]

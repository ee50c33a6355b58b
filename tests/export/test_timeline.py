"""`export --to perfetto`."""

import gzip
import json
import resource
import signal
import subprocess
from collections import defaultdict
from decimal import Decimal

import pytest

from jobs import slow, write_job
from recording import eventually, record
from support import (
    ENVIRONMENT,
    ROOT,
    SHARED,
    STEPWATCH,
    annotation,
    by_name,
    figures,
    generate_ascend,
    kernel,
    names_in,
    needs_shared,
    run,
    simple_events,
    span,
    step,
    summary,
    sums,
    warnings_of,
    write_trace,
)

EVERYTHING = """
    sw.set_level("l1")
    for number in range(3):
        sw.step()
        loading = sw.range_start("load", domain="io")
        with sw.range('a "quoted"\\n\u00e9'):
            sw.range_end(loading)
            start = sw.now()
            sw.report_launch("matmul", start, sw.now(), blocks=24, task_type="AI_CORE")
            sw.mark("pair_start"); sw.mark("seen"); sw.mark("pair_stop")
        sw.range_end(sw.collective_start("all_reduce"))
        sw.region_register(4096 * (number + 1), 100, name="cache")
    sw._recorder.report_recovery(0, 1, 0, 5, 6, "uce", "redone", None)
    sw.range_push("unended"); sw.mark("unstopped_start")
    os._exit(0)
    """


def export(tmp_path, *arguments, status=0):
    run("export", *arguments, "--to", "perfetto", "-o", tmp_path / "out.json", status=status)
    return json.loads((tmp_path / "out.json").read_text(), parse_float=Decimal)


def events(timeline, **fields):
    return [event for event in timeline["traceEvents"] if fields.items() <= event.items()]


def track_names(timeline):
    return {event["tid"]: event["args"]["name"] for event in events(timeline, name="thread_name")}


def comparable(report):
    return figures(report) | {"warnings": None}


def assert_viewers_keep_every_span(timeline):
    tracks = defaultdict(list)
    for event in events(timeline, ph="X"):
        tracks[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    for spans in tracks.values():
        ends = []
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            ends = [outer for outer in ends if outer > start]
            assert not ends or end <= ends[-1]
            ends.append(end)
    assert min(event["ts"] for event in timeline["traceEvents"] if "ts" in event) >= 0


def assert_round_trip(tmp_path, source, *options):
    timeline = export(tmp_path, source, *options)
    assert comparable(summary(tmp_path / "out.json")) == comparable(summary(source, *options))
    assert_viewers_keep_every_span(timeline)
    return timeline


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        *(f"ascend/{name}" for name in ("db", "text", "msprof")),
        *(f"kineto/{name}" for name in ("backward-thread", "cpu-gloo", "old-categories", "rocm")),
        *(
            pytest.param(f"kineto/{name}", marks=pytest.mark.release_only)
            for name in ("cuda-graphs", "epoch-ns", "large", "nccl", "two-ranks")
        ),
    ],
)
def test_a_real_profile_comes_back_with_every_figure(tmp_path, name):
    assert_round_trip(tmp_path, SHARED / "profiles" / name)


@pytest.mark.parametrize("options", [(), ("--ranks", "1,3", "--steps", "2-3")])
def test_a_generated_job_comes_back_with_every_figure(tmp_path, generated, options):
    assert_round_trip(tmp_path, generated("messy"), *options)


@pytest.mark.parametrize("options", [(), ("--steps", "1")])
def test_a_recording_comes_back_with_every_figure(tmp_path, options):
    record(tmp_path / "run", EVERYTHING)
    timeline = assert_round_trip(tmp_path, tmp_path / "run", *options)
    assert [event["args"]["bytes"] for event in events(timeline, ph="C")] == (
        [100, 200] if options else [100, 200, 300]
    )
    assert any(name.endswith("overlapping 1") for name in track_names(timeline).values())


def test_a_recording_without_steps_keeps_its_length(tmp_path):
    record(tmp_path / "run", "sw.mark('a'); time.sleep(0.01); sw.region_register(8, 8)")
    assert_round_trip(tmp_path, tmp_path / "run")


def test_memory_of_a_process_that_has_ended_leaves_the_counter(tmp_path):
    script = """
        sw.step(); sw.region_register(8, 1)
        if os.fork() == 0:
            sw.region_register(16, 10); os._exit(0)
        os.wait(); time.sleep(0.05); sw.step(); sw.step()
        """
    record(tmp_path / "run", script)
    assert [e["args"]["bytes"] for e in events(export(tmp_path, tmp_path / "run"), ph="C")] == [
        1,
        11,
        1,
    ]


def test_memory_that_changed_between_the_selected_steps_is_caught_up_with(tmp_path):
    script = """
        sw.step(); sw.region_register(8, 64)
        sw.step(); sw.region_unregister(8)
        sw.step(); sw.step()
        """
    record(tmp_path / "run", script)
    counters = events(export(tmp_path, tmp_path / "run", "--steps", "0,2"), ph="C")
    assert [event["args"]["bytes"] for event in counters] == [64, 0]


def test_an_export_beside_its_source_is_not_taken_for_input(tmp_path):
    job = write_job(tmp_path)
    before = summary(job)
    for _ in range(2):
        run("export", job, "-o", job / "timeline.json.gz")
    assert summary(job) == before
    assert (
        "inside the input"
        in run("export", job, "--to=ascend-db", "-o", job / "db", status=2).stderr
    )


def test_clocks_that_differ_by_no_more_than_the_noise_are_left(tmp_path):
    clocks = export(tmp_path, ROOT / "examples/traces")["stepwatch"]["clocks"]
    assert [(clock["ahead_ns"], clock["collectives"]) for clock in clocks[1:]] == [(0, 10)] * 3


def test_an_export_of_an_export_is_the_same(tmp_path):
    record(tmp_path / "run", EVERYTHING)
    first = export(tmp_path, tmp_path / "run")
    second = export(tmp_path, (tmp_path / "out.json").rename(tmp_path / "first.json"))

    def content(timeline):
        kept = (event for event in timeline["traceEvents"] if event["ph"] != "M")
        return sorted((e["ts"], e.get("dur", 0), e["ph"], e["name"]) for e in kept)

    assert content(second) == content(first)


def test_a_timeline_of_version_1_opens_whole():
    path = ROOT / "tests/data/timeline1.json.gz"
    report, timeline = (
        summary(path),
        json.loads(gzip.decompress(path.read_bytes()), parse_float=Decimal),
    )
    for table, field, categories in (
        ("ranges", "host_ns", ["range"]),
        ("launches", "host_ns", ["launch"]),
        ("kernels", "device_ns", ["compute", "communication", "copy"]),
    ):
        expected = defaultdict(int)
        for category in categories:
            for event in events(timeline, ph="X", cat=category):
                expected[event["name"]] += 1000 * event["dur"]
        assert sums(report[table], field) == expected != {}
    others = ("ranks", "steps", "marks", "launch_shapes", "open_ranges", "recoveries")
    assert [len(report[table]) for table in others] == [2, 3, 2, 1, 2, 1]
    assert by_name(report["ranges"])["outer"]["device_busy_ns"]["sum"] == 9000


def test_ranks_are_processes_with_tracks_arrows_and_exact_times(tmp_path):
    late = 1_750_000_000_000_000
    for rank in (0, 5):
        launched = kernel("k", late + 10, late + 50, 0.001)
        write_trace(tmp_path / f"job/{rank}.json", [step(1, late, 100), *launched], rank)
    timeline = export(tmp_path, tmp_path / "job")
    processes = [(e["pid"], e["args"]["name"]) for e in events(timeline, name="process_name")]
    assert processes == [(0, "rank 0"), (5, "rank 5")]
    names = track_names(timeline)
    assert [
        (event["ph"], event["name"], names[event["tid"]], event["ts"], event.get("dur"))
        for event in events(timeline, pid=5)
        if event["ph"] != "M"
    ] == [
        ("X", "step 1", "steps", 0, 100),
        ("X", "cudaLaunchKernel", "thread 1", 10, 1),
        ("X", "k", "stream 7", 50, Decimal("0.001")),
        ("s", "launch", "thread 1", 10, None),
        ("f", "launch", "stream 7", 50, None),
    ]
    assert [event["id"] for event in events(timeline, name="launch")] == [1, 1, 2, 2]


def test_the_windows_of_a_rank_share_its_tracks(tmp_path):
    write_trace(tmp_path / "job/b.json", simple_events())
    write_trace(tmp_path / "job/a.json", simple_events(first_step=7, start=1000))
    timeline = export(tmp_path, tmp_path / "job")
    assert sorted(track_names(timeline).values()) == ["steps", "thread 1"]
    assert summary(tmp_path / "out.json")["steps"] == summary(tmp_path / "job")["steps"]


def test_hosts_are_aligned_on_the_ends_of_their_collectives(tmp_path):
    job = generate_ascend(tmp_path / "job", "--ranks 9 --steps 3 --clock-skew-ms 50 --slow-rank 8")
    result = run("export", job, "-o", tmp_path / "out.json")
    timeline = json.loads((tmp_path / "out.json").read_text())
    ends = [
        max(e["ts"] + e["dur"] for e in events(timeline, pid=rank, cat="communication"))
        for rank in (0, 8)
    ]
    assert ends[1] == pytest.approx(ends[0], abs=20)
    reference, other = timeline["stepwatch"]["clocks"]
    assert (reference["ahead_ns"], other["host"], other["ranks"]) == (0, "node1", [8])
    assert f"node1 (rank 8) was {abs(other['ahead_ns']) / 1e6:.2f} ms" in result.stderr


def test_a_host_is_aligned_through_others_and_a_lone_one_is_named(tmp_path):
    def collective(group, end, name="gloo:all_reduce"):
        return span("user_annotation", name, end - 5, 5, **{"Process Group Name": group})

    ends = [
        [collective("a", 100), collective("q", 150, "nccl:all_reduce")],
        [collective("b", 7200)],
        [collective("a", 1100), collective("b", 1200)],
        [collective("c", 300), collective("q", 950, "nccl:all_reduce")],
    ]
    for rank, collectives in enumerate(ends):
        write_trace(tmp_path / f"job/{rank}.json", collectives, rank)
    clocks = export(tmp_path, tmp_path / "job")["stepwatch"]["clocks"]
    assert [clock["ahead_ns"] for clock in clocks] == [0, 7_000_000, 1_000_000, None]
    warning = run("export", tmp_path / "job", "-o", tmp_path / "out.json").stderr.splitlines()[-1]
    assert warning.startswith("warning [unaligned_clock]")
    assert warning.endswith(": rank 3")


def test_a_gz_name_compresses_and_summary_selects_ranks_from_it(tmp_path):
    job = write_job(tmp_path / "job", slow([1], "mlp", 3000), steps=200)
    run("export", job, "-o", tmp_path / "out.json.gz", "--jobs", "1")
    export(tmp_path, job)
    plain = (tmp_path / "out.json").read_bytes()
    assert gzip.decompress((tmp_path / "out.json.gz").read_bytes()) == plain
    chosen = ("--ranks", "1-2")
    assert figures(summary(tmp_path / "out.json.gz", *chosen)) == figures(summary(job, *chosen))


def test_a_timeline_that_is_saved_again_cut_shuffled_or_newer(tmp_path):
    path = tmp_path / "out.json"
    export(tmp_path, write_job(tmp_path / "job"))
    whole, text = comparable(summary(path)), path.read_text()
    path.write_text(json.dumps(json.loads(text), indent=2, sort_keys=True))
    assert comparable(summary(path)) == whole
    path.write_text(text[: len(text) * 6 // 10])
    cut = summary(path, status=3)
    assert (figures(cut)["ranks"], "cut_short" in warnings_of(cut)) == ([0, 1, 2], True)
    path.write_text(text.replace('"X","pid":3', '"X","pid":0'))
    run("export", path, "-o", tmp_path / "rest.json", status=3)
    assert figures(summary(tmp_path / "rest.json", status=3))["ranks"] == [0, 1, 2]
    path.write_text(json.dumps(dict(reversed(json.loads(text).items()))))
    assert "no longer comes before" in run("summary", path, status=1).stderr
    shuffled = json.loads(text)
    shuffled["traceEvents"].sort(key=lambda event: event.get("ts", -1))
    path.write_text(json.dumps(shuffled))
    assert "no longer in the order" in run("summary", path, status=1).stderr
    path.write_text(text.replace('"timeline":1', '"timeline":2'))
    assert "needs a later stepwatch" in run("summary", path, status=1).stderr


@pytest.mark.parametrize("target", ["perfetto", "ascend-db"])
def test_what_cannot_be_exported_leaves_nothing(tmp_path, target):
    trace = write_trace(tmp_path / "job/t.json", simple_events())
    before = trace.read_bytes()

    def refusal(*arguments, status=1, **options):
        return run("export", "--to", target, trace, *arguments, status=status, **options).stderr

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))

    assert "one of the inputs" in refusal("-o", trace, status=2)
    assert "its steps run from 1 to 2" in refusal("-o", tmp_path / "out", "--steps", "9")
    assert "cannot write" in refusal("-o", tmp_path / "absent/out")
    assert "exists and is not" in refusal("-o", tmp_path / "job")
    assert f"{tmp_path}/out" in refusal("-o", tmp_path / "out", preexec_fn=limit_files)
    assert (names_in(tmp_path), trace.read_bytes()) == (["job"], before)


def test_a_damaged_rank_is_named_and_the_others_are_exported(tmp_path):
    write_trace(tmp_path / "job/rank0.json", [annotation("a", 0, 1)])
    (tmp_path / "job/rank1.json").write_text("")
    assert len(events(export(tmp_path, tmp_path / "job", status=3), cat="range")) == 1
    assert (
        "exported from"
        in warnings_of(summary(tmp_path / "out.json", status=3))["cut_short"]["message"]
    )


@pytest.mark.release_only
@pytest.mark.parametrize("target", ["perfetto", "ascend-db"])
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_the_write_leaves_nothing(tmp_path, target, sent):
    record(tmp_path / "run", "for _ in range(3_000_000): sw.range_push('a'); sw.range_pop()")
    output = tmp_path / ("out.gz" if target == "perfetto" else "out")
    command = [STEPWATCH, "export", tmp_path / "run", "--to", target, "-o", output]
    with subprocess.Popen(
        command, env=ENVIRONMENT, preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL)
    ) as process:
        eventually(lambda: list(tmp_path.glob(".stepwatch-*")))
        process.send_signal(sent)
    assert (process.returncode, names_in(tmp_path)) == (-sent, ["run"])

"""What each call records and returns."""

import json

import pytest

from recording import WRITER, codes, counts, files_in, python, record, record_program
from support import by_name, query, run, summary

MS = 1_000_000


def test_every_call_is_harmless_and_says_so_while_off(tmp_path):
    python(
        """
        assert not sw.is_recording() and sw.run_id() is None
        assert sw.range_push("a") == -1 and sw.range_pop() == -1 and sw.range_start("a") == 0
        sw.range_end(0); sw.range_end(7); sw.mark("a"); sw.step(); sw.step_end(); sw.stop()
        sw.region_register(1, 2); sw.region_unregister(1)
        with sw.range("a", domain="d"): pass
        assert len(os.listdir("/proc/self/task")) == 1
        """,
        cwd=tmp_path,
    )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("clock", ["", "monotonic"])
def test_times_agree_with_the_programs_own_clock(tmp_path, clock):
    script = """
        sw.mark("opens the file")
        wall, before = time.time_ns(), time.monotonic_ns()
        sw.step()
        with sw.range("outer"):
            time.sleep(0.02)
            with sw.range("inner"):
                start = time.monotonic_ns(); time.sleep(0.15); inside = time.monotonic_ns() - start
        sw.step_end()
        print(wall, inside, time.monotonic_ns() - before)
    """
    printed = record(tmp_path, script, env={"STEPWATCH_CLOCK": clock}).stdout
    wall, inside, outside = map(int, printed.split())
    report = summary(tmp_path)
    ranges, (step,) = by_name(report["ranges"]), report["steps"]
    inner, outer = ranges["inner"]["host_ns"]["sum"], ranges["outer"]["host_ns"]["sum"]
    slack = 20_000
    assert inside - slack <= inner <= outer - 20 * MS <= step["host_ns"] - 20 * MS
    assert step["host_ns"] <= outside + slack
    assert ranges["outer"]["self_ns"]["sum"] == outer - inner
    assert wall - slack <= step["start_ns"] <= wall + outside
    assert ranges["inner"]["device_ns"] is None


def test_each_thread_and_domain_has_its_own_stack(tmp_path):
    record(
        tmp_path,
        """
        assert [sw.range_push("a"), sw.range_push("b"), sw.range_push("c", domain="d")] == [0, 1, 0]
        seen = []
        thread = threading.Thread(target=lambda: seen.extend(
            [sw.range_pop(), sw.range_push("e"), sw.range_pop()]))
        thread.start(); thread.join()
        assert seen == [-1, 0, 0]
        assert [sw.range_pop(), sw.range_pop(), sw.range_pop()] == [1, 0, -1]
        assert [sw.range_pop(domain="d"), sw.range_pop("d")] == [0, -1]
        """,
    )
    assert counts(summary(tmp_path)["ranges"]) == {"a": 1, "b": 1, "d:c": 1, "e": 1}


def test_a_range_may_end_on_another_thread_and_still_nests(tmp_path):
    record(
        tmp_path,
        """
        with sw.range("outer"):
            sw.range_start("leaked")
            token = sw.range_start("handed over")
            with sw.range("inner"): time.sleep(0.002)
            thread = threading.Thread(target=sw.range_end, args=(token,))
            thread.start(); thread.join()
            sw.range_end(token)
            with sw.range("after"): time.sleep(0.002)
        """,
    )
    report = summary(tmp_path)
    host = {row["name"]: row["host_ns"]["sum"] for row in report["ranges"]}
    own = {row["name"]: row["self_ns"]["sum"] for row in report["ranges"]}
    assert own["handed over"] == host["handed over"] - host["inner"]
    assert own["outer"] == host["outer"] - host["handed over"] - host["after"]
    assert counts(report["ranges"])["handed over"] == 1
    assert [row["name"] for row in report["open_ranges"]] == ["leaked"]


@pytest.mark.parametrize("order", ["", "random.Random(1).shuffle(tokens)"])
def test_many_open_ranges_may_end_in_any_order(tmp_path, order):
    script = f"""
        import random
        with sw.range("outer"):
            tokens = [sw.range_start("request") for _ in range(200_000)]
            {order}
            for token in tokens: sw.range_end(token)
    """
    record(tmp_path, script)
    ranges = by_name(
        json.loads(run("summary", tmp_path, "--format=json", timeout=100).stdout)["ranges"]
    )
    outer, requests = ranges["outer"], ranges["request"]
    assert requests["count"] == 200_000
    assert 0 < outer["self_ns"]["sum"] <= outer["host_ns"]["sum"] - requests["host_ns"]["max"]


def test_ranges_belong_to_the_step_they_begin_in(tmp_path):
    record(
        tmp_path / "run",
        """
        with sw.range("setup"): pass
        for number in (None, None, 100, None):
            sw.step(number)
            with sw.range("work"): pass
        sw.step_end()
        with sw.range("teardown"): pass
        """,
    )
    run("summary", tmp_path / "run", "-o", tmp_path / "out.db")
    rows = query(tmp_path / "out.db", "SELECT name, step FROM step_ranges ORDER BY name, step")
    assert [tuple(row.values()) for row in rows] == [
        ("setup", None),
        ("teardown", None),
        *(("work", step) for step in (0, 1, 100, 101)),
    ]
    assert counts(summary(tmp_path / "run", "--steps", "1-100")["ranges"]) == {"work": 2}


def test_the_step_that_a_program_fails_in_has_no_length(tmp_path):
    script = "sw.step(); sw.step(); sw.range_push('last'); sys.exit(3)"
    record(tmp_path, script, status=3)
    report = summary(tmp_path)
    assert [row["step"] for row in report["steps"]] == [0]
    assert [(row["name"], row["step"]) for row in report["open_ranges"]] == [("last", 1)]


def test_marks_pair_up_as_in_any_profile(tmp_path):
    names = ["io_stop", "io_start", "io_start", "tick", "io_stop", "io_stop", "io_start", "tick"]
    record(tmp_path, f"for name in {names}: sw.mark(name)")
    report = summary(tmp_path)
    assert counts(report["ranges"]) == {"io": 2}
    assert counts(report["marks"]) == {"tick": 2, "io_start": 1, "io_stop": 1}
    assert [row["name"] for row in report["open_ranges"]] == ["io"]


def test_the_decorator_covers_all_of_each_kind_of_function(tmp_path):
    record(
        tmp_path,
        """
        import asyncio, inspect

        @sw.range
        def bare(depth): return bare(depth - 1) if depth else "bottom"
        @sw.range("fails", domain="d")
        def fails(): raise KeyError
        @sw.range()
        def generator():
            time.sleep(0.01); yield (yield 1)
        @sw.range("coroutine")
        async def coroutine(seconds): await asyncio.sleep(seconds); return seconds
        @sw.range("stream")
        async def stream():
            await asyncio.sleep(0.01); yield (yield 1)
        async def block(name, seconds):
            with sw.range(name): await asyncio.sleep(seconds)
        async def main():
            assert await asyncio.gather(coroutine(0.01), coroutine(0.01)) == [0.01, 0.01]
            await asyncio.gather(block("short", 0.01), block("long", 0.3))
            items = stream()
            assert [await anext(items), await items.asend(5)] == [1, 5]
            await items.aclose()

        assert bare(2) == "bottom" and bare.__name__ == "bare"
        try: fails()
        except KeyError: pass
        items = generator()
        assert [next(items), items.send(5), list(items)] == [1, 5, []]
        assert inspect.iscoroutinefunction(coroutine)
        asyncio.run(main())
        """,
    )
    report = summary(tmp_path)
    lasting = {"generator": 1, "coroutine": 2, "stream": 1, "short": 1, "long": 1}
    assert counts(report["ranges"]) == {"bare": 3, "d:fails": 1} | lasting
    shortest = {row["name"]: row["host_ns"]["min"] for row in report["ranges"]}
    assert all(shortest[name] > 9 * MS for name in lasting)
    assert shortest["long"] > 290 * MS
    assert report["open_ranges"] == []


def test_one_range_object_can_be_entered_again_and_from_two_threads(tmp_path):
    record(
        tmp_path,
        """
        shared = sw.range("shared")
        inside, left = threading.Event(), threading.Event()
        def other():
            with shared: inside.set(); left.wait()
        thread = threading.Thread(target=other)
        with shared, shared:
            thread.start(); inside.wait()
        left.set(); thread.join()
        import contextlib
        with contextlib.ExitStack() as stack: assert stack.enter_context(shared) is shared
        """,
    )
    assert counts(summary(tmp_path)["ranges"]) == {"shared": 4}


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ([], {"default", "a", "b"}),
        (["--domain-include", "a,default"], {"a", "default"}),
        (["--domain-exclude", "default", "--domain-exclude", "b"], {"a"}),
        (["--domain-include", "a", "--domain-exclude", "a"], {"a"}),
    ],
)
def test_a_filtered_call_returns_as_when_off(tmp_path, flags, kept):
    script = """
        sw.step()
        for domain in ("default", "a", "b"):
            token = sw.range_start("x", domain)
            results = sw.range_push("x", domain), sw.range_pop(domain), token > 0
            sw.range_end(token)
            assert results in ((0, 0, True), (-1, -1, False))
            if token: print(domain)
    """
    assert set(record(tmp_path, script, *flags).stdout.split()) == kept
    report = summary(tmp_path)
    assert {row["domain"] for row in report["ranges"]} == kept
    assert len(report["steps"]) == 1


def test_start_takes_the_same_lists(tmp_path):
    script = """
        assert sw.start(sys.argv[1], domain_exclude="noisy", rank=3) and sw.is_recording()
        sw.mark("a", "noisy"); sw.mark("b", "calm")
    """
    python(script, tmp_path)
    report = summary(tmp_path)
    assert (counts(report["marks"]), report["ranks"][0]["rank"]) == ({"calm:b": 1}, 3)


def test_a_destroyed_domain_is_off_until_it_is_created_again(tmp_path):
    record(
        tmp_path,
        """
        domain = sw.domain_create("d")
        assert domain == sw.domain_create("d") != sw.domain_create("default") == 0
        sw.range_push("interrupted", domain)
        sw.domain_destroy(domain)
        assert sw.range_push("ignored", domain) == -1
        for _ in range(3000): sw.domain_destroy(sw.domain_create("d"))
        assert sw.range_pop("d") == -1
        assert sw.range_push("again", "d") == 0 and sw.range_pop(domain) == 0
        """,
    )
    report = summary(tmp_path)
    assert (counts(report["ranges"]), report["open_ranges"]) == ({"d:again": 1}, [])
    assert codes(report) == {"interrupted_range"}


def test_too_many_domains_give_one_warning_and_never_the_default(tmp_path):
    result = record(tmp_path, "for i in range(1100): sw.mark('m', f'd{i}')")
    assert result.stderr.count("too many domains") == 1
    domains = {row["domain"] for row in summary(tmp_path)["marks"]}
    assert domains == {f"d{i}" for i in range(1020)}


def test_switching_inside_a_range_never_pairs_the_wrong_ends(tmp_path):
    python(
        """
        sw.range_push("before"); early = sw.range("early"); early.__enter__()
        sw.start(sys.argv[1] + "/first")
        sw.range_push("outer"); token = sw.range_start("started")
        sw.stop()
        sw.range_push("while off")
        sw.start(sys.argv[1] + "/second")
        sw.range_start("stays open"); sw.range_push("inner")
        assert [sw.range_pop(), sw.range_pop(), sw.range_pop(), sw.range_pop()] == [0, -1, -1, -1]
        sw.range_end(token); early.__exit__(None, None, None)
        """,
        tmp_path,
    )
    first, second = summary(tmp_path / "first"), summary(tmp_path / "second")
    assert first["ranges"] == []
    assert {row["name"] for row in first["open_ranges"]} == {"outer", "started"}
    assert counts(second["ranges"]) == {"inner": 1}
    assert [row["name"] for row in second["open_ranges"]] == ["stays open"]


def test_hostile_names_and_unbalanced_pops_are_harmless(tmp_path):
    assert "no folder was named" in record_program(tmp_path, WRITER, "hostile").stderr
    report = summary(tmp_path)
    assert counts(report["ranges"]) == {"(unnamed)": 1, "h" * 1024: 1, "d" * 1000: 50_000}
    assert counts(report["marks"]) == {
        "(unnamed)": 2,
        "caf\ufffd \x1b[2J": 1,
        "\u20ac" * 341: 1,
        "h" * 255 + ":far": 1,
        "odd stream": 1,
    }
    assert "\x1b" not in run("summary", tmp_path).stdout


def test_python_takes_any_text_and_refuses_what_is_none(tmp_path):
    record(
        tmp_path,
        r"""
        for name in (None, "", b"\xff", "\udcff", "a\0b"): sw.mark(name)
        for call in (lambda: sw.mark(3), lambda: sw.mark(), lambda: sw.range("a", colour=1),
                     lambda: sw.mark("a", name="b"), lambda: sw.mark("a", domain=1.5),
                     lambda: sw.mark("a", stream="s"), lambda: sw.range_end("a")):
            try: call()
            except TypeError: continue
            sys.exit("no TypeError")
        for call in (lambda: sw.step(-1), lambda: sw.start("x", max_size=5)):
            try: call()
            except ValueError: continue
            sys.exit("no ValueError")
        """,
    )
    expected = {"(unnamed)": 2, "\ufffd": 1, "\\udcff": 1, "a\0b": 1}
    assert counts(summary(tmp_path)["marks"]) == expected


def test_names_that_differ_only_in_the_middle_stay_apart(tmp_path):
    names = "[f'{pad}{i}{pad}' for pad in ('', 'ab', 'x' * 8, 'y' * 20) for i in range(1500)]"
    record(tmp_path, f"for name in {names} * 3:\n    with sw.range(name): pass")
    assert counts(summary(tmp_path)["ranges"]) == dict.fromkeys(eval(names), 3)
    assert len(files_in(tmp_path)) == 1

"""`--format html`, in a real browser."""

import json
import re

import pytest

import make_large_job
from browser import chromium, opened, quantity, rows_of
from jobs import USUAL, slow, write_job
from recording import as_json, python, record
from support import (
    ROOT,
    SHARED,
    annotation,
    by_name,
    kernel,
    needs_shared,
    run,
    step,
    summary,
    write_trace,
)

DEMO = ROOT / "examples/traces"
HOSTILE = [
    "</script><script>alert(1)</script>",
    "<!--<script>",
    "<img src=x onerror=alert(1)>",
    "</noscript></pre><b>&amp;",
    '" onmouseover="alert(1)',
    "/* scripts */ <!-- data --> ${x} `y`",
    "__proto__",
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def show(browser, tmp_path):
    def make(*arguments, command="summary", status=0, **options):
        run(command, *arguments, "-o", tmp_path / "page.html", status=status)
        return opened(browser, tmp_path / "page.html", **options)

    return make


def shown(value):
    """A figure on the page has three digits."""
    return None if value is None else pytest.approx(value, rel=0.0051, abs=0.51)


def column(page, selector, title):
    return [row[title] for row in rows_of(page, selector)]


def picked(page):
    return page.inner_text("#detail h3").replace("\u00a0", " ")


def click_cell(page, row, rows, across, columns):
    """The axes take 64 pixels on the left, and 22 below."""
    box = page.locator(".map canvas").bounding_box()
    x = 64 + (across + 0.5) * min(120, (box["width"] - 64) / columns)
    page.click(".map", position={"x": x, "y": (row + 0.5) * (box["height"] - 22) / rows})


def colour_of_picked(page):
    return page.evaluate(
        """() => {
          const {offsetLeft, offsetTop} = document.querySelector('.picked');
          const context = document.querySelector('.map canvas').getContext('2d');
          const copy = new OffscreenCanvas(1, 1).getContext('2d');
          copy.drawImage(context.canvas, -offsetLeft - 1, -offsetTop - 1);
          return [...copy.getImageData(0, 0, 1, 1).data];
        }"""
    )


def test_the_verdict_comes_first_with_its_evidence(show):
    with show(DEMO) as page:
        assert page.locator("main > section").first.get_attribute("id") == "verdict"
        assert page.inner_text("h1") == summary(DEMO)["verdict"]["message"].replace("`", "")
        assert "The rank arrived last at 10 of 10 collectives" in page.inner_text("#verdict")
        assert picked(page).startswith("Rank 2, step")


@pytest.mark.parametrize(
    "folder", [DEMO, pytest.param(SHARED / "profiles/ascend/db", marks=needs_shared)]
)
def test_the_figures_equal_those_of_the_json(show, folder):
    report = summary(folder)
    with show(folder) as page:
        while page.locator(".more").count() > 0:
            page.locator(".more").first.click()
        assert {
            row["Range"]: [row["Count"], *(quantity(row[k]) for k in ("Total", "Mean", "p99"))]
            for row in rows_of(page, "#ranges")
        } == {
            row["name"]: [
                f"{row['count']:,}",
                *(shown(row["host_ns"][key]) for key in ("sum", "mean", "p99")),
            ]
            for row in report["ranges"]
        }
        assert [(row["Kernel"], quantity(row["Total"])) for row in rows_of(page, "#kernels")] == [
            (row["name"], shown(row["device_ns"]["sum"])) for row in report["kernels"]
        ]
        assert [
            [quantity(row[key]) for key in ("Comm.", "Wait", "Length")]
            for row in rows_of(page, "#breakdown")
        ] == [
            [shown(row[f"{key}_ns"] / row["steps"]) for key in ("communication", "wait", "length")]
            for row in report["totals"]
        ]


def test_a_click_shows_that_step_beside_the_median_ranks(show, tmp_path):
    job = write_job(tmp_path / "job", lambda rank, number: {"mlp": 100 * rank * number}, ranks=5)
    steps = {(row["rank"], row["step"]): row for row in summary(job)["steps"]}
    with show(job) as page:
        click_cell(page, 4, 5, 6, 10)
        assert picked(page) == "Rank 4, step 7, beside the median rank 2"
        rows = {row.get("Step", row.get("Range")): row for row in rows_of(page, "#detail")}
        for rank in (2, 4):
            for title, key in {
                "Work": "work_ns",
                "Wait": "wait_ns",
                "Step time": "host_ns",
            }.items():
                assert quantity(rows[title][f"Rank {rank}"]) == shown(steps[rank, 7][key])
        assert [rows["mlp"][key] for key in ("Rank 4", "Rank 2", "Excess")] == [
            "5.80 ms",
            "4.40 ms",
            "+1.40 ms",
        ]


def test_a_pipeline_stage_is_held_against_its_own_peers(show, tmp_path):
    def work(rank):
        return USUAL if rank < 3 else {"head": 9000, "loss": 5000, "update": 4000}

    with show(write_job(tmp_path / "job", ranks=6, work=work)) as page:
        click_cell(page, 5, 6, 0, 10)
        assert picked(page) == "Rank 5, step 1, beside the median rank 4"


def test_the_map_shows_any_figure_and_slow_is_orange_on_both_themes(show, tmp_path):
    with show(write_job(tmp_path / "job", slow([1], "mlp", 2000)), color_scheme="dark") as page:
        for button in ("Light", "Dark"):
            page.select_option("select", label="mlp")
            red, _, blue, _ = colour_of_picked(page)
            assert red > blue + 100
            page.select_option("select", label="Wait")
            red, _, blue, _ = colour_of_picked(page)
            assert blue > red + 100
            paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
            assert (paper == "rgb(255, 255, 255)") == (button == "Dark")
            page.get_by_role("button", name=button).click()
        page.locator("#ranges").get_by_role("link", name="attention").click()
        assert page.inner_text("#heat-map .readout").endswith(": 2.00 ms (0 ns)")


def test_a_range_of_few_steps_is_pale_if_balanced_and_warm_up_is_pointed_out(show, tmp_path):
    def delay(_, number):
        return {1: {"data": 90_000}, 5: {"save": 2000}}.get(number)

    with show(write_job(tmp_path / "job", delay, noise=0.01)) as page:
        page.select_option("select", label="save")
        assert quantity(page.inner_text("#heat-map .legend").split("+")[1]) > 190_000
        assert "includes warm-up and stub steps (1)" in page.inner_text("#breakdown")


def test_ranges_are_a_tree_that_sorts_folds_and_searches(show, tmp_path):
    with show(write_job(tmp_path / "job", slow([1], "mlp", 600), collective=None)) as page:
        assert column(page, "#ranges", "Range") == [
            "forward",
            "mlp",
            "attention",
            "backward",
            "data",
        ]
        assert rows_of(page, "#ranges")[1]["Highest"] == "+20% rank 1"
        by_range = page.locator("#ranges th").get_by_role("button", name="Range")
        by_range.click()
        assert column(page, "#ranges", "Range") == [
            "backward",
            "data",
            "forward",
            "attention",
            "mlp",
        ]
        by_range.click()
        assert column(page, "#ranges", "Range") == [
            "forward",
            "mlp",
            "attention",
            "data",
            "backward",
        ]
        page.get_by_role("button", name="What is inside forward").click()
        assert column(page, "#ranges", "Range") == ["forward", "data", "backward"]
        page.get_by_role("searchbox", name="Search ranges").fill("ML")
        assert column(page, "#ranges", "Range") == ["forward", "mlp"]
        page.get_by_role("searchbox", name="Search ranges").fill("(")
        assert "No range matches" in page.inner_text("#ranges")


def test_the_map_zooms_around_the_picked_cell(show, tmp_path):
    with show(write_job(tmp_path / "job", slow([2], "mlp", 9000, steps=[30]), steps=40)) as page:
        width = page.locator(".picked").bounding_box()["width"]
        assert page.get_by_label("Zoom out").is_disabled()
        page.get_by_label("Zoom in").click()
        page.press(".map", "+")
        assert picked(page).startswith("Rank 2, step 30")
        assert page.locator(".picked").bounding_box()["width"] == pytest.approx(4 * width, rel=0.1)
        click_cell(page, 1, 4, 0, 10)
        assert picked(page).startswith("Rank 1, step 25")
        # The view follows the keys beyond its edge.
        page.press(".map", "ArrowLeft")
        assert picked(page).startswith("Rank 1, step 24")
        for _ in range(2):
            page.press(".map", "-")
        assert page.locator(".picked").bounding_box()["width"] == pytest.approx(width, abs=1)


@needs_shared
def test_one_rank_opens_with_the_shares_of_its_step(show):
    folder = SHARED / "profiles/single-rank/input-bound"
    report = summary(folder)
    with show(folder) as page:
        sections = page.locator("main > section").evaluate_all("all => all.map(one => one.id)")
        assert sections[:4] == ["verdict", "shares", "idle", "operators"]
        assert quantity(column(page, "#shares", "Time")[0]) == shown(
            report["shares"][0]["ns_per_step"]
        )
        assert quantity(column(page, "#idle", "Time")[0]) == shown(report["idle"][0]["ns_per_step"])
        assert any(rate.endswith("T") for rate in column(page, "#operators", "FLOP/s"))


def test_the_keyboard_reaches_and_works_the_map_the_chart_and_the_tables(show, tmp_path):
    with show(write_job(tmp_path / "job", slow([2], "mlp", 2000, steps=[4]))) as page:

        def tab_to(selector):
            for _ in range(60):
                page.keyboard.press("Tab")
                if page.evaluate("s => document.activeElement.matches(s)", selector):
                    return
            pytest.fail(f"Tab never reaches {selector}")

        tab_to(".map")
        assert picked(page).startswith("Rank 2, step 4")
        for key in ("ArrowDown", "ArrowDown", "ArrowLeft"):
            page.keyboard.press(key)
        assert picked(page).startswith("Rank 3, step 3")
        tab_to("#step-time .plot")
        for key in ("Home", "ArrowRight", "ArrowRight", "ArrowRight"):
            page.keyboard.press(key)
        assert page.inner_text("#step-time .readout") == "Step 4: 12.5 ms"
        tab_to("#breakdown th button")
        page.keyboard.press("Enter")
        assert column(page, "#breakdown", "Rank") == ["3", "2", "1", "0"]
        page.keyboard.press("Enter")
        assert column(page, "#breakdown", "Rank") == ["0", "1", "2", "3"]


@pytest.fixture
def hostile(tmp_path):
    folder = write_job(tmp_path / "<b>job", slow([1], HOSTILE[0], 9000), host=lambda _: "<i>")
    trace = json.loads((folder / "rank1.json").read_text())
    for i, name in enumerate(HOSTILE):
        trace["traceEvents"] += [annotation(name, 10 + i, 1), *kernel(name, 10 + i, 10 + i, 1)]
    (folder / "rank1.json").write_text(json.dumps(trace))
    (folder / "<img src=x>.json").write_text("")
    return folder


@pytest.mark.parametrize("command", ["summary", "compare"])
def test_names_stay_text(show, hostile, command):
    with show(*[hostile] * (2 if command == "compare" else 1), command=command, status=3) as page:
        page.get_by_role("searchbox", name="Search ranges").fill("")
        assert set(column(page, "#kernels", "Kernel")) == set(HOSTILE)
        assert set(column(page, "#ranges", "Range")) > set(HOSTILE)
        assert "<img src=x>.json" in page.inner_text("#warnings")
        assert "Some input is missing" in page.inner_text("#verdict")
        assert page.locator("img, b, i, [onmouseover], main script").count() == 0


@pytest.mark.parametrize("command", ["status", "memory"])
def test_a_result_without_charts_has_its_text_and_its_tables(show, tmp_path, command):
    script = "sw.step(); sw.range_push('<b>x'); sw.region_register(8, 3 << 20, name='<img src=x>')"
    record(tmp_path / "run", script)
    with show(tmp_path / "run", command=command) as page:
        assert page.inner_text("#text").startswith(run(command, tmp_path / "run").stdout[:12])
        assert column(page, "#table-ranks", "rank") == ["0"]
        if command == "memory":
            (row,) = rows_of(page, "#table-unreleased")
            assert (row["name"], row["range"], row["bytes"]) == ("<img src=x>", "<b>x", "3.00 MiB")
        assert page.locator("img, b").count() == 0


def test_without_scripts_the_page_is_the_text(show, hostile):
    with show(hostile, status=3, java_script_enabled=False) as page:
        assert page.locator("pre").text_content() == run("summary", hostile, status=3).stdout


def test_memory_and_recoveries_of_a_recording_are_drawn(show, tmp_path):
    record(
        tmp_path / "run",
        """
        for number in range(2000):
            sw.step()
            sw.region_register(number + 1, 3 << 30 if number == 777 else 1024, name="x")
            if number % 2: sw.region_unregister(number + 1)
        sw._recorder.report_recovery(0, 1200, 0, 44_000_000, 4096, "uce", "redone", None)
        """,
    )
    peak = as_json("memory", tmp_path / "run")["ranks"][0]["peak"]["bytes"]
    with show(tmp_path / "run") as page:
        legend = re.search(r"Peak of (\S+ \S+)", page.inner_text("#memory"))
        assert quantity(legend[1]) == shown(peak)
        assert (
            page.text_content("#step-time .recovery")
            == "Step 1200: uce on rank 0, redone in 44.0 ms"
        )
        assert column(page, "#step-time", "Cost") == ["44.0 ms"]


def test_memory_in_a_trace_is_drawn(show, tmp_path):
    def sample(time, in_use):
        args = {"Device Type": 1, "Device Id": 0, "Total Allocated": in_use, "Total Reserved": 8192}
        return {"ph": "i", "name": "[memory]", "pid": 1, "tid": 1, "ts": time, "args": args}

    events = [
        step(1, 0, 100),
        step(2, 100, 100),
        sample(150, 1024),
        sample(50, 2048),
        sample(10, 4096),
    ]
    with show(write_trace(tmp_path / "t.json", events)) as page:
        assert re.findall(r"Peak of (\S+)", page.inner_text("#memory")) == ["4.00", "8.00"]
    with show(tmp_path / "t.json", "--steps", "2") as page:
        assert re.findall(r"Peak of (\S+)", page.inner_text("#memory")) == ["2.00", "8.00"]


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_profile_without_steps_shows_what_it_has(show, tmp_path, ranks):
    for rank in range(ranks):
        write_trace(tmp_path / f"job/{rank}.json", [annotation("a", 0, 10 + rank)], rank)
    with show(tmp_path / "job") as page:
        sections = page.locator("main > section").evaluate_all("all => all.map(one => one.id)")
        assert sections == ["verdict", *["heat-map"] * (ranks > 1), "ranges"]
        assert not re.search("NaN|undefined|null|Infinity", page.inner_text("main"))


def test_a_comparison_shows_the_changes_and_each_run(show, tmp_path):
    base = write_job(tmp_path / "base", noise=0.002)
    new = write_job(tmp_path / "new", slow([3], "mlp", 4000), noise=0.002, seed=1)
    changes = by_name(as_json("compare", base, new)["ranges"])
    with show(base, new, "--fail-above", "5%", command="compare", status=4) as page:
        assert page.inner_text("h1").startswith("A step grew from 10.5")
        assert "limit of 5% fails" in page.inner_text("#verdict")
        assert {
            row["Range"]: [quantity(row[key]) for key in ("Base", "New", "Change")]
            for row in rows_of(page, "#ranges")
        } == {
            name: [shown(row[key]) for key in ("base_ns", "new_ns", "change_ns")]
            for name, row in changes.items()
        }
        assert "Rank 3 is slow" in page.inner_text("#runs")
        page.select_option("select", label="data")
        page.locator("#runs").get_by_role("button", name="Base").click()
        assert page.locator("option:checked").inner_text() == "data"
        assert "Rank 3 is slow" not in page.inner_text("#runs")
        assert picked(page).startswith("Rank ")


def test_long_names_that_differ_only_in_the_middle_stay_apart(show, tmp_path):
    events = [annotation("a" * 200 + str(i) + "z" * 200, i, 10 - 2 * i) for i in range(2)]
    path = write_trace(tmp_path / "t.json", events)
    with show(path, path, command="compare") as page:
        assert len(set(column(page, "#ranges", "Range"))) == 2


@pytest.mark.parametrize("width", [320, 390, 768])
def test_nothing_sticks_out_of_a_narrow_screen(show, generated, width):
    with show(generated("slow8"), width=width) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_jupyter_shows_the_page_in_a_frame(browser, hostile, tmp_path):
    script = "print(sw.summary(sys.argv[1])._repr_html_())"
    (tmp_path / "cell.html").write_text("<meta charset=utf-8>" + python(script, hostile).stdout)
    with opened(browser, tmp_path / "cell.html") as page:
        frame = page.frame_locator("iframe")
        frame.get_by_role("link", name="Warnings", exact=True).click()
        assert frame.locator("h1").inner_text().startswith("Rank 1 is slow")


@pytest.mark.release_only
@pytest.mark.parametrize(("ranks", "steps", "names"), [(1024, 1000, 0), (48, 200, 300)])
@pytest.mark.slow
def test_a_large_job_stays_small_and_keeps_its_outliers(show, tmp_path, ranks, steps, names):
    usual = {"data": 1000, "mlp": 30000} | {f"layer{i}": 100 for i in range(names)}
    job = make_large_job.write_job(tmp_path / "job", ranks, steps, usual)
    rank, number = make_large_job.stall(ranks, steps)
    with show(job) as page:
        assert (tmp_path / "page.html").stat().st_size < 10_000_000
        assert picked(page).startswith(f"Rank {make_large_job.slow_rank(ranks)}, step")
        # The stall shares its cell with the slow rank, and is a fifth as large.
        page.select_option("select", label="data")
        size = re.search(r"A cell is (?:(\d+) ranks by )?(\d+) steps", page.inner_text("#heat-map"))
        down, across = int(size[1] or 1), int(size[2])
        click_cell(page, rank // down, -(-ranks // down), number // across, -(-steps // across))
        assert picked(page).startswith(f"Rank {rank}, step {number},")
    for path in job.iterdir():
        path.unlink()


def test_a_pipeline_is_shown_by_stage_with_its_collectives_and_critical_path(show):
    with show(ROOT / "examples/pipeline") as page:
        assert page.inner_text("h1").startswith("Stage 2 (ranks 4-5) has")
        assert "Move layers" in page.inner_text("#verdict .advice")
        stages = page.locator("#stages .stage")
        assert [one.locator(".replica").all_inner_texts() for one in stages.all()] == [
            ["0", "1"],
            ["2", "3"],
            ["4", "5"],
        ]
        assert page.locator("#stages .named").all_inner_texts() == ["4", "5"]
        assert set(column(page, "#collectives", "Operation")) == {"send", "all_reduce"}
        assert re.search(r"runs through \d ranks: rank [45] for", page.inner_text("#timeline"))
        drawn = page.get_attribute("#timeline .critical", "d")
        page.select_option("#timeline select", index=1)
        assert page.get_attribute("#timeline .critical", "d") != drawn

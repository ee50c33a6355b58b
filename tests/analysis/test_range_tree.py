"""Which range a name is listed under."""

import pytest

from recording import record
from support import annotation, summary, write_trace


def parents(report):
    return {row["name"]: row["parent"] and row["parent"]["name"] for row in report["ranges"]}


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        pytest.param("a 0 90, b 10 50, c 20 10", {"b": "a", "c": "b"}, id="nested"),
        pytest.param(
            "all 0 99, a 0 40, x 0 10, b 50 40, x 50 10",
            {"a": "all", "b": "all", "x": "all"},
            id="under what its places share",
        ),
        pytest.param("a 0 90, x 0 80, x 95 1", {"x": "a"}, id="a stray does not count"),
        pytest.param("a 0 50, x 0 40, x 60 30", {}, id="often outside"),
        pytest.param("a 0 90, x 0 80, x 0 70, x 0 60", {"x": "a"}, id="inside itself"),
        pytest.param("a 0 90, b 0 80, a 0 70, b 0 60", {"b": "a"}, id="inside each other"),
    ],
)
def test_a_name_goes_under_the_range_that_holds_nearly_all_of_it(tmp_path, spans, expected):
    events = [annotation(n, int(s), int(d)) for n, s, d in map(str.split, spans.split(","))]
    found = parents(summary(write_trace(tmp_path / "t.json", events)))
    assert {name: parent for name, parent in found.items() if parent} == expected


def test_a_hidden_range_is_passed_over(tmp_path):
    events = [annotation("a", 0, 90), annotation("b", 10, 50), annotation("c", 20, 10)]
    path = write_trace(tmp_path / "t.json", events)
    assert parents(summary(path, "--name", "a|c")) == {"a": None, "c": "a"}


def test_a_recording_nests_across_domains_and_pairs_of_marks(tmp_path):
    script = """
        with sw.range("outer", domain="model"):
            sw.mark("pair_start")
            with sw.range("inner"): time.sleep(0.001)
            sw.mark("pair_stop")
        """
    record(tmp_path, script)
    assert {row["name"]: row["parent"] for row in summary(tmp_path)["ranges"]} == {
        "outer": None,
        "pair": {"domain": "model", "name": "outer"},
        "inner": {"domain": "default", "name": "pair"},
    }

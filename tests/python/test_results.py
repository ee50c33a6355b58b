"""The commands as Python functions, and their results."""

import gc
import json
import os
import pickle
import re

import nbclient
import nbformat
import pyarrow
import pytest

import stepwatch as sw
from jobs import slow, write_job
from recording import as_json, python, record
from support import annotation, query, read_csv, run, step, summary, write_trace


@pytest.fixture
def job(tmp_path):
    return write_job(tmp_path / "job", slow([2], "mlp", 3000))


def test_the_result_is_that_of_the_command(job):
    script = """
        import json
        report = sw.summary(sys.argv[1])
        print(json.dumps([report.to_dict(), str(report), report.to_html(), report.ranges["name"]]))
        """
    found, text, page, names = json.loads(python(script, job).stdout)
    assert found == summary(job)
    assert text == run("summary", job).stdout.rstrip()
    assert page == run("summary", job, "--format", "html").stdout
    assert names == [row["name"] for row in found["ranges"]]


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"ranks": "0-1,3"}, "--ranks 0-1,3"),
        ({"ranks": 0, "steps": range(3, 6)}, "--ranks 0 --steps 3-5"),
        ({"ranks": {3, 1, 0}, "steps": range(1, 9, 3)}, "--ranks 0,1,3 --steps 1,4,7"),
        ({"name": "mlp", "domain": ["default"], "jobs": 1}, "--name mlp --domain default"),
        ({"name": [re.compile("MLP", re.I), "^d"]}, "--name mlp --name ^d"),
    ],
)
def test_options_are_those_of_the_command(job, options, flags):
    assert sw.summary(job, **options).to_dict() == summary(job, *flags.split())


def test_paths_come_singly_or_listed_and_in_any_encoding(job):
    odd = job.rename(job.parent / os.fsdecode(b"caf\xe9"))
    first, second = odd / "rank0.json", os.fsencode(odd / "rank1.json")
    assert sw.summary(first, second).ranks["rank"] == [0, 1]
    assert sw.summary(odd.glob("*.json")).ranks["rank"] == [0, 1, 2, 3]
    with pytest.raises(sw.InputError, match=r"caf\\xe9"):
        sw.summary(odd, ranks=9)


def test_tables_are_columns_and_pandas_keeps_nanoseconds(tmp_path):
    start = 1_750_000_000_000_001
    events = [step(1, start, 10), annotation("<b>", start + 1, 2), annotation("out", start + 20, 1)]
    report = sw.summary(write_trace(tmp_path / "t.json", events))
    assert report.step_ranges["step"] == [None, 1]
    assert list(report.stragglers.to_pandas())[:2] == ["rank", "range"]
    assert next(iter(report.ranges))["host_ns_sum"] == 2000
    frame = report.steps.to_pandas()
    assert (frame["start_ns"][0], frame["compute_ns"].isna()[0]) == (1000 * start, True)
    assert str(report.step_ranges.to_pandas()["step"].dtype) == "Int64"
    assert "<td>&lt;b&gt;</td>" in report.ranges._repr_html_()
    assert all(getattr(report, name).name == name for name in report.table_names)
    with pytest.raises(KeyError, match="only domain, name"):
        report.ranges["host"]


def test_pandas_is_optional_and_recording_does_not_load_the_readers(job):
    script = """
        assert "stepwatch._analysis" not in sys.modules
        sys.modules["pandas"] = None
        table = sw.summary(sys.argv[1]).ranges
        table._repr_html_()
        table.to_pandas()
        """
    assert "ImportError: to_pandas needs pandas" in python(script, job, status=1).stderr


def test_a_result_is_saved_in_any_format_but_not_over_its_input(job, tmp_path):
    report = sw.summary(job, output=tmp_path / "r.db")
    assert len(query(tmp_path / "r.db", "SELECT * FROM steps")) == 40
    report.save(tmp_path / "tables", "csv")
    assert len(read_csv(tmp_path / "tables/steps.csv")) == 40
    report.save(tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text() == report.to_html()
    with pytest.raises(sw.UsageError, match="is a profile"):
        sw.summary(job / "rank1.json", output=job / "rank0.json")
    with pytest.raises(sw.UsageError, match="one of the inputs"):
        report.save(job / "rank0.json")
    with pytest.raises(sw.OutputError, match="absent"):
        report.save(tmp_path / "absent/r.json")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"ranks": "x"}, sw.UsageError),
        ({"ranks": []}, sw.UsageError),
        ({"steps": -1}, sw.UsageError),
        ({"name": "("}, sw.UsageError),
        ({"jobs": 0}, sw.UsageError),
        ({"top": 0}, sw.UsageError),
        ({"format": "json"}, sw.UsageError),
        ({"output": "a\0b"}, sw.UsageError),
        ({"steps": 99}, sw.InputError),
        ({"ranks": 1.5}, TypeError),
    ],
)
def test_errors_have_types(job, options, error):
    with pytest.raises(error):
        sw.summary(job, **options)


def test_a_path_that_is_required_cannot_be_none(job):
    for call in (lambda: sw.compare(job, None), lambda: sw.export(job, output=None)):
        with pytest.raises(sw.UsageError, match="is required"):
            call()


def test_lost_input_warns_and_no_input_says_why(job):
    (job / "rank3.json").write_text("")
    with pytest.warns(sw.LostInputWarning, match="rank3.json: the file is empty") as caught:
        assert sw.summary(job).lost_input
    assert caught[0].filename == __file__
    with pytest.raises(sw.InputError, match=r"rank3\.json: the file is empty"):
        sw.summary(job / "rank3.json")


def test_compare_is_that_of_the_command(job, tmp_path):
    base = write_job(tmp_path / "base")
    changes = sw.compare(base, job, fail_above="5%")
    assert changes.to_dict() == as_json("compare", base, job, "--fail-above", "5%", status=4)
    assert (
        changes.to_html()
        == run("compare", base, job, "--fail-above=5", "--format=html", status=4).stdout
    )
    assert (changes.is_regression, sw.compare(base, job, fail_above=50).is_regression) == (
        True,
        False,
    )
    assert changes.step["status"] == ["grew"]
    with pytest.raises(sw.UsageError, match="percentage"):
        sw.compare(base, job, fail_above=0.05)
    changes.save(tmp_path / "changes.db")
    assert len(query(tmp_path / "changes.db", "SELECT * FROM step WHERE status = 'grew'")) == 1


def test_export_and_cluster_write_what_the_commands_do(job, ascend, tmp_path, capfd):
    exported = sw.export(job, output=tmp_path / "ours.json", ranks=[0, 2])
    recipes = sw.cluster(ascend, mode="hccl_sum", output_path=tmp_path / "ours", export_type="text")
    assert capfd.readouterr() == ("", "")
    run("export", job, "-o", tmp_path / "theirs.json", "--ranks", "0,2")
    run("cluster", "-d", ascend, "-m", "hccl_sum", "-o", tmp_path / "theirs", "--export_type=text")
    assert (tmp_path / "ours.json").read_bytes() == (tmp_path / "theirs.json").read_bytes()
    assert exported.written["ranks"] == [[0, 2]]
    ours, theirs = (
        tmp_path / name / "cluster_analysis_output/HcclSum/all_stats.csv"
        for name in ("ours", "theirs")
    )
    assert ours.read_bytes() == theirs.read_bytes()
    assert recipes.table("HcclAllRankStats")["OpType"] == [row["OpType"] for row in read_csv(ours)]
    with pytest.raises(sw.OutputError, match="absent"):
        sw.export(job, output=tmp_path / "absent/t.json")


def test_arrow_pandas_and_pickle_get_the_cells_of_the_lists(job, tmp_path):
    record(tmp_path / "run", "sw.step(); sw.region_register(8, 64); sw.step_end()")
    results = [
        sw.summary(job),
        sw.compare(job, job),
        sw.status(tmp_path / "run"),
        sw.memory(tmp_path / "run"),
    ]
    types = set()
    for table in (result.table(name) for result in results for name in result.table_names):
        arrow = pyarrow.table(table)
        arrow.validate(full=True)
        assert arrow.to_pydict() == table.columns
        frame = table.to_pandas().astype(object)
        assert frame.where(frame.notna(), None).to_dict("list") == table.columns
        assert pyarrow.table(pickle.loads(pickle.dumps(table))).to_pydict() == table.columns
        types |= {str(field.type) for field in arrow.schema}
    assert types == {"int64", "double", "bool", "large_string", "large_list<item: int64>"}


def test_an_arrow_table_has_units_and_outlives_its_result(job):
    arrow = pyarrow.table(sw.summary(job).steps)
    gc.collect()
    assert arrow.schema.field("host_ns").metadata[b"unit"] == b"ns"
    assert arrow["rank"].to_pylist() == sorted([0, 1, 2, 3] * 10)


@pytest.mark.release_only
def test_other_threads_run_and_ctrl_c_stops_the_reading(tmp_path):
    script = """
        import gzip, signal
        member = gzip.compress(b'{"ph": "i", "name": "x"},' * 2_000_000, 1)
        with open(sys.argv[1], "wb") as file:
            file.write(gzip.compress(b'{"traceEvents": [') + member * 300)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            sw.summary(sys.argv[1])
        except KeyboardInterrupt:
            read = int(open("/proc/self/io").readline().split()[1])
            print(read < os.path.getsize(sys.argv[1]) / 2)
        """
    assert python(script, tmp_path / "endless.json.gz", timeout=30).stdout == "True\n"


@pytest.mark.release_only
def test_python_exits_quietly_while_a_daemon_thread_reads(job):
    script = """
        import collections, itertools
        class Slow:
            def __del__(self, sleep=time.sleep): sleep(0.2)
        keeps_python_exiting = Slow()
        for_ever = map(sw.summary, itertools.repeat(sys.argv[1]))
        threading.Thread(target=collections.deque, args=[for_ever, 0], daemon=True).start()
        del for_ever
        time.sleep(0.1)
        """
    assert python(script, job).stderr == ""


@pytest.mark.release_only
def test_jupyter_gets_a_page_and_a_text(job):
    cell = nbformat.v4.new_code_cell(f"import stepwatch as sw\nsw.summary({str(job)!r})")
    nbclient.execute(nbformat.v4.new_notebook(cells=[cell]))
    shown = cell.outputs[-1].data
    assert shown["text/plain"].startswith("Rank 2 is slow")
    assert shown["text/html"].startswith("<iframe")

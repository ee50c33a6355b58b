"""Groups, operations and waits through the C interface, NCCL's plugin and HCCL's ranges."""

import textwrap

import pytest

from recording import MIB, PROGRAMS, codes, counts, record
from support import ROOT, run, summary

HELPERS = f"sys.path.append({str(ROOT / 'tests/helpers')!r}); from c_abi import *\n"


def recorded(folder, script, *flags, **env):
    return record(folder, HELPERS + textwrap.dedent(script), *flags, env=env)


def test_operations_match_by_group_number_and_peer(tmp_path):
    # The ranks run one after the other, as if their clocks were far apart.
    script = """
        rank = int(os.environ["RANK"])
        pair = group(b"7", b"mesh_tp", [6, 2])
        assert pair == group(b"7", b"mesh_tp", [2, 6]) != group(b"8", None, [2, 6])
        for step in range(3):
            sw.step()
            message = issue(b"send" if rank == 2 else b"recv", pair, step, 64, 8 - rank)
            sw.range_end(wait_start(message))
            wait = wait_start(issue(b"all_reduce", pair, step, 4096))
            time.sleep(0.1); sw.range_end(wait)
        sw.step_end()
    """
    for rank in (2, 6):
        recorded(tmp_path / "run", script, RANK=rank, STEPWATCH_RUN_ID="job")
    report = summary(tmp_path / "run")
    assert report["groups"] == [{"group": "7", "ranks": [2, 6], "role": "tensor"}]
    assert (4096, 3) in [(row["bytes"], row["count"]) for row in report["collectives"]]
    assert counts(report["ranges"]) == {"communication": 12}

    run("export", tmp_path / "run", "-o", tmp_path / "timeline.json")
    again = summary(tmp_path / "timeline.json")
    for table in ("steps", "vitals", "groups", "collectives"):
        assert again[table] == report[table]


@pytest.mark.parametrize(
    ("members", "listed"),
    [
        ("range(0, 4000, 8)", 500),
        ("[0, 1, 2, 9, 11, 13, 40]", 7),
        ("[i * i for i in range(400)]", 1),
    ],
)
def test_a_group_outlasts_the_dropping_of_old_data(tmp_path, members, listed):
    script = f"""
        everyone = group(b"big", None, {members})
        for step in range(30):
            sw.step(); sw.range_end(wait_start(issue(b"barrier", everyone, step)))
            for i in range(50): sw.mark(f"{{step}} {{i}}".ljust(1000))
    """
    recorded(tmp_path, script, "--max-size", str(MIB))
    report = summary(tmp_path)
    assert "dropped_data" in codes(report)
    assert [(row["group"], len(row["ranks"])) for row in report["groups"]] == [("big", listed)]


@pytest.mark.timing
@pytest.mark.parametrize("version", [4, 5])
def test_nccls_plugin_times_kernels_and_leaves_their_exposure_unknown(tmp_path, version):
    script = f"""
        rank = int(os.environ["RANK"])
        nccl = Nccl({version}, 2, rank)
        for step in range(6):
            sw.step(); time.sleep(0.02)
            nccl.run(b"AllGather", step, 100, [(500, 1000), (0, 1_000_000 + 4_000_000 * rank)])
        sw.step_end(); nccl.close()
    """
    for rank in (0, 1):
        recorded(tmp_path, script, "--nccl", RANK=rank, STEPWATCH_RUN_ID="job")
    report = summary(tmp_path)
    (row,) = report["collectives"]
    assert (row["group"], row["operation"], row["bytes"]) == ("nccl-abc", "all_gather", 400)
    assert (row["transfer_ns"]["max"], row["wait_ns"]["max"]) == (1_000_000, 4_000_000)
    assert {row["exposed_wait_ns"] for row in report["steps"]} == {None}
    assert (report["verdict"]["status"], report["findings"]) == ("unknown", [])


def test_the_plugin_is_off_by_default_and_leaves_a_users_own_alone(tmp_path):
    script = "print(os.environ.get('NCCL_PROFILER_PLUGIN'))"
    assert record(tmp_path, script).stdout == "None\n"
    named = record(tmp_path, script, "--nccl", env={"NCCL_PROFILER_PLUGIN": "mine"})
    assert (named.stdout, "is left to mine" in named.stderr) == ("mine\n", True)
    (tmp_path / "libnccl-profiler.so").touch()
    assert record(tmp_path, script, "--nccl", env={"LD_LIBRARY_PATH": tmp_path}).stdout == "None\n"


def test_torch_npus_ranges_are_operations_of_hccl(tmp_path):
    script = r"""
        from mstx_client import Client
        fake = CDLL("libascendcl.so"); fake.fake_init()
        mstx = Client(); domain = mstx.create(b"communication")
        name = ('{"count": "16","dataType": "fp32","groupName": "hccl_7","opName": "HcclAllreduce",'
                '"streamId": "5"}').replace('"', '\\"')
        sw.step()
        token = mstx.start_in(domain, name.encode(), 16)
        time.sleep(0.1); fake.fake_work(c_void_p(16), c_int64(100_000_000))
        mstx.end_in(domain, token)
        time.sleep(0.1); sw.step_end()
    """
    for rank in (0, 1):
        settings = {"RANK": rank, "STEPWATCH_RUN_ID": "job", "LD_LIBRARY_PATH": PROGRAMS / "acl"}
        recorded(tmp_path, script, **settings)
    report = summary(tmp_path)
    assert counts(report["ranges"]) == {"communication:HcclAllreduce": 2}
    (row,) = report["collectives"]
    assert (row["group"], row["operation"], row["bytes"]) == ("hccl_7", "all_reduce", 64)


@pytest.mark.release_only
def test_hccl_needs_mspti_to_be_preloaded(tmp_path):
    script = "print(os.environ.get('LD_PRELOAD'))"
    found = record(tmp_path, script, "--hccl", env={"LD_LIBRARY_PATH": PROGRAMS / "mspti"})
    assert found.stdout == f"{PROGRAMS}/mspti/libmspti.so\n"
    assert "--hccl has no effect" in record(tmp_path, script, "--hccl").stderr

"""Dumps of PyTorch's Flight Recorder as an input of `status`."""

import gzip
import json
import os
import pickle
import shutil

import pytest

from recording import as_json
from support import SHARED, needs_shared, run

REAL = {"gpu_error_2nd": [9, 14], "lock_gil_2nd": [10, 15]}
GROUPS = {"0": [0, 1, 2], "1": [0, 1]}


def entry(name, number, state="completed", group="0", **more):
    return {
        "frames": [{"name": "main", "filename": "train.py", "line": 7}],
        "pg_id": int(group),
        "process_group": (group, "undefined"),
        "collective_seq_id": number,
        "profiling_name": name,
        "time_created_ns": 1_758_580_156_069_309_184,
        "state": state,
        "retired": state == "completed",
    } | more


def dump(*entries, finished=(0, 0)):
    return {
        "version": "2.9",
        "pg_config": {name: {"name": name, "ranks": str(ranks)} for name, ranks in GROUPS.items()},
        "pg_status": {
            str(group): {"last_completed_collective": number}
            for group, number in enumerate(finished)
        },
        "entries": list(entries),
    }


def write(folder, dumps, encode=pickle.dumps, suffix=""):
    for rank, one in enumerate(dumps):
        (folder / f"nccl_trace_rank_{rank}{suffix}").write_bytes(encode(one))
    return folder


DONE = entry("nccl:all_reduce", 7)
WAITING = dump(DONE, entry("nccl:all_reduce", 8, "scheduled"))
ENCODINGS = {
    **{f"pickle {n}": (lambda one, n=n: pickle.dumps(one, n), "") for n in (2, 3, 4, 5)},
    "json": (lambda one: json.dumps(one, sort_keys=True).encode(), ".json"),
    "indented json": (lambda one: json.dumps(one, indent=2).encode(), ""),
    "upper case": (lambda one: json.dumps(one).encode(), ".JSON"),
    "gzip": (lambda one: gzip.compress(pickle.dumps(one)), ".pkl.gz"),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_rank_that_has_not_come_is_named(tmp_path, encoding):
    write(tmp_path, [WAITING, dump(DONE), WAITING], *ENCODINGS[encoding])
    status = as_json("status", tmp_path, "--check", status=5)
    assert [status["hang"][key] for key in ("kind", "ranks", "group", "operation", "sequence")] == [
        *("absent", [1], "0", "all_reduce", 8)
    ]
    assert [(row["state"], row["sequence"]) for row in status["ranks"]] == [
        ("dumped", number) for number in (8, None, 8)
    ]


def test_dumps_in_which_all_is_done_show_no_hang(tmp_path):
    status = as_json("status", write(tmp_path, [dump(DONE)] * 3), "--check")
    assert (status["hang"], status["crash"]) == (None, None)
    assert "which `stepwatch status` reads" in run("summary", tmp_path, status=1).stderr


@pytest.mark.parametrize(("finished", "roots"), [(8, [0]), (7, [1]), (13_996, [1])])
def test_a_groups_status_counts_unless_messages_have_overwritten_it(tmp_path, finished, roots):
    pending = entry("nccl:all_reduce", 8, "started", group="1")
    write(tmp_path, [dump(pending), dump(finished=(0, finished))])
    assert as_json("status", tmp_path)["hang"]["ranks"] == roots


def test_the_legs_of_a_batch_finish_with_it_and_wait_for_their_peers(tmp_path):
    def batch(number, state, peer):
        message = {"is_p2p": True, "p2p_seq_id": number, "retired": False}
        leg = entry(f"nccl:recv 0<-{peer}", 0, "scheduled", **message)
        return leg, entry("nccl:coalesced", 0, state, **message)

    write(tmp_path, [dump(*batch(1, "completed", 1), *batch(2, "scheduled", 2)), dump(), dump()])
    hang = as_json("status", tmp_path)["hang"]
    assert hang["ranks"] == [2]
    assert "a message from rank 2 to rank 0" in hang["message"]


def test_gloo_names_no_members_and_retires_what_has_timed_out(tmp_path):
    def on_gloo(count):
        entries = [entry("gloo:barrier", n + 1, "scheduled", retired=True) for n in range(count)]
        return dump(*entries) | {"pg_config": {"": {"name": "", "ranks": "[]"}}}

    write(tmp_path, [on_gloo(3), on_gloo(3), on_gloo(2)])
    assert as_json("status", tmp_path)["hang"]["ranks"] == [2]
    write(tmp_path, [on_gloo(3), on_gloo(2), on_gloo(2)])
    assert as_json("status", tmp_path)["hang"]["ranks"] == []


def test_legs_whose_batch_has_left_a_dump_of_the_active_entries_have_finished(tmp_path):
    old, new = (
        entry(f"nccl:send 0->{n}", 0, "scheduled", is_p2p=True, p2p_seq_id=n) for n in (1, 2)
    )
    status = {"pg_status": {"0": {"last_enqueued_collective": 2, "last_completed_collective": 1}}}
    write(tmp_path, [dump(old, new) | status, dump(), dump()])
    assert as_json("status", tmp_path)["hang"]["ranks"] == [2]
    assert as_json("status", tmp_path, "--ranks", "1")["hang"]["ranks"] == [2]


class Hostile:
    def __reduce__(self):
        return os.mkdir, ("made by a pickle",)


def nested(levels, copies):
    value = []
    for _ in range(levels):
        value = [value] * copies
    return value


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps(dump(Hostile())), "holds more than plain data"),
        (pickle.dumps(WAITING)[:-9], "cut short"),
        (pickle.dumps(dump(nested(10, 50))), "repeats itself too much"),
        (pickle.dumps(dump(nested(100, 1))), "nests"),
        (json.dumps(WAITING).encode()[:-9], "the JSON is damaged"),
        (b'{"pg_status":' + b"[" * 5_000_000, "too many values"),
    ],
    ids=["code", "cut", "bomb", "deep", "cut json", "deep json"],
)
def test_a_bad_dump_is_refused_and_its_rank_is_unknown(tmp_path, content, cause):
    write(tmp_path, [WAITING, WAITING])
    (tmp_path / "nccl_trace_rank_2").write_bytes(content)
    result = run("status", tmp_path, "--format", "json", status=3, cwd=tmp_path)
    assert "nccl_trace_rank_2" in result.stderr
    assert cause in result.stderr
    assert json.loads(result.stdout)["hang"]["ranks"] == []
    assert not (tmp_path / "made by a pickle").exists()


def test_a_dump_needs_a_rank_of_its_own(tmp_path):
    (tmp_path / "dump").write_bytes(pickle.dumps(WAITING))
    assert "must end in its rank" in run("status", tmp_path, status=1).stderr
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        write(tmp_path / name, [WAITING])
    assert "name only the dumps of one job" in run("status", tmp_path, status=1).stderr


@needs_shared
@pytest.mark.parametrize("job", REAL)
def test_real_hangs_give_their_guilty_ranks_and_never_another(tmp_path, job):
    folder = SHARED / "profiles/hangs" / job
    assert as_json("status", folder)["hang"]["ranks"] == REAL[job]
    for lost in range(16):
        rest = shutil.copytree(
            folder, tmp_path / str(lost), ignore=shutil.ignore_patterns(f"_dump_{lost}")
        )
        assert as_json("status", rest)["hang"]["ranks"] == [one for one in REAL[job] if one != lost]

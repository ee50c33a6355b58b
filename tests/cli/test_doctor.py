"""`doctor`."""

import json

from recording import PROGRAMS, execute, needs_namespaces
from support import STEPWATCH, by_name, names_in, run


def checks(*arguments, **options):
    return by_name(
        json.loads(run("doctor", "--format=json", *arguments, **options).stdout)["checks"]
    )


def test_it_says_what_is_there_and_what_to_do_about_the_rest(tmp_path):
    found = checks(tmp_path / "runs/today")
    assert list(found) == [
        "clock",
        "recorder",
        "folder",
        "cuda",
        "ascend",
        "opencl",
        "shm",
        "tcp",
        "rdma",
    ]
    assert [found[name]["status"] for name in ("recorder", "opencl", "shm")] == ["ok"] * 3
    assert all((check["status"] == "ok") == (check["advice"] is None) for check in found.values())
    assert names_in(tmp_path) == []
    assert max(map(len, run("doctor", env={"COLUMNS": "60"}).stdout.splitlines())) <= 60


def test_it_says_that_a_network_is_closed_until_it_is_named():
    tcp = checks(env={"GLOO_SOCKET_IFNAME": "lo"})["tcp"]
    assert (tcp["status"], tcp["advice"]) == ("ok", None)
    assert tcp["finding"].endswith(
        'only if your program names it. transport="tcp" would open tcp/lo.'
    )


def test_it_follows_the_environment(tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(next(PROGRAMS.rglob("libcuda.so.1")))
    (tmp_path / "libascendcl.so").write_text("no library")
    settings = {"STEPWATCH_CLOCK": "monotonic", "STEPWATCH_UCX": "absent.so"}
    found = checks(env=settings | {"LD_LIBRARY_PATH": str(tmp_path)})
    assert [found[name]["status"] for name in ("clock", "cuda", "ascend", "shm")] == [
        "limited",
        "ok",
        "absent",
        "absent",
    ]
    assert "too short" in found["ascend"]["finding"]


def test_a_folder_that_cannot_be_recorded_into_fails(tmp_path):
    (tmp_path / "file").touch()
    folder = checks(tmp_path / "file/runs", status=1)["folder"]
    assert (folder["status"], "Not a directory" in folder["finding"]) == ("failed", True)
    (tmp_path / "unmounted").symlink_to("nowhere")
    assert checks(tmp_path / "unmounted/runs", status=1)["folder"]["status"] == "failed"


@needs_namespaces
def test_a_small_disk_is_named_with_its_room(tmp_path):
    script = f"mount -t tmpfs -o size=8m none {tmp_path} && {STEPWATCH} doctor {tmp_path}/a"
    text = " ".join(execute(["unshare", "-rm", "sh", "-c", script]).stdout.split())
    assert f"folder limited {tmp_path}/a is on tmpfs, with 8.00 MiB free." in text

"""Compressed files and archives, and formats that are known but not read."""

import bz2
import gzip
import io
import json
import lzma
import random
import shutil
import struct
import tarfile
import zipfile

import pytest

from lockstep import check_that_rank_2_is_slow, in_process, lockstep, write_ranks
from support import ROOT, column, execute, figures, names_in, run, summary, warnings_of


def zstd(data):
    """A frame of stored blocks, and of runs where a block is one byte."""
    blocks = [data[at : at + 2**17] for at in range(0, len(data), 2**17)]
    frame = [b"\x28\xb5\x2f\xfd\x00\x58"]
    for i, block in enumerate(blocks):
        is_run = block.count(block[:1]) == len(block)
        header = len(block) << 3 | is_run << 1 | (i == len(blocks) - 1)
        frame += [struct.pack("<I", header)[:3], block[:1] if is_run else block]
    return b"".join(frame)


COMPRESSORS = {"gz": gzip.compress, "zst": zstd, "xz": lzma.compress, "bz2": bz2.compress}
KINDS = ["zip", "tar", *(f"tar.{suffix}" for suffix in COMPRESSORS)]


def pack(folder, path):
    """Its files, in no order."""
    files = [file for file in sorted(folder.rglob("*")) if file.is_file()]
    random.Random(0).shuffle(files)
    data = io.BytesIO()
    if path.suffix == ".zip":
        with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in files:
                archive.write(file, file.relative_to(folder))
    else:
        with tarfile.open(fileobj=data, mode="w") as archive:
            for file in files:
                archive.add(file, f"./{file.relative_to(folder)}")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(COMPRESSORS.get(path.suffix[1:], bytes)(data.getvalue()))
    return path


@pytest.fixture
def job(tmp_path):
    """Its files are too large to be kept in an archive's index."""
    return write_ranks(tmp_path / "job", lockstep(steps=range(1, 100)), "größe/rank{}.json")


def compress_rank_2(job, suffix, change=bytes):
    (path,) = job.rglob("rank2.json")
    packed = path.with_suffix(f".json.{suffix}")
    packed.write_bytes(change(COMPRESSORS.get(suffix, bytes)(path.read_bytes())))
    path.unlink()
    return packed


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_compressed_rank_is_read_like_the_others(job, suffix):
    expected = figures(summary(job))
    compress_rank_2(job, suffix)
    assert figures(summary(job)) == expected


@pytest.mark.parametrize("suffix", [*COMPRESSORS, "br"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-9],
        lambda data: data[:9],
        lambda _: b"",
        lambda data: data[:4] + data[:3:-1],
    ],
)
def test_a_compressed_rank_that_cannot_be_read_is_named(job, suffix, damage):
    path = compress_rank_2(job, suffix, damage)
    assert path.name in run("summary", job, status=3).stderr


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("jobs", [1, 3])
def test_an_archive_is_read_like_its_folder_without_writing_anywhere(job, tmp_path, kind, jobs):
    compress_rank_2(job, "xz")
    archive = pack(job, tmp_path / f"packed/job.{kind}")
    result = run("summary", archive.parent, "--format=json", "-j", jobs, env={"TMPDIR": "/absent"})
    report = json.loads(result.stdout)
    assert figures(report) == figures(summary(job))
    assert report["ranks"][0]["source"] == f"{archive}/größe/rank0.json"
    assert names_in(archive.parent) == [archive.name]
    assert column(summary(archive / "größe/rank3.json")["ranks"], "rank") == [3]


@pytest.mark.parametrize("kind", ["zip", "tar.xz"])
def test_databases_and_recordings_are_unpacked_in_private(ascend, tmp_path, kind):
    recording = tmp_path / "recording"
    recording.mkdir()
    shutil.copy(ROOT / "tests/data/format1.stepwatch", recording)
    (scratch := tmp_path / "scratch").mkdir()
    for folder in (ascend, recording):
        archive = pack(folder, tmp_path / f"{folder.name}.{kind}")
        result = run("summary", archive, "--format=json", env={"TMPDIR": str(scratch)})
        packed, loose = json.loads(result.stdout), summary(folder)
        assert [packed[key] for key in ("steps", "ranges")] == [loose["steps"], loose["ranges"]]
    assert names_in(scratch) == []


def test_copies_give_way_to_the_files_themselves(job):
    expected = summary(job)["kernels"]
    (first,) = job.rglob("rank0.json")
    pack(job, job / "job.tar.gz")
    first.with_suffix(".json.zst").write_bytes(zstd(first.read_bytes()))
    report = summary(job)
    assert report["kernels"] == expected
    assert warnings_of(report)["superseded_file"]["count"] == 5


def test_an_archive_of_another_run_does_not_fill_in_a_missing_rank(job, tmp_path):
    older = write_ranks(tmp_path / "older", [in_process(events, 77) for events in lockstep()])
    pack(older, job / "older.zip")
    next(job.rglob("rank2.json")).unlink()
    assert column(summary(job)["ranks"], "rank") == [0, 1, 3]


@pytest.mark.parametrize("kind", ["zip", "tar", "tar.gz"])
def test_an_archive_that_ends_early_gives_what_it_has(job, tmp_path, kind):
    archive = pack(job, tmp_path / f"job.{kind}")
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size * 2 // 3])
    report = summary(archive, status=3)
    assert len(report["ranks"]) >= 2
    assert archive.name in warnings_of(report)["cut_short"]["message"]


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_a_wrong_checksum_is_noticed(job, tmp_path, kind):
    archive = pack(job, job / f"job.{kind}")
    shutil.rmtree(job / "größe")
    data = bytearray(archive.read_bytes())
    data[len(data) // 3] ^= 1
    archive.write_bytes(data)
    assert archive.name in run("summary", job, status=3 if kind == "zip" else 1).stderr


def test_a_member_cannot_name_a_place_outside(job, tmp_path):
    with zipfile.ZipFile(tmp_path / "job.zip", "w") as archive:
        for path in job.rglob("*.json"):
            archive.writestr(f"/../../{path.name}", path.read_bytes())
    check_that_rank_2_is_slow(summary(tmp_path / "job.zip"))
    assert names_in(tmp_path) == ["job", "job.zip"]


def tar_of(*members, has_end=True):
    """Each member is a name with its content or, as text, its link's target."""
    data = b""
    for name, content in members:
        member = tarfile.TarInfo(name)
        if isinstance(content, str):
            member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
        member.size = len(content)
        data += member.tobuf() + content + bytes(-len(content) % 512)
    return data + bytes(1024 * has_end)


@pytest.mark.parametrize(
    ("make", "status"),
    [
        (lambda ranks: tar_of(*(("trace.json", text) for text in ranks)), 0),
        (lambda ranks: b"".join(tar_of((f"{i}.json", text)) for i, text in enumerate(ranks)), 0),
        (lambda ranks: tar_of((".a", ranks[0]), ("b/0.json", "../.a"), ("1.json", ranks[1])), 0),
        (lambda ranks: tar_of(("0.json", ranks[0]), ("1.json", "/data/1.json")), 3),
        (lambda ranks: tar_of(("0.json", ranks[0]), has_end=False), 3),
    ],
    ids=["one name", "joined", "link", "link to outside", "cut between members"],
)
def test_no_rank_vanishes_in_a_tar_under_any_name(job, tmp_path, make, status):
    (tmp_path / "in").mkdir()
    ranks = [path.read_bytes() for path in sorted(job.rglob("*.json"))[:2]]
    (tmp_path / "in/download").write_bytes(gzip.compress(make(ranks)))
    assert len(summary(tmp_path / "in", status=status)["ranks"]) == (1 if status else 2)


@pytest.mark.parametrize(
    "name", ["rank2.bz2", "node1.sqlite.bz2", "node1.sqlite", "rank2.trace.gz"]
)
def test_a_rank_of_which_nothing_is_left_is_named(job, name):
    (job / name).write_bytes(bz2.compress(bytes(99))[:20] if name.endswith("bz2") else b"")
    assert name in run("summary", job, status=3).stderr


def test_an_archive_in_an_archive_is_named(job, tmp_path):
    pack(job, job / "inner.zip")
    result = run("summary", pack(job, tmp_path / "outer.tar"), status=3)
    assert "inner.zip: an archive inside an archive" in result.stderr


def test_a_compressed_neighbour_that_is_no_profile_is_passed_over(job):
    (job / "vocabulary.gz").write_bytes(gzip.compress(random.Random(0).randbytes(10**6)))
    (job / "model.pth.tar").write_bytes(b"\x80\x02")
    assert summary(job)["warnings"] == []


def test_a_checkpoint_is_not_searched_though_it_is_a_zip(job):
    with zipfile.ZipFile(job / "model.pt", "w") as archive:
        archive.writestr("rank9.json", "broken")
    assert summary(job)["warnings"] == []


def test_an_archive_that_says_it_is_huge_is_refused_unread(tmp_path):
    member = tarfile.TarInfo("rank0.json")
    member.size = 2**40
    (tmp_path / "bomb.tar.gz").write_bytes(gzip.compress(member.tobuf() + bytes(10**6)))
    assert "500 times its size" in run("summary", tmp_path, status=1).stderr


@pytest.mark.release_only
def test_a_compression_bomb_is_refused(tmp_path):
    (tmp_path / "bomb.json.bz2").write_bytes(bz2.compress(b"[") + bz2.compress(b" " * 2**24) * 999)
    assert "500 times its size" in run("summary", tmp_path, status=1).stderr


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a b.nsys-rep", b"NVIDIA Tegra Profiler Report 2026", "nsys export --type sqlite '"),
        ("host.xplane.pb", b"\n\x90\x01\x12\t/host:CPU", "xplane"),
        ("rank2.pftrace", b"\n\x04\x08\x01P\x01", "Perfetto"),
        ("9_results.json", b'{"rocprofiler-sdk-tool":[{"metadata":{}}]}', "rocprof"),
        ("results.json", b'{ "traceEvents":[{}\n,{"ph":"M"}]}', "rocprof"),
        ("9_kernel_trace.csv", b'"Kind","Agent_Id","Queue_Id"\n', "rocprof"),
        ("trace.db", "CREATE TABLE rocpd_op (id)", "rocprof"),
        ("job.7z", b"7z\xbc\xaf", "7z"),
    ],
)
def test_a_known_format_is_refused_by_its_name(job, name, content, words):
    execute(job / name, content) if isinstance(content, str) else (job / name).write_bytes(content)
    for path, status in ((job / name, 1), (job, 3)):
        assert words in run("summary", path, status=status).stderr


def test_what_is_no_rank_does_not_count_as_lost(job):
    (job / "rank0_memory.pickle").write_bytes(b"\x80\x04\x95}\x94(\x8c\x08segments\x94]")
    (job / "tokenizer.model").write_bytes(b"\n\x0e\n\x05<unk>\x15\x00")
    assert list(warnings_of(summary(job))) == ["skipped_file"]
    assert "memory snapshot" in run("summary", job / "rank0_memory.pickle", status=1).stderr

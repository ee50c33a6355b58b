"""The two kinds of file in a checkpoint. docs/checkpoints.md has the format."""

from __future__ import annotations

import contextlib
import errno
import os
import struct
import uuid
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import torch

from stepwatch.torch._guard import plain
from stepwatch.torch._guard.own_state import Snapshot

FORMAT = 2
# Format, step, length and CRC-32 of the pickle that follows.
_OWN_HEADER = struct.Struct("<IQQI")


class DamagedError(ValueError):
    """A checkpoint must not be resumed, and an earlier one may be."""


def write_atomically(
    path: Path, fill: Callable[[BinaryIO], object], is_sound: Callable[[], bool] = lambda: True
) -> None:
    """Make it appear whole, unless `is_sound` says no once it is written."""
    part = path.with_name(f"{path.name}.{uuid.uuid4().hex}.part")
    try:
        with part.open("xb") as file:
            fill(file)
            file.flush()
            os.fsync(file.fileno())
        if is_sound():
            part.replace(path)
            folder = os.open(path.parent, os.O_RDONLY)
            with contextlib.suppress(OSError):
                os.fsync(folder)
            os.close(folder)
    except (OSError, RuntimeError) as error:
        # PyTorch hides the system's error behind one of its own.
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise OSError(f"{path}: cannot be written: {cause}") from error
    finally:
        part.unlink(missing_ok=True)


def pack_own(step: int, snapshot: Snapshot) -> bytes:
    """Return the content of a rank's file."""
    data = plain.dumps(snapshot)
    return _OWN_HEADER.pack(FORMAT, step, len(data), zlib.crc32(data)) + data


def _payload_of(path: Path, step: int) -> bytes | None:
    with contextlib.suppress(FileNotFoundError, IsADirectoryError, struct.error):
        with path.open("rb") as file:
            version, its_step, size, checksum = _OWN_HEADER.unpack(file.read(_OWN_HEADER.size))
            data = file.read()[:size] if 1 <= version <= FORMAT and its_step == step else None
        if data and zlib.crc32(data) == checksum:
            return data
    return None


def is_own(path: Path, step: int) -> bool:
    """Tell whether it is an intact file of a rank for this step."""
    return _payload_of(path, step) is not None


def read_own(path: Path, step: int) -> Snapshot | None:
    """Return what it holds, if it is intact and for this step."""
    data = _payload_of(path, step)
    try:
        return None if data is None else plain.loads(data)
    except plain.NotPlainError as error:
        raise ValueError(f"{path}: cannot be loaded: {error}") from error


def write_shard(path: Path, content: dict[str, Any], is_sound: Callable[[], bool]) -> None:
    """Write the state of one set of replicas."""
    had_checksums = torch.serialization.get_crc32_options()
    torch.serialization.set_crc32_options(True)
    try:
        write_atomically(
            path, lambda file: torch.save({"format": FORMAT} | content, file), is_sound
        )
    finally:
        torch.serialization.set_crc32_options(had_checksums)


def _verify(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            if bad := archive.testzip():
                raise ValueError(f"the checksum of its part `{bad}` is wrong")
        reader: Any = torch.PyTorchFileReader(str(path))
        # torch.load would run such an archive as TorchScript.
        if reader.has_record("constants.pkl"):
            raise ValueError("it holds a program")
    except Exception as error:
        # A disk that fails says nothing of the file, but a wild offset in the file gives EINVAL.
        if isinstance(error, OSError) and error.errno not in (None, errno.ENOENT, errno.EINVAL):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise DamagedError(f"{path}: cannot be loaded: it is damaged ({error})") from error


def read_shard(path: Path) -> dict[str, Any]:
    """Check every byte of it against its CRC-32, and return it with its tensors mapped."""
    _verify(path)
    try:
        content: dict[str, Any] = torch.load(path, "cpu", pickle_module=plain, mmap=True)
        version = int(content["format"])
    except Exception as error:
        # A part that the archive's directory has lost shows only now.
        kind = DamagedError if "PytorchStreamReader" in str(error) else ValueError
        raise kind(f"{path}: cannot be loaded: {error}") from error
    if version > FORMAT:
        raise ValueError(f"{path}: cannot be loaded: its format {version} needs a newer stepwatch")
    return content

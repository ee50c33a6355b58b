"""Plain data, and shards with any one bit flipped."""

import collections
import random

import numpy
import pytest
import torch

from stepwatch.torch._guard import checkpoint_files, plain

pytestmark = pytest.mark.release_only

VALUES = [
    {"a": (1, 2.5, None, b"\xff", {3}, range(4), 2**70, 1j)},
    collections.defaultdict(int, a=1),
    collections.deque([1], maxlen=3),
    collections.Counter("aab"),
    numpy.arange(3.0),
    numpy.float32(2),
    torch.arange(3, dtype=torch.bfloat16),
    [torch.Size([2]), torch.float8_e4m3fn, torch.device("cpu")],
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_plain_data_comes_back_from_a_pickle_and_from_a_shard(value, tmp_path):
    checkpoint_files.write_shard(tmp_path / "shard", {"value": value}, lambda: True)
    from_shard = checkpoint_files.read_shard(tmp_path / "shard")["value"]
    assert repr(plain.loads(plain.dumps(value))) == repr(from_shard) == repr(value)


def test_generators_of_random_numbers_are_plain():
    makers = random.Random(1), numpy.random.default_rng(1), numpy.random.RandomState(1)
    copies = plain.loads(plain.dumps(makers))
    assert [one.random() for one in copies] == [one.random() for one in makers]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_shard_that_is_a_torchscript_program_is_not_run(tmp_path):
    torch.jit.script(torch.nn.Identity()).save(tmp_path / "shard")
    with pytest.raises(ValueError, match="it holds a program"):
        checkpoint_files.read_shard(tmp_path / "shard")


def test_a_flipped_bit_anywhere_in_a_shard_is_found_or_harmless(tmp_path):
    path, draw = tmp_path / "shard", random.Random(1)
    checkpoint_files.write_shard(path, {"a": torch.arange(4), "b": torch.ones(2)}, lambda: True)
    intact, expected = path.read_bytes(), repr(checkpoint_files.read_shard(path))
    found = 0
    for place in range(len(intact)):
        data = bytearray(intact)
        data[place] ^= 1 << draw.randrange(8)
        path.write_bytes(data)
        try:
            assert repr(checkpoint_files.read_shard(path)) == expected, place
        except checkpoint_files.DamagedError:
            found += 1
    assert found > len(intact) / 3

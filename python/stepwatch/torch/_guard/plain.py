"""Pickles of plain data, which can be read without running any code that they name.

It stands in for the module `pickle`. A class of the user's own counts as plain once it has been
given to `torch.serialization.add_safe_globals`.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable
from typing import Any

import torch

_NUMPY_CORE = {"multiarray": "_reconstruct scalar", "numeric": "_frombuffer"}
# By module, what does nothing but make a value.
_MAKERS = {
    "argparse": "Namespace",
    "builtins": "bool bytearray bytes complex dict float frozenset int list range set slice str "
    "tuple",
    "collections": "Counter OrderedDict defaultdict deque",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "pathlib": "PosixPath PurePosixPath",
    "pathlib._local": "PosixPath PurePosixPath",
    "random": "Random",
    "types": "SimpleNamespace",
    "numpy": "dtype ndarray",
    **{
        f"numpy.{core}.{part}": names
        for core in ("core", "_core")
        for part, names in _NUMPY_CORE.items()
    },
    "numpy.random._mt19937": "MT19937",
    "numpy.random._pcg64": "PCG64",
    "numpy.random._pickle": "__bit_generator_ctor __generator_ctor __randomstate_ctor",
    "numpy.random.bit_generator": "SeedSequence __pyx_unpickle_SeedSequence",
    "torch": "Size Tensor device "
    + " ".join(name for name, one in vars(torch).items() if isinstance(one, torch.dtype)),
    "torch._C": "Generator",
    "torch._utils": "_rebuild_parameter _rebuild_tensor_v2 _rebuild_tensor_v3",
}
_PLAIN = {f"{module}.{name}" for module, names in _MAKERS.items() for name in names.split()}
# The originals of these could be made to run code.
_STAND_INS: dict[str, Callable[..., object]] = {
    "torch.storage._load_from_bytes": lambda data: torch.load(io.BytesIO(data), weights_only=True),
    "_codecs.encode": lambda text, _: text.encode("latin1"),
}
# PyTorch writes protocol 2, which has the names of Python 2.
_RENAMED = {"long": "int", "unicode": "str", "xrange": "range"}


class NotPlainError(TypeError):
    """A value is of a class that the guard neither writes nor reads."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"`{name}` is not plain data: use tensors, numbers, text, lists and dicts, or "
            "declare it with torch.serialization.add_safe_globals before making the guard"
        )


def _declared() -> dict[str, Any]:
    pairs = (
        one if isinstance(one, tuple) else (one, f"{one.__module__}.{one.__qualname__}")
        for one in torch.serialization.get_safe_globals()
    )
    return {name: one for one, name in pairs}


class Pickler(pickle.Pickler):
    """Refuses at once what could not be read back."""

    def reducer_override(self, value: Any) -> Any:
        """Check each class and function, and leave the rest to `pickle`."""
        if callable(value) and hasattr(value, "__qualname__"):
            name = f"{value.__module__}.{value.__qualname__}"
            if name not in _PLAIN and name not in _STAND_INS and name not in _declared():
                raise NotPlainError(name)
        return NotImplemented


class Unpickler(pickle.Unpickler):
    """Finds no class or function but the plain ones."""

    def find_class(self, module: str, name: str) -> Any:
        """Return what a name stands for."""
        if module == "__builtin__":
            module, name = "builtins", _RENAMED.get(name, name)
        full_name = f"{module}.{name}"
        if full_name in _PLAIN:
            return super().find_class(module, name)
        if found := _STAND_INS.get(full_name) or _declared().get(full_name):
            return found
        raise NotPlainError(full_name)


def dumps(value: object) -> bytes:
    """Return the pickle of plain data."""
    file = io.BytesIO()
    Pickler(file, protocol=4).dump(value)
    return file.getvalue()


def loads(data: bytes) -> Any:
    """Return the plain data of a pickle."""
    return Unpickler(io.BytesIO(data)).load()

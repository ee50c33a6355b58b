"""The details of a launch, in the forms in which callers have them."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from typing import Any

TASK_TYPES = (
    "AI_CORE",
    "AI_CPU",
    "AIV",
    "WRITE_BACK",
    "MIX_AIC",
    "MIX_AIV",
    "FFTS_PLUS",
    "DSA",
    "DVPP",
)

_Tensor = tuple[bytes, bytes, tuple[int, ...], bool]


def _text(value: object) -> bytes:
    return b"" if value is None else str(value).replace("\0", "").encode(errors="backslashreplace")


def _tensor(tensor: Any, is_output: bool) -> _Tensor:
    if isinstance(tensor, Mapping):
        shape, kind = tensor["shape"], tensor.get("dtype", tensor.get("type"))
        layout = tensor.get("format")
    elif hasattr(tensor, "shape"):
        shape, kind, layout = tensor.shape, getattr(tensor, "dtype", None), None
    elif isinstance(tensor, tuple | list) and tensor and isinstance(tensor[0], tuple | list):
        shape, kind, layout = (*tensor, None, None)[:3]
    else:
        raise TypeError(f"a tensor has a shape, or is (shape, dtype, format); this is {tensor!r}")
    extents = tuple(map(operator.index, shape))
    return _text(kind).removeprefix(b"torch."), _text(layout), extents, is_output


def name_of_task_type(task_type: str | int | None) -> str | None:
    """Return the name of one of the vendor's numbers. Any other stays a number."""
    if not isinstance(task_type, int):
        return task_type
    return TASK_TYPES[task_type] if 0 <= task_type < len(TASK_TYPES) else str(task_type)


def describe(
    op_type: str | None,
    task_type: str | int | None,
    blocks: int | None,
    inputs: Iterable[object] | None,
    outputs: Iterable[object] | None,
) -> tuple[bytes, bytes, int, list[_Tensor]]:
    """Return the details as the native module takes them."""
    tensors = [
        _tensor(tensor, is_output)
        for is_output, given in ((False, inputs), (True, outputs))
        for tensor in (() if given is None else given)
    ]
    count = -1 if blocks is None else operator.index(blocks)
    return _text(op_type), _text(name_of_task_type(task_type)), count, tensors

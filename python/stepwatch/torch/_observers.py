"""Lets the native module observe `record_function` ranges and operators."""

from __future__ import annotations

import atexit
import re
from pathlib import Path

import torch

from stepwatch import _recorder
from stepwatch._hooks import guarded, warn

# The members of at::RecordFunctionCallback, as src/runtime/torch/record_function.h repeats them.
_CALLBACK_MEMBERS = (
    "StartCallback start_; EndCallback end_; double sampling_prob_ = 1.0; "
    "std::array<bool, static_cast<size_t>(RecordScope::NUM_SCOPES)> scopes_ = {}; "
    "bool needs_inputs_ = false; bool needs_outputs_ = false; bool needs_ids_ = false; };"
)


def has_known_layout(header: str) -> bool:
    """Tell whether ATen/record_function.h declares its callbacks as we call them."""
    code = " ".join(re.sub(r"//.*", "", header).split())
    scopes = re.search(r"enum class \w* ?RecordScope : uint8_t \{(.*?)\}", code)
    names = re.findall(r"[A-Z_]+", scopes[1]) if scopes else []
    return (
        f"private: {_CALLBACK_MEMBERS}" in code
        and "std::unique_ptr<ObserverContext> (*)(const RecordFunction&)" in code
        and "struct ObserverContext { virtual ~ObserverContext()" in code
        and "const char* name() const;" in code
        and (names[:1], names[7:8], names[10:]) == (["FUNCTION"], ["USER_SCOPE"], ["NUM_SCOPES"])
    )


def _keys(*names: str) -> int:
    dispatch = torch._C.DispatchKey
    return sum(torch._C.DispatchKeySet(getattr(dispatch, name)).raw_repr() for name in names)


@guarded("record_function ranges and operators")
def install() -> None:
    """Check the installed PyTorch, try the callbacks on one operator, and leave them on."""
    header = Path(torch.__file__).parent / "include/ATen/record_function.h"
    if not has_known_layout(header.read_text(encoding="utf-8")):
        raise RuntimeError(f"PyTorch {torch.__version__} declares its callbacks in a new way")
    sample = torch.empty(1, device="cpu")
    result = _recorder.observe_torch(
        lambda: sample.view_as(sample),
        sample._cdata,
        torch._C._dispatch_keys(sample).raw_repr(),
        _keys("Dense"),
        _keys("Python", "Functionalize"),
    )
    if result is None:
        raise RuntimeError(f"the callbacks of PyTorch {torch.__version__} do not answer")
    subscription, knows_shapes = result
    # A change of level must not reach a PyTorch that has been torn down.
    atexit.register(_recorder.unsubscribe, subscription)
    if not knows_shapes:
        warn(f"the shapes of operators cannot be read in PyTorch {torch.__version__}")

"""Times the modules of a model, in a sample of its steps.

Forward hooks would cost five times as much, and make `torch.compile` break its graphs. So for the
length of one pass, each module's `_compiled_call_impl` is a timer, which the compiler ignores.

Autograd numbers its nodes as they are made, and runs the latest first. A module's backward pass
thus begins with the node of its output, and has ended when one from before its call runs.
"""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn import Module

from stepwatch import _recorder
from stepwatch._hooks import guarded, patch
from stepwatch.torch import _devices
from stepwatch.torch._compile import is_compiling

_DOMAIN = "module"
# On an accelerator each takes four of a limited number of events.
_MOST_MODULES = 256
_CALL = "_compiled_call_impl"
# The names under which DDP, FSDP and activation checkpointing hold what they wrap.
_WRAPPED = ("module", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")

_next_node: Callable[[], int] = torch._C._autograd._get_sequence_nr
_engine: Any = torch.autograd.Variable._execution_engine

_chosen: weakref.WeakKeyDictionary[Module, list[tuple[str, weakref.ref[Module]]]] = (
    weakref.WeakKeyDictionary()
)
# The backward ranges that are open, each with the number of its module's first node.
_open: list[tuple[int, int]] = []


def unwrap(module: Module) -> Module:
    """Return what DDP and its like have been given."""
    # TorchScript's table of children has little more than these two.
    if len(module._modules) == 1:
        for name, inner in module._modules.items():
            if name in _WRAPPED and inner is not None:
                return unwrap(inner)
    return module


def _children(prefix: str, module: Module) -> Iterator[tuple[str, Module]]:
    module = unwrap(module)
    is_compiled = "_orig_mod" in module._modules or vars(module).get(_CALL)
    if is_compiled or isinstance(module, torch.jit.ScriptModule):
        return
    for name, child in module._modules.items():
        # A list or a dict is never called.
        if child is not None and type(child).forward is Module.forward:
            yield from _children(f"{prefix}{name}.", child)
        elif child is not None and not isinstance(child, torch.jit.ScriptModule):
            yield prefix + name, child


def _choose(root: Module) -> list[tuple[str, weakref.ref[Module]]]:
    """Take level after level. Of one that is too large, take the modules that hold others."""
    chosen: dict[int, tuple[str, weakref.ref[Module]]] = {}
    level = list(_children("", root))
    while level:
        if len(chosen) + len(level) > _MOST_MODULES:
            level = [(name, module) for name, module in level if module._modules]
        if len(chosen) + len(level) > _MOST_MODULES:
            break
        # One that is used in several places goes by the first of its names.
        level = [(name, module) for name, module in level if id(module) not in chosen]
        chosen |= {id(module): (name, weakref.ref(module)) for name, module in reversed(level)}
        level = [child for name, module in level for child in _children(f"{name}.", module)]
    return list(chosen.values())


@guarded("the backward pass of modules")
def _node_of(value: Any) -> Any:
    while isinstance(value, tuple | list | dict) and value:
        value = next(iter(value.values())) if isinstance(value, dict) else value[0]
    return value.grad_fn if type(value) is torch.Tensor and torch.is_grad_enabled() else None


def end_backward(node: int = -1) -> None:
    """End the ranges of the modules that were called after this node was made."""
    while _open and _open[-1][0] > node:
        _recorder.range_end(_open.pop()[1])


def _pass_node(node: int, begun: list[tuple[str, int]], _: object) -> None:
    if is_compiling():
        return
    end_backward(node)
    if begun and not _open:
        # Megatron, for one, calls the engine directly.
        _engine.queue_callback(end_backward)
    while begun:
        name, first = begun.pop()
        _open.append((first, _recorder.range_start(name, _DOMAIN, _devices.compute_stream())))


class _Timer(functools.partial[Any]):
    """Takes the place of a module's call."""

    def __reduce__(self) -> Any:
        """Leave a copy of the module without one."""
        return type(None), ()


class _Pass:
    """One forward pass of a model."""

    def __init__(self, root: Module) -> None:
        if root not in _chosen:
            _chosen[root] = _choose(root)
        # By the number of a node with a hook, the modules that begin there, inner ones first.
        self._hooked: dict[int, list[tuple[str, int]]] = {}
        # Compiled autograd would compile the hooks.
        compiler = sys.modules.get("torch._dynamo.utils")
        self._times_backward = not (compiler and compiler.counters.get("compiled_autograd"))
        self._timed: list[tuple[dict[str, Any], Any, Any]] = []
        for name, reference in _chosen[root]:
            if (module := reference()) is not None:
                own = vars(module).get(_CALL)
                timer = _Timer(self._time, name, own or module._call_impl)
                self._timed.append((vars(module), own, timer))
        for members, _, timer in self._timed:
            members[_CALL] = timer

    def stop(self) -> None:
        """Leave the modules as they were."""
        for members, own, timer in self._timed:
            if members.get(_CALL) is timer and own is None:
                del members[_CALL]
            elif members.get(_CALL) is timer:
                members[_CALL] = own
        self._timed.clear()

    def _time(self, name: str, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if is_compiling():
            return call(*args, **kwargs)
        first, before = _next_node(), _node_of(args)
        token = _recorder.range_start(name, _DOMAIN, _devices.compute_stream())
        try:
            result = call(*args, **kwargs)
        finally:
            _recorder.range_end(token)
        if self._times_backward:
            self._follow(name, first, before, _node_of(result))
        return result

    @guarded("the backward pass of modules")
    def _follow(self, name: str, first: int, before: Any, last: Any) -> None:
        if last is None or last._sequence_nr() < first:
            return
        self._hook(last).append((f"{name} (backward)", first))
        if before is not None:
            self._hook(before)

    def _hook(self, node: Any) -> list[tuple[str, int]]:
        if (number := node._sequence_nr()) not in self._hooked:
            self._hooked[number] = []
            node.register_prehook(functools.partial(_pass_node, number, self._hooked[number]))
        return self._hooked[number]


def _wrap_replicate(replicate: Callable[[Module], Module]) -> Callable[[Module], Module]:
    def replicate_without_timer(module: Module) -> Module:
        replica = replicate(module)
        # The timer would call the original, on another device.
        if isinstance(vars(replica).get(_CALL), _Timer):
            del vars(replica)[_CALL]
        return replica

    return replicate_without_timer


def install() -> None:
    """Keep the timers out of the copies that DataParallel makes during a pass."""
    patch(_wrap_replicate, "_replicate_for_data_parallel", Module)


@guarded("modules")
def start(root: Module) -> _Pass:
    """Time the modules under `root`, until `stop` is called on the result."""
    return _Pass(root)

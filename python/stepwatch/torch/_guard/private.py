"""The guard's private calls of PyTorch. fsdp.py and pipelines.py have the rest."""

from __future__ import annotations

import contextlib
import functools
import gc
import itertools
import operator
import os
import re
import signal
import socket
import sys
import weakref
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from stepwatch.torch import _dispatcher, _waits
from stepwatch.torch._guard import fsdp, pipelines

_c10d: Any = dist.distributed_c10d
_native: Any = torch._C

_NEEDED = """
    _C._dispatch_get_all_op_names _C._dispatch_keyset_full_after
    _C._autograd._enable_record_function _C._distributed_c10d._create_work_from_future
    _C._distributed_c10d.Backend._get_sequence_number_for_group
    distributed.Reducer._rebuild_buckets distributed.Reducer._reset_state
    distributed.ProcessGroup._device_types distributed.ProcessGroup._get_backend
    distributed.ProcessGroup.unbox distributed.Work.boxed
    distributed.distributed_c10d._get_default_store distributed.distributed_c10d._world.pg_map
    library.Library._destroy utils.data.dataloader._BaseDataLoaderIter
"""
_LARGEST_VARYING_CACHE = 1 << 20
_NEEDED_OF_DDP = "reducer require_forward_param_sync _has_rebuilt_buckets"


def check(model: torch.nn.Module, scaler: object) -> None:
    """Raise unless this PyTorch has all that is needed."""
    needs: list[tuple[object, str]] = [
        (torch, _NEEDED),
        (model, "_buffers _non_persistent_buffers_set"),
    ]
    needs += [(ddp, _NEEDED_OF_DDP) for ddp in _ddps_in(model)]
    needs += [(module, "_get_fsdp_state") for module in _fsdps_in(model)]
    if isinstance(scaler, torch.amp.GradScaler) and scaler.is_enabled():
        needs.append((scaler, "_per_optimizer_states"))
    for owner, names in needs:
        for name in names.split():
            try:
                operator.attrgetter(name)(owner)
            except AttributeError:
                raise RuntimeError(
                    f"the guard needs `{name}`, which PyTorch {torch.__version__} lacks; "
                    "it is tested with 2.8 and 2.13"
                ) from None


def _ddps_in(model: torch.nn.Module) -> list[Any]:
    return [module for module in model.modules() if isinstance(module, DistributedDataParallel)]


def _fsdps_in(model: torch.nn.Module) -> list[Any]:
    kind = getattr(sys.modules.get("torch.distributed.fsdp"), "FSDPModule", ())
    return [module for module in model.modules() if isinstance(module, kind)]


def job_store() -> Any:
    """Return the store that `init_process_group` was given, or made."""
    return _c10d._get_default_store()


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    """Hide this thread's calls from profilers, and from `watch`."""
    _native._autograd._enable_record_function(False)
    was_hidden, _waits.thread.is_hidden = _waits.thread.is_hidden, True
    try:
        yield
    finally:
        _waits.thread.is_hidden = was_hidden
        _native._autograd._enable_record_function(True)


def forget_addresses() -> None:
    """Remove from the store what the process groups have put there to find each other."""
    store = job_store()
    for key in getattr(store, "list_keys", list)():
        if re.match(r"([^/]+//)?(cpu|cuda|npu|xpu)//", key):
            store.delete_key(key)


def _backends_of(group: Any) -> list[Any]:
    return list(dict.fromkeys(map(group._get_backend, group._device_types)))


def all_groups() -> list[Any]:
    """Return every process group that this rank is in."""
    return list(_c10d._world.pg_map)


def all_backends() -> list[Any]:
    """Return those of all groups."""
    return [backend for group in all_groups() for backend in _backends_of(group)]


def abort(backends: list[Any]) -> None:
    """End the communicators of a device, each by its own library's call."""
    nccl = next((one for one in backends if type(one).__name__ == "ProcessGroupNCCL"), None)
    with contextlib.suppress(RuntimeError), contextlib.ExitStack() as together:
        if nccl:
            # One by one, NCCL's aborts can wait for each other.
            nccl._group_start()
            together.callback(nccl._group_end)
        for backend in reversed(backends):
            with contextlib.suppress(RuntimeError):
                # torch_npu leaves PyTorch's `abort` empty.
                is_hccl = hasattr(backend, "abort_hccl_comm")
                backend.abort_hccl_comm("stepwatch") if is_hccl else backend.abort()


def gloo_group(store: Any) -> Any:
    """Return a new one of all ranks, on the network that the job's own library was told to use."""
    options: Any = dist.ProcessGroupGloo._Options()  # type: ignore[attr-defined]
    options._timeout = job_timeout()
    interfaces = sorted(name for _, name in socket.if_nameindex())
    named = os.environ.get("HCCL_SOCKET_IFNAME") or os.environ.get("NCCL_SOCKET_IFNAME", "^")
    # Those variables list prefixes, or exact names after "=", or after "^" what to avoid.
    if "GLOO_SOCKET_IFNAME" not in os.environ and not named.startswith("^"):
        is_meant = operator.eq if named.startswith("=") else str.startswith
        for wanted, name in itertools.product(named.lstrip("=").split(","), interfaces):
            if is_meant(name, wanted):
                # It may have no address.
                with contextlib.suppress(RuntimeError):
                    options._devices = [dist.ProcessGroupGloo.create_device(interface=name)]
                    break
    place = store, dist.get_rank(), dist.get_world_size()
    return dist.ProcessGroupGloo(*place, options if options._devices else options._timeout)


def job_timeout() -> timedelta:
    """Return how long the job lets a collective take."""
    options = (getattr(backend, "options", None) for backend in _backends_of(dist.group.WORLD))
    return max(getattr(one, "_timeout", timedelta(minutes=30)) for one in options)


class Buffers:
    """A model's buffers, which its modules may replace at any time."""

    def __init__(self, model: torch.nn.Module, *, without_caches: bool = False) -> None:
        self._places: dict[str, tuple[dict[str, Any], str]] = {}
        # Those that are not saved with the model, and the large ones among them, such as masks.
        self.transient: set[str] = set()
        self.caches: set[str] = set()
        for prefix, module in model.named_modules():
            for name, buffer in module._buffers.items():
                if buffer is None:
                    continue
                full_name = f"{prefix}.{name}".lstrip(".")
                if name in module._non_persistent_buffers_set:
                    self.transient.add(full_name)
                    if buffer.nbytes > _LARGEST_VARYING_CACHE:
                        self.caches.add(full_name)
                if not (without_caches and full_name in self.caches):
                    self._places[full_name] = module._buffers, name

    def now(self) -> list[Any]:
        """Return them, with None for any that has been unset."""
        return [table[name] for table, name in self._places.values()]

    def by_name(self) -> dict[str, Any]:
        """Return the same with their full names."""
        return dict(zip(self._places, self.now(), strict=True))

    def replace(self, full_name: str, buffer: torch.Tensor) -> None:
        """Put another tensor in its place."""
        table, name = self._places[full_name]
        table[name] = buffer


def forget_unscaling(scaler: Any) -> None:
    """Let `unscale_` be called again without an update."""
    if scaler is not None and scaler.is_enabled():
        scaler._per_optimizer_states.clear()


def drop_workers(loader: object) -> None:
    """Make a DataLoader's next epoch begin with new workers, as it would in a new process."""
    while (inner := getattr(loader, "base_dataloader", loader)) is not loader:
        loader = inner
    if isinstance(loader, DataLoader):
        loader._iterator = None
        # torchdata's promise of an iterator that is ready.
        vars(loader)["_initial_iter_for_state_dict"] = False


def overlook_dead_workers() -> None:
    """Keep PyTorch from raising, wherever the main thread is, when a DataLoader's worker ends."""
    handling = torch.utils.data._utils.signal_handling
    if getattr(signal.getsignal(signal.SIGCHLD), "__module__", None) == handling.__name__:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)


class Epoch(NamedTuple):
    """An iterator of a DataLoader."""

    batches_done: int
    # The first number that it drew.
    seed: int
    sampler: object
    # 0 if it is not known.
    batches: int


def open_epochs() -> list[Epoch]:
    """Return all that this process has. This looks at every object, so it is slow."""
    kind = torch.utils.data.dataloader._BaseDataLoaderIter
    return [
        Epoch(
            one._num_yielded,
            one._base_seed,
            getattr(one._index_sampler, "sampler", one._index_sampler),
            operator.length_hint(one._index_sampler),
        )
        for one in gc.get_objects()
        if issubclass(type(one), kind)
    ]


_known_counters: weakref.WeakKeyDictionary[Any, tuple[str, list[Any]]] = weakref.WeakKeyDictionary()


def _counters(group: Any) -> tuple[str, list[Any]]:
    if (known := _known_counters.get(group)) is None:
        counts = [one._get_sequence_number_for_group for one in _backends_of(group)]
        known = _known_counters[group] = group.group_name, counts
    return known


def count_collectives() -> dict[str, int] | None:
    """Return how many each process group has issued, if all can tell."""
    try:
        return {
            name: sum(count() for count in counts) for name, counts in map(_counters, all_groups())
        }
    except RuntimeError:
        return None


def _tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return [value]
    return [tensor for item in value for tensor in _tensors_in(item)]


def _make_up(outputs: list[torch.Tensor], gathered: list[torch.Tensor]) -> None:
    """Fill outputs as if all ranks had given the same, so that gathered objects unpickle."""
    for output in outputs:
        if len(gathered) == 1 and gathered[0].numel() and output.is_contiguous():
            own = gathered[0].detach().flatten().clone()
            output.data.view(-1, len(own)).copy_(own)
        else:
            output.data.zero_()


def _skip_or_issue(
    to_skip: dict[str, int],
    issued: Counter[str] | None,
    op: _dispatcher.Operator,
    args: tuple[Any, ...],
) -> Any:
    group = dist.ProcessGroup.unbox(args[op.arguments.index("process_group")])
    name = group.group_name
    if (
        issued is None
        and op.name.startswith(("send", "recv"))
        and not _tensors_in(args[0])[0].is_cpu
    ):
        raise RuntimeError("this device's library does not count sends and receives")
    if to_skip.get(name, 0) <= 0:
        if issued is not None:
            issued[name] += 1
        return _dispatcher.ISSUE
    to_skip[name] -= 1
    tensors = _tensors_in(args[0])
    if op.arguments[0].startswith("output") or op.name.startswith("recv"):
        _make_up(tensors, _tensors_in(args[1]) if "allgather" in op.name else [])
    done: Any = torch.futures.Future()
    done.set_result(tensors)
    work = _native._distributed_c10d._create_work_from_future(done).boxed()
    return (None, work, (args[0], work))[op.results]


def skipping_collectives(
    counts: dict[str, int], issued: Counter[str] | None = None
) -> contextlib.AbstractContextManager[None]:
    """Make the first so many of each group complete at once, and add the others to `issued`.

    This sits in the dispatcher, so it covers DDP, any hook, FSDP and the user's own calls.
    """
    return _dispatcher.taken_over_by(functools.partial(_skip_or_issue, dict(counts), issued))


class _SteadyReducer:
    """Keeps DDP from reordering its buckets within a step, which a second try could not repeat."""

    def __init__(self, reducer: Any) -> None:
        self.reducer = reducer

    def __getattr__(self, name: str) -> Any:
        return getattr(self.reducer, name)

    def _rebuild_buckets(self) -> bool:
        return False

    def prepare_for_backward(self, outputs: list[torch.Tensor]) -> None:
        # It would otherwise note the order of the gradients twice.
        self.reducer._reset_state()
        self.reducer.prepare_for_backward(outputs)


class Wrappers:
    """What DDP and FSDP remember from one pass to the next."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._ddps = _ddps_in(model)
        self._fsdps = _fsdps_in(model)
        self._syncs_buffers = [True] * len(self._ddps)
        self.groups: list[dist.ProcessGroup] = [ddp.process_group for ddp in self._ddps]
        self._trained = [one for one in model.parameters() if one.requires_grad]
        self._open_receives: list[object] = []
        self.has_ddp = bool(self._ddps)
        self.can_repeat_step = True
        self._reshard()

    def is_data_parallel(self) -> bool:
        """Tell whether the ranks share nothing in a step but the weights and their gradients."""
        world, reduced = dist.get_world_size(), self.reduced_parameters()
        meshes = [getattr(one, "device_mesh", None) for one in self._trained]
        if self._ddps:
            is_plain = not any(meshes) and reduced.issuperset(self._trained)
            return is_plain and all(group.size() == world for group in self.groups)
        return bool(self._fsdps) and all(fsdp.spans(one, world) for one in self._fsdps)

    def unreduced_parameters(self) -> list[torch.Tensor]:
        """Return those at which this rank's own gradients arrive, the first layer's first."""
        whole = [one for module in self._fsdps for one in fsdp.unsharded_parameters(module)]
        return [one for one in (self._trained if self._ddps else whole) if one.requires_grad]

    def reduced_parameters(self) -> set[torch.Tensor]:
        """Return those whose gradients DDP reduces."""
        return {
            parameter
            for ddp in self._ddps
            for name, parameter in ddp.module.named_parameters()
            if name not in ddp.parameters_to_ignore
        }

    def _unsettled(self) -> list[Any]:
        return [
            ddp
            for ddp in self._ddps
            if not ddp._has_rebuilt_buckets and (ddp.static_graph or not ddp.find_unused_parameters)
        ]

    @property
    def will_reorder(self) -> bool:
        """Whether the order of summation changes after the next step."""
        return bool(self._unsettled())

    def begin_step(self) -> None:
        """Reorder the buckets if that is due, which is a collective."""
        self._open_receives.clear()
        self.drop_gathered_weights()
        for ddp in self._unsettled():
            ddp._has_rebuilt_buckets = ddp.reducer._rebuild_buckets()
        self._syncs_buffers = [ddp.require_forward_param_sync for ddp in self._ddps]
        self.can_repeat_step = all(
            not ddp.static_graph or getattr(ddp, "_static_graph_delay_allreduce_enqueued", False)
            for ddp in self._ddps
        )

    @contextlib.contextmanager
    def steady(self) -> Iterator[None]:
        """Hold the order of the buckets."""
        ddps = self._unsettled()
        for ddp in ddps:
            ddp.reducer = _SteadyReducer(ddp.reducer)
        try:
            yield
        finally:
            for ddp in ddps:
                ddp.reducer = ddp.reducer.reducer

    def rewind(self) -> None:
        """Go back to the start of the step. If one rank does, all must before the next."""
        for ddp, syncs_buffers in zip(self._ddps, self._syncs_buffers, strict=True):
            ddp.reducer._reset_state()
            ddp._has_rebuilt_buckets = False
            ddp.require_forward_param_sync = syncs_buffers
        self._open_receives += pipelines.reset()
        self._reshard()

    def drop_gathered_weights(self) -> None:
        """FSDP would reuse those of an evaluation, and skip collectives that a replay issues."""
        for module in filter(fsdp.has_run_forward, self._fsdps):
            fsdp.reset(module)

    def _reshard(self) -> None:
        for module in self._fsdps:
            fsdp.reset(module)

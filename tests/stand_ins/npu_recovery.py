"""A stand-in for how torch_npu fails and recovers, after NPUQueue.cpp and _recovery.py.

Tensors stay on the CPU. Collectives are over all ranks, and move their data through a folder. As in
HCCL, they are matched by a number that the host counts up when it queues them, and wait for ever.
A device that has failed drops what is queued, and says so only when the host waits for it.
"""

import sys
import time
import warnings
from types import SimpleNamespace

import torch
import torch.distributed as dist

_REPORTS = {"UCE_EXIT": "UCE ERROR. error code is 507053", "STOP_EXIT": "FORCE STOP."}
# The device's clock is not the host's.
_CLOCK_OFFSET_MICROS = -(10**15)


class Npu:
    def __init__(self, folder):
        self.folder, self.rank, self.size = folder, dist.get_rank(), dist.get_world_size()
        self.state, self.calls, self.dropped = "RUN", [], 0
        # What `check_uce_in_memory` answers: 0 for none, 1 outside PyTorch's pool, 3 in a tensor.
        self.lost_memory = 0
        self._hidden_error = self._error = None
        self._communicator, self._number, self._is_aborted = 0, 0, False

    def fail(self, text=_REPORTS["UCE_EXIT"], lost_memory=3):
        """The host goes on, and knows nothing yet."""
        self._hidden_error, self.lost_memory = text, lost_memory

    def synchronize(self, *_):
        if self._hidden_error:
            self._error, self._hidden_error, self.state = self._hidden_error, None, "UCE_EXIT"
        if self.state != "RUN":
            text = self._error if self.state == "UCE_EXIT" else _REPORTS[self.state]
            raise RuntimeError(f"NPU function error: {text}")

    def stop_device(self, _device):
        self.calls.append("stop")
        self.state, self._is_aborted = "STOP_EXIT", True

    def check_uce_in_memory(self, _device):
        self.calls.append("check")
        return self.lost_memory

    def restart_device(self, _device):
        assert self.state == "STOP_EXIT", "only a stopped device can be restarted"
        self.calls.append("restart")
        self.state, self.lost_memory, self._hidden_error = "RUN", 0, None

    def reinit_process_group(self, _group, rebuild_link):
        assert (self.state, rebuild_link) == ("RUN", True)
        if self._is_aborted:
            self.calls.append("reinit")
            self._communicator, self._number, self._is_aborted = self._communicator + 1, 0, False

    def _gather(self, tensor):
        """Each rank's, or None if the work is dropped."""
        self._number += 1
        if self._hidden_error:
            self.dropped += 1
            return None
        self.synchronize()
        assert not self._is_aborted, "the communicator has to be made anew"
        paths = [
            self.folder / f"{self._communicator}-{self._number}-{one}" for one in range(self.size)
        ]
        torch.save(tensor.detach().clone(), draft := self.folder / f"draft-{self.rank}")
        draft.rename(paths[self.rank])
        while not all(path.exists() for path in paths):
            self.synchronize()
            time.sleep(0.001)
        return [torch.load(path) for path in paths]

    def _run(self, name, first, second, arguments):
        if name == "allgather_":
            for output, one in zip(first[0], self._gather(second[0]) or (), strict=False):
                output.copy_(one)
        elif name in ("allreduce_", "broadcast_"):
            if found := self._gather(first[0]):
                first[0].data.copy_(
                    sum(found) if name == "allreduce_" else found[arguments["root_rank"]]
                )
        elif found := self._gather(second):
            whole = torch.cat(found) if "gather" in name else sum(found).chunk(self.size)[self.rank]
            first.data.copy_(whole.view_as(first))

    def kernel(self, name):
        schema = getattr(torch.ops.c10d, name).default._schema

        def run(*args):
            first = args[0]
            self._run(
                name,
                first,
                args[1],
                dict(zip((one.name for one in schema.arguments), args, strict=False)),
            )
            outputs = [first] if torch.is_tensor(first) else first
            (done := torch.futures.Future()).set_result(
                outputs[0] if name == "allgather_" else outputs
            )
            return first, torch._C._distributed_c10d._create_work_from_future(done).boxed()

        return run


def install(folder):
    """Call it in each rank, after `init_process_group`."""
    npu = Npu(folder)

    class Event:
        def __init__(self, enable_timing):
            self.synchronize = npu.synchronize

        def record(self):
            self._time = time.time_ns() // 1000 + _CLOCK_OFFSET_MICROS

        def recorded_time(self):
            return self._time

    torch.npu = SimpleNamespace(
        Event=Event,
        is_initialized=lambda: True,
        current_device=lambda: 0,
        get_rng_state=lambda *_: torch.zeros(8, dtype=torch.uint8),
        set_rng_state=lambda *_: None,
        synchronize=npu.synchronize,
        stop_device=npu.stop_device,
        restart_device=npu.restart_device,
        check_uce_in_memory=npu.check_uce_in_memory,
    )
    sys.modules["torch_npu"] = SimpleNamespace(distributed=npu)
    npu.kernels = torch.library.Library("c10d", "IMPL")
    names = "allreduce_ broadcast_ allgather_ _allgather_base_ _reduce_scatter_base_"
    with warnings.catch_warnings(action="ignore"):
        for name in names.split():
            npu.kernels.impl(name, npu.kernel(name), "CPU")
    return npu

"""Stops and restarts the devices of all ranks, as torch_npu's own recovery does.

After an error, torch_npu drops the work that is queued, though HCCL has counted it already. So the
step's collectives cannot be seen through. Instead every rank stops its device, which makes its
waits raise FORCE STOP. Once all have, each restarts its device and makes its communicators anew.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

import torch

from stepwatch._guard import Cause
from stepwatch._update_times import npu
from stepwatch.torch import _devices
from stepwatch.torch._guard import private
from stepwatch.torch._guard.communicator import Communicator
from stepwatch.torch._guard.faults import Fault

# What `check_uce_in_memory` answers if the lost memory is not PyTorch's, and if a tensor is in it.
_OUTSIDE_POOL, _IN_TENSOR = 1, 3


class Ascend:
    """Without an NPU, it does nothing."""

    def __init__(self, comm: Communicator, timeout: float) -> None:
        self._comm, self._timeout = comm, timeout
        self._npu: Any = npu() if hasattr(npu(), "stop_device") else None
        (lacks,) = comm.all_max([self._npu is None])
        self.is_present = not lacks
        # Another thread has another current device.
        self._device = (_devices.device() or [self._npu.current_device()])[0] if self._npu else 0
        self._lock = threading.RLock()
        self._restarts = 0
        self.is_stopped = False

    def stop(self) -> None:
        """Abort this rank's work, and so its waits. For any thread."""
        with self._lock:
            if self.is_present and not self.is_stopped:
                self.is_stopped = True
                # If this fails, so does the restart, which can say so.
                with contextlib.suppress(RuntimeError):
                    self._npu.stop_device(self._device)

    def stop_all(self) -> None:
        """Ask every rank to."""
        self._comm.announce(f"stop/{self._restarts}")
        self.stop()

    def obey(self, store: Any) -> None:
        """Stop if a rank has asked for it. For a thread that does not wait for the device."""
        restarts = self._restarts
        if self.is_present and not self.is_stopped and store.check([f"stop/{restarts}"]):
            with self._lock:
                if restarts == self._restarts:
                    self.stop()

    def restart_all(self, state: Callable[[], Iterable[torch.Tensor]]) -> Fault | None:
        """Do so together with all ranks. Return a fault if this one's device is of no more use."""
        if not self.is_present:
            return None
        with self._lock:
            self.stop()
            self._restarts += 1
        # A device that ran again could be written to by one that has not stopped yet.
        self._comm.all_max([0], self._timeout)
        try:
            self.restart(state)
            for group in private.all_groups():
                sys.modules["torch_npu"].distributed.reinit_process_group(group, rebuild_link=True)
        except RuntimeError as error:
            return Fault(Cause.sticky_device_error, text=str(error))
        finally:
            # Else a rank could pick up the key of a communicator that is about to be aborted.
            self._comm.all_max([0], self._timeout)
        return None

    def restart(self, state: Callable[[], Iterable[torch.Tensor]] = tuple) -> None:
        """Make a stopped device run again. If it has lost memory, `state` will be refilled."""
        if not self.is_stopped:
            return
        # Older releases repair the memory only after this call.
        found = self._npu.check_uce_in_memory(self._device)
        if found == _OUTSIDE_POOL:
            raise RuntimeError("the device has lost memory that is not PyTorch's")
        self._npu.restart_device(self._device)
        self.is_stopped = False
        # Any other tensor there stays marked, and torch_npu refuses to compute with it.
        for tensor in state() if found == _IN_TENSOR else ():
            if not tensor.is_cpu:
                sys.modules["torch_npu.npu._recovery"].update_npu_tensor_to_safe(tensor)

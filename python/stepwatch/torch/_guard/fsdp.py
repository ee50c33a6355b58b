"""The guard's private calls of FSDP2. Each takes a module that `fully_shard` has sharded."""

from __future__ import annotations

from typing import Any

import torch

from stepwatch.torch import _devices

# What a pass leaves in the context of the collectives and in each group of parameters.
_OF_CONTEXT = "all_gather_state", "reduce_scatter_state"
_OF_GROUP = (
    "_all_gather_result",
    "_post_reduce_event",
    "_all_reduce_state",
    "_reshard_after_forward_event",
    "_partial_reduce_output",
)


def _groups_of(state: Any) -> list[Any]:
    if hasattr(state, "_fsdp_param_groups"):
        return list(state._fsdp_param_groups)
    return [state._fsdp_param_group] if state._fsdp_param_group else []


def _parameters_of(module: Any) -> list[Any]:
    return [one for group in _groups_of(module._get_fsdp_state()) for one in group.fsdp_params]


def spans(module: Any, world_size: int) -> bool:
    """Tell whether its parameters are reduced over all ranks."""
    return all(one.mesh_info.mesh.size() == world_size for one in _parameters_of(module))


def unsharded_parameters(module: Any) -> list[torch.Tensor]:
    """Return those that it has gathered at least once."""
    found = (getattr(one, "_unsharded_param", None) for one in _parameters_of(module))
    return [one for one in found if one is not None]


def has_run_forward(module: Any) -> bool:
    """Tell whether it is a root that has run without a backward pass, as in an evaluation."""
    root = module._get_fsdp_state()
    if not root._is_root:
        return False
    groups = (group for state in root._state_ctx.all_states for group in _groups_of(state))
    is_gathered = any(one.is_unsharded or one._all_gather_result for one in groups)
    return is_gathered or bool(root._comm_ctx.post_forward_order)


def reset(module: Any) -> None:
    """Drop all that a pass has left, if it is the root. That pass may have been broken off."""
    root = module._get_fsdp_state()
    if not root._is_root:
        return
    if hasattr(module, "reset_iter_state"):
        module.reset_iter_state()
    else:
        _reset_before_2_13(root)
    for state in root._state_ctx.all_states:
        for parameter in (one for group in _groups_of(state) for one in group.fsdp_params):
            # These would be added to the gradients of the next try.
            parameter.unsharded_accumulated_grad = None
            if hasattr(parameter, "_unsharded_param"):
                parameter._unsharded_param.grad = None


def _reset_before_2_13(root: Any) -> None:
    # Work on FSDP's streams may still use the buffers that are let go here.
    if device := _devices.accelerator():
        device.synchronize(*_devices.device())
    idle = type(root._training_state).IDLE
    collectives, passes = root._comm_ctx, root._state_ctx
    vars(collectives).update(dict.fromkeys(_OF_CONTEXT), post_forward_order=[])
    getattr(collectives, "reduce_scatter_states", []).clear()
    passes.iter_forward_root, passes.post_backward_final_callback_queued = None, False
    for state in passes.all_states:
        state._training_state = idle
        state._modules_to_run_forward.clear()
        for group in _groups_of(state):
            vars(group).update(dict.fromkeys(_OF_GROUP), _training_state=idle)
            group._post_forward_indices.clear()
            group._to_sharded()

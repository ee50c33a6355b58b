"""Runs a function on each rank of a job. The ranks are forked from a process with PyTorch.

The job is on gloo. With STEPWATCH_TEST_DEVICE=cuda, sharded_job.py runs on one GPU and NCCL.
"""

import multiprocessing
import os
import tempfile
import time
import traceback
from datetime import timedelta

DEVICE = os.environ.get("STEPWATCH_TEST_DEVICE", "cpu")
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    ["torch._dynamo", "torch.distributed.fsdp", "stepwatch.torch._guard.guard"]
)


def _be_rank(rank, size, folder, pipe, env, function, arguments, options):
    import torch
    import torch.distributed as dist

    os.environ.update({"GLOO_SOCKET_IFNAME": "lo"} | env)
    torch.set_num_threads(1)
    # Longer than any test may take, so that none passes by waiting it out.
    limit = timedelta(minutes=10)
    if DEVICE == "cuda":
        # NCCL lets two ranks share a GPU only if it takes them for different hosts.
        os.environ.update(NCCL_HOSTID=f"rank{rank}", NCCL_SOCKET_IFNAME="lo")
        torch.cuda.set_device(0)
    dist.init_process_group(
        "nccl" if DEVICE == "cuda" else "gloo", f"file://{folder}/store", limit, size, rank
    )
    try:
        pipe.send((True, function(*arguments, **options)))
    except BaseException:
        pipe.send((False, traceback.format_exc()))
    # A rank that exits would release its peers, and hide a hang.
    pipe.poll(None)
    os._exit(0)


def on_ranks(function, *arguments, size=3, env=None, stopped=(), limit=60, **options):
    """Each rank's result; for one that died, its exit code; and for one in `stopped`, None."""
    with tempfile.TemporaryDirectory() as folder:
        ranks = []
        try:
            for rank in range(size):
                ours, theirs = _forks.Pipe()
                job = rank, size, folder, theirs, env or {}, function, arguments, options
                ranks.append((_forks.Process(target=_be_rank, args=job), ours))
                ranks[-1][0].start()
                theirs.close()
            deadline = time.monotonic() + limit
            answers = [
                (True, None) if rank in stopped else _answer(*ranks[rank], deadline)
                for rank in range(size)
            ]
        finally:
            for process, _ in ranks:
                process.kill()
                process.join()
    failures = [f"rank {rank}: {text}" for rank, (ok, text) in enumerate(answers) if not ok]
    assert not failures, "\n".join(failures)
    return [answer for _, answer in answers]


def _answer(process, pipe, deadline):
    if not pipe.poll(max(deadline - time.monotonic(), 0)):
        return False, "it hangs"
    try:
        return pipe.recv()
    except EOFError:
        process.join()
        return True, process.exitcode

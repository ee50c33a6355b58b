"""Which collectives `--torch` records, on real gloo, and that it leaves them as they are."""

import textwrap

import pytest

from recording import as_json, counts, python, record
from support import summary

pytestmark = pytest.mark.release_only

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1}


def job(folder, body, ranks=2):
    """Each rank is a fork, and its `model` trains alone until the body says otherwise."""
    return f"""
import torch, torch._dynamo, torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
def main(rank):
    os.environ["RANK"] = str(rank)
    store = dist.FileStore("{folder}/store" + str(os.getppid()), {ranks})
    dist.init_process_group("gloo", store=store, rank=rank, world_size={ranks})
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 4)), torch.rand(4, 4)
{textwrap.indent(textwrap.dedent(body), "    ")}
    sys.stdout.flush(); dist.barrier(); os._exit(0)
children = [os.fork() or main(rank) for rank in range({ranks})]
sys.exit(any([os.waitpid(child, 0)[1] for child in children]))
"""


def watched(folder, body, ranks=2):
    result = record(folder / "run", job(folder, body, ranks), "--torch", env=LOOPBACK)
    assert "stepwatch" not in result.stderr
    return result.stdout


def listed(report):
    return {(row["operation"], row["bytes"]): row["count"] for row in report["collectives"]}


def test_every_operation_has_its_kind_size_and_wait(tmp_path):
    body = """
        def ones(count): return torch.ones(count, dtype=torch.uint8)
        sw.step()
        dist.all_reduce(ones(1))
        dist.all_reduce(ones(2), async_op=True).get_future().then(lambda done: 0).wait()
        functional.wait_tensor(functional.all_reduce(ones(3), "sum", dist.group.WORLD))
        dist.all_gather([ones(2), ones(2)], ones(2))
        dist.reduce_scatter(ones(3), [ones(3), ones(3)])
        dist.all_to_all_single(ones(8), ones(8))
        dist.broadcast(ones(9), 1)
        dist.reduce(ones(10), 0)
        dist.gather(ones(6), [ones(6), ones(6)] if rank == 0 else None, 0)
        dist.scatter(ones(7), [ones(7), ones(7)] if rank == 1 else None, 1)
        (dist.recv if rank else dist.send)(ones(15), 1 - rank)
        legs = [dist.P2POp(call, ones(16), 1 - rank) for call in (dist.isend, dist.irecv)]
        for work in dist.batch_isend_irecv(legs): work.wait()
        dist.barrier(); dist.monitored_barrier()
        sw.step_end()
    """
    watched(tmp_path, body)
    report = summary(tmp_path / "run", "--steps", "0")
    sizes = {"all_gather": 4, "reduce_scatter": 6, "all_to_all": 8, "broadcast": 9, "reduce": 10}
    assert listed(report) == {
        **{("all_reduce", size): 1 for size in (1, 2, 3)},
        **dict.fromkeys([*sizes.items(), ("gather", 12), ("scatter", 14), ("send", 15)], 1),
        ("send", 16): 2,
        ("barrier", None): 2,
    }
    assert None not in [row["wait_ns"] for row in report["steps"]]
    assert report["warnings"] == []


def test_groups_have_their_members_and_peers_their_ranks_in_the_job(tmp_path):
    body = """
        ends = dist.new_group([0, 2], group_desc="PIPELINE_MODEL_PARALLEL_GROUP")
        sw.set_level("off")
        if rank != 1: dist.all_reduce(x, group=ends)
        sw.set_level("ranges"); sw.step()
        if rank != 1: (dist.recv if rank else dist.send)(x, 2 - rank, group=ends)
        sw.step_end()
    """
    watched(tmp_path, body, ranks=3)
    report = summary(tmp_path / "run")
    assert report["groups"] == [{"group": "1", "ranks": [0, 2], "role": "pipeline"}]
    assert listed(report) == {("send", 64): 1}


def test_an_operation_that_nobody_is_seen_to_wait_for_leaves_the_verdict_unknown(tmp_path):
    body = """
        for _ in range(8):
            sw.step(); time.sleep(0.02 * rank)
            work = dist.all_reduce(x, async_op=True)
            while not work.is_completed(): time.sleep(0.001)
        sw.step_end()
    """
    watched(tmp_path, body)
    report = summary(tmp_path / "run")
    assert {row["wait_ns"] for row in report["steps"]} == {None}
    assert (report["verdict"]["status"], report["findings"]) == ("unknown", [])


@pytest.mark.timing
def test_a_module_that_is_slow_both_ways_is_named_though_its_inputs_are_a_little_larger(tmp_path):
    body = """
        class Slow(nn.Linear):
            def forward(self, x):
                time.sleep(0.02 + 0.04 * rank); y = super().forward(x)
                y.grad_fn.register_hook(lambda *_: time.sleep(0.04 * rank))
                return y * 1
        ddp = nn.parallel.DistributedDataParallel(nn.Sequential(model[0], Slow(4, 4), model[2]))
        optimizer = torch.optim.SGD(ddp.parameters())
        for _ in range(20): ddp(torch.rand(4 + 2 * rank, 4)).sum().backward(); optimizer.step()
    """
    watched(tmp_path, body)
    stragglers = summary(tmp_path / "run")["stragglers"]
    assert [(row["rank"], row["range"]) for row in stragglers] == [(1, "1")]


WRAPPERS = {
    "ddp": ("model = nn.parallel.DistributedDataParallel(model)", {"broadcast", "all_reduce"}),
    "compiled ddp": (
        "model = torch.compile(nn.parallel.DistributedDataParallel(model), backend=backend)",
        {"broadcast", "all_reduce"},
    ),
    "fsdp1": (
        "model = fsdp.FullyShardedDataParallel(model, device_id=torch.device('cpu'))",
        {"all_gather", "reduce_scatter"},
    ),
    "fsdp2": (
        "for one in (model[0], model): fsdp.fully_shard(one, mesh=mesh)",
        {"all_gather", "reduce_scatter"},
    ),
    "compiled collectives": (
        "model.register_forward_hook(lambda *call: (dist.all_reduce(x), call[2] + x)[1]);"
        "model = torch.compile(model, backend=backend)",
        {"all_reduce"},
    ),
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if "compiled" in name else pytest.mark.slow) for name in WRAPPERS],
)
def test_results_and_graphs_are_as_without_us(tmp_path, name):
    wrap, operations = WRAPPERS[name]
    body = f"""
        from torch.distributed import fsdp
        from torch._dynamo.utils import counters
        class Model(nn.Sequential):
            def forward(self, x): return self[2](self[1](self[0](x)))
        model = Model(*model)
        graphs, mesh = [], dist.device_mesh.init_device_mesh("cpu", (2,))
        def backend(graph, inputs): graphs.append(len(graph.graph.nodes)); return graph.forward
        {wrap}
        optimizer = torch.optim.SGD(model.parameters(), 0.01, foreach=False)
        for step in range(9):
            model(torch.full((4, 4), rank + 1.0) * x).square().mean().backward()
            optimizer.step(); optimizer.zero_grad()
        weights = [getattr(one, "to_local", one.detach)().tolist() for one in model.parameters()]
        if rank: print("ends with", weights, graphs, "breaks", counters["graph_break"].total())
    """
    ours, theirs = watched(tmp_path, body), python(job(tmp_path, body), env=LOOPBACK).stdout
    ours, theirs = (one.partition("ends with")[2].split("breaks") for one in (ours, theirs))
    assert ours[0] == theirs[0]
    assert int(ours[1]) <= int(theirs[1])
    assert ("[] " in ours[0]) != ("compiled" in name)
    report = summary(tmp_path / "run", "--steps", "2-7")
    assert {operation for operation, _ in listed(report)} == operations
    assert None not in [row["wait_ns"] for row in report["steps"]]
    assert report["warnings"] == []


def test_a_collectives_error_is_the_jobs_and_ends_its_wait(tmp_path):
    body = """
        # In one write and on a line of its own, since PyTorch 2.8 prints from the other rank too.
        def say(text): os.write(1, f"\\n{text}\\n".encode())
        for call in (lambda: dist.all_gather([x], x), lambda: dist.send(x[:, 0], 1 - rank)):
            try: call()
            except Exception as error: say(rank * f"{type(error)} {str(error).splitlines()[0]}")
        ddp = nn.parallel.DistributedDataParallel(model)
        sw.step()
        if rank == 0: os._exit(0)
        ddp.require_forward_param_sync = False
        try: ddp(x).sum().backward()
        except RuntimeError: say("lost the peer"); os._exit(0)
    """

    def own(printed):
        return [line for line in printed.splitlines() if line.startswith(("<", "lost"))]

    unwatched = own(python(job(tmp_path, body), env=LOOPBACK).stdout)
    assert len(unwatched) == 3
    assert own(watched(tmp_path, body)) == unwatched
    assert [row["range"] for row in as_json("status", tmp_path / "run")["ranks"]] == [None, None]
    assert counts(summary(tmp_path / "run")["ranges"])["backward"] == 1


def test_a_work_of_the_jobs_own_can_call_its_base(tmp_path):
    script = """
        import datetime, torch.distributed as dist
        class Mine(dist.Work):
            def wait(self, timeout=None): return super().wait(datetime.timedelta(milliseconds=1))
        try: Mine().wait()
        except RuntimeError as error: print(error)
    """
    assert "timed out" in record(tmp_path, script, "--torch").stdout

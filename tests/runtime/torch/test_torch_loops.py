"""What `--torch` makes of training loops in one process, and what it leaves alone."""

import textwrap

import pytest

from recording import PROGRAMS, as_json, counts, execute, files_in, python, record
from support import ROOT, STEPWATCH, by_name, query, run, summary, sums

pytestmark = pytest.mark.release_only

SETUP = """
    import torch
    from torch import nn
    torch.manual_seed(0)
    def make(): return nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Linear(4, 1))
    model, x = make(), torch.rand(3, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = torch.utils.data.DataLoader(torch.rand(12, 4), batch_size=2)
    def train(batch=x, model=model):
        optimizer.zero_grad(); model(batch).sum().backward(); optimizer.step()
"""
PHASES = ["data", "forward", "backward", "optimizer", "evaluation", "checkpoint", "replay"]
LETTERS = {name: name[0] for name in PHASES}


def loop(script):
    return textwrap.dedent(SETUP) + textwrap.dedent(script)


def watched(folder, script, *flags, **options):
    result = record(folder / "run", loop(script), "--torch", *flags, **options)
    assert "stepwatch" not in result.stderr
    return summary(folder / "run")


def phases_by_step(folder):
    """Such as "ddffbbo", for each whole step."""
    run("summary", folder / "run", "-o", folder / "out.db")
    sql = "SELECT step, name, count FROM step_ranges JOIN steps USING (rank, step)"
    found = {(row["step"], row["name"]): row["count"] for row in query(folder / "out.db", sql)}
    steps = sorted({step for step, _ in found})
    assert steps == list(range(len(steps)))
    return [
        "".join(letter * found.get((step, name), 0) for name, letter in LETTERS.items())
        for step in steps
    ]


LOOPS = {
    "plain, with a loss module and an evaluation": (
        """
        for batch in loader:
            nn.MSELoss()(model(batch), batch[:, :1]).backward(); optimizer.step(); model.zero_grad()
        for batch in loader: model(batch)
        """,
        ["dfbo"] * 6,
    ),
    "accumulation": (
        """
        for i, batch in enumerate(loader):
            model(batch).sum().backward()
            if i % 3 == 2: optimizer.step(); optimizer.zero_grad()
        """,
        ["dddfffbbbo"] * 2,
    ),
    "two optimizers in a row": (
        """
        other = torch.optim.Adam(model[0].parameters())
        for _ in range(3): other.zero_grad(); train(); other.step()
        """,
        ["fboo"] * 3,
    ),
    "two optimizers in turn": (
        """
        critic = make(); other = torch.optim.Adam(critic.parameters())
        for _ in range(5):
            other.zero_grad(); critic(x).sum().backward(); other.step(); train()
        """,
        ["ffbboo"] * 5,
    ),
    "updates that a scaler skips": (
        """
        scaler = torch.amp.GradScaler("cpu")
        for factor in (float("inf"), 1, float("inf"), 1):
            optimizer.zero_grad(); scaler.scale(model(x).sum() * factor).backward()
            scaler.step(optimizer); scaler.update()
        """,
        ["fb", "fbo", "fb", "fbo"],
    ),
    "updates that the loop skips": (
        """
        for i, batch in enumerate(loader):
            loss = model(batch).sum(); optimizer.zero_grad(); loss.backward()
            if i not in (0, 2, 3): optimizer.step()
        """,
        ["dfb", "dfbo", "dfb", "dfb", "dfbo", "dfbo"],
    ),
    "skipped updates where gradients are cleared last": (
        """
        for i, batch in enumerate(loader):
            model(batch).sum().backward()
            if i % 2: optimizer.step()
            optimizer.zero_grad()
        """,
        ["dfb", "dfbo"] * 3,
    ),
    "passes over one batch whose gradients are not for the update": (
        """
        for batch in loader:
            for _ in range(2): model.zero_grad(); model(batch).sum().backward()
            train(batch)
        """,
        ["dfffbbbo"] * 6,
    ),
    "a closure, and recomputed activations": (
        """
        from torch.utils.checkpoint import checkpoint
        def closure():
            for reentrant in (True, False):
                optimizer.zero_grad()
                checkpoint(model, x.requires_grad_(), use_reentrant=reentrant).sum().backward()
        for _ in range(3): optimizer.step(closure)
        """,
        ["ffbbo"] * 3,
    ),
    "a new model later on, and data workers": (
        """
        for _ in range(6): train()
        later = nn.Linear(4, 1)
        for batch in torch.utils.data.DataLoader(x, num_workers=1): train(batch, later)
        """,
        ["fbo"] * 6 + ["dbo", "dfbo", "dfbo"],
    ),
    "an optimizer that fails and is replaced": (
        """
        optimizer.register_step_pre_hook(lambda *_: 1 / 0)
        try: train()
        except ZeroDivisionError: pass
        optimizer = torch.optim.SGD(model.parameters())
        optimizer.step()
        for batch in loader: train(batch)
        """,
        ["fboo"] + ["dfbo"] * 6,
    ),
    "an optimizer inside another": (
        """
        class Outer(torch.optim.Optimizer):
            def step(self): inner.step()
        inner, optimizer = optimizer, Outer(model.parameters(), {})
        for _ in range(3): train()
        """,
        ["fbo"] * 3,
    ),
    "an evaluation and a checkpoint belong to the step before": (
        """
        import io, pickle
        for i, batch in enumerate(loader):
            train(batch); pickle.dumps(x)
            if i != 1: continue
            model.eval()
            with torch.no_grad():
                for other in torch.utils.data.DataLoader(x, 3): model(other)
            model.train(); torch.save(model, io.BytesIO())
        """,
        ["dfbo", "dfboeeec"] + ["dfbo"] * 4,
    ),
    "a teacher is no evaluation": (
        """
        teacher = make().eval()
        for _ in range(3):
            with torch.no_grad(): teacher(x)
            train()
        """,
        ["ffbo"] * 3,
    ),
    "a server, without an optimizer": (
        """
        del optimizer; import gc; gc.collect()
        head = nn.Linear(1, 1)
        with torch.no_grad():
            for _ in range(4): head(model.eval()(x))
        """,
        ["ff"] * 4,
    ),
    "updates by hand": (
        """
        del optimizer; import gc; gc.collect()
        for batch in loader: model(batch).sum().backward(); model[0].weight.grad = None
        """,
        ["dfb"] * 6,
    ),
    "updates by hand, with accumulation": (
        """
        del optimizer; import gc; gc.collect()
        for i, batch in enumerate(loader):
            if i % 3 == 0: model.zero_grad()
            model(batch).sum().backward()
        model.zero_grad()
        """,
        ["dddfffbbb"] * 2,
    ),
    "passes before there is an optimizer": (
        """
        del optimizer; import gc; gc.collect()
        for _ in range(5): model(x)
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(2): train()
        """,
        ["fbo"] * 2,
    ),
    "batches that raise": (
        """
        for i, batch in enumerate(loader):
            try:
                loss = model(batch[:, :3] if i == 1 else batch).sum()
                if i == 3: loss.register_hook(lambda _: 1 / 0)
                loss.backward()
            except (RuntimeError, ZeroDivisionError): continue
            optimizer.step(); optimizer.zero_grad()
        """,
        ["dfbo"] * 4,
    ),
    "a whole step in a graph": (
        """
        for name in ("capture_begin", "capture_end", "replay"):
            setattr(torch._C._CUDAGraph, name, lambda *_, **__: None)
        graph = object.__new__(torch.cuda.CUDAGraph)
        graph._tracker = None
        graph.capture_begin(); train(); graph.capture_end()
        for _ in range(3): graph.replay()
        """,
        ["fbo", "r", "r", "r"],
    ),
    "the program's own steps": (
        "for _ in range(2): sw.step(); train(); train()",
        ["ffbboo"] * 2,
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_steps_come_from_the_optimizer(tmp_path, name):
    script, expected = LOOPS[name]
    watched(tmp_path, script)
    assert phases_by_step(tmp_path) == expected
    assert len(files_in(tmp_path / "run")) == 1


def test_one_call_does_the_same_and_importing_us_imports_no_torch(tmp_path):
    first = "sw.torch.watch, sw.mstx, sw.npu_utils; assert 'torch' not in sys.modules\n"
    script = """
        sw.torch.watch(sys.argv[1]); sw.torch.watch()
        for batch in loader: train(batch)
        sw.stop()
    """
    python(first + loop(script), tmp_path / "run")
    assert phases_by_step(tmp_path) == ["dfbo"] * 6


def test_modules_are_timed_in_a_sample_of_steps_and_left_as_they_were(tmp_path):
    script = """
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = nn.ModuleList([make(), nn.Sequential(nn.Linear(1, 1))])
            def forward(self, x): return self.layers[1](self.layers[0](x))
        big = Model()
        big.layers[0][2].weight.register_hook(lambda _: time.sleep(0.05))
        copies = []
        big.layers[0].register_forward_hook(
            lambda module, *_: copies.append(module._replicate_for_data_parallel()))
        members = [set(vars(one)) for one in big.modules()]
        for _ in range(60): train(x, big)
        assert members == [set(vars(one)) for one in big.modules()]
        assert not any("_compiled_call_impl" in vars(one) for one in copies)
    """
    rows = [row for row in watched(tmp_path, script)["ranges"] if row["domain"] == "module"]
    names = ["layers.0", "layers.0.0", "layers.0.1", "layers.0.2", "layers.1", "layers.1.0"]
    assert {row["name"]: row["count"] for row in rows} == {
        name + ending: 10 for name in names for ending in ("", " (backward)")
    }
    assert {row["name"] for row in rows if row["host_ns"]["p50"] > 50e6} == {
        "layers.0 (backward)",
        "layers.0.2 (backward)",
    }
    changes = as_json(
        "compare", *[tmp_path / "run"] * 2, "--base-steps", "1-20", "--new-steps", "33-"
    )
    slow = by_name(changes["ranges"])["layers.0 (backward)"]
    assert slow["base_ns"] > 50e6 < slow["new_ns"]
    assert {row["input"] for row in summary(tmp_path / "run")["vitals"]} == {12}


def test_a_model_is_scripted_traced_exported_and_copied_as_without_us(tmp_path):
    script = """
        import copy, warnings
        warnings.simplefilter("error", torch.jit.TracerWarning)
        plain = nn.Sequential(nn.Linear(4, 4), nn.ReLU())
        torch.jit.script(plain)(x); torch.jit.trace(plain, x)(x)
        sizes = ({0: torch.export.Dim("batch")},)
        torch.export.export(plain, (x,), dynamic_shapes=sizes).module()(torch.rand(7, 4))
        class Odd(nn.Module):
            def __init__(self):
                super().__init__(); self.rnn, self.same = nn.RNN(4, 4), nn.Identity()
            def forward(self, x):
                assert vars(copy.deepcopy(self.rnn)).get("_compiled_call_impl") is None
                hidden = self.rnn(x)[0] * 2
                with torch.no_grad(): view = hidden[:1]
                hidden.relu_()
                with torch.no_grad(): self.same(view)
                return hidden
        odd = Odd()
        for _ in range(5): train(x, odd)
    """
    assert counts(watched(tmp_path, script)["ranges"])["module:rnn (backward)"] == 1


def test_modules_end_where_the_job_calls_autograds_engine_itself(tmp_path):
    script = """
        for _ in range(9):
            loss = model(x).sum()
            torch.autograd.Variable._execution_engine.run_backward(
                (loss,), (torch.ones(()),), False, False, (), True, True)
            optimizer.step()
    """
    report = watched(tmp_path, script)
    assert (counts(report["ranges"])["module:0 (backward)"], report["open_ranges"]) == (2, [])


def test_the_jobs_own_ranges_collections_and_memory_are_recorded(tmp_path):
    script = """
        import gc
        gc.disable(); kept = []
        for _ in range(4):
            with torch.profiler.record_function("mine"), torch.profiler.record_function("forward"):
                kept.append(torch.ones(1 << 24)); train()
            gc.collect()
    """
    found = counts(watched(tmp_path, script)["ranges"])
    assert [found[name] for name in ("mine", "forward", "record_function:forward")] == [4, 4, 4]
    assert found["gc"] >= 4
    memory = as_json("memory", tmp_path / "run")
    assert [row["step"] for row in memory["steps"]] == [0, 1, 2, 3]
    assert memory["ranks"][0]["growth_bytes_per_step"] == pytest.approx(4 << 24, rel=0.1)


def test_operators_are_recorded_from_l0_and_their_shapes_at_l1(tmp_path):
    script = """
        for level in ("ranges", "l0", "l1", "l0", "ranges"):
            sw.set_level(level); train()
        sw.set_level("l1")
        torch.nested.nested_tensor([x, x]).relu(); x.to_sparse().neg()
        torch.compile(lambda a: a.sin(), backend="aot_eager", dynamic=True)(x)
    """
    result = record(tmp_path, loop(script), "--torch")
    assert "aoti" not in result.stderr.lower()
    report = summary(tmp_path, "--steps", "0-4")
    assert by_name(report["launches"])["aten::addmm"]["count"] == 6
    assert {
        row["tensors"]: row["count"]
        for row in report["launch_shapes"]
        if row["name"] == "aten::addmm"
    } == {
        "float32[4], float32[3,4], float32[4,4]": 1,
        "float32[1], float32[3,4], float32[4,1]": 1,
    }
    forward = by_name(report["ranges"])["forward"]
    assert (forward["count"], forward["launch_ns"]["count"]) == (5, 3)


@pytest.mark.timing
def test_host_times_agree_with_torch_profilers_for_the_same_run(tmp_path):
    script = f"""
        model[0].register_forward_hook(lambda *_: time.sleep(0.02))
        optimizer.register_step_pre_hook(lambda *_: time.sleep(0.02))
        with torch.profiler.profile() as profile:
            for _ in range(5):
                with torch.profiler.record_function("whole"):
                    with torch.profiler.record_function("model"): loss = model(x).sum()
                    loss.backward(); optimizer.step()
        profile.export_chrome_trace("{tmp_path}/trace.json")
    """
    ours = by_name(watched(tmp_path, script)["ranges"])
    theirs = by_name(summary(tmp_path / "trace.json")["ranges"])
    pairs = {"whole": "whole", "forward": "model", "optimizer": "Optimizer.step#SGD.step"}
    for name, their_name in pairs.items():
        assert ours[name]["count"] == theirs[their_name]["count"]
        assert ours[name]["host_ns"]["p50"] == pytest.approx(
            theirs[their_name]["host_ns"]["p50"], rel=0.03
        )


def test_results_pickles_and_ddps_hook_are_as_without_us(tmp_path):
    script = loop("""
        import copy, pickle, torch.distributed as dist
        from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        wrapped = nn.parallel.DistributedDataParallel(model)
        wrapped.register_comm_hook(None, fp16_compress_hook)
        for batch in loader: train(batch, wrapped)
        assert b"stepwatch" not in pickle.dumps((model, optimizer))
        other = torch.jit.script(copy.deepcopy(model)), torch.fx.symbolic_trace(model)
        print([p.tolist() for p in model.parameters()], [one(x).tolist() for one in other])
        """)
    loopback = {"GLOO_SOCKET_IFNAME": "lo"}
    ours = record(tmp_path, script, "--torch", "--level", "l1", env=loopback)
    assert ours.stdout == python(script, env=loopback).stdout
    assert counts(summary(tmp_path, "--steps", "0-5")["ranges"])["communication"] >= 6


COMPILED = """
    from torch._dynamo.utils import counters
    graphs = []
    def backend(graph, inputs): graphs.append(len(graph.graph.nodes)); return graph.forward
    class Breaks(nn.Linear):
        def forward(self, x):
            x = super().forward(x); torch._dynamo.graph_break(); return x.relu()
    class Own(nn.Linear):
        def forward(self, x): return super().forward(x).tanh()
    whole, in_place = make(), Own(4, 1)
    in_place.compile(backend=backend, fullgraph=True)
    for each in (torch.compile(model, backend=backend, fullgraph=True), in_place,
                 torch.compile(nn.Sequential(Breaks(4, 4), whole), backend=backend)):
        for batch in loader: train(batch, each)
    for function in (torch.compile(train, backend=backend),
                     torch.compile(lambda: whole(x).sum(), backend=backend, fullgraph=True)):
        for _ in loader: function()
    print(graphs, sum(counters["graph_break"].values()))
"""


def test_torch_compile_gets_no_new_graph_or_break(tmp_path):
    ours = record(tmp_path / "run", loop(COMPILED), "--torch")
    theirs = python(loop(COMPILED))
    assert (ours.stdout, ours.stderr.count("\n")) == (theirs.stdout, theirs.stderr.count("\n"))
    steps = phases_by_step(tmp_path)
    # The fetch that ends an epoch belongs to the next step.
    assert steps[:18] == ["dfbo"] * 6 + (["ddfbo"] + ["dfbo"] * 5) * 2
    assert len(steps[18:]) == 5


def test_a_hook_that_fails_turns_itself_off_with_one_warning(tmp_path):
    script = """
        torch.xpu.is_initialized = lambda: True
        torch.xpu.current_stream = torch.cpu.current_stream
        for batch in loader: train(batch)
    """
    result = record(tmp_path / "run", loop(script), "--torch")
    assert (
        result.stderr.count("stepwatch") == result.stderr.count("no longer recording memory") == 1
    )
    assert phases_by_step(tmp_path) == ["dfbo"] * 6


def test_callbacks_are_used_only_as_the_installed_header_declares_them():
    script = """
        import pathlib, torch
        from stepwatch.torch._observers import has_known_layout
        header = pathlib.Path(torch.__path__[0], "include/ATen/record_function.h").read_text()
        assert has_known_layout(header)
        for old, new in (("bool needs_ids_ = false;", "bool needs_ids_ = false; long more_;"),
                         ("  USER_SCOPE,", "  NEW_SCOPE,\\n  USER_SCOPE,")):
            assert old in header and not has_known_layout(header.replace(old, new))
    """
    python(script)


def test_an_existing_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MINE = 'mine'; print(MINE)")
    script = "import sitecustomize; print(sitecustomize.MINE, 'torch' in sys.modules)"
    assert (
        record(tmp_path, script, "--torch", env={"PYTHONPATH": tmp_path}).stdout
        == "mine\nmine False\n"
    )


def test_a_python_without_stepwatch_runs_and_warns_only_if_it_trains(tmp_path):
    (tmp_path / "torch.py").touch()
    under = [STEPWATCH, "run", "--torch", "-o", tmp_path, "/usr/bin/python3", "-c"]
    assert execute([*under, "import json"], cwd=tmp_path).stderr == ""
    assert execute([*under, "import torch"], cwd=tmp_path).stderr.count("is not recorded") == 1


# Only after the set-up, since PyTorch's compiler would take them for the real thing.
STAND_INS = f"sys.path.append({str(ROOT / 'tests/stand_ins')!r})"


@pytest.mark.parametrize("version", ["3.3", "3.4", "3.5"])
def test_triton_launches_are_hooked_only_from_l0(tmp_path, version):
    script = f"""
        {STAND_INS}
        os.environ["TRITON"] = "{version}"
        import triton
        for level in ("ranges", "l0", "ranges"):
            sw.set_level(level); sw.mark("m"); triton.launch("softmax_kernel")
            assert len(triton.hooks()) == 2 * (level == "l0")
    """
    assert [(row["name"], row["count"]) for row in watched(tmp_path, script)["launches"]] == [
        ("softmax_kernel", 1)
    ]


def test_a_level_that_the_job_starts_with_hooks_triton_only_after_the_warm_up(tmp_path):
    script = f"""
        {STAND_INS}
        import triton
        for step in range(4): train(); assert bool(triton.hooks()) == (step >= 2)
    """
    watched(tmp_path, script, "--level", "l0")


def test_a_job_that_never_sets_its_device_is_measured_on_that_of_its_parameters(tmp_path):
    script = """
        import types
        from stepwatch.torch import _devices
        asked = set()
        vars(torch.xpu).update(
            is_initialized=lambda: True, current_device=lambda: 0,
            current_stream=lambda *index: asked.update(index) or torch.cpu.current_stream(),
            memory_stats_as_nested_dict=lambda index: asked.add(index))
        _devices.note_parameter(types.SimpleNamespace(device=torch.device("xpu", 3), is_cpu=False))
        train(); train()
        assert asked == {3}
    """
    watched(tmp_path, script)


def test_torch_npus_scaler_and_generic_streams(tmp_path):
    script = f"""
        {STAND_INS}
        from torch_npu import npu
        for _ in range(3): model(x).sum().backward(); npu.amp.GradScaler().step(optimizer)
        from stepwatch import _streams, _torch_events
        _torch_events.resolve = lambda stream: stream
        torch.cuda.Stream = lambda **members: members
        generic = torch.Stream(stream_id=7, device_index=2, device_type=1)
        assert _streams.resolve(generic) == dict(stream_id=7, device_index=2, device_type=1)
    """
    watched(tmp_path, script, env={"LD_LIBRARY_PATH": PROGRAMS / "acl"})
    assert phases_by_step(tmp_path) == ["fb"] * 3


def test_mstx_has_the_results_of_torch_npus(tmp_path):
    script = """
        from stepwatch import mstx
        assert (mstx.range_start("off"), mstx.range_push("off"), mstx.range_pop()) == (0, -1, -1)
        sw.start(sys.argv[1])
        assert mstx.range_start("a", None, "d") == 1 and mstx.range_end(1, "wrong") is None
        assert [mstx.range_push("b"), mstx.range_push(message="c", domain="d")] == [0, 0]
        assert [mstx.range_pop(), mstx.range_pop(), mstx.range_pop("d")] == [0, -1, 0]
        assert mstx.mark("m") is mstx.mark("") is mstx.range_end("x") is mstx.range_end(0) is None
        assert (mstx.range_start(5), mstx.range_push("e", 5), mstx.range_pop(5)) == (0, -1, -1)
        assert mstx.range_start("e", None, "") == 0 and mstx.mark("m", 0) is None
        @mstx.mstx_range("raises")
        def raises(): raise KeyError
        @mstx.annotate()
        def named(): return 7
        with mstx.annotate("block", False, "d") as block: assert named() == 7 and block.range_id
        assert block.range_id is None
        try: raises()
        except KeyError: pass
    """
    assert python(script, tmp_path).stderr.count("stepwatch: warning: mstx.") == 6
    report = summary(tmp_path)
    assert counts(report["ranges"]) == dict.fromkeys(
        ["d:a", "b", "d:c", "d:block", "named", "raises"], 1
    )
    assert (counts(report["marks"]), report["open_ranges"]) == ({"m": 2}, [])


def test_torch_npus_annotations_and_the_phases_keep_the_order_of_its_queue(tmp_path):
    script = f"""
        {STAND_INS}
        import torch_npu
        from torch_npu import launch, npu
        model.register_forward_hook(lambda *_: launch(2_000_000))
        for _ in range(3):
            train()
            npu.mstx.range_push("queued", npu.current_stream()); launch(5000); npu.mstx.range_pop()
        npu.synchronize()
    """
    report = watched(tmp_path, script, env={"LD_LIBRARY_PATH": PROGRAMS / "acl"})
    device = sums(report["ranges"], "device_ns")
    assert [device[name] for name in ("queued", "forward", "backward")] == [15_000, 6_000_000, 0]
    (pool,) = as_json("memory", tmp_path / "run")["pools"]
    assert (pool["device"], pool["peak"]["bytes"], pool["heap_peak_bytes"]) == (0, 300, 1000)


def test_a_failed_operator_is_reported_whichever_marker_of_a_step_meets_it(tmp_path):
    script = f"""
        {STAND_INS}
        import itertools
        from torch_npu import queue
        def step(): train(next(iter(loader)))
        step()
        for victim in range(8):
            markers = itertools.count()
            def fail():
                if next(markers) == victim: queue.state = "ERROR_EXIT"
            queue.state, queue.before_enqueue = "RUN", fail
            try: step()
            except RuntimeError as error: assert "The Inner error" in str(error)
            else: sys.exit(f"marker {{victim}} lost the report")
        queue.state, queue.before_enqueue = "RUN", int
        step(); step()
    """
    report = watched(tmp_path, script, env={"LD_LIBRARY_PATH": PROGRAMS / "acl"})
    assert report["open_ranges"] == []
    assert phases_by_step(tmp_path)[-1] == "dfbo"


def test_torch_npus_profiler_keeps_its_annotations_and_each_is_recorded_once(tmp_path):
    # torch_npu comes first, and so is still loading when PyTorch has loaded.
    script = f"""
        {STAND_INS}
        from torch_npu import npu, start_profiler
        npu.mstx.mark("unheard")
        start_profiler()
        npu.mstx().mark("m")
        with npu.mstx.annotate("queued", npu.current_stream()): pass
        print("draining", flush=True)
        npu.synchronize()
    """
    variables = {"LD_LIBRARY_PATH": PROGRAMS / "acl", "PROGRAMS": PROGRAMS}
    result = record(tmp_path, script, "--torch", env=variables)
    assert "stepwatch" not in result.stderr
    heard = [line.strip() for line in result.stdout.splitlines()]
    assert heard == ["mark - m", "draining", "start#101 - queued on 16", "end#101 -"]
    report = summary(tmp_path)
    assert (counts(report["marks"]), counts(report["ranges"])) == (
        {"unheard": 1, "m": 1},
        {"queued": 1},
    )

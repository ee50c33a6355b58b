"""From a kernel to its operator, its shapes and its arithmetic."""

import json

import pytest

from nsight import write_export
from support import (
    SHARED,
    annotation,
    by_name,
    column,
    execute,
    kernel,
    needs_shared,
    run,
    span,
    step,
    summary,
    write_trace,
)


def operator(name, start, duration, shapes=None, values=None):
    arguments = {"Input Dims": shapes, "Concrete Inputs": values}
    return span("cpu_op", name, start, duration, **{k: v for k, v in arguments.items() if v})


def launching(name, start, shapes=None, values=None, time=10, kernel_name="k"):
    return [
        operator(name, start, 5, shapes, values),
        *kernel(kernel_name, start + 1, start + 3, time),
    ]


def operators_of(tmp_path, events, *options):
    return summary(write_trace(tmp_path / "t.json", events), *options)["operators"]


def test_a_call_has_the_sum_of_its_tasks_and_the_rest_have_no_name(tmp_path):
    events = [
        operator("aten::linear", 0, 100, [[8, 64], [32, 64]]),
        operator("aten::addmm", 10, 50, [[32], [8, 64], [64, 32], [], []]),
        *launching("aten::copy_", 11, [[8, 32], [8, 32]], time=2),
        *kernel("gemm", 30, 40, 6),
        *launching("aten::relu", 70, [[8, 32]], time=1),
        *kernel("mine", 200, 210, 3),
    ]
    rows = operators_of(tmp_path, events, "--peak-flops", "8.192G")
    assert [(row["name"], row["shapes"], row["device_ns"]["sum"]) for row in rows] == [
        ("aten::addmm", "[[32], [8, 64], [64, 32]]", 8_000),
        (None, None, 3_000),
        ("aten::relu", "[[8, 32]]", 1_000),
    ]
    assert column(rows, "flops_per_s") == [2 * 8 * 64 * 32 / 8e-6, None, None]
    assert column(rows, "share_of_peak") == [0.5, None, None]


@pytest.mark.parametrize("text", ["312", "fast", "-1T", "1e999", "3 TB"])
def test_a_peak_that_is_no_rate_is_refused(tmp_path, text):
    assert "312T" in run("summary", tmp_path, f"--peak-flops={text}", status=2).stderr


QKV = [[2, 4, 128, 64]] * 3
SCORES = 2 * 4 * 128 * 128
CONVOLUTION = [[2, 6, 9, 9], [8, 3, 3, 3]]
FLASH = "aten::_scaled_dot_product_flash_attention"


@pytest.mark.parametrize(
    ("name", "shapes", "values", "flops", "is_upper_bound"),
    [
        ("aten::bmm", [[3, 4, 5], [3, 5, 6]], None, 720, False),
        ("aten::mm", [[4.0, 5.0], [5.0, 6.0]], None, 240, False),
        ("aten::mm", [[4, 5], [6, 7]], None, None, None),
        ("aten::mm", [[2**40, 2**40], [2**40, 2**40]], None, None, None),
        ("aten::mm", [[-1, 5], [5, 6]], None, None, None),
        ("aten::convolution", CONVOLUTION, None, None, None),
        (FLASH, QKV, ["", "", "", "0.", "False"], 4 * SCORES * 64, False),
        (FLASH, QKV, ["", "", "", "0.", "True"], 2 * SCORES * 64, False),
        (FLASH, QKV, None, 4 * SCORES * 64, True),
        (FLASH + "_backward", [QKV[0], *QKV], [""] * 11 + ["False"], 10 * SCORES * 64, False),
        ("flash_attn::_flash_attn_forward", [[2, 128, 4, 64]] * 3, None, 4 * SCORES * 64, True),
        ("npu::npu_fusion_attention", [[128, 2, 512]] * 3, None, 8 * SCORES * 64, True),
    ],
)
def test_the_arithmetic_of_a_call(tmp_path, name, shapes, values, flops, is_upper_bound):
    (row,) = operators_of(tmp_path, launching(name, 0, shapes, values))
    assert (row["flops"], row["is_upper_bound"]) == (flops, is_upper_bound)


def test_the_backward_pass_shows_the_output_of_a_convolution_without_strides(tmp_path):
    events = [
        operator("aten::convolution", 0, 50, CONVOLUTION),
        *launching("aten::cudnn_convolution", 10, CONVOLUTION),
        *launching("aten::convolution_backward", 100, [[2, 8, 4, 4], *CONVOLUTION]),
    ]
    rows = by_name(operators_of(tmp_path, events))
    once = 2 * (2 * 8 * 4 * 4) * (3 * 3 * 3)
    assert {name: (row["flops"], row["is_upper_bound"]) for name, row in rows.items()} == {
        "aten::convolution": (once, False),
        "aten::convolution_backward": (2 * once, True),
    }


@pytest.mark.release_only
def test_the_arithmetic_equals_that_of_pytorchs_counter(tmp_path):
    """The operators are those of a real trace of the host, and each gets a kernel."""
    torch = pytest.importorskip("torch")
    counter = pytest.importorskip("torch.utils.flop_counter").FlopCounterMode(display=False)
    nn = torch.nn
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, stride=2, padding=1),
        nn.Conv2d(8, 8, (3, 1), dilation=2),
        nn.ConvTranspose2d(8, 4, 2, stride=2),
        nn.Flatten(2),
        nn.Conv1d(4, 6, 5, padding=2),
        nn.Flatten(),
        nn.LazyLinear(7),
    )

    def train():
        out = model(torch.ones(2, 3, 17, 17))
        (out.view(2, 7, 1) @ out.view(2, 1, 7)).sum().backward()

    train()
    with counter:
        train()
    with torch.profiler.profile(record_shapes=True) as profiler:
        train()
    profiler.export_chrome_trace(str(tmp_path / "host.json"))
    events = json.loads((tmp_path / "host.json").read_text())["traceEvents"]
    events = [event | {"pid": 1, "tid": 1} for event in events if event.get("cat") == "cpu_op"]
    for event in list(events):
        launch, task = kernel("k", len(events), event["ts"], 1)
        events += [launch | {"ts": event["ts"], "dur": 0}, task]
    rows = operators_of(tmp_path, events)
    assert sum(row["count"] * (row["flops"] or 0) for row in rows) == counter.get_total_flops()
    assert not any(column(rows, "is_upper_bound"))


@pytest.mark.release_only
def test_whether_attention_is_causal_is_read_where_pytorch_puts_it(tmp_path):
    torch = pytest.importorskip("torch")
    for backend in ("flash", "efficient", "cudnn"):
        for suffix, products in (("", 2), ("_backward", 5)):
            name = f"_scaled_dot_product_{backend}_attention{suffix}"
            arguments = getattr(torch.ops.aten, name).default._schema.arguments
            shapes = [QKV[0] if one.name in {"query", "key", "value"} else [] for one in arguments]
            values = [str(one.name == "is_causal") for one in arguments]
            (row,) = operators_of(tmp_path, launching(f"aten::{name}", 0, shapes, values))
            assert row["flops"] == products * SCORES * 64, name


def test_nsight_has_the_operators_of_emit_nvtx(tmp_path):
    text = "aten::mm, seq = 3, op_id = 7, sizes = [[4, 5], [5, 6]], input_op_ids = [(1,0), (2,0)]"
    path = write_export(tmp_path / "a.sqlite", [[annotation(text, 0, 9), *kernel("gemm", 1, 3, 1)]])
    (row,) = summary(path)["operators"]
    assert (row["name"], row["shapes"], row["flops"]) == ("aten::mm", "[[4, 5], [5, 6]]", 240)


@needs_shared
def test_without_the_frameworks_shapes_ascends_kernels_give_the_same_products(tmp_path):
    (source,) = (SHARED / "profiles/ascend/db").rglob("*profiler_0.db")
    copy = tmp_path / source.name
    copy.write_bytes(source.read_bytes())
    execute(copy, "UPDATE PYTORCH_API SET inputShapes = NULL, inputDtypes = NULL")

    def products(path):
        rows = summary(path, "--name", "aten::(add)?mm")["operators"]
        return sorted(row["flops"] for row in rows for _ in range(row["count"]))

    assert products(copy) == products(source)
    assert 2 * 32 * 9216 * 4096 in products(copy)


@needs_shared
@pytest.mark.parametrize(
    "name", ["ascend/db", "ascend/text", "ascend/msprof", "nsight/h100_2gpu_1s.sqlite", "dlrm"]
)
def test_the_times_of_operators_add_up_to_those_of_kernels(name):
    report = summary(SHARED / "profiles" / name)
    operators, kernels = (
        sum(row["device_ns"]["sum"] for row in report[table]) for table in ("operators", "kernels")
    )
    assert operators == kernels
    assert any(column(report["operators"], "name"))


def test_two_kinds_of_device_are_compared_by_operator_and_shape(tmp_path):
    def write(path, library, time, shapes):
        events = []
        for i in range(6):
            at = 1000 * i
            events += [step(i, at, 1000)]
            events += launching("aten::mm", at, shapes and [[4, 5], [5, 6]], None, time, library)
            events += launching(
                "aten::mm", at + 400, shapes and [[6, 5], [5, 6]], None, 50, library
            )
            events += launching(f"aten::{library}_batch_norm", at + 500, shapes and [[4, 6]])
        return write_trace(path, events)

    def changes(base, new):
        result = json.loads(run("compare", base, new, "--format", "json").stdout)
        return result, {
            (row["name"], row["shapes"]): row["change_ns"] for row in result["operators"]
        }

    base = write(tmp_path / "a.json", "cudnn", 100, True)
    result, operators = changes(base, write(tmp_path / "b.json", "miopen", 300, True))
    assert operators == {
        ("aten::mm", "[[4, 5], [5, 6]]"): 200_000,
        ("aten::mm", "[[6, 5], [5, 6]]"): 0,
        ("aten::batch_norm", "[[4, 6]]"): 0,
    }
    assert {row["part"]: row["change_ns"] for row in result["parts"]} == {
        "compute": 200_000,
        "exposed_communication": 0,
        "exposed_copies": 0,
        "idle": -200_000,
    }
    _, operators = changes(base, write(tmp_path / "c.json", "miopen", 300, None))
    assert operators == {("aten::mm", None): 200_000, ("aten::batch_norm", None): 0}


def test_shapes_are_in_the_timeline(tmp_path):
    source = write_trace(tmp_path / "t.json", launching("aten::mm", 0, [[4, 5], [5, 6]]))
    run("export", source, "-o", tmp_path / "out.json")
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    (task,) = [event["args"] for event in events if event.get("cat") == "compute"]
    assert (task["operator"], task["shapes"]) == ("aten::mm", "[[4, 5], [5, 6]]")

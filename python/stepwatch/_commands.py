"""A function for each command. `make generate` writes this file."""

from collections.abc import Iterable
from typing import Literal

from stepwatch import _options
from stepwatch._distributed import AnyExecutor
from stepwatch._options import Ids, Path, Texts
from stepwatch._results import Result, TableOfResult, run_command


class StatusResult(Result):
    """The result of `status`."""

    job = TableOfResult()
    hang = TableOfResult()
    crash = TableOfResult()
    groups = TableOfResult()
    ranks = TableOfResult()
    stack = TableOfResult()
    open_ranges = TableOfResult()
    recoveries = TableOfResult()


class Report(Result):
    """The result of `summary`."""

    verdict = TableOfResult()
    findings = TableOfResult()
    shares = TableOfResult()
    stragglers = TableOfResult()
    stalls = TableOfResult()
    ranks = TableOfResult()
    steps = TableOfResult()
    totals = TableOfResult()
    idle = TableOfResult()
    vitals = TableOfResult()
    groups = TableOfResult()
    collectives = TableOfResult()
    ranges = TableOfResult()
    marks = TableOfResult()
    operators = TableOfResult()
    kernels = TableOfResult()
    launches = TableOfResult()
    launch_shapes = TableOfResult()
    open_ranges = TableOfResult()
    recoveries = TableOfResult()
    step_ranges = TableOfResult()


class MemoryResult(Result):
    """The result of `memory`."""

    ranks = TableOfResult()
    pools = TableOfResult()
    steps = TableOfResult()
    unreleased = TableOfResult()


class Comparison(Result):
    """The result of `compare`."""

    base = TableOfResult()
    new = TableOfResult()
    step = TableOfResult()
    parts = TableOfResult()
    ranges = TableOfResult()
    operators = TableOfResult()
    kernels = TableOfResult()


class ExportResult(Result):
    """The result of `export`."""

    written = TableOfResult()
    clocks = TableOfResult()


def status(
    paths: Path | Iterable[Path],
    *more_paths: Path,
    format: Literal["text", "json", "csv", "sqlite", "html"] | None = None,
    output: Path | None = None,
    top: int | None = None,
    run: str | None = None,
    ranks: Ids | None = None,
    hang_after: str | None = None,
    jobs: int | None = None,
    executor: "AnyExecutor | None" = None,
) -> StatusResult:
    """Say which rank hung or crashed the job, and show where each rank is.

    Args:
        paths: Recordings, Flight Recorder dumps, or folders to search for them.
        format: The format of the result [default: text, or what the name after -o suggests].
        output: The file to write; for all tables as CSV, a folder.
        top: Rows in each section of the text [default: 10].
        run: Which recorded run to read [default: the latest that is running, else the latest].
        ranks: Only these ranks, like 0-3,7 [default: all].
        hang_after: How long without progress counts as a hang, like 30s or 5m [default: twice the
            longest step, and at least 5s].
        jobs: Threads to work with [default: one for each processor].
        executor: A Dask client or a `concurrent.futures` executor that does the reading.
    """
    options = {
        "path": _options.paths(paths, more_paths),
        "format": _options.text(format),
        "output": _options.path(output),
        "top": _options.integer(top),
        "run": _options.text(run),
        "ranks": _options.ids(ranks),
        "hang_after": _options.text(hang_after),
        "jobs": _options.integer(jobs),
    }
    return run_command("status", options, executor, StatusResult)


def summary(
    paths: Path | Iterable[Path],
    *more_paths: Path,
    format: Literal["text", "json", "csv", "sqlite", "html"] | None = None,
    output: Path | None = None,
    top: int | None = None,
    run: str | None = None,
    domain: Texts | None = None,
    name: Texts | None = None,
    ranks: Ids | None = None,
    steps: Ids | None = None,
    last: int | None = None,
    stretch: int | None = None,
    as_range: Texts | None = None,
    step_range: Texts | None = None,
    communication: Texts | None = None,
    peak_flops: str | None = None,
    jobs: int | None = None,
    executor: "AnyExecutor | None" = None,
) -> Report:
    """Say why the job is slow, and show what each step, range and kernel cost.

    Args:
        paths: Recordings, profiles, or folders to search for them.
        format: The format of the result [default: text, or what the name after -o suggests].
        output: The file to write; for all tables as CSV, a folder.
        top: Rows in each section of the text [default: 10].
        run: Which recorded run to read [default: the latest that is running, else the latest].
        domain: Only ranges and marks of this domain.
        name: Only names that contain a match.
        ranks: Only these ranks, like 0-3,7 [default: all].
        steps: Only these steps, like 10-20 [default: all].
        last: Only the last N steps of each rank.
        stretch: Hold only N steps of a recording in memory at a time (default: chosen by its size).
        as_range: Count matching operators or launches as ranges.
        step_range: Take matching ranges as the steps.
        communication: Count matching kernels as communication too.
        peak_flops: Peak FLOP/s of one device, like 312T, to show each operator's share of it.
        jobs: Threads to work with [default: one for each processor].
        executor: A Dask client or a `concurrent.futures` executor that does the reading.
    """
    options = {
        "path": _options.paths(paths, more_paths),
        "format": _options.text(format),
        "output": _options.path(output),
        "top": _options.integer(top),
        "run": _options.text(run),
        "domain": _options.texts(domain),
        "name": _options.texts(name),
        "ranks": _options.ids(ranks),
        "steps": _options.ids(steps),
        "last": _options.integer(last),
        "stretch": _options.integer(stretch),
        "as_range": _options.texts(as_range),
        "step_range": _options.texts(step_range),
        "communication": _options.texts(communication),
        "peak_flops": _options.text(peak_flops),
        "jobs": _options.integer(jobs),
    }
    return run_command("summary", options, executor, Report)


def memory(
    paths: Path | Iterable[Path],
    *more_paths: Path,
    format: Literal["text", "json", "csv", "sqlite", "html"] | None = None,
    output: Path | None = None,
    top: int | None = None,
    run: str | None = None,
    ranks: Ids | None = None,
    jobs: int | None = None,
    executor: "AnyExecutor | None" = None,
) -> MemoryResult:
    """Show the peaks, growth and leaks of recorded memory.

    Args:
        paths: Recordings, or folders to search for them.
        format: The format of the result [default: text, or what the name after -o suggests].
        output: The file to write; for all tables as CSV, a folder.
        top: Rows in each section of the text [default: 10].
        run: Which recorded run to read [default: the latest that is running, else the latest].
        ranks: Only these ranks, like 0-3,7 [default: all].
        jobs: Threads to work with [default: one for each processor].
        executor: A Dask client or a `concurrent.futures` executor that does the reading.
    """
    options = {
        "path": _options.paths(paths, more_paths),
        "format": _options.text(format),
        "output": _options.path(output),
        "top": _options.integer(top),
        "run": _options.text(run),
        "ranks": _options.ids(ranks),
        "jobs": _options.integer(jobs),
    }
    return run_command("memory", options, executor, MemoryResult)


def compare(
    base: Path,
    new: Path,
    *,
    fail_above: str | float | None = None,
    format: Literal["text", "json", "csv", "sqlite", "html"] | None = None,
    output: Path | None = None,
    top: int | None = None,
    base_run: str | None = None,
    new_run: str | None = None,
    domain: Texts | None = None,
    name: Texts | None = None,
    ranks: Ids | None = None,
    steps: Ids | None = None,
    base_steps: Ids | None = None,
    new_steps: Ids | None = None,
    last: int | None = None,
    as_range: Texts | None = None,
    step_range: Texts | None = None,
    communication: Texts | None = None,
    jobs: int | None = None,
    executor: "AnyExecutor | None" = None,
) -> Comparison:
    """Show what changed between two runs.

    Args:
        base: The profile or folder of the earlier run.
        new: The profile or folder of the later run.
        fail_above: Exit with 4 if the step time grew by more than this, and by more than the noise.
        format: The format of the result [default: text, or what the name after -o suggests].
        output: The file to write; for all tables as CSV, a folder.
        top: Rows in each section of the text [default: 10].
        base_run: Which recorded run of BASE to read [default: the latest that is running, else the
            latest].
        new_run: Which recorded run of NEW to read.
        domain: Only ranges and marks of this domain.
        name: Only names that contain a match.
        ranks: Only these ranks, like 0-3,7 [default: all].
        steps: Only these steps, like 10-20 [default: all].
        base_steps: Only these steps of BASE, instead of --steps.
        new_steps: Only these steps of NEW, instead of --steps.
        last: Only the last N steps of each rank.
        as_range: Count matching operators or launches as ranges.
        step_range: Take matching ranges as the steps.
        communication: Count matching kernels as communication too.
        jobs: Threads to work with [default: one for each processor].
        executor: A Dask client or a `concurrent.futures` executor that does the reading.
    """
    options = {
        "base": _options.path(base),
        "new": _options.path(new),
        "fail_above": _options.text(fail_above),
        "format": _options.text(format),
        "output": _options.path(output),
        "top": _options.integer(top),
        "base_run": _options.text(base_run),
        "new_run": _options.text(new_run),
        "domain": _options.texts(domain),
        "name": _options.texts(name),
        "ranks": _options.ids(ranks),
        "steps": _options.ids(steps),
        "base_steps": _options.ids(base_steps),
        "new_steps": _options.ids(new_steps),
        "last": _options.integer(last),
        "as_range": _options.texts(as_range),
        "step_range": _options.texts(step_range),
        "communication": _options.texts(communication),
        "jobs": _options.integer(jobs),
    }
    return run_command("compare", options, executor, Comparison)


def export(
    paths: Path | Iterable[Path],
    *more_paths: Path,
    to: Literal["perfetto", "ascend-db"] | None = None,
    output: Path,
    run: str | None = None,
    ranks: Ids | None = None,
    steps: Ids | None = None,
    as_range: Texts | None = None,
    step_range: Texts | None = None,
    communication: Texts | None = None,
    jobs: int | None = None,
    executor: "AnyExecutor | None" = None,
) -> ExportResult:
    """Write a run for Perfetto, or for Ascend's tools.

    Args:
        paths: Recordings, profiles, or folders to search for them.
        to: The format to write [default: perfetto].
        output: The file, compressed if it ends in .gz; for ascend-db, a new folder.
        run: Which recorded run to read [default: the latest that is running, else the latest].
        ranks: Only these ranks, like 0-3,7 [default: all].
        steps: Only these steps, like 10-20 [default: all].
        as_range: Count matching operators or launches as ranges.
        step_range: Take matching ranges as the steps.
        communication: Count matching kernels as communication too.
        jobs: Threads to work with [default: one for each processor].
        executor: A Dask client or a `concurrent.futures` executor that does the reading.
    """
    options = {
        "path": _options.paths(paths, more_paths),
        "to": _options.text(to),
        "output": _options.path(output),
        "run": _options.text(run),
        "ranks": _options.ids(ranks),
        "steps": _options.ids(steps),
        "as_range": _options.texts(as_range),
        "step_range": _options.texts(step_range),
        "communication": _options.texts(communication),
        "jobs": _options.integer(jobs),
    }
    return run_command("export", options, executor, ExportResult)


def cluster(
    profiling_path: Path,
    *,
    mode: str | None = None,
    output_path: Path | None = None,
    export_type: Literal["db", "text", "notebook"] | None = None,
    rank_list: Ids | None = None,
    step_id: int | None = None,
    mstx_form: Literal["classic", "current"] | None = None,
    exclude_op_name: bool = False,
    top_num: str | int | None = None,
    bp: Path | None = None,
    jobs: int | None = None,
    executor: "AnyExecutor | None" = None,
) -> Result:
    """Run recipes of msprof-analyze on Ascend profiles.

    Args:
        profiling_path: The folder of profiles.
        mode: One or more recipes, separated by commas: all, communication_time,
            communication_matrix, mstx_sum, cluster_time_summary, slow_rank, compute_op_sum,
            hccl_sum, cann_api_sum, communication_group_map, communication_time_sum,
            communication_matrix_sum, step_trace_time, slow_link, free_analysis,
            cluster_time_compare_summary [default: all].
        output_path: Where cluster_analysis_output goes [default: the input].
        export_type: The layout of the output files [default: db].
        rank_list: Only these ranks, like 0-3,7 [default: all].
        step_id: Only this step; -1 is all of them [default: -1].
        mstx_form: The form of mstx_sum's tables; current is that of msprof-analyze 26.1 [default:
            classic].
        exclude_op_name: compute_op_sum: leave out the table by operator name.
        top_num: How many rows to list [default: 15; for free_analysis, 10 a rank].
        bp: cluster_time_compare_summary: the profiles of the base run.
        jobs: Threads to work with [default: one for each processor].
        executor: A Dask client or a `concurrent.futures` executor that does the reading.
    """
    options = {
        "profiling_path": _options.path(profiling_path),
        "mode": _options.text(mode),
        "output_path": _options.path(output_path),
        "export_type": _options.text(export_type),
        "rank_list": _options.ids(rank_list),
        "step_id": _options.integer(step_id),
        "mstx_form": _options.text(mstx_form),
        "exclude_op_name": _options.flag(exclude_op_name),
        "top_num": _options.text(top_num),
        "bp": _options.path(bp),
        "jobs": _options.integer(jobs),
    }
    return run_command("cluster", options, executor, Result)

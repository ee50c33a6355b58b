"""Loads and plots the CSV files that `stepwatch cluster` wrote beside this module."""

from __future__ import annotations

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

FOLDER = Path(__file__).parent
TEXT_COLUMNS = ("Name", "name", "OpName", "OpType")
BAR_COLUMNS = (
    "slowAffectCount",
    "Computation(us)",
    "Communication Not Overlap Computation(us)",
    "Memory Not Overlap Computation Communication(us)",
    "Free(us)",
)
LONGEST_LABEL = 48


def load(file_name: str) -> pd.DataFrame:
    """Read one table. Only an empty cell is missing: a range may be called `nan` or `1`."""
    return pd.read_csv(
        FOLDER / file_name,
        dtype=dict.fromkeys(TEXT_COLUMNS, str),
        keep_default_na=False,
        na_values=[""],
    )


def time_column(table: pd.DataFrame, stem: str) -> str:
    """Return the column for `stem`, whose name ends in its unit: `Mean(Us)` or `Mean(Ms)`."""
    return next(str(name) for name in table.columns if name in (f"{stem}(Us)", f"{stem}(Ms)"))


def label(name: object) -> str:
    """Shorten a name, and keep Matplotlib from reading it as mathematics."""
    text = str(name)
    if len(text) > LONGEST_LABEL:
        text = "..." + text[3 - LONGEST_LABEL :]
    return text.replace("$", r"\$")


def costliest(table: pd.DataFrame, key: str, column: str, top: int) -> list[str]:
    """Return the `top` values of `key` with the greatest sum of `column`, leaving out zeros."""
    totals = table.groupby(key)[column].sum()
    return [str(name) for name in totals[totals > 0].nlargest(top).index]


def plot_by_step(stats: pd.DataFrame, title: str, top: int) -> None:
    """Draw the median over ranks of each costly name, within a band from minimum to maximum."""
    low, median, high, total = (time_column(stats, s) for s in ("Min", "Median", "Max", "Sum"))
    names = costliest(stats, "Name", total, top)
    if not names:
        print(f"{title}: nothing was timed on this layer.")
        return
    _, axes = plt.subplots(figsize=(10, 4), layout="constrained")
    lines = []
    for name in names:
        rows = stats[stats["Name"] == name].sort_values("StepId")
        lines += axes.plot(rows["StepId"], rows[median], marker="o")
        axes.fill_between(rows["StepId"], rows[low], rows[high], alpha=0.15)
    axes.set(title=title, xlabel="step", ylabel=median)
    axes.locator_params(axis="x", integer=True)
    axes.legend(lines, map(label, names), loc="upper left", bbox_to_anchor=(1, 1))
    plt.show()


def plot_by_rank(rows: pd.DataFrame, key: str, stem: str, title: str, top: int) -> None:
    """Draw a heat map of each costly name's mean on each rank, relative to the median rank."""
    column = time_column(rows, stem)
    names = costliest(rows, key, column, top)
    if not names:
        print(f"{title}: nothing was timed on this layer.")
        return
    means = rows.pivot_table(index=key, columns="Rank", values=column).loc[names]
    relative = means.div(means.median(axis="columns"), axis="index")
    figure, axes = plt.subplots(figsize=(10, 1.5 + 0.3 * len(names)), layout="constrained")
    image = axes.imshow(relative, aspect="auto", interpolation="nearest")
    ticks = range(0, len(means.columns), len(means.columns) // 32 + 1)
    axes.set_xticks(ticks, [str(means.columns[tick]) for tick in ticks])
    axes.set_yticks(range(len(names)), map(label, names))
    axes.set(title=title, xlabel="rank")
    figure.colorbar(image, label="time / median rank's time")
    plt.show()


def plot_ranks(table: pd.DataFrame, title: str, top: int) -> None:
    """Plot a table that has a row for each rank, in the way that suits its columns."""
    table = table.rename(columns={"rank": "Rank", "rankId": "Rank", "totalTime(Us)": "Sum(Us)"})
    if "Rank" not in table:
        return
    key = next((name for name in TEXT_COLUMNS if name in table), None)
    if key is not None:
        totals = table.groupby([key, "Rank"], as_index=False)[["Sum(Us)"]].sum()
        plot_by_rank(totals, key, "Sum", title, top)
        return
    shown = [name for name in BAR_COLUMNS if name in table]
    table.groupby("Rank")[shown].mean().plot.bar(stacked=True, title=title, figsize=(10, 4))
    plt.show()

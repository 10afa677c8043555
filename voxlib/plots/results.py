"""Plots of result tables."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from voxlib.plots.style import (
    GREY,
    PALETTE,
    as_text,
    assign_colours,
    colour,
    escape_legend_label,
    get_or_create_axes,
)


def matrix(table: pd.DataFrame, *, title: str = "", ax: Axes | None = None) -> Axes:
    """Plot a table of proportions, such as a confusion matrix, as a heat map in per cent."""
    ax = get_or_create_axes(ax, 4.8, 4.2)
    ax.imshow(table, cmap="Blues", vmin=0, vmax=1)
    for (row, column), proportion in np.ndenumerate(table.to_numpy()):
        text_colour = "white" if proportion > 0.55 else "black"
        ax.text(column, row, f"{100 * proportion:.0f}", ha="center", va="center", color=text_colour)
    ax.set_xticks(range(table.shape[1]), [*map(as_text, table.columns)], rotation=35, ha="right")
    ax.set_yticks(range(len(table)), [*map(as_text, table.index)])
    ax.set(title=title, xlabel=f"{table.columns.name} (% of row)", ylabel=table.index.name)
    return ax


def bars(table: pd.DataFrame, *, xlabel: str, percent: bool = True, ax: Axes | None = None) -> Axes:
    """Plot labelled horizontal bars, with a group per row and a colour per column."""
    n_rows, n_columns = table.shape
    ax = get_or_create_axes(ax, 7.5, 1.2 + n_rows * (0.1 + 0.17 * n_columns))
    bar_height = 0.8 / n_columns
    colours = assign_colours(table, ax) if n_columns > 1 else {}
    for index, name in enumerate(table):
        positions = np.arange(n_rows) + (index - (n_columns - 1) / 2) * bar_height
        container = ax.barh(
            positions,
            table[name],
            bar_height,
            color=colours.get(name, PALETTE[0]),
            label=escape_legend_label(name),
        )
        ax.bar_label(container, fmt="{:.1%}" if percent else "{:.2f}", padding=2, fontsize="small")
    ax.set_yticks(range(n_rows), [*map(as_text, table.index)])
    ax.set(xlabel=xlabel, ylim=(n_rows - 0.5, -0.5), xmargin=0.12)
    if percent:
        ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if n_columns > 1:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def curves(table: pd.DataFrame, *, xlabel: str, ylabel: str, ax: Axes | None = None) -> Axes:
    """Plot each column of rates against the index, in per cent."""
    ax = get_or_create_axes(ax)
    colours = assign_colours(table, ax)
    for index, name in enumerate(table):
        marker = "os^Dvx"[index % 6]
        ax.plot(
            table.index,
            table[name],
            marker=marker,
            color=colours[name],
            label=escape_legend_label(name),
        )
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.yaxis.get_major_locator().set_params(steps=[1, 2, 5, 10])  # type: ignore[call-arg]
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def paired(table: pd.DataFrame, *, ylabel: str, title: str = "", ax: Axes | None = None) -> Axes:
    """Plot paired observations: a thin line per row across the columns, and their mean."""
    ax = get_or_create_axes(ax)
    names = [as_text(name) for name in table]
    ax.plot(names, table.T.to_numpy(), color=GREY, alpha=min(0.5, 8 / len(table)), linewidth=0.8)
    ax.plot(names, table.mean(), "o-", color=PALETTE[1], linewidth=2.5, label="mean")
    ax.set(ylabel=ylabel, title=title)
    return ax


def flow(steps: Sequence[str], ax: Axes | None = None) -> Axes:
    """Draw a left-to-right block diagram of `steps`."""
    ax = get_or_create_axes(ax, 9, 1.7)
    box_style = {"boxstyle": "round,pad=0.5", "facecolor": "#e8f1f8", "edgecolor": PALETTE[0]}
    for index, step in enumerate(steps):
        ax.text(index, 0, step, ha="center", va="center", bbox=box_style, fontsize="small")
        if index:
            ax.annotate("", (index - 0.4, 0), (index - 0.6, 0), arrowprops={"arrowstyle": "->"})
    ax.set(xlim=(-0.5, len(steps) - 0.5), ylim=(-1, 1))
    ax.set_axis_off()
    return ax


def plot_sweep(table: pd.DataFrame, names: Sequence[str]) -> Figure:
    """Create a figure of each metric against parameter `names[0]`, grouped by the other names."""
    metrics = [name for name in table if name not in (*names, "status", "corpus")]
    n_columns = 2 if len(metrics) > 1 else 1
    n_rows = max(1, -(-len(metrics) // n_columns))
    figure = pyplot.figure(figsize=(5 * n_columns, 0.6 + 2.9 * n_rows))
    x_parameter, *other_parameters = names
    labels = [
        ", ".join(f"{name} {row[name]}" for name in other_parameters)
        for row in table.to_dict("records")
    ]
    for index, metric in enumerate(metrics):
        ax = figure.add_subplot(n_rows, n_columns, index + 1)
        for label, group in table.groupby(pd.Series(labels), sort=False):
            x_labels = group[x_parameter].map(as_text)
            ax.plot(
                x_labels,
                group[metric],
                "o-",
                color=colour(label, ax),
                label=escape_legend_label(label),
            )
        ax.set(xlabel=x_parameter, ylabel=textwrap.fill(as_text(metric), 30))
        if other_parameters and not index:
            ax.legend(fontsize="small")
    return figure

"""Forest plots: one effect in several corpora. Explained in notebook 11."""

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from voxlib.plots.style import BLUE, GREY, as_text, get_or_create_axes


def forest(rows: pd.DataFrame, pooled: pd.Series | None, ax: Axes | None = None) -> Axes:
    """Plot each corpus's `estimate` and interval, above a diamond for the `pooled` effect.

    The shaded bar behind the diamond spans ±τ, the between-corpus standard deviation (`spread`).
    """
    ax, tick_labels = get_or_create_axes(ax), [as_text(name) for name in rows["corpus"]]
    for position, row in enumerate(rows.to_dict("records")):
        row_colour = GREY if row["verdict"] == "does not apply" else "black"
        ax.plot([row["low"], row["high"]], [position, position], color=row_colour, linewidth=1.2)
        ax.plot(row["estimate"], position, "s", color=row_colour, markersize=5)
    if pooled is not None and pooled["corpora"] > 1:
        mean, position = pooled["estimate"], len(tick_labels)
        ax.barh(position, 2 * pooled["spread"], 0.7, mean - pooled["spread"], color=BLUE, alpha=0.2)
        corners = [pooled["low"], mean, pooled["high"], mean]
        ax.fill(corners, position + np.array([0, 0.25, 0, -0.25]), color=BLUE)
        tick_labels.append("pooled")
    ax.axvline(0, color=GREY, linewidth=0.8, linestyle="--")
    ax.set_yticks(range(len(tick_labels)), tick_labels)
    ax.use_sticky_edges = False
    ax.set(ylim=(len(tick_labels) - 0.4, -0.6), xmargin=0.08)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(PercentFormatter(1, symbol=""))
    return ax


def forests(table: pd.DataFrame, pooled: pd.DataFrame, *, xlabel: str) -> None:
    """Create a figure with a forest plot per claim. `pooled` holds the meta-analysis of each."""
    claims = table.groupby("claim", sort=False)
    n_rows, panel_height = -(-claims.ngroups // 2), 1.3 + 0.25 * table["corpus"].nunique()
    figure = pyplot.figure(figsize=(9, 0.4 + panel_height * n_rows))
    for index, (claim, rows) in enumerate(claims):
        pooled_effect = pooled.loc[claim] if claim in pooled.index else None
        ax = forest(rows, pooled_effect, figure.add_subplot(n_rows, 2, index + 1))
        ax.set(title=claim, xlabel=xlabel)

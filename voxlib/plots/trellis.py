"""The trellis diagram of an HMM: states against frames. Used in notebook 12."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from voxlib.plots.style import VERMILION, get_or_create_axes


def trellis(
    weights: np.ndarray,
    *,
    came_from: Sequence[np.ndarray] = (),
    path: Sequence[int] = (),
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Plot `weights` of shape (n_frames, n_states), normalised per frame, on axes numbered from 1.

    `came_from` holds the Viterbi backpointers from the second frame on, and `path` the state index
    of every frame.
    """
    ax, (n_frames, n_states) = get_or_create_axes(ax, 7, 2.8), weights.shape
    proportions = weights / weights.sum(axis=1, keepdims=True)
    extent = (0.5, n_frames + 0.5, n_states + 0.5, 0.5)
    # vmax above 1 excludes the darkest blue, which has too little contrast with the lines.
    ax.imshow(proportions.T, cmap="Blues", vmin=0, vmax=1.4, aspect="auto", extent=extent)
    for frame, predecessors in enumerate(came_from, 1):
        for state, predecessor in enumerate(predecessors, 1):
            ax.plot(
                [frame, frame + 1], [predecessor + 1, state], ".-", color="black", linewidth=0.6
            )
    ax.plot(np.arange(len(path)) + 1, np.add(path, 1), "o-", color=VERMILION, linewidth=3)
    ax.set(xlabel="Frame", ylabel="State", title=title, yticks=range(1, n_states + 1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax

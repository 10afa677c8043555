"""Notebook output other than figures: text, tables, audio players and sliders."""

import html
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from IPython.display import Audio, display
lazy import ipywidgets
lazy from matplotlib import pyplot

from voxlib.corpora.table import replace_surrogates
from voxlib.plots.export import configure_text_rendering
from voxlib.progress import is_live_notebook

MAX_PLAY_SECONDS = 30
MAX_ROWS = 100
# Stops MathJax from typesetting a label that contains dollar signs.
_NO_MATH = 'class="tex2jax_ignore mathjax_ignore"'


def say(text: str, **metadata: str) -> None:
    """Display `text` as a paragraph, with HTML and LaTeX escaped."""
    mime_bundle = {"text/html": f"<p {_NO_MATH}>{html.escape(text)}</p>", "text/plain": text}
    display(mime_bundle, raw=True, **({"metadata": metadata} if metadata else {}))


def show_table(table: pd.DataFrame, caption: str, number_format: str = ".1%") -> None:
    """Display `table` under `caption`, with each path shortened to its file name."""
    if "path" in table.columns:
        table = table.assign(path=[replace_surrogates(Path(path).name) for path in table["path"]])
    has_default_index = (
        table.index.nlevels == 1 and table.index.name is None and table.index.dtype.kind == "i"
    )
    options = {
        "float_format": f"{{:{number_format}}}".format,
        "na_rep": "–",
        "index": not has_default_index,
    }
    with pd.option_context("display.max_colwidth", None):
        body = table.to_html(max_rows=MAX_ROWS, border=0, **options)
    content = f"<div {_NO_MATH}><p><b>{html.escape(caption)}</b></p>{body}</div>"
    text = f"{caption}\n{table.to_string(max_rows=MAX_ROWS, **options)}"
    display({"text/html": content, "text/plain": text}, raw=True)


def play(y: np.ndarray, *, sr: int, label: str) -> None:
    """Display a player for the first 30 s of `y`, or only `label` if VOXLIB_NO_AUDIO is set."""
    if os.environ.get("VOXLIB_NO_AUDIO"):
        say(f"Run the notebook to hear {label}.")
        return
    say(f"Listen to {label}.")
    excerpt = y[: MAX_PLAY_SECONDS * sr]
    # Not normalised, so that high-effort speech plays louder.
    display(Audio(excerpt / max(1, np.abs(excerpt).max()), rate=sr, normalize=False))


def explore(draw: Callable[..., object], **ranges: tuple[float, float, float]) -> None:
    """In JupyterLab, redraw as sliders move: `name=(low, high, step)` for arguments of `draw`."""
    if not is_live_notebook():
        say(f"Run the notebook in JupyterLab for a slider over {' and '.join(ranges)}.")
        return

    def redraw_figure(**values: float) -> None:
        draw(**values)
        configure_text_rendering(pyplot.gcf())
        pyplot.show()

    sliders = {
        name: ipywidgets.FloatSlider(
            (low + high) / 2,
            min=low,
            max=high,
            step=step,
            description=name,
            continuous_update=False,
        )
        for name, (low, high, step) in ranges.items()
    }
    display(ipywidgets.interactive(redraw_figure, **sliders))

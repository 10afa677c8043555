"""Running a lesson's figure or decision on a recording of the user's voice."""

import sys
from collections.abc import Callable, Mapping
from importlib.util import find_spec

import numpy as np
from IPython.display import Image, display
from matplotlib import pyplot

from voxlib.errors import InputError
from voxlib.lesson.display import say
from voxlib.plots.export import configure_text_rendering, quantise_png, render_figure_files
from voxlib.progress import is_live_notebook
lazy from voxlib.lesson.recorder import create_recorders

Clip = tuple[np.ndarray, int]  # samples and sample rate


def own_voice(show: Callable[..., object], fallback: Mapping[str, Clip]) -> None:
    """Run `show` on the clips of `fallback`, and in JupyterLab on the user's recordings too.

    `fallback` maps what to record, such as "your calm voice", to a default (samples, rate).
    `show` gets one such pair for each entry, at that entry's sample rate, and draws with pyplot or
    calls `say`. Recordings are not to be stored, so it must not call a lesson's `figure` or `save`.
    """
    if not fallback:
        raise InputError("`fallback` is empty. Give a (samples, rate) pair for each clip to show.")
    *others, last = fallback
    labels = f"{', '.join(others)} and {last}" if others else last
    _render_clips(show, list(fallback.values()), f"With the corpus standing in for {labels}")
    # Colab would fetch the widget's code from the web, and upload the recording to its servers.
    if not is_live_notebook() or "google.colab" in sys.modules:
        say(f"That is from the corpus. Run the notebook in JupyterLab to record {labels}.")
    elif find_spec("anywidget") is None:
        say(f"That is from the corpus. To record {labels}, install anywidget and restart Jupyter.")
    else:
        say(f"That is from the corpus. Now record or upload {labels}. No clip is saved.")
        sample_rates = {label: sr for label, (_, sr) in fallback.items()}
        display(
            create_recorders(
                sample_rates, lambda clips: _render_clips(show, clips, f"For {labels}")
            )
        )


def _render_clips(show: Callable[..., object], clips: list[Clip], alt_text: str) -> None:
    """Display the text and figures of `show(*clips)`, or the message of its InputError."""
    open_figures = set(pyplot.get_fignums())
    try:
        show(*clips)
        for number in sorted(set(pyplot.get_fignums()) - open_figures):
            configure_text_rendering(figure := pyplot.figure(number))
            png = render_figure_files(figure, "voice")["voice.png"]
            display(Image(quantise_png(png), metadata={"alt": alt_text}))
    except InputError as error:
        say(str(error))
    finally:
        for number in set(pyplot.get_fignums()) - open_figures:
            pyplot.close(number)

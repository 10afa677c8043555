"""The shared figure style, with Okabe and Ito's colour-blind-safe palette."""

import re
from collections.abc import Iterable
from itertools import chain, count
from weakref import WeakKeyDictionary

import matplotlib
from cycler import cycler
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb, to_hex
from matplotlib.figure import Figure

BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY_BLUE, GREY, WINE = "#E69F00", "#56B4E9", "#555555", "#882255"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY_BLUE, GREY, WINE)
# For figures with more than eight series, from Paul Tol's muted scheme.
EXTRA_COLOURS = tuple("#332288 #999933 #44AA99 #CC6677 #117733 #DDCC77 #AA4499 #000000".split())
FIXED_COLOURS = {
    **{"neutral": GREY, "anger": VERMILION, "happiness": ORANGE, "sadness": BLUE},
    **{"boredom": GREEN, "fear": PURPLE, "disgust": WINE, "calm": SKY_BLUE, "surprise": "#332288"},
    **{"normal": GREY, "high": VERMILION},
    **{"none": GREY, "zscore": SKY_BLUE, "warp": BLUE},
    **{"live": VERMILION, "nearest": GREEN, "live_unguarded": ORANGE},
    **{"mfcc": BLUE, "cog": ORANGE, "cog_adapted": PURPLE, "fusion": GREEN, "robust": VERMILION},
}
_custom_label_colours: dict[str, str] = {}
_colours_by_figure: WeakKeyDictionary[Figure, dict[str, str]] = WeakKeyDictionary()


def colour(label: object, ax: Axes | None = None) -> str:
    """Return the hex colour of a label, such as an emotion or a system, consistent across figures.

    If another label has that colour in the figure of `ax` (by default the current figure), an
    unused colour is assigned.
    """
    figure = ax.get_figure(root=True) if ax else pyplot.gcf() if pyplot.get_fignums() else None
    name = str(label)
    assigned = {} if figure is None else _colours_by_figure.setdefault(figure, {})
    if name not in assigned:
        candidate = FIXED_COLOURS.get(name) or _custom_label_colours.get(name)
        if candidate is None or candidate in assigned.values():
            generated = (to_hex(tuple(hsv_to_rgb((k * 0.618 % 1, 0.8, 0.7)))) for k in count())
            used = {*assigned.values(), *_custom_label_colours.values()}
            candidate = next(c for c in chain(PALETTE, EXTRA_COLOURS, generated) if c not in used)
        if name not in FIXED_COLOURS:
            _custom_label_colours.setdefault(name, candidate)
        assigned[name] = candidate
    return assigned[name]


def assign_colours(labels: Iterable[object], ax: Axes) -> dict[object, str]:
    """Map each label to its `colour`. Labels in `FIXED_COLOURS` are assigned first."""
    return {
        label: colour(label, ax) for label in sorted(labels, key=lambda x: x not in FIXED_COLOURS)
    }


def as_text(label: object) -> str:
    """Escape the dollar signs in a label, which Matplotlib would parse as mathtext delimiters."""
    return str(label).replace("$", r"\$")


def escape_legend_label(label: object) -> str:
    """Escape a label, including a leading underscore, which would exclude it from the legend."""
    return re.sub("^_", "\N{ZERO WIDTH SPACE}_", as_text(label))


def get_or_create_axes(ax: Axes | None, width: float = 7, height: float = 3.4) -> Axes:
    """Return `ax`, or if it is None the axes of a new figure of `width` by `height` inches."""
    return pyplot.subplots(figsize=(width, height))[1] if ax is None else ax


def apply_style() -> None:
    """Set Matplotlib's `rcParams` to voxlib's defaults."""
    matplotlib.rcParams.update(
        {
            "axes.prop_cycle": cycler(color=PALETTE + EXTRA_COLOURS),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlesize": "medium",
            "figure.constrained_layout.use": True,
            "figure.figsize": (7, 3.4),
            "legend.frameon": False,
            "savefig.dpi": 100,
        }
    )

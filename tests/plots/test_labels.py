import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot

from voxlib.plots import distributions, results
from voxlib.plots.export import configure_text_rendering, render_figure_files
from voxlib.plots.style import FIXED_COLOURS, assign_colours


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def contains_mathtext(figure):
    """Detect mathtext by its oblique font: the SVG has the source of every text in a comment."""
    return b"Oblique" in render_figure_files(figure, "f")["f.svg"]


@given(
    st.sets(st.sampled_from([*FIXED_COLOURS, "colère", "peur"]) | st.text(max_size=3), max_size=30)
)
def test_labels_in_one_figure_have_distinct_colours(labels):
    assert len(set(assign_colours(labels, pyplot.subplots()[1]).values())) == len(labels)
    pyplot.close()


def test_emotion_keeps_fixed_colour_beside_custom_labels():
    labels = ["colère", "peur", "sadness"]
    frames = pd.DataFrame({"emotion": np.repeat(labels, 9), "pitch": np.arange(27.0)})
    line_colours = [
        line.get_color() for line in distributions.densities(frames, "pitch", xlabel="").lines
    ]
    assert len(set(line_colours)) == 3 and line_colours[2] == FIXED_COLOURS["sadness"]


def test_data_labels_are_escaped_and_user_mathtext_is_rendered():
    labels = ["$x$", r"$\nonsense{$", "_hidden"]
    ax = results.bars(pd.DataFrame(0.5, labels, labels), xlabel="")
    ax.figure.savefig(io.BytesIO())
    assert len(ax.get_legend().get_texts()) == 3
    ax.set(title="Speaker $x$", ylabel="$a_b_c$")
    configure_text_rendering(ax.figure, labels)
    assert not contains_mathtext(ax.figure)
    ax.set_xlabel(r"$\mu$")
    configure_text_rendering(ax.figure, labels)
    assert contains_mathtext(ax.figure)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("label", ["怒り", "क्रोध"])
def test_non_latin_labels_use_fallback_font(label):
    figure = results.bars(pd.DataFrame(0.5, [label], [label, "b"]), xlabel="").figure
    if configure_text_rendering(figure):
        render_figure_files(figure, "f")
        pytest.skip("no installed font has these characters")
    figure.savefig(io.BytesIO())  # Matplotlib warns of each glyph that it lacks


def test_character_without_font_is_reported(monkeypatch):
    monkeypatch.setattr("voxlib.plots.export._list_installed_fonts", list)
    pyplot.title("é ཀ")
    assert configure_text_rendering(pyplot.gcf()) == "ཀ"

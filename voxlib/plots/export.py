"""Rendering of figures to PNG and SVG, with font fallback for non-ASCII labels."""

import io
import warnings
from collections.abc import Collection
from contextlib import suppress
from functools import cache

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text
from PIL import Image


def render_figure_files(figure: Figure, name: str) -> dict[str, bytes]:
    """Render `figure` deterministically, and return the bytes of `name`.png and `name`.svg."""
    png, svg = io.BytesIO(), io.BytesIO()
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.hashsalt": name}):
        # `configure_text_rendering` reports missing glyphs once, instead of one warning per glyph.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(png, format="png")
        figure.set_layout_engine("none")  # reuse the layout, which takes half the rendering time
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return {f"{name}.png": png.getvalue(), f"{name}.svg": svg.getvalue()}


def quantise_png(png: bytes) -> bytes:
    """Quantise a PNG to 256 colours, which reduces a stored notebook to a third of its size."""
    image = Image.open(io.BytesIO(png)).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE)
    # Quantisation darkens the white background slightly, so restore it.
    image.putpalette([255 if value > 251 else value for value in image.getpalette() or ()])
    image.save(buffer := io.BytesIO(), "png", optimize=True)
    return buffer.getvalue()


def configure_text_rendering(figure: Figure, labels: Collection[str] = ()) -> str:
    """Add fallback fonts to each text, and return the characters that no installed font covers.

    Mathtext is disabled for text that is invalid mathtext, or that contains one of the corpus's
    `labels` with a dollar sign.
    """
    for ax in figure.axes:
        ax.get_xticklabels(), ax.get_yticklabels()  # tick labels are populated lazily
    unsupported = ""
    for text in figure.findobj(Text):
        content = text.get_text()
        if "$" in content.replace(r"\$", "") and (
            any(label in content for label in labels if "$" in label)
            or not _is_valid_mathtext(content)
        ):
            text.set_parse_math(False)
        if not content.isascii():
            font_path = font_manager.findfont(text.get_fontproperties())
            missing = set(filter(str.isprintable, content)) - _get_font_characters(font_path)
            families, uncovered = _find_fallback_fonts(frozenset(missing))
            text.set_fontfamily([*text.get_fontfamily(), *families])
            unsupported += uncovered
    return "".join(sorted(set(unsupported)))


def _is_valid_mathtext(content: str) -> bool:
    try:
        for line in content.split("\n"):
            MathTextParser("path").parse(line)
    except ValueError:
        return False
    return True


@cache
def _find_fallback_fonts(missing: frozenset[str]) -> tuple[list[str], str]:
    """Return installed font families that cover `missing`, and the characters still uncovered."""
    families, uncovered = [], set(missing)
    while uncovered and (fonts := _list_installed_fonts()):
        best_font = max(fonts, key=lambda path: len(uncovered & _get_font_characters(path)))
        if not uncovered & _get_font_characters(best_font):
            break
        font_manager.fontManager.addfont(best_font)
        families.append(font_manager.get_font(best_font).family_name)
        uncovered -= _get_font_characters(best_font)
    return families, "".join(uncovered)


@cache
def _list_installed_fonts() -> list[str]:
    """List font paths, regular styles first. Matplotlib's cache omits recently installed fonts."""
    sort_keys = {}
    for path in font_manager.findSystemFonts():
        with suppress(OSError, RuntimeError, NotImplementedError):  # corrupt or bitmap-only
            font = font_manager.ttfFontProperty(font_manager.get_font(path))
            if "lastresort" not in font.name.lower().replace(" ", ""):  # only placeholder glyphs
                sort_keys[path] = (
                    font.style != "normal",
                    font.weight != 400,
                    "Sans" not in font.name,
                )
    return sorted(sort_keys, key=lambda path: (sort_keys[path], path))


@cache
def _get_font_characters(path: str) -> frozenset[str]:
    return frozenset(map(chr, font_manager.get_font(path).get_charmap()))

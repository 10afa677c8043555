# /// script
# dependencies = ["praat-parselmouth"]
# ///
"""Praat's pitch tracker, and its readers and writer of annotation files."""

import codecs
import tempfile
from pathlib import Path

import numpy as np
import parselmouth
from parselmouth.praat import call

type Tiers = dict[str, list[tuple[float, float, str]]]


def track_pitch(y: np.ndarray, sr: int, fmin: float, fmax: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the frame times at a 10 ms hop, and F0 in Hz, with 0 for unvoiced frames."""
    track = parselmouth.Sound(y.astype(float), sr).to_pitch(0.01, fmin, fmax)
    return track.xs(), track.selected_array["frequency"]


def write_textgrid(
    tiers: Tiers, span: tuple[float, float], save_command: str, encoding: str
) -> tuple[str, str]:
    """Save a point tier `bell` and `tiers`. Return `text, codec`: `text.encode(codec)` is the file.

    `save_command` and `encoding` are as in Praat's menus.
    """
    grid = call("Create TextGrid", *span, "bell", "bell")
    call(grid, "Insert point", 1, 1, "ding")
    for tier_number, (name, intervals) in enumerate(tiers.items(), 2):
        call(grid, "Insert interval tier", tier_number, name)
        for time in {time for interval in intervals for time in interval[:2]} - set(span):
            call(grid, "Insert boundary", tier_number, time)
        for start, end, label in intervals:
            interval_number = call(grid, "Get interval at time", tier_number, (start + end) / 2)
            call(grid, "Set interval text", tier_number, interval_number, label)
    call("Text writing preferences", encoding)
    with tempfile.TemporaryDirectory() as directory:
        call(grid, save_command, str(path := Path(directory, "output")))
        content = path.read_bytes()
    codec = "utf-16-be" if content.startswith(codecs.BOM_UTF16_BE) else "latin-1"
    return content.decode(codec), codec


def read_textgrid(text: str) -> Tiers:
    """Return every interval of each tier, including those with an empty label."""
    grid, tiers = _read_object(text, "TextGrid"), {}
    queries = ("Get start time of interval", "Get end time of interval", "Get label of interval")
    for tier in range(1, call(grid, "Get number of tiers") + 1):
        tiers[call(grid, "Get tier name", tier)] = [
            tuple(call(grid, query, tier, interval) for query in queries)
            for interval in range(1, call(grid, "Get number of intervals", tier) + 1)
        ]
    return tiers


def read_pitch_tier(text: str, query_times: list[float]) -> dict[str, object]:
    """Return the end time, the number of points, and F0 in Hz at each of `query_times`."""
    tier = _read_object(text, "PitchTier")
    return {
        "end_time": call(tier, "Get end time"),
        "point_count": call(tier, "Get number of points"),
        "f0": [call(tier, "Get value at time", time) for time in query_times],
    }


def _read_object(text: str, class_name: str) -> parselmouth.Data:
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "input")).write_bytes(text.encode())
        praat_object = parselmouth.read(str(path))
    if praat_object.class_name != class_name:
        raise TypeError(f"Expected a {class_name}, but Praat read a {praat_object.class_name}.")
    return praat_object

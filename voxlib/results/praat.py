"""Praat's PitchTier and TextGrid files: their content and their names."""

import os
from collections import Counter
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

import numpy as np
lazy from praatio.utilities.textgrid_io import getTextgridAsStr

type Track = tuple[str, int | None]  # a file, and the channel if one is selected
type Interval = tuple[float, float, str]  # start and end in seconds, and a label


def encode_pitch_tier(times: np.ndarray, f0: np.ndarray, *, end: float) -> bytes:
    """A PitchTier from 0 to `end` seconds, in Praat's short text format, without NaN points."""
    is_voiced = np.isfinite(f0)
    # Praat requires strictly increasing times.
    times, first_indices = np.unique(times[is_voiced].round(6), return_index=True)
    pairs = zip(times.tolist(), f0[is_voiced][first_indices].tolist(), strict=True)
    points = "".join(f"{time}\n{hz:.7g}\n" for time, hz in pairs)
    header = 'File type = "ooTextFile"\nObject class = "PitchTier"\n'
    return f"{header}\n0\n{end}\n{len(times)}\n{points}".encode()


def encode_textgrid(intervals: list[Interval], tier_name: str) -> bytes:
    """A TextGrid in Praat's long text format. Overlapping intervals go to further tiers."""
    tiers: list[list[Interval]] = []
    for interval in sorted(intervals):
        if (tier := next((tier for tier in tiers if tier[-1][1] <= interval[0]), None)) is None:
            tiers.append(tier := [])
        tier.append(interval)
    span = {"xmin": 0.0, "xmax": float(max(end for _, end, _ in intervals))}
    names = [tier_name, *(f"{tier_name} {number}" for number in range(2, len(tiers) + 1))]
    interval_tiers = [
        {"class": "IntervalTier", "name": name, "entries": tier, **span}
        for name, tier in zip(names, tiers, strict=True)
    ]
    textgrid = {"tiers": interval_tiers, **span}
    return getTextgridAsStr(textgrid, "long_textgrid", includeBlankSpaces=True).encode()


def assign_file_names(tracks: Iterable[Track], suffix: str) -> dict[Track, str]:
    """A unique relative path for each track, which mirrors the recordings' directory tree.

    >>> tracks = [("ana/a.wav", None), ("ben/a.wav", 1), ("ben/b.wav", None), ("ben/B.mp3", None)]
    >>> list(assign_file_names(tracks, ".PitchTier").values())
    ['ana/a.PitchTier', 'ben/a_channel_1.PitchTier', 'ben/b.PitchTier', 'ben/B_2.PitchTier']
    """
    paths = {track: Path(os.path.normpath(Path(track[0]).absolute())).parts for track in tracks}
    levels = zip(*(parts[:-1] for parts in paths.values()), strict=False)
    common_depth = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    names, use_counts = {}, Counter[str]()
    for track, parts in paths.items():
        stem = Path(*parts[max(common_depth, 1) :]).with_suffix("").as_posix()
        name = base_name = stem if track[1] is None else f"{stem}_channel_{track[1]}"
        while use_counts[name.casefold()]:  # many file systems are case-insensitive
            use_counts[base_name.casefold()] += 1
            name = f"{base_name}_{use_counts[base_name.casefold()]}"
        use_counts[name.casefold()] += 1
        names[track] = name + suffix
    return names

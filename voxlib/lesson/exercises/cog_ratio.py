"""Exercise checks for notebook 04."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from voxlib.features.cog import Band, centre_of_gravity, cog_ratio
from voxlib.lesson.marking import check_answer


def widened(answer: Any, *, y: np.ndarray, sr: int, mid_band: Band, high_band: Band) -> None:
    """Check exercise 1: the COG ratio with the lower edge of the mid band at 300 Hz."""
    wide_band = (300, mid_band[1])

    def divide_cogs(numerator: Band, denominator: Band) -> np.ndarray:
        return np.divide(*centre_of_gravity(y, sr=sr, bands=[numerator, denominator]).T)

    check_answer(
        answer,
        lambda: divide_cogs(high_band, wide_band),
        hint="Pass cog_ratio the notebook's high_band, and a mid_band that starts at 300.",
        known_errors={
            "That is the original ratio. Pass mid_band.": lambda: divide_cogs(high_band, mid_band),
            "Divide the high band's COG by the mid band's.": lambda: divide_cogs(
                wide_band, high_band
            ),
            "That includes the deltas. Take the first column.": lambda: cog_ratio(
                y, sr=sr, mid_band=wide_band, high_band=high_band
            ),
        },
    )


def factors(answer: Any, *, y: np.ndarray, sr: int, mid_band: Band, high_band: Band) -> None:
    """Check exercise 2: the factors by which spectral tilt scales the COG and the COG ratio."""
    tilted = np.convolve(y, [1, -1])[:-1]

    def compute_factors(new: np.ndarray, old: np.ndarray, average: Callable = np.median) -> dict:
        bands = [(0, sr / 2), mid_band, high_band]
        after, before = (centre_of_gravity(signal, sr=sr, bands=bands) for signal in (new, old))
        full_band, mid, high = (after / before).T
        return {"COG": average(full_band), "COG ratio": average(high / mid)}

    check_answer(
        answer,
        lambda: compute_factors(tilted, y),
        tolerance=3e-3,
        hint='Give a dictionary with the keys "COG" and "COG ratio", and one number for each.',
        known_errors={
            "Divide the new values by the old.": lambda: compute_factors(y, tilted),
            "That is the mean over frames. Take the median.": lambda: compute_factors(
                tilted, y, np.mean
            ),
            "A change of gain alone leaves both at 1. Tilt y with np.diff.": lambda: (
                compute_factors(y, y)
            ),
        },
    )


def by_sex(answer: Any, *, cues: pd.DataFrame) -> None:
    """Check exercise 3: each sex's RMS shift in COG ratio. `cues` holds each clip's features."""
    means = cues.dropna().reset_index().pivot_table("COG ratio", ["sex", "speaker"], "effort")
    shifts = (means["high"] - means["normal"]).dropna()

    def aggregate_shifts(statistic: Callable[[np.ndarray], float]) -> dict[str, float]:
        return {sex: statistic(group.to_numpy()) for sex, group in shifts.groupby("sex")}

    check_answer(
        answer,
        lambda: aggregate_shifts(lambda x: float(np.linalg.norm(x) / np.sqrt(len(x)))),
        hint="Give a dictionary from each sex in `people` to the shift of its speakers.",
        known_errors={
            "Shifts of opposite sign cancel in a mean. Take the root mean square.": lambda: (
                aggregate_shifts(np.mean)
            ),
            "That is the mean absolute value. Take the root mean square.": lambda: aggregate_shifts(
                lambda x: np.abs(x).mean()
            ),
            "That is the mean square. Take its square root.": lambda: aggregate_shifts(
                lambda x: np.mean(x**2)
            ),
        },
    )

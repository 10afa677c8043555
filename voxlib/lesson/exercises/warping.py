"""Exercise checks for notebook 02."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from voxlib.lesson.marking import check_answer


def effect(answer: Any, *, values: np.ndarray) -> None:
    """Check exercise 1: the median absolute difference between warping with beta 0.1 and 0.9."""
    ranks = pd.Series(values).rank().to_numpy() - 1
    differences = ndtri((ranks + 0.9) / len(values)) - ndtri((ranks + 0.1) / len(values))
    check_answer(
        answer,
        lambda: np.median(differences),
        tolerance=5e-3,
        hint="Give one number, from voxlib.warp(values, 0.1) and voxlib.warp(values, 0.9).",
        known_errors={
            "Take the absolute value of the differences.": lambda: -np.median(differences),
            "That is the mean, which the tails inflate. Take the median.": differences.mean,
            "That is the largest difference. Take the median.": differences.max,
            "Those are all the differences. Take their median.": lambda: differences,
        },
    )


def robust_scale(answer: Any) -> None:
    """Check exercise 2: a median and IQR normaliser, on skewed columns of different scales."""
    x = np.random.default_rng(0).gamma([2, 3, 5], [40, 0.1, 3], (2001, 3))
    q1, median, q3 = np.sort(x, axis=0)[[500, 1000, 1500]]
    check_answer(
        answer,
        lambda: (x - median) / (q3 - q1),
        extract_value=lambda function: function(x.copy()),
        tolerance=3e-3,  # accepts any interpolation method for the quartiles
        hint="Return (x minus its medians) / (the 75th minus the 25th percentiles).",
        known_errors={
            "Each column needs its own median and quartiles. Reduce over axis 0.": lambda: (
                (x - np.median(x)) / np.ptp(np.percentile(x, [25, 75]))
            ),
            "Subtract the median, not the mean.": lambda: (x - x.mean(axis=0)) / (q3 - q1),
            "Divide by the interquartile range, not the standard deviation.": lambda: (
                (x - median) / x.std(axis=0)
            ),
            "The sign is reversed. Subtract the lower quartile from the upper.": lambda: (
                (x - median) / (q1 - q3)
            ),
        },
    )


def left_over(answer: Any, *, frames: pd.DataFrame) -> None:
    """Check exercise 3: the proportion of pitch variance due to speaker, after warping by sex."""

    def warp_within(column: str) -> pd.Series:
        groups = frames.groupby(column, dropna=False)["pitch"]
        return ndtri((groups.rank() - 0.5) / groups.transform("size"))

    def compute_unexplained(pitch: pd.Series, column: str = "speaker") -> float:
        return (pitch - pitch.groupby(frames[column]).transform("mean")).var() / pitch.var()

    check_answer(
        answer,
        lambda: compute_unexplained(warp_within("sex")),
        # Compare the complement: a relative tolerance vanishes for a proportion near 0.
        extract_value=lambda proportion: 1 - np.asarray(proportion, float),
        tolerance=5e-4,
        hint="Warp pitch within each sex, then give the proportion (share) of variance that the "
        "speaker explains, as one number from 0 to 1.",
        known_errors={
            "That is the proportion before any warping.": lambda: compute_unexplained(
                frames["pitch"]
            ),
            "Warp within each sex, then measure by speaker.": lambda: compute_unexplained(
                warp_within("speaker")
            ),
            "That is the variance that emotion explains. Give the speaker's.": lambda: (
                compute_unexplained(warp_within("sex"), "emotion")
            ),
            "Some speakers have no sex listed. Group with dropna=False.": lambda: np.nan,
        },
    )

"""Exercise checks for notebook 11."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from voxlib.lesson.marking import check_answer
from voxlib.metrics.pooling import pool


def fixed_error(answer: Any, *, errors: np.ndarray) -> None:
    """Check exercise 1: the fixed-effect standard error, from the corpora's standard `errors`."""
    check_answer(
        answer,
        lambda: np.sqrt(stats.hmean(errors**2) / len(errors)),
        hint="The variance of a weighted mean is 1 over the sum of the weights.",
        known_errors={
            "That is the variance. Take its square root.": lambda: 1 / np.sum(errors**-2),
            "Weight by 1 over the squared error.": lambda: np.sum(1 / errors) ** -0.5,
        },
    )


def leave_one_out(answer: Any, *, seed: int) -> None:
    """Check exercise 2: a leave-one-out random-effects meta-analysis, on synthetic effects."""
    rng = np.random.default_rng(seed)
    effects, errors = rng.normal(0.05, 0.05, 5), rng.uniform(0.005, 0.03, 5)
    masks = ~np.eye(5, dtype=bool)
    check_answer(
        answer,
        lambda: [pool(effects[mask], errors[mask]).mean.estimate for mask in masks],
        hint="Return a list with pool(...).mean.estimate for each corpus that is left out.",
        known_errors={
            "That is the unweighted mean. Use pool.": lambda: [
                effects[mask].mean() for mask in masks
            ],
            "That ignores the variance between corpora. Use pool.": lambda: [
                np.average(effects[mask], weights=errors[mask] ** -2) for mask in masks
            ],
        },
        extract_value=lambda function: function(effects.copy(), errors.copy()),
    )


def speakers_needed(
    answer: Any, *, table: pd.DataFrame, corpora: Mapping[str, pd.DataFrame]
) -> None:
    """Check exercise 3: the sample size for a confidence interval one percentage point wide."""
    n_speakers = sum(len(set(corpora[name]["speaker"])) for name in table["corpus"][:1])
    ci_width = 100 * np.ptp(table[["low", "high"]][:1].to_numpy(float)) if len(table) else np.nan
    expected = n_speakers * ci_width**2
    check_answer(
        answer,
        lambda: expected,
        hint="The width is proportional to 1 over the square root of the number of speakers.",
        known_errors={
            "Halving the width takes four times the speakers, not twice.": lambda: (
                n_speakers * ci_width
            ),
            "The whole width must be one point, not each side.": lambda: expected / 4,
        },
        tolerance=1 / max(expected, 1) + 0.001,  # accepts rounding to an integer
    )

"""Exercise checks for notebook 09."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from voxlib.experiments.own_recordings import posteriors_over_time
from voxlib.lesson.display import say
from voxlib.lesson.marking import check_answer
from voxlib.systems.emotion_model import EmotionModel
from voxlib.systems.verifier import Comparison


def chance(answer: Any, *, result: Comparison) -> None:
    """Check exercise 1: the posterior probability of a target, from its LLR and a 0.001 prior."""
    check_answer(
        answer,
        lambda: result.score + logit(1 / 1000),
        hint="Multiply the prior odds of 1 to 999 by the likelihood ratio, "
        "and convert the posterior odds to a probability.",
        known_errors={
            "That is the odds. The probability is odds / (1 + odds).": lambda: logit(
                np.exp(result.score) / 999
            ),
            "That omits the prior odds.": lambda: result.score,
            "The score is a natural logarithm: the likelihood ratio is np.exp of it.": lambda: (
                result.score * np.log(10) - np.log(999)
            ),
        },
        # Compare log odds, which separate probabilities near 0 or 1.
        extract_value=lambda probability: logit(float(probability)),
        tolerance=0.002 / max(abs(result.score - np.log(999)), 0.01),
    )


def borrowed(answer: Any, *, model: EmotionModel | None, y: np.ndarray, sr: int) -> None:
    """Check exercise 2: each emotion's mean posterior with nearest-speaker warping."""
    if model is None:
        return say("This exercise needs an emotion model, which these recordings cannot train.")

    def average_posteriors(warping: str) -> dict[str, float]:
        return posteriors_over_time(model, y, sr=sr, warping=warping).mean().to_dict()

    check_answer(
        answer,
        lambda: average_posteriors("nearest"),
        hint="Take the mean over time of model.over_time(...), one value for each emotion.",
        known_errors={
            'That is live warping. Pass warping="nearest".': lambda: average_posteriors("live")
        },
    )


def mean_scores(answer: Any, *, trials: pd.DataFrame) -> None:
    """Check exercise 3: each test speaker's mean target score."""

    def average_scores(rows: pd.DataFrame) -> dict[str, float]:
        speakers = rows["test_speaker"].to_numpy()
        return {name: rows["score"].to_numpy()[speakers == name].mean() for name in set(speakers)}

    check_answer(
        answer,
        lambda: average_scores(trials[trials["target"].astype(bool)]),
        hint="Give one mean for each test_speaker, as a Series or a dictionary.",
        known_errors={
            "Use only the target trials.": lambda: average_scores(trials),
            "Those are the non-target trials.": lambda: average_scores(
                trials[~trials["target"].astype(bool)]
            ),
        },
    )

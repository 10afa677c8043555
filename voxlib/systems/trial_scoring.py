"""The data that a scorer trains on, and the trials that test it. Explained in notebook 05."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from voxlib.errors import InputError
from voxlib.metrics.trial_schema import TESTED_EFFORTS, build_trials, has_both_classes
from voxlib.splits import make_inner_folds

MAX_TRAINING_FRAMES = 300_000


@dataclass(frozen=True)
class Speech:
    """Rows of a corpus, with one (n_frames, n_features) array in `clips` for each row.

    `rows` adds the columns `sex`, `effort`, `half` (of the texts or sessions), `background` (true
    for the separate background corpus) and `copy` (the augmentation's index, 0 for the original).
    """

    rows: pd.DataFrame
    clips: Sequence[np.ndarray]

    def where(self, mask: Any) -> Self:
        """Select the rows where the boolean `mask` is true."""
        indices = np.flatnonzero(np.asarray(mask)).tolist()
        return type(self)(self.rows.iloc[indices], [self.clips[i] for i in indices])

    def hold_out(self, speakers: Sequence[str]) -> tuple[Self, Self]:
        """Split into (the other speakers' clips, the unaugmented clips of `speakers`)."""
        is_held_out = self.rows["speaker"].isin(speakers)
        return self.where(~is_held_out), self.where(is_held_out & (self.rows["copy"] == 0))

    def frames(self, at_most: int = MAX_TRAINING_FRAMES) -> np.ndarray:
        """Concatenate all clips, subsampled evenly to about `at_most` frames if there are more."""
        step = max(1, -(-sum(map(len, self.clips)) // at_most))
        return np.concatenate([clip[::step] for clip in self.clips])


class TrialScorer(Protocol):
    """Maps the features of enrolments and of tests to scores of shape (n_tests, n_enrolments)."""

    def __call__(
        self, enrolments: Sequence[np.ndarray], tests: Sequence[np.ndarray]
    ) -> np.ndarray: ...


def split_development(development: Speech, n_folds: int) -> Iterator[tuple[Speech, Speech]]:
    """Yield speaker-disjoint (training, held-out) splits, for tuning and calibration."""
    rows = development.rows
    return map(development.hold_out, make_inner_folds(rows[~rows["background"]], n_folds))


def score_trials(
    scorer: TrialScorer,
    speech: Speech,
    max_clips: int | None = None,
    **quality_measures: Callable[[list[np.ndarray]], np.ndarray],
) -> pd.DataFrame:
    """Enrol on the normal-effort clips of one half of `speech`, test on the other, then swap.

    A test concatenates a speaker's clips at one effort, or the first `max_clips` of them. Each of
    `quality_measures` maps the tests to an additional column.
    """
    rows = speech.rows.reset_index(drop=True)
    sexes = rows.groupby("speaker")["sex"].first()
    groups = rows[rows["effort"].isin(TESTED_EFFORTS)].groupby(["half", "speaker", "effort"]).groups

    def concatenate_clips(key: tuple[int, str, str], limit: int | None) -> np.ndarray:
        return np.concatenate([speech.clips[i] for i in groups[key][:limit]])

    tables = []
    for half in (0, 1):
        model_keys = [key for key in groups if key[0] == half and key[2] == "normal"]
        test_keys = [key for key in groups if key[0] == 1 - half]
        test_features = [concatenate_clips(key, max_clips) for key in test_keys]
        tests = pd.DataFrame(test_keys, columns=["half", "test_speaker", "effort"])
        tests["test_sex"] = tests["test_speaker"].map(sexes)
        tests["test_frames"] = [len(frames) for frames in test_features]
        models = pd.DataFrame({"model_speaker": [key[1] for key in model_keys]}, dtype=str)
        models["model_sex"] = models["model_speaker"].map(sexes)
        if model_keys and test_keys:
            scores = scorer([concatenate_clips(key, None) for key in model_keys], test_features)
            qualities = {name: measure(test_features) for name, measure in quality_measures.items()}
            tables.append(build_trials(tests.assign(**qualities), models, scores))
    if not tables:
        return build_trials(tests.assign(**dict.fromkeys(quality_measures)), models, np.empty(0))
    return pd.concat(tables, ignore_index=True)


def select_calibration_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """Select the same-sex trials, or all trials if those lack targets or non-targets."""
    for candidates in (trials[trials["same_sex"]], trials):
        if has_both_classes(candidates):
            return candidates
    raise InputError(
        "Calibration needs at least four development speakers with normal-effort speech on both "
        "halves of the texts, so eight in the corpus. Add more speakers."
    )

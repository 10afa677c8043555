"""Verification by GMM supervectors, with an option for each step of notebook 08's ablation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from voxlib.errors import InputError
from voxlib.features.cepstra import mfcc
from voxlib.features.vad.energy import extract_speech_frames
from voxlib.models.mixture import GaussianMixture
from voxlib.models.supervectors import Whitener, supervectors
from voxlib.systems.cosine import score_cosine
from voxlib.systems.trial_scoring import Speech
from voxlib.systems.ubm_scorer import fit_ubm
from voxlib.systems.verifier import System

FINE_CEPSTRA = partial(mfcc, n_mfcc=40, n_mels=48, order=1)
UBM_SIZES = (4, 8, 16, 32)
MAX_UBM_FRAMES = 40_000  # over 1,000 for each component


@dataclass(frozen=True)
class Subsystem:
    """One UBM, its WCCN transform, and impostors' supervectors as the S-norm cohort."""

    ubm: GaussianMixture
    whitener: Whitener
    cohort: np.ndarray
    cohort_is_normal: np.ndarray

    def __call__(self, enrolments: Sequence[np.ndarray], tests: Sequence[np.ndarray]) -> np.ndarray:
        # As in a trial, cohort models are at normal effort, and cohort tests at any effort.
        cohort = (self.cohort, self.cohort_is_normal) if self.cohort_is_normal.any() else None
        test_vectors, model_vectors = (supervectors(self.ubm, side) for side in (tests, enrolments))
        return score_cosine(test_vectors, model_vectors, self.whitener.apply, cohort=cohort)


@dataclass(frozen=True)
class SupervectorScorer:
    """A `TrialScorer` that averages the scores of its subsystems."""

    subsystems: list[Subsystem]

    def with_tolerance(self, tolerance: float) -> Self:
        """Return a copy with another WCCN regularisation, `Whitener.tolerance`."""
        return type(self)(
            [replace(s, whitener=s.whitener.with_tolerance(tolerance)) for s in self.subsystems]
        )

    def __call__(self, enrolments: Sequence[np.ndarray], tests: Sequence[np.ndarray]) -> np.ndarray:
        scores = [subsystem(enrolments, tests) for subsystem in self.subsystems]
        return np.mean(scores, axis=0, dtype=float)


def supervector_system(
    features: Callable[..., np.ndarray] = FINE_CEPSTRA,
    *,
    subtract_mean: bool = False,
    copies: int = 2,
    **options: Any,
) -> System:
    """Build a system of uncalibrated cosine scores between GMM supervectors, with WCCN and S-norm.

    Parameters
    ----------
    features : callable
        `features(y, sr=sr)` returns (n_frames, n_features), framed as `mfcc` is: 25 ms every 10 ms.
    subtract_mean : bool
        Subtract each clip's mean frame (cepstral mean subtraction).
    copies : int
        Augmentations of each development clip, each through a simulated microphone.
    **options
        Passed to `train_supervectors`.

    Returns
    -------
    System

    Examples
    --------
    >>> systems = {"one UBM": supervector_system(sizes=[16], cohort=False, copies=0)}
    """
    front_end = partial(extract_speech_frames, features=features, subtract_mean=subtract_mean)
    return System(front_end, partial(train_supervectors, **options), copies)


def train_supervectors(
    speech: Speech,
    *,
    sizes: Sequence[int] = UBM_SIZES,
    tolerance: float = 1.0,
    learn_effort: bool = True,
    cohort: bool = True,
    seed: int = 0,
) -> SupervectorScorer:
    """Train one subsystem for each UBM size.

    Parameters
    ----------
    speech : Speech
        The development speakers' features, and any background corpus's.
    sizes : sequence of int
        Components in each UBM.
    tolerance : float
        Regularisation of within-class covariance normalisation (WCCN); infinity disables WCCN.
    learn_effort : bool
        Estimate the within-speaker covariance from all efforts, not from normal effort alone.
    cohort : bool
        Apply adaptive S-norm, with the development speakers as the cohort.
    seed : int
        Seed of the UBMs' initialisation.

    Returns
    -------
    SupervectorScorer
    """
    if not sizes or not tolerance > 0:
        raise InputError(
            f"Expected at least one UBM size and a tolerance above 0, got sizes={sizes} and "
            f"tolerance={tolerance}."
        )
    groups, grouped_clips = group_clips(speech)
    is_normal = (groups["effort"] == "normal").to_numpy()
    # The mean and the cohort come from the development speakers, if there are any.
    is_development = groups["background"] == groups["background"].all()
    in_domain = (is_development & (groups["copy"] == 0)).to_numpy()
    in_cohort = in_domain & (groups["effort"] != "other").to_numpy() & cohort
    in_wccn = is_normal | learn_effort
    # The background corpus and the development speakers get equal total weight in the covariance.
    weights = groups[in_wccn].groupby("background")["speaker"].transform("size").to_numpy() ** -0.5
    frames = speech.where(speech.rows["copy"] == 0).frames(MAX_UBM_FRAMES)

    subsystems = []
    for index, size in enumerate(sizes):
        ubm = fit_ubm(frames, size, seed + index)
        vectors = supervectors(ubm, map(np.concatenate, grouped_clips))
        deviations = subtract_speaker_means(vectors[in_wccn], groups["speaker"][in_wccn])
        deviations = (deviations * weights[:, None]).astype(np.float32)
        whitener = Whitener.fit(vectors[in_domain].mean(axis=0), deviations)
        subsystems.append(Subsystem(ubm, whitener, vectors[in_cohort], is_normal[in_cohort]))
    return SupervectorScorer(subsystems).with_tolerance(tolerance)


def group_clips(speech: Speech) -> tuple[pd.DataFrame, list[list[np.ndarray]]]:
    """Group each speaker's clips as a trial's side does. Return (a row for each group, its clips).

    Unaugmented clips are grouped twice, by half of the texts and alternately, for more examples.
    Concatenate one group at a time: concatenating all of them doubles the memory.
    """
    rows = speech.rows.reset_index(drop=True)
    keys = ["speaker", "effort", "copy", "background"]
    original = rows[rows["copy"] == 0]
    alternate = original.assign(half=2 + original.groupby(keys).cumcount() % 2)
    groups = pd.concat([rows, alternate]).groupby([*keys, "half"]).groups
    grouped_clips = [[speech.clips[i] for i in indices] for indices in groups.values()]
    return pd.DataFrame(list(groups), columns=[*keys, "half"]), grouped_clips


def subtract_speaker_means(vectors: np.ndarray, speakers: pd.Series) -> np.ndarray:
    """Return each row's deviation from the mean of its speaker's rows."""
    return vectors - pd.DataFrame(vectors).groupby(speakers.to_numpy()).transform("mean").to_numpy()

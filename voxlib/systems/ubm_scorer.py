"""Training a universal background model (UBM), and scoring with it. Explained in notebook 05."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxlib.cache.calls import cached
from voxlib.errors import InputError
from voxlib.models.mixture import GaussianMixture
from voxlib.models.ubm import SpeakerScorer
from voxlib.systems.trial_scoring import Speech

MIN_FRAMES_PER_COMPONENT = 20


@dataclass
class UbmScorer:
    """A `TrialScorer` of mean log-likelihood ratios between MAP-adapted models and their UBM."""

    ubm: GaussianMixture
    relevance: float

    @property
    def settings(self) -> dict[str, float]:
        return {"n_components": self.ubm.n_components}

    def __call__(self, enrolments: Sequence[np.ndarray], tests: Sequence[np.ndarray]) -> np.ndarray:
        speakers = [self.ubm.adapt(frames, self.relevance) for frames in enrolments]
        scorer = SpeakerScorer(self.ubm, speakers)
        return np.array([scorer.score(frames) for frames in tests])


@cached
def fit_ubm(frames: np.ndarray, n_components: int, seed: int, n_iter: int = 10) -> GaussianMixture:
    """Fit a UBM, halving `n_components` until there are `MIN_FRAMES_PER_COMPONENT` for each."""
    while n_components > 1 and n_components * MIN_FRAMES_PER_COMPONENT > len(frames):
        n_components //= 2
    return GaussianMixture(n_components, n_iter=n_iter, seed=seed).fit(frames)


def train_ubm_scorer(
    speech: Speech, *, n_components: int, adapted: bool, relevance: float, seed: int
) -> UbmScorer:
    """The `train` function of `gmm_ubm`, which documents the parameters."""
    rows = speech.rows
    is_source = rows["background"] == rows["background"].any()
    is_normal = is_source & (rows["effort"] == "normal")
    frames = speech.where(is_normal if is_normal.any() else is_source).frames()
    ubm = fit_ubm(frames, n_components, seed)
    if adapted:
        high_effort = speech.where(~rows["background"] & (rows["effort"] == "high"))
        if not high_effort.clips:
            raise InputError(
                "A UBM with adapted=True needs high-effort speech from the development speakers. "
                "Record it from more people."
            )
        ubm = ubm.adapt(high_effort.frames(), relevance)
    return UbmScorer(ubm, relevance)

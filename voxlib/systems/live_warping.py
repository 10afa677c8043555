"""Causal feature warping, for a speaker whose data arrives as a stream. See notebook 06."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numba import njit
from scipy.special import ndtri, softmax

from voxlib.cache.calls import cached
from voxlib.errors import InputError
from voxlib.features.sequences import voiced
from voxlib.models.mixture import GaussianMixture
from voxlib.systems.likeness import Likeness
from voxlib.warping import warp

PRIOR_FRAMES_GRID = (125, 250, 500, 1000, 2000, 4000)
INVERSE_TEMPERATURE_GRID = (0, 3, 10, 30)
WINDOW_FRAMES = 100  # 1 s of voiced speech, long enough to average out the phonemes
TUNING_SPEAKERS, TUNING_FRAMES = 12, 6000
MIN_QUANTILE = 1e-3  # limits warped values to about ±3 standard deviations


@dataclass(frozen=True)
class Reference:
    """The training speakers' statistics for `LiveWarper` and `NearestWarper`. Build it with `fit`.

    Attributes
    ----------
    edges : ndarray of shape (n_features, n_bins − 1)
        Histogram bin edges.
    cdfs : ndarray of shape (n_speakers, n_features, n_bins)
        Each speaker's cumulative distribution function (CDF) at each bin.
    voices : list of GaussianMixture
        One GMM for each speaker and emotion.
    owners : ndarray of shape (n_gmms,)
        The speaker index of each GMM.
    scale : ndarray of shape (n_features,)
        Standard deviations over all speakers.
    sharpness : float
        Inverse temperature of the softmax that weights the speakers' CDFs into a prior CDF.
    prior_frames : ndarray of shape (n_features,)
        The prior CDF's weight, as a number of the new speaker's frames.
    variety_range : ndarray of shape (2,)
        The between-window variance that is typical of one emotion, and of all emotions.
    """

    edges: np.ndarray
    cdfs: np.ndarray
    voices: list[GaussianMixture]
    owners: np.ndarray
    scale: np.ndarray
    sharpness: float
    prior_frames: np.ndarray
    variety_range: np.ndarray

    @classmethod
    def fit(
        cls,
        clips: Sequence[np.ndarray],
        speakers: Sequence[str],
        emotions: Sequence[str],
        *,
        prior_frames: float = 0,
        seed: int = 0,
    ) -> Reference:
        """Estimate the statistics, and tune the prior on the training speakers.

        Parameters
        ----------
        clips : sequence of arrays of shape (n_frames, n_features)
            Unvoiced frames contain NaN.
        speakers, emotions : sequence of str
            One label for each clip.
        prior_frames : float
            The prior CDF's weight in frames, or 0 to tune it for each feature.
        seed : int
            Seed of the clips' order and of the GMMs' initialisation.

        Returns
        -------
        Reference
        """
        if prior_frames < 0:
            raise InputError(f"prior_frames must be above 0, or 0 to tune it, not {prior_frames}.")
        return _fit_reference(list(clips), list(speakers), list(emotions), prior_frames, seed)


class LiveWarper:
    """Warps each frame by the CDF of the speaker's earlier frames, interpolated with a prior CDF.

    After n frames the speaker's CDF has the weight n / (n + prior_frames). Memory is one histogram.

    Parameters
    ----------
    reference : Reference
    guard : bool
        Reduce that weight while the speaker's between-window variance is low, so that a speaker
        who stays in one emotion is not warped to the average.

    Examples
    --------
    >>> clips = np.random.default_rng(0).normal(size=(4, 200, 2))
    >>> reference = Reference.fit(clips, list("aabb"), ["neutral", "anger"] * 2)
    >>> LiveWarper(reference).push(clips[0, :10]).shape
    (10, 2)
    """

    def __init__(self, reference: Reference, *, guard: bool = True) -> None:
        self._reference, self._guard = reference, guard
        self._speaker_likelihood = Likeness(reference.voices, reference.owners)
        self._cumulative_counts = np.zeros_like(reference.cdfs[0])
        self._moments = np.zeros((3, len(reference.scale)))
        self._frame_count = 0

    def push(self, x: np.ndarray, voice_scores: np.ndarray | None = None) -> np.ndarray:
        """Warp the next (n_frames, n_features). Unvoiced frames become NaN and update nothing.

        `voice_scores` are the voiced frames' log likelihoods under `reference.voices`, if they are
        precomputed, as when the same speech is replayed in many orders.
        """
        reference, is_voiced = self._reference, voiced(x)
        frames = x[is_voiced]
        bins = _find_bins(reference.edges, frames)
        n_previous = self._frame_count + np.arange(len(bins))[:, None]
        quantiles = _update_ranks(bins, self._cumulative_counts) / np.maximum(n_previous, 1)
        weight = n_previous / (n_previous + reference.prior_frames)
        if self._guard:
            low, high = reference.variety_range
            standardised = frames / reference.scale
            variance = _update_window_variance(standardised, self._moments, self._frame_count)
            weight *= np.clip((variance[:, None] - low) / max(high - low, 1e-9), 0, 1)
        self._frame_count += len(bins)
        log_likelihoods = self._speaker_likelihood.push(frames, voice_scores)
        prior = _evaluate_prior_cdf(
            reference.cdfs, log_likelihoods, reference.sharpness, bins, n_previous
        )
        return _restore_unvoiced(
            _apply_probit(weight * quantiles + (1 - weight) * prior), is_voiced
        )


class NearestWarper:
    """Warps by the CDF of the training speaker with the highest likelihood of the frames so far."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._speaker_likelihood = Likeness(reference.voices, reference.owners)

    def push(self, x: np.ndarray, voice_scores: np.ndarray | None = None) -> np.ndarray:
        """Warp the next (n_frames, n_features), with the arguments of `LiveWarper.push`."""
        reference, is_voiced = self._reference, voiced(x)
        nearest = self._speaker_likelihood.push(x[is_voiced], voice_scores).argmax(axis=1)
        bins = _find_bins(reference.edges, x[is_voiced])
        quantiles = reference.cdfs[nearest[:, None], np.arange(x.shape[1]), bins]
        return _restore_unvoiced(_apply_probit(quantiles), is_voiced)


@cached
def _fit_reference(
    clips: list[np.ndarray],
    speakers: list[str],
    emotions: list[str],
    prior_frames: float,
    seed: int,
) -> Reference:
    table = pd.DataFrame({"speaker": speakers, "emotion": emotions})
    table = table[[voiced(clip).any() for clip in clips]].sample(frac=1, random_state=seed)

    def group_voiced_frames(keys: list[str]) -> list[np.ndarray]:
        groups = (np.concatenate([clips[i] for i in g.index]) for _, g in table.groupby(keys))
        return [frames[voiced(frames)].astype(float) for frames in groups]

    by_speaker = group_voiced_frames(["speaker"])
    by_emotion = group_voiced_frames(["speaker", "emotion"])
    all_frames = np.concatenate(by_speaker)
    edges, scale = _choose_edges(all_frames), np.maximum(all_frames.std(axis=0), 1e-12)
    one_emotion = [_compute_window_variance(frames / scale) for frames in by_emotion]
    all_emotions = [_compute_window_variance(frames / scale) for frames in by_speaker]
    emotion_counts = table.groupby("speaker")["emotion"].nunique().to_numpy()
    untuned = Reference(
        edges=edges,
        cdfs=np.array([_estimate_cdf(edges, frames) for frames in by_speaker]),
        voices=[GaussianMixture(min(2, len(f)), n_iter=5, seed=seed).fit(f) for f in by_emotion],
        owners=np.repeat(np.arange(len(by_speaker)), emotion_counts),
        scale=scale,
        sharpness=0.0,
        prior_frames=np.zeros(len(scale)),
        variety_range=np.array([np.percentile(one_emotion, 75), np.percentile(all_emotions, 25)]),
    )
    return _tune_prior(untuned, by_speaker, (prior_frames,) if prior_frames else PRIOR_FRAMES_GRID)


def _tune_prior(
    reference: Reference, by_speaker: list[np.ndarray], prior_grid: Sequence[float]
) -> Reference:
    """Minimise the squared error between live and offline warping, leaving out one speaker."""
    errors = np.zeros((len(INVERSE_TEMPERATURE_GRID), len(prior_grid), len(reference.scale)))
    for speaker, frames in enumerate(by_speaker[:TUNING_SPEAKERS] if len(by_speaker) > 1 else []):
        offline, frames = warp(frames)[:TUNING_FRAMES], frames[:TUNING_FRAMES]
        bins, n_previous = _find_bins(reference.edges, frames), np.arange(len(frames))[:, None]
        ranks = _update_ranks(bins, np.zeros_like(reference.cdfs[0]))
        is_other = np.arange(len(by_speaker)) != speaker
        log_likelihoods = Likeness(reference.voices, reference.owners).push(frames)[:, is_other]
        for i, inverse_temperature in enumerate(INVERSE_TEMPERATURE_GRID):
            prior = _evaluate_prior_cdf(
                reference.cdfs[is_other], log_likelihoods, inverse_temperature, bins, n_previous
            )
            for j, prior_frames in enumerate(prior_grid):
                live = _apply_probit((ranks + prior_frames * prior) / (n_previous + prior_frames))
                errors[i, j] += ((live - offline) ** 2).mean(axis=0)
    best = errors.min(axis=1).sum(axis=1).argmin()
    return replace(
        reference,
        sharpness=float(INVERSE_TEMPERATURE_GRID[best]),
        prior_frames=np.array(prior_grid, float)[errors[best].argmin(axis=0)],
    )


def _evaluate_prior_cdf(
    cdfs: np.ndarray,
    log_likelihoods: np.ndarray,
    inverse_temperature: float,
    bins: np.ndarray,
    n_previous: np.ndarray,
) -> np.ndarray:
    """Average the speakers' CDFs at `bins`, weighted by a softmax of their mean log likelihoods."""
    weights = softmax(inverse_temperature * log_likelihoods / (n_previous + WINDOW_FRAMES), axis=1)
    return np.einsum("ns,snj->nj", weights, cdfs[:, np.arange(bins.shape[1]), bins])


def _choose_edges(frames: np.ndarray) -> np.ndarray:
    """The training quantiles, and a uniform grid over three times their range for new channels."""
    low, high = np.quantile(frames, [0.001, 0.999], axis=0)
    uniform = np.linspace(2 * low - high, 2 * high - low, 256)
    return np.sort(np.vstack([uniform, np.quantile(frames, np.arange(1, 128) / 128, axis=0)]).T)


def _find_bins(edges: np.ndarray, frames: np.ndarray) -> np.ndarray:
    return np.column_stack([np.searchsorted(*pair) for pair in zip(edges, frames.T, strict=True)])


def _estimate_cdf(edges: np.ndarray, frames: np.ndarray) -> np.ndarray:
    counts = [np.bincount(b, minlength=edges.shape[1] + 1) for b in _find_bins(edges, frames).T]
    proportions = np.array(counts) / len(frames)
    return proportions.cumsum(axis=1) - proportions / 2


def _apply_probit(quantiles: np.ndarray) -> np.ndarray:
    return ndtri(np.clip(quantiles, MIN_QUANTILE, 1 - MIN_QUANTILE))


def _restore_unvoiced(values: np.ndarray, is_voiced: np.ndarray) -> np.ndarray:
    frames = np.full((len(is_voiced), values.shape[1]), np.nan, np.float32)
    frames[is_voiced] = values
    return frames


def _compute_window_variance(frames: np.ndarray) -> float:
    return float(_update_window_variance(frames, np.zeros((3, frames.shape[1])), 0)[-1])


@njit(cache=True)
def _update_ranks(bins: np.ndarray, cumulative_counts: np.ndarray) -> np.ndarray:
    """Rank each value among earlier frames, with ties as 0.5. Updates `cumulative_counts`."""
    ranks = np.empty(bins.shape)
    for i in range(len(bins)):
        for j in range(bins.shape[1]):
            upper_bins = cumulative_counts[j, bins[i, j] :]
            ranks[i, j] = upper_bins[0]
            for k in range(len(upper_bins)):
                upper_bins[k] += 1
            upper_bins[0] -= 0.5
    return ranks


@njit(cache=True)
def _update_window_variance(frames: np.ndarray, moments: np.ndarray, n_previous: int) -> np.ndarray:
    """The running variance of the window means, summed over features. Updates `moments`."""
    window_mean, sums, squares = moments[0], moments[1], moments[2]
    variance = np.zeros(len(frames))
    for i in range(len(frames)):
        n_windows, remainder = divmod(n_previous + i + 1, WINDOW_FRAMES)
        for j in range(frames.shape[1]):
            window_mean[j] += frames[i, j] / WINDOW_FRAMES
            if remainder == 0:
                sums[j] += window_mean[j]
                squares[j] += window_mean[j] ** 2
                window_mean[j] = 0
            if n_windows > 1:
                variance[i] += (squares[j] - sums[j] ** 2 / n_windows) / (n_windows - 1)
    return variance

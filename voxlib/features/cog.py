"""Harwardt's spectral centre of gravity (COG) and COG ratio. Explained in notebook 04."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from voxlib.errors import InputError
from voxlib.features.cepstra import FRAME_LENGTH, HOP
from voxlib.features.framing import Framing, check_signal
from voxlib.features.spectrum import (
    POWER_FLOOR,
    compute_spectral_features,
    fft_size,
    make_band_mask,
)

Band = Sequence[float]
MID_BAND, HIGH_BAND = (800, 2200), (2200, 3000)


def centre_of_gravity(
    y: ArrayLike,
    *,
    sr: int,
    bands: Sequence[Band],
    frame_length: float = FRAME_LENGTH,
    hop: float = HOP,
) -> np.ndarray:
    """Compute the spectral centroid, or centre of gravity (COG), of each frequency band.

    This is Harwardt's equation 1, over the band's frequencies f with power P(f)::

        COG = Σ f P(f) / Σ P(f)

    Parameters
    ----------
    y : array_like, shape (n_samples,)
        Mono floating-point samples.
    sr : int
        Sample rate in Hz.
    bands : sequence of (low, high)
        Band edges in Hz, up to `sr / 2`.
    frame_length, hop : float
        Length of the Hamming window and interval between frames, in seconds.

    Returns
    -------
    np.ndarray, shape (n_frames, n_bands)
        The COG in Hz. That of a silent band is its centre frequency.

    Examples
    --------
    >>> tone = np.sin(2 * np.pi * 1250 * np.arange(8000) / 8000)
    >>> round(float(centre_of_gravity(tone, sr=8000, bands=[(800, 2200)])[50, 0]))
    1250
    """
    framing = Framing(sr=sr, frame_length=frame_length, hop=hop)
    weights, compute_cogs = _make_cog_transform(framing, bands)
    return compute_spectral_features(check_signal(y), framing, weights, compute_cogs, len(bands))


def cog_ratio(
    y: ArrayLike,
    *,
    sr: int,
    mid_band: Band = MID_BAND,
    high_band: Band = HIGH_BAND,
    frame_length: float = FRAME_LENGTH,
    hop: float = HOP,
) -> np.ndarray:
    """Compute Harwardt's COG ratio: the `centre_of_gravity` of `high_band` over `mid_band`'s.

    Parameters
    ----------
    y : array_like, shape (n_samples,)
        Mono floating-point samples.
    sr : int
        Sample rate in Hz.
    mid_band, high_band : (low, high)
        Band edges in Hz, up to `sr / 2`.
    frame_length, hop : float
        Length of the Hamming window and interval between frames, in seconds.

    Returns
    -------
    np.ndarray, shape (n_frames, 3)
        The ratio, its delta and its double delta.

    Examples
    --------
    >>> t = np.arange(8000) / 8000
    >>> y = np.sin(2 * np.pi * 1250 * t) + np.sin(2 * np.pi * 2500 * t)
    >>> round(float(cog_ratio(y, sr=8000)[50, 0]), 2)
    2.0
    """
    framing = Framing(sr=sr, frame_length=frame_length, hop=hop)
    weights, compute_cogs = _make_cog_transform(framing, [high_band, mid_band])

    def compute_ratio(sums: np.ndarray) -> np.ndarray:
        return np.divide(*np.hsplit(compute_cogs(sums), 2))

    return compute_spectral_features(check_signal(y), framing, weights, compute_ratio, 1, order=2)


def _make_cog_transform(
    framing: Framing, bands: Sequence[Band]
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Weights for the numerators and denominators of equation 1, and a function to divide them."""
    frequencies = fft.rfftfreq(fft_size(framing), 1 / framing.sr).astype(np.float32)
    min_width, nyquist = 2 * frequencies[1], framing.sr / 2
    for band in bands:
        if len(band) != 2 or not 0 <= band[0] <= band[1] - min_width or band[1] > nyquist:
            raise InputError(
                f"A band must be (low, high) in Hz, at least {min_width:.0f} Hz wide and no higher "
                f"than {nyquist:g} Hz, got {tuple(band)}."
            )
    masks = np.column_stack([make_band_mask(frequencies, *band) for band in bands])
    weights = np.hstack([masks * frequencies[:, None], masks])
    floor = POWER_FLOOR * weights.sum(axis=0)
    return weights, lambda sums: np.divide(*np.hsplit(sums + floor, 2))

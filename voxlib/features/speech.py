"""The level of each frame in the speech band. Explained in notebook 05."""

import numpy as np
from numpy.typing import ArrayLike

from voxlib.features.cepstra import FRAME_LENGTH, HOP
from voxlib.features.framing import Framing, check_signal
from voxlib.features.spectrum import (
    compute_spectral_features,
    fft_size,
    make_band_mask,
    power_to_db,
)

MIN_FREQUENCY_HZ = 100  # excludes rumble


def frame_level(y: ArrayLike, *, sr: int) -> np.ndarray:
    """(n_frames,): the log energy in dB from 100 Hz upwards, for each frame of `mfcc`."""
    framing = Framing(sr=sr, frame_length=FRAME_LENGTH, hop=HOP)
    mask = make_band_mask(np.fft.rfftfreq(fft_size(framing), 1 / sr), MIN_FREQUENCY_HZ, np.inf)
    return compute_spectral_features(check_signal(y), framing, mask[:, None], power_to_db, 1)[:, 0]

"""A speaker verifier that is trained on a corpus's MFCCs, and its front end. See notebook 08."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import soxr
from numpy.typing import ArrayLike

from voxlib.audio.channel import CODECS, GSM_RATE, apply_band_pass, transmit
from voxlib.errors import make_unknown_name_error
from voxlib.features.cepstra import HOP, mfcc
from voxlib.features.stretches import iter_speech_chunks
from voxlib.features.vad.energy import extract_speech_frames
from voxlib.systems.robust import RobustScorer
from voxlib.systems.supervector import SupervectorScorer
from voxlib.systems.verifier import Comparison, Verifier

__all__ = ["Comparison", "SpeakerModel"]

# Just inside the telephone passband. Mel bands outside it are empty in every call, which would
# give any two callers a high score.
TELEPHONE_MFCC_SETTINGS = {"n_mfcc": 35, "n_mels": 36, "order": 1, "fmin": 330, "fmax": 3300}
TARGET_RMS = 0.03  # GSM takes 13-bit samples, so a much lower level adds quantisation noise


@dataclass(frozen=True)
class SpeakerModel(Verifier):
    """A `Verifier` with the sample rate, codec and MFCC settings that it was trained with.

    The background corpus's calibration overestimates LLRs in any other recording conditions, so
    the model is `calibrated` only once it has been `recalibrated`.
    """

    scorer: RobustScorer | SupervectorScorer
    sr: int
    codec: str
    mfcc_settings: dict[str, Any]
    corpus: str

    @property
    def features(self) -> Callable[..., np.ndarray]:
        return build_front_end(self.codec, self.sr, self.mfcc_settings)

    def count_speech_seconds(self, features: np.ndarray) -> float:
        return len(features) * HOP

    @property
    def can_be_calibrated(self) -> bool:
        """Whether `recalibrated` makes the scores LLRs: false if trained on synthetic voices."""
        return isinstance(self.scorer, RobustScorer)


def build_front_end(
    codec: str, target_sr: int = GSM_RATE, mfcc_settings: dict[str, Any] = TELEPHONE_MFCC_SETTINGS
) -> Callable[..., np.ndarray]:
    """Return a `SpeakerModel`'s feature function. The defaults are `train_speaker_model`'s."""
    if codec not in CODECS:
        raise make_unknown_name_error("codec", codec, CODECS)
    return partial(extract_speech_mfcc, target_sr=target_sr, codec=codec, **mfcc_settings)


def extract_speech_mfcc(
    y: ArrayLike, *, sr: int, target_sr: int, codec: str, **settings: Any
) -> np.ndarray:
    """Return `mfcc(**settings)` of the speech in `y`, after resampling and `codec`.

    A band-pass filter comes first, so that out-of-band energy affects neither level nor codec.
    """
    target_sr = GSM_RATE if codec == "gsm" else target_sr
    extract_mfcc: Callable[..., np.ndarray] = partial(mfcc, **settings)
    frames = [extract_mfcc(np.zeros(0), sr=target_sr)]
    for chunk in iter_speech_chunks(y, sr=sr):
        # Double precision: GSM encodes differently after even one rounding difference.
        chunk = soxr.resample(chunk, sr, target_sr, "VHQ")
        if settings.get("fmin"):
            chunk = apply_band_pass(
                chunk, sr=target_sr, low=settings["fmin"], high=settings["fmax"]
            )
        chunk, _ = transmit(chunk * TARGET_RMS / chunk.std(), sr=target_sr, codec=codec)
        frames.append(extract_speech_frames(chunk, sr=target_sr, features=extract_mfcc))
    return np.concatenate(frames)

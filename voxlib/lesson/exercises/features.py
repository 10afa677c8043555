"""Exercise checks for notebook 01."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from voxlib.features.pitch import Pitch
from voxlib.features.prosody import NAMES, prosodic_features
from voxlib.lesson.marking import IncorrectAnswerError, check_answer


def capped(answer: Any, *, y: np.ndarray, sr: int, pitch: Pitch) -> None:
    """Check exercise 1: the F0 contour of `y`, with `fmax` at the median F0."""

    def select_voiced(f0: Any) -> np.ndarray:
        if isinstance(f0, Pitch):
            raise IncorrectAnswerError(
                "Not yet. That is the whole result of yin. Take its field f0."
            )
        values = np.asarray(f0, float)
        return values[np.isfinite(values)]

    def compute_fmax() -> float:
        return float(np.median(select_voiced(pitch.f0)))

    check_answer(
        answer,
        lambda: select_voiced(prosodic_features(y, sr=sr, fmax=compute_fmax())[:, 0]),
        extract_value=select_voiced,
        hint="Call voxlib.yin with fmax at np.nanmedian(pitch.f0), and the other defaults.",
        known_errors={
            "That is the original pitch. Pass fmax.": lambda: select_voiced(pitch.f0),
            "You have clipped the old values. Track the pitch again, with fmax.": lambda: (
                np.minimum(select_voiced(pitch.f0), compute_fmax())
            ),
            "You have dropped the high values. Track the pitch again, with fmax.": lambda: pitch.f0[
                pitch.f0 <= compute_fmax()
            ],
        },
    )


def change(answer: Any, *, y: np.ndarray) -> None:
    """Check exercise 2: each feature's median change when `y` is scaled to unit variance."""
    gain_db = -10 * np.log10(np.var(y))
    check_answer(
        answer,
        lambda: [0, gain_db, 0, 0],
        extract_value=lambda x: [x[name] for name in NAMES] if isinstance(x, Mapping) else x,
        tolerance=5e-3,
        hint="Give four numbers: each feature's median change over the voiced frames.",
        known_errors={
            "Subtract the old features from the new.": lambda: [0, -gain_db, 0, 0],
            "Energy is proportional to the squared amplitude.": lambda: [0, gain_db / 2, 0, 0],
            "Unvoiced frames have a pitch of NaN. Drop them.": lambda: [np.nan, gain_db, 0, 0],
        },
    )


def with_movement(answer: Any) -> None:
    """Check exercise 3: an extractor that appends |delta log F0|, on a frequency-modulated tone."""
    sr = 22050
    frequency = 180 * 2 ** (0.3 * np.sin(2 * np.pi * 2 * np.arange(sr) / sr))
    tone = 0.3 * np.sin(2 * np.pi * np.cumsum(frequency) / sr)

    def extract_fifth_column(extractor: Any) -> np.ndarray:
        actual, expected = np.asarray(extractor(tone.copy(), sr=sr), float), extract_features()
        if actual.shape != (len(expected), 5):
            raise IncorrectAnswerError(
                f"Not yet. For {len(expected)} frames, your function returned shape "
                f"{actual.shape}. It needs a row for every frame, the first too, and five columns."
            )
        if not np.allclose(actual[:, :4], expected, rtol=1e-3):
            raise IncorrectAnswerError(
                "Not yet. The first four columns must be those of prosodic_features."
            )
        return actual[1:-1, 4]  # accepts any padding of the edge frames

    def extract_features() -> np.ndarray:
        return prosodic_features(tone, sr=sr).astype(float)

    def compute_deltas() -> np.ndarray:
        f0 = extract_features()[:, 0]
        return np.log(f0[1:] / f0[:-1])

    def compute_expected() -> np.ndarray:
        return np.abs(compute_deltas()[:-1])

    check_answer(
        answer,
        compute_expected,
        extract_value=extract_fifth_column,
        hint="The fifth column is the absolute change in log pitch since the previous frame.",
        known_errors={
            "Those changes are signed. Take the absolute value.": lambda: compute_deltas()[:-1],
            "Use the natural logarithm, not log2.": lambda: compute_expected() / np.log(2),
            "Use the natural logarithm, not log10.": lambda: compute_expected() / np.log(10),
            "That is in hertz. Take the logarithm first.": lambda: np.abs(
                np.diff(extract_features()[:-1, 0])
            ),
            "Compare with the previous frame, not the next.": lambda: np.abs(compute_deltas()[1:]),
        },
    )

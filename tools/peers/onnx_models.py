# /// script
# dependencies = ["onnxruntime", "swift-f0"]
# ///
"""SwiftF0 and Silero VAD in ONNX Runtime."""

from functools import cache

import numpy as np
import onnxruntime
from swift_f0 import SwiftF0


def track_pitch(y: np.ndarray, sr: int, fmin: float, fmax: float) -> tuple[np.ndarray, np.ndarray]:
    """Return SwiftF0's frame times, and F0 in Hz, with 0 for unvoiced frames."""
    result = _load_swift_f0().detect(y, sr, fmin, fmax)
    return result.timestamps, np.where(result.confidence >= 0.5, result.pitch_hz, 0)


def run_silero(model: bytes, y: np.ndarray) -> list[float]:
    """Return the speech probability of each block of 512 samples of `y`, at 16 kHz.

    As in silero_vad's `OnnxWrapper`, which needs PyTorch, a block has 64 samples of left context.
    """
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    state, window = np.zeros((2, 1, 128), "f4"), np.zeros(64, "f4")
    probabilities = []
    for block in y.astype("f4").reshape(-1, 512):
        window = np.concatenate([window[-64:], block])
        inputs = {"input": window[None], "state": state, "sr": np.array(16000, "i8")}
        probability, state = session.run(None, inputs)
        probabilities.append(probability.item())
    return probabilities


@cache
def _load_swift_f0() -> SwiftF0:
    return SwiftF0(threads=1)

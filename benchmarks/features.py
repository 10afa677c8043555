"""Feature extraction against librosa, on sentences, a short clip and a long recording."""

import subprocess
import sys
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import fft

import voxlib
from benchmarks import librosa_features as peer
from benchmarks.timing import report_comparison, time_tasks
from voxlib.features.framing import BATCH_FRAMES


def run_benchmark(corpus: pd.DataFrame) -> None:
    sentences = [voxlib.load_audio(path, 16000)[0] for path in corpus["path"][::3]]
    concatenated = np.concatenate(sentences)
    inputs = {
        "sentences": sentences,
        "a 1 s clip": [concatenated[16000:32000]],
        "10 min": [np.resize(concatenated, 16000 * 600)],
    }
    for name, clips in inputs.items():
        _compare_extractors(
            f"YIN, {name}",
            clips,
            lambda y, sr: voxlib.yin(y, sr=sr).f0,
            peer.track_pitch,
            _compute_pitch_difference,
        )
        _compare_extractors(
            f"Prosodic features, {name}",
            clips,
            voxlib.prosodic_features,
            peer.extract_prosody,
            _compute_prosody_difference,
        )
        _compare_extractors(
            f"MFCC with deltas, {name}",
            clips,
            voxlib.mfcc,
            peer.extract_mfcc,
            _compute_max_difference,
        )
    _time_ffts(inputs["10 min"][0])
    _time_first_mel_filters()


def _time_first_mel_filters() -> None:
    """Time librosa's first mel filter bank in a new process, which is why voxlib has its own."""
    voxlib_code = "from voxlib.features.cepstra import mel_filters; mel_filters(16000, 512, 26)"
    peer_code = "import librosa; librosa.filters.mel(sr=16000, n_fft=512, n_mels=26)"
    times, _ = time_tasks(
        lambda: subprocess.run([sys.executable, "-c", voxlib_code], check=True),
        lambda: subprocess.run([sys.executable, "-c", f"{voxlib_code}; {peer_code}"], check=True),
        repeats=3,
    )
    overhead = f"{1000 * (times[1] - times[0]):,.0f} ms more"
    print(f"| A process's first mel filters | librosa | | {overhead} | | |")


def _time_ffts(y: np.ndarray) -> None:
    """Time only the FFTs that both implementations need: an upper bound on the MFCC speed-up."""
    batch, n_frames = np.resize(y, (BATCH_FRAMES, 512)), len(voxlib.mfcc(y, sr=16000))

    def compute_ffts() -> None:
        for start_index in range(0, n_frames, BATCH_FRAMES):
            fft.rfft(batch[: n_frames - start_index])

    (fft_time, peer_time), _ = time_tasks(compute_ffts, lambda: peer.extract_mfcc(y, 16000))
    ratio = peer_time / fft_time
    print(f"| Its FFTs alone | librosa | {1000 * fft_time:.1f} ms | | {ratio:.1f} × | |")


def _compare_extractors(
    title: str,
    clips: list[np.ndarray],
    voxlib_function: Callable[..., np.ndarray],
    peer_function: Callable[..., np.ndarray],
    compute_difference: Callable[[np.ndarray, np.ndarray], float],
) -> None:
    times, results = time_tasks(
        lambda: [voxlib_function(y, sr=16000) for y in clips],
        lambda: [peer_function(y, sr=16000) for y in clips],
        repeats=3 if sum(map(len, clips)) > 16000 else 100,
    )
    report_comparison(
        title, "librosa", times, compute_difference(*map(np.concatenate, results)), 0.02
    )


def _compute_max_difference(actual: np.ndarray, expected: np.ndarray) -> float:
    return float(np.abs(actual - expected).max())


def _compute_pitch_difference(actual: np.ndarray, expected: np.ndarray) -> float:
    """Return the median relative difference over the frames that voxlib marks as voiced."""
    return float(np.nanmedian(np.abs(actual / expected - 1)))


def _compute_prosody_difference(actual: np.ndarray, expected: np.ndarray) -> float:
    voiced = np.isfinite(actual[:, 0])
    return max(
        _compute_pitch_difference(actual[:, 0], expected[:, 0]),
        _compute_max_difference(actual[voiced, 1:], expected[voiced, 1:]),
    )

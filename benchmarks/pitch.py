"""Pitch errors against Praat's and SwiftF0's, on clean and degraded speech.

An error is a frame with the wrong voicing, or a pitch off by over 20%.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

import voxlib
from tools.degradations import build_conditions
from tools.peers import call_peer
from voxlib.corpora.loading import find_corpus
from voxlib.files import get_data_directory

SR, FMIN, FMAX = 16000, 60, 600
CLIP_COUNT = 100
LARYNGOGRAPH_REPEATS = 5  # noise realisations per sentence, to reduce the variance

Track = tuple[np.ndarray, np.ndarray]  # frame times, and F0 with 0 for unvoiced frames
Tracker = Callable[[np.ndarray], Track]


def track_with_voxlib(y: np.ndarray) -> Track:
    times, f0, _ = voxlib.yin(y, sr=SR, fmin=FMIN, fmax=FMAX)
    return times, np.nan_to_num(f0)


def track_with_peer(peer: str, y: np.ndarray) -> Track:
    return call_peer(f"{peer}.track_pitch", y, SR, FMIN, FMAX)


def find_errors(estimate: Track, reference: Track) -> np.ndarray:
    """Return whether the nearest frame is an error, at each time of `reference`."""
    (frame_times, f0), (times, expected) = estimate, reference
    nearest = np.searchsorted((frame_times[1:] + frame_times[:-1]) / 2, times)
    return np.abs(f0[nearest] - expected) > 0.2 * expected


def load_laryngograph_tracks() -> Iterator[tuple[np.ndarray, Track]]:
    """Yield each PTDB-TUG sentence that is on disk, with its laryngograph track."""
    references = {path.stem[4:]: path for path in get_data_directory().glob("ptdb-tug/**/ref_*.f0")}
    for path in sorted(get_data_directory().glob("ptdb-tug/**/mic_*.wav"))[:CLIP_COUNT]:
        expected = np.loadtxt(references[path.stem[4:]])[:, 0]
        yield voxlib.load_audio(path, SR)[0], (0.02 + 0.01 * np.arange(len(expected)), expected)


def print_table(
    title: str,
    clips: list[np.ndarray],
    references: dict[str, list[Track]],
    trackers: dict[str, Tracker],
    babble_clips: list[np.ndarray],
) -> None:
    """Print each tracker's error rate against its `references`, on degraded copies of `clips`."""
    print(f"\n| {title} | {' | '.join(trackers)} |\n" + "|---" * (len(trackers) + 1) + "|")
    for condition, degrade in build_conditions(babble_clips).items():
        rng = np.random.default_rng(0)
        degraded = [degrade(y, SR, rng) for y in clips]
        rates = [
            np.concatenate(
                [*map(find_errors, map(track, degraded), references[name], strict=True)]
            ).mean()
            for name, track in trackers.items()
        ]
        if any(rates):  # a clean track always agrees with itself
            print(f"| {condition} | " + " | ".join(f"{rate:.1%}" for rate in rates) + " |")


def run_benchmark(corpus: pd.DataFrame) -> None:
    """Reports on nEMO if it is on disk, since the tracker was designed without it."""
    trackers: dict[str, Tracker] = {
        "voxlib": track_with_voxlib,
        "Praat": partial(track_with_peer, "praat"),
        "SwiftF0": partial(track_with_peer, "onnx_models"),
    }
    babble_clips = _sample_clips(corpus)
    if sentences := [*load_laryngograph_tracks()]:
        title = f"PTDB-TUG, {len(sentences)} sentences, against the laryngograph"
        repeated = (sentences * LARYNGOGRAPH_REPEATS)[:CLIP_COUNT]
        references = {name: [expected for _, expected in repeated] for name in trackers}
        print_table(title, [y for y, _ in repeated], references, trackers, babble_clips)

    nemo = find_corpus("nemo")
    test_corpus = corpus if nemo is None else nemo
    clips = _sample_clips(test_corpus)
    title = f"{test_corpus.attrs['name']}, {len(clips)} clips, against each tracker's clean track"
    references = {name: [*map(track, clips)] for name, track in trackers.items()}
    print_table(title, clips, references, trackers, babble_clips)


def _sample_clips(corpus: pd.DataFrame) -> list[np.ndarray]:
    paths = corpus["path"].sample(min(CLIP_COUNT, len(corpus)), random_state=0)
    return [voxlib.load_audio(path, SR)[0] for path in paths]

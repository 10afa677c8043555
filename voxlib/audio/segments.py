"""Extraction of segments from a stream of blocks, with incremental resampling."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
lazy import soxr

from voxlib.audio.decoding import TrackDecoder
from voxlib.errors import AudioError

Segment = tuple[float | None, float | None]  # start and end in seconds; None is the file boundary

MAX_SAMPLES = 4 * 3600 * 48000  # per segment: 2.8 GB as float32
END_TOLERANCE = 0.05  # seconds by which a rounded `end` may exceed the file's duration


class Collector(Protocol):
    """Accumulates a segment's samples block by block, and reduces them to one array."""

    def add(self, y: np.ndarray) -> None: ...

    def get_result(self) -> np.ndarray: ...


class SegmentExtractor:
    """Extracts `segments` from a track's mono blocks, as (index, samples at `target_sr`)."""

    def __init__(
        self,
        path: str | Path,
        segments: Sequence[Segment],
        track: TrackDecoder,
        target_sr: int,
        collector_factory: Callable[[int], Collector] | None,
    ) -> None:
        self._path, self._segments = path, segments
        self._source_sr, self._target_sr = track.sr, target_sr
        self._collector_factory = collector_factory or (lambda sr: _SampleBuffer(path, sr))
        if collector_factory is None:
            durations = (
                min(end or np.inf, track.declared_duration) - (start or 0)
                for start, end in segments
            )
            _check_sample_count(path, max(durations, default=0) * target_sr, target_sr)
        # Segment boundaries and `_position` are sample indices at the source rate.
        self._starts = [round((start or 0) * track.sr) for start, _ in segments]
        self._stops = [np.inf if end is None else round(end * track.sr) for _, end in segments]
        self._pending = sorted(range(len(segments)), key=self._starts.__getitem__, reverse=True)
        self._active: dict[int, Collector] = {}
        self._position = 0

    def extract(self, blocks: Iterator[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each segment that ends before the track does, as soon as it is complete."""
        for y in blocks:
            block_start, self._position = self._position, self._position + len(y)
            while self._pending and self._starts[self._pending[-1]] < self._position:
                self._active[self._pending.pop()] = self._create_collector()
            for index in list(self._active):
                start = max(0, self._starts[index] - block_start)
                stop = max(0, min(self._stops[index] - block_start, len(y)))
                self._active[index].add(y[start : int(stop)])
                if self._stops[index] < self._position:
                    yield index, self._active.pop(index).get_result()

    def flush(self) -> Iterator[tuple[int, np.ndarray | AudioError]]:
        """After the last block, yield each remaining segment, or an error if it is out of range."""
        duration = self._position / self._source_sr
        out_of_range = (
            f"lasts {duration:.2f} s, so the segment lies past its end. Check `start` and `end`."
        )
        for index in [*self._active, *self._pending]:
            _, end = self._segments[index]
            if index not in self._active or (end or 0) > duration + END_TOLERANCE:
                yield index, AudioError(self._path, out_of_range)
            else:
                yield index, self._active.pop(index).get_result()

    def _create_collector(self) -> Collector:
        collector = self._collector_factory(self._target_sr)
        if self._target_sr == self._source_sr:
            return collector
        return _ResamplingCollector(collector, self._source_sr, self._target_sr)


class _SampleBuffer:
    """The default collector, whose result is the concatenated samples."""

    def __init__(self, path: str | Path, sr: int) -> None:
        self._path, self._sr = path, sr
        self._buffer = bytearray()  # grows in place; concatenating a list would double the memory

    def add(self, y: np.ndarray) -> None:
        self._buffer += y.data
        _check_sample_count(self._path, len(self._buffer) / y.itemsize, self._sr)

    def get_result(self) -> np.ndarray:
        return np.frombuffer(self._buffer, np.float32)


class _ResamplingCollector:
    """Resamples blocks for `collector`. The samples equal those of resampling the whole segment."""

    def __init__(self, collector: Collector, source_sr: int, target_sr: int) -> None:
        self._collector, self._stream = collector, soxr.ResampleStream(source_sr, target_sr, 1)

    def add(self, y: np.ndarray) -> None:
        self._collector.add(self._stream.resample_chunk(y))

    def get_result(self) -> np.ndarray:
        self._collector.add(self._stream.resample_chunk(np.zeros(0, np.float32), last=True))
        return self._collector.get_result()


def _check_sample_count(path: str | Path, n_samples: float, sr: int) -> None:
    if n_samples > MAX_SAMPLES:
        raise AudioError(
            path,
            f"longer than the limit of {MAX_SAMPLES / sr / 60:.0f} minutes at {sr:,} Hz. Read "
            "it at a lower `sr`, or split it into shorter files.",
        )

"""Getting a clip from the browser: the record and upload widget, whose view is recorder.js."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anywidget
import ipywidgets
import numpy as np
import traitlets

from voxlib.audio.reading import SegmentResults, read_segments
from voxlib.audio.segments import Segment
from voxlib.errors import AudioError, InputError
from voxlib.lesson.display import say

MIN_SECONDS, MAX_SECONDS = 0.5, 20
MAX_BYTES = 8_000_000  # Jupyter's server closes a connection that sends a message of over 10 MiB


class Recorder(anywidget.AnyWidget):
    """Sends each clip as a custom message, because Jupyter may save a trait in the notebook."""

    _esm = Path(__file__).with_suffix(".js").read_text("utf-8")  # anywidget's name for the script
    label = traitlets.Unicode().tag(sync=True)
    max_seconds = traitlets.Int().tag(sync=True)
    max_bytes = traitlets.Int(MAX_BYTES).tag(sync=True)


def create_recorders(
    sample_rates: Mapping[str, int], callback: Callable[[list[tuple[np.ndarray, int]]], None]
) -> ipywidgets.VBox:
    """Create a recorder for each label in `sample_rates`. `callback` runs once all have a clip."""
    clips: dict[str, tuple[np.ndarray, int]] = {}
    output = ipywidgets.Output()

    def receive_clip(
        recorder: Recorder, message: dict[str, Any], buffers: list[memoryview]
    ) -> None:
        label, sr = recorder.label, sample_rates[recorder.label]
        clips.pop(label, None)
        output.clear_output(wait=True)
        with output, _disable_cache():
            try:
                y, note = decode_clip(b"".join(buffers), message["name"], sr=sr)
            except InputError as error:
                return say(str(error))
            clips[label] = y, sr
            say(f"Got {len(y) / sr:.1f} s for {label}. {note}".strip())
            if missing := [other for other in sample_rates if other not in clips]:
                return say(f"Now record or upload {missing[0]}.")
            callback([clips[other] for other in sample_rates])

    recorders = [Recorder(label=label, max_seconds=MAX_SECONDS) for label in sample_rates]
    for recorder in recorders:
        recorder.on_msg(receive_clip)
    return ipywidgets.VBox([*recorders, output])


def decode_clip(content: bytes, filename: str, *, sr: int) -> tuple[np.ndarray, str]:
    """Return the samples of a file's `content` at `sr`, and a note on any truncation or repair."""
    with TemporaryDirectory() as directory:  # the decoder needs a file
        (path := Path(directory) / "clip").write_bytes(content)
        try:
            (y,), note = _read_segment(path, (0, MAX_SECONDS), sr)
            if isinstance(y, AudioError):  # the clip is shorter than MAX_SECONDS
                (y,), note = _read_segment(path, (None, None), sr)
            else:
                note = f"Only its first {MAX_SECONDS} s are used. {note}".strip()
            if isinstance(y, AudioError):
                raise y
        except AudioError as error:
            raise AudioError(filename, error.cause) from None
    if len(y) < MIN_SECONDS * sr:
        raise AudioError(filename, f"shorter than {MIN_SECONDS} s. Say a whole sentence.")
    if not y.any():
        raise AudioError(filename, "silent. Check that the microphone is not muted.")
    return y, note


def _read_segment(path: Path, segment: Segment, sr: int) -> SegmentResults[np.ndarray]:
    return read_segments(path, [segment], lambda _, y, rate: y, sr=sr, channel=None)


@contextmanager
def _disable_cache() -> Iterator[None]:
    """Keep features of the user's voice off the disk."""
    previous_limit = os.environ.get("VOXLIB_CACHE_GB", "")
    os.environ["VOXLIB_CACHE_GB"] = "0"
    try:
        yield
    finally:
        os.environ["VOXLIB_CACHE_GB"] = previous_limit

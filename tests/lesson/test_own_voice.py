import io
import tempfile

import numpy as np
import pytest
import soundfile
from matplotlib import pyplot
from PIL import Image

from voxlib.cache.keys import key_of
from voxlib.cache.store import read_entry, write_entry
from voxlib.errors import AudioError, InputError
from voxlib.lesson import own_voice as module
from voxlib.lesson.own_voice import own_voice

recorder = pytest.importorskip("voxlib.lesson.recorder")  # needs the `lab` extra
MAX_SECONDS, decode_clip = recorder.MAX_SECONDS, recorder.decode_clip

FALLBACK = {"your calm voice": (np.zeros(80), 8000), "your raised voice": (np.ones(90), 16000)}


def encode_wav(y, sr=16000):
    soundfile.write(file := io.BytesIO(), y, sr, format="wav")
    return file.getvalue()


@pytest.fixture
def outputs(monkeypatch):
    """The displayed objects, with each paragraph as its plain text."""
    displayed = []
    monkeypatch.setattr(module, "display", displayed.append)
    monkeypatch.setattr(
        "voxlib.lesson.display.display",
        lambda mime_bundle, raw: displayed.append(mime_bundle["text/plain"]),
    )
    return displayed


@pytest.fixture
def live(monkeypatch):
    monkeypatch.setattr(module, "is_live_notebook", lambda: True)


def test_headless_it_draws_the_fallback_and_says_how_to_record(outputs):
    before, received = pyplot.get_fignums(), []
    own_voice(lambda *clips: received.extend(clips) or pyplot.subplots(), fallback=FALLBACK)
    image, sentence = outputs
    assert [(len(y), sr) for y, sr in received] == [(80, 8000), (90, 16000)]
    assert Image.open(io.BytesIO(image.data)).mode == "P"
    assert "JupyterLab to record your calm voice and your raised voice" in sentence
    assert pyplot.get_fignums() == before


def test_an_input_error_is_displayed_and_leaves_no_figure(outputs):
    def show(*clips):
        pyplot.subplots()
        raise InputError("No vowel was found.")

    before = pyplot.get_fignums()
    own_voice(show, fallback=FALLBACK)
    assert outputs[0] == "No vowel was found." and len(outputs) == 2
    assert pyplot.get_fignums() == before


def test_without_anywidget_it_says_what_to_install(outputs, live, monkeypatch):
    monkeypatch.setattr(module, "find_spec", lambda name: None)
    own_voice(lambda *clips: None, fallback=FALLBACK)
    (sentence,) = outputs
    assert "install anywidget" in sentence


def test_it_redraws_once_every_clip_is_there_and_stores_nothing(
    outputs, live, make_tone, tmp_path, monkeypatch
):
    monkeypatch.setenv("VOXLIB_CACHE", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    calls = []

    def show(*clips):
        calls.append([(len(y), sr) for y, sr in clips])
        if len(calls) > 1:
            write_entry(key_of("voice"), clips[0][0])

    def send_clip(widget, content):
        data = {"method": "custom", "content": {"name": "mine.wav"}}
        widget.comm.handle_msg({"content": {"data": data}, "buffers": [memoryview(content)]})

    own_voice(show, fallback=FALLBACK)
    normal_effort, high_effort, _ = outputs[-1].children
    send_clip(high_effort, encode_wav(make_tone(200, seconds=2)))
    assert outputs[-1] == "Now record or upload your calm voice." and len(calls) == 1
    send_clip(normal_effort, encode_wav(make_tone(100)))
    assert calls[1] == [(8000, 8000), (32000, 16000)]
    send_clip(normal_effort, b"no sound at all")
    assert outputs[-1].startswith("mine.wav: not audio") and len(calls) == 2
    assert not list(tmp_path.iterdir())
    write_entry(key_of("corpus"), 1)
    assert read_entry(key_of("corpus")) == 1


def test_a_long_clip_is_truncated_with_a_note(make_tone):
    y, note = decode_clip(encode_wav(make_tone(200, seconds=MAX_SECONDS + 5)), "long.wav", sr=8000)
    assert len(y) == MAX_SECONDS * 8000 and f"first {MAX_SECONDS} s" in note
    assert y.max() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (encode_wav(np.ones(800) / 2), "shorter than"),
        (encode_wav(np.zeros(16000)), "silent"),
    ],
    ids=["empty", "short", "silent"],
)
def test_an_unusable_clip_is_rejected_with_its_filename(content, cause):
    with pytest.raises(AudioError, match=f"^mine.wav: {cause}"):
        decode_clip(content, "mine.wav", sr=16000)

import os
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps

import numpy as np
import pandas as pd
import pytest
import soundfile
from joblib import parallel_config

import voxlib
from voxlib.audio import reading
from voxlib.audio.summary import get_samples, summarise_audio
from voxlib.cache import fingerprints
from voxlib.errors import AudioWarning
from voxlib.experiments import extraction
from voxlib.experiments.extraction import extract, iter_features, list_repaired_files
from voxlib.experiments.screening import screen


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VOXLIB_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def decoded_paths(monkeypatch):
    """The paths that have been decoded."""
    paths, decode = [], reading.open_audio_track
    monkeypatch.setattr(
        reading, "open_audio_track", lambda p, **k: paths.append(p) or decode(p, **k)
    )
    return paths


def extract_median_f0(corpus, features=voxlib.prosodic_features, **options):
    return [
        round(np.nanmedian(x[:, 0]))
        for x in extract(corpus, features, sr=16000, n_jobs=1, **options)
    ]


@pytest.mark.parametrize("codec", ["none", "gsm"])
def test_the_key_covers_file_content_and_settings(write_audio, make_tone, decoded_paths, codec):
    path = write_audio("a.wav", make_tone(200))
    corpus, status = pd.DataFrame({"path": [path]}), path.stat()
    assert (
        extract_median_f0(corpus, codec=codec) == extract_median_f0(corpus, codec=codec) == [200]
        and len(decoded_paths) == 1
    )

    write_audio("a.wav", make_tone(250))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert extract_median_f0(corpus, codec=codec) == [250]
    assert extract_median_f0(corpus, partial(voxlib.prosodic_features, fmax=150), codec=codec) == [
        125
    ]


def test_an_unchanged_file_is_hashed_once(write_audio, make_tone, monkeypatch):
    hashed, digest = [], fingerprints.hash_file
    monkeypatch.setattr(fingerprints, "hash_file", lambda p: hashed.append(p) or digest(p))
    monkeypatch.setattr(fingerprints, "TIMESTAMP_RESOLUTION", -1)
    corpus = pd.DataFrame({"path": [write_audio("a.wav", make_tone(200))]})
    assert extract_median_f0(corpus) == extract_median_f0(corpus) == [200]
    assert len(hashed) == 1 or os.name == "nt"
    write_audio("a.wav", make_tone(250))
    assert extract_median_f0(corpus) == [250]


def test_a_file_modified_during_extraction_is_not_cached(write_audio, make_tone, monkeypatch):
    corpus, decode = (
        pd.DataFrame({"path": [write_audio("a.wav", make_tone(200))]}),
        reading.open_audio_track,
    )
    with monkeypatch.context() as patch:
        patch.setattr(
            reading,
            "open_audio_track",
            lambda *_, **k: decode(write_audio("a.wav", make_tone(250, seconds=2))),
        )
        assert extract_median_f0(corpus) == [250]
    write_audio("a.wav", make_tone(200))
    assert extract_median_f0(corpus) == [200]


def test_a_user_function_is_not_cached(write_audio):
    corpus, setting = pd.DataFrame({"path": [write_audio("a.wav")]}), [1]

    @wraps(voxlib.prosodic_features)
    def user_features(y, *, sr):
        return np.array([setting])

    assert extract_median_f0(corpus, user_features) == [1]
    setting[0] = 2
    assert extract_median_f0(corpus, user_features) == [2]


def test_concurrent_runs_and_corrupt_entries(write_audio, make_tone, tmp_path):
    corpus = pd.DataFrame(
        {"path": [write_audio(f"{hz}.wav", make_tone(hz)) for hz in range(100, 300, 10)]}
    )
    with ThreadPoolExecutor(2) as pool:
        assert (
            list(pool.map(extract_median_f0, [corpus, corpus])) == [list(range(100, 300, 10))] * 2
        )
    for size, entry in enumerate((tmp_path / "cache").rglob("*.entry")):
        entry.write_bytes(entry.read_bytes()[: 40 * size])
    assert extract_median_f0(corpus) == list(range(100, 300, 10))


def test_segments_and_channels_come_from_one_decoding(write_audio, make_tone, decoded_paths):
    left, right = (
        np.concatenate([make_tone(100), make_tone(200)]),
        np.concatenate([make_tone(300), make_tone(400)]),
    )
    path = write_audio("long.wav", np.column_stack([left, right]))
    corpus = pd.DataFrame(
        {"path": path, "start": [0, 1, 1], "end": [1, None, 2], "channel": [0, 0, 1]}
    )
    assert extract_median_f0(corpus) == [100, 200, 400] and len(decoded_paths) == 2


@pytest.mark.parametrize(("codec", "n_jobs"), [("none", 2), ("gsm", 1)])
def test_a_repaired_file_is_reported_from_a_worker_and_from_the_cache(
    write_audio, make_tone, monkeypatch, codec, n_jobs
):
    monkeypatch.setattr(extraction, "CLIPS_PER_TASK", 1)
    inverted = write_audio("inverted.wav", np.column_stack([make_tone(200), -make_tone(200)]))
    corpus = pd.DataFrame({"path": [write_audio("whole.wav"), inverted]})
    for features in (
        get_samples,
        get_samples,
        summarise_audio,
    ):  # the last starts from the cached GSM samples
        with pytest.warns(AudioWarning, match=r"inverted\.wav.*cancel") as caught:
            extract(corpus, features, sr=16000, codec=codec, n_jobs=n_jobs)
        assert len(caught) == 1
    assert list_repaired_files(corpus)["path"].tolist() == [str(inverted)]


def test_memory_depends_on_the_analysis_rate_and_the_segment_length(
    tmp_path, make_tone, monkeypatch
):
    monkeypatch.setenv("VOXLIB_CACHE_GB", "0")
    with soundfile.SoundFile(tmp_path / "fast.wav", "w", 192000, 1) as file:
        for _ in range(30):  # 23 MB as floats
            file.write(make_tone(200, 192000))
    whole = pd.DataFrame({"path": [tmp_path / "fast.wav"], "speaker": "a"})
    windows = pd.DataFrame({"path": whole["path"][0], "start": range(28), "end": range(2, 30)})

    def get_duration(y, *, sr):
        return len(y) / sr

    screen(whole.assign(end=1), n_jobs=1)  # exclude imports from the measurement
    tracemalloc.start()
    try:
        assert screen(whole, n_jobs=1).usable["duration"].tolist() == [30]
        assert extract(whole, get_duration, sr=16000, n_jobs=1) == [30]
        assert extract(windows, get_duration, sr=None, n_jobs=1) == [2] * 28
        assert tracemalloc.get_traced_memory()[1] < 8e6
    finally:
        tracemalloc.stop()


def test_row_order_is_preserved_with_partial_cache_hits(write_audio, make_tone):
    corpus = pd.DataFrame(
        {"path": [write_audio(f"{hz}.wav", make_tone(hz)) for hz in (100, 150, 200)]}
    )
    extract_median_f0(corpus[2:])
    assert extract_median_f0(corpus) == [100, 150, 200]


def test_workers_run_at_most_one_batch_ahead_of_the_consumer(
    write_audio, decoded_paths, monkeypatch
):
    monkeypatch.setattr(extraction, "BYTES_PER_TASK", 1)
    monkeypatch.setattr(extraction, "TASKS_PER_WORKER", 2)
    corpus = pd.DataFrame({"path": [write_audio(f"{number}.wav") for number in range(12)]})
    with parallel_config("threading"):
        for row, _ in iter_features(corpus, [get_samples], sr=None, n_jobs=2):
            time.sleep(0.02)
            assert len(decoded_paths) <= (row // 4 + 1) * 4
    assert len(decoded_paths) == 12


FEATURES_COMMAND = """
import sys
from voxlib.cache import code
from voxlib.cli.main import main

main(["features", *sys.argv[1:], "--per", "frame"], standalone_mode=False)
print(code.find_imports.cache_info().currsize)
"""


def test_the_features_command_neither_hashes_code_nor_writes_the_cache(write_audio, tmp_path):
    command = [
        sys.executable,
        "-c",
        FEATURES_COMMAND,
        write_audio("a.wav"),
        "-o",
        tmp_path / "t.csv",
    ]
    assert subprocess.check_output(command, text=True).split()[-1] == "0"
    assert (tmp_path / "t.csv").exists() and not (tmp_path / "cache").exists()

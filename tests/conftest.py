import os
from pathlib import Path

import matplotlib
import nbformat
import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, settings
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import voxlib
from voxlib.corpora.loading import find_corpus
from voxlib.features.speaker_network import network_file
from voxlib.files import get_data_directory

matplotlib.use("agg")
settings.register_profile(
    "quick", derandomize=True, max_examples=40, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("quick")

TINY_PARAMETERS = """output_dir: str = "results/tiny"
seed: int = 0
n_jobs: int = 1
size: int = 1
speaker: str = ""
mine = 3"""
TINY_CELLS = [
    "import pandas as pd\nfrom voxlib.lesson.run import Lesson\n"
    'lesson = Lesson("tiny", usual_corpus="emodb")',
    "inverse = 1 / size",
    'lesson.save("table", pd.DataFrame({"size": [size], "speaker": speaker, "mine": mine}))\n'
    'lesson.headline("<i>inverse</i>", inverse)',
    "lesson.finish()",
]


@pytest.fixture(scope="session")
def synthetic():
    return voxlib.load_corpus("synthetic")


@pytest.fixture(scope="session")
def small_corpus(synthetic):
    """Four voices in two emotions: enough for an emotion experiment."""
    is_selected = (synthetic["speaker"] <= "s04") & synthetic["emotion"].isin(["neutral", "anger"])
    return synthetic[is_selected].reset_index(drop=True)


@pytest.fixture(scope="session")
def get_real_corpus():
    """Return a function that loads a real corpus by name, or skips the test."""

    def get_corpus(name):
        corpus = find_corpus(name)
        if corpus is None:
            pytest.skip(f"{name} is not under {get_data_directory()}; set VOXLIB_DATA")
        return corpus

    return get_corpus


@pytest.fixture(scope="session")
def campplus():
    """Return the path of the CAM++ weights, or skip the test."""
    return network_file() or pytest.skip("CAM++ is missing; see tools/campplus_for_tests.py")


@pytest.fixture
def write_audio(tmp_path):
    """Return a function that writes audio below `tmp_path`: by default, noise seeded by name."""

    def write_audio(name, y=None, sr=16000, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if y is None:
            y = np.random.default_rng(list(os.fsencode(name))).normal(0, 0.1, sr // 4)
        soundfile.write(path, y, sr, **options)
        return path

    return write_audio


@pytest.fixture
def write_notebook(tmp_path, write_audio):
    """Return a function that writes a minimal notebook on two clips, with any extra cells."""
    write_audio("two/ana/anger/a.wav"), write_audio("two/ben/anger/b.wav")

    def write_notebook(name="tiny.ipynb", *extra_cells):
        parameters = f"corpus: str = {str(tmp_path / 'two')!r}\n" + TINY_PARAMETERS
        cells = [
            new_markdown_cell("# Tiny\n\n**How small?**\n\n## A part\n$x^2$"),
            new_code_cell(parameters, metadata={"tags": ["parameters"]}),
            *map(new_code_cell, [*TINY_CELLS, *extra_cells]),
        ]
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        (tmp_path / name).parent.mkdir(exist_ok=True)
        nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), tmp_path / name)
        return tmp_path / name

    return write_notebook


@pytest.fixture
def make_tone():
    return lambda hz, sr=16000, seconds=1: (
        0.5 * np.sin(2 * np.pi * hz * np.arange(int(sr * seconds)) / sr)
    )


@pytest.fixture(scope="session")
def root():
    return Path(__file__).resolve().parent.parent


def _make_non_speech_signals():
    t = np.arange(3 * 16000) / 16000
    noise, on = np.random.default_rng(0).normal(size=len(t)), t * 2 % 1 < 0.5
    notes = 220 * 2 ** (np.array([0, 4, 7, 12, 9, 5, 2, 7, 4, 0, 2, 0]) / 12)

    def make_harmonics(hz, harmonics=1):
        phase = 2 * np.pi * np.cumsum(hz + 0 * t) / 16000
        return sum(np.sin(k * phase) / k for k in range(1, harmonics + 1))

    return {
        "ringing": make_harmonics(440) + make_harmonics(480),
        "beeps": make_harmonics(200) * on,
        "hum": make_harmonics(120, 8),
        "switched noise": noise * on,
        "tune": make_harmonics(notes[(t * 4).astype(int)], 8) * np.exp(-4 * (t * 4 % 1)),
        "silence": 0 * t,
    }


@pytest.fixture(params=list(_make_non_speech_signals()))
def non_speech(request):
    """Three loud seconds at 16 kHz of something that is not speech."""
    return 0.3 * _make_non_speech_signals()[request.param]

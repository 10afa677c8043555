"""A corpus of synthetic voices, for offline runs. Its results are not evidence about speech."""

import io
import re
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
lazy import soundfile

from voxlib.cache.code import code_digest
from voxlib.corpora.table import EFFORT_BY_EMOTION, make_table
from voxlib.files import get_cache_directory, write_atomically
lazy from voxlib.audio.synthesis import STYLES, Voice, synthesise_speech

TITLE = "synthetic voices"
N_SPEAKERS = 12
SAMPLE_RATE = 16000
TEXTS = ("asie ou", "osau ie", "esoi ua", "iuso ae")
EMOTIONS = ("anger", "boredom", "happiness", "neutral", "sadness")
_STEM_PATTERN = re.compile(
    rf"synthetic_s\d\d_({'|'.join(EMOTIONS)})_({'|'.join(TEXTS).replace(' ', '-')})"
)


def load_synthetic_corpus() -> pd.DataFrame:
    """Load 12 speakers × 5 emotions × 4 texts. The files are written to the cache on first use."""
    try:
        return _build_corpus(get_cache_directory() / f"synthetic-{code_digest(__name__)[:12]}")
    except OSError:  # the cache is read-only or full
        return _build_corpus(Path(_get_temporary_directory().name))


def is_synthetic(path: str) -> bool:
    """Whether `path` has the stem of a clip of this corpus, in any directory."""
    return _STEM_PATTERN.fullmatch(Path(path).stem) is not None


def _build_corpus(directory: Path) -> pd.DataFrame:
    rows = []
    for speaker_index in range(N_SPEAKERS):
        speaker = f"s{speaker_index + 1:02}"
        for emotion in EMOTIONS:
            for text in TEXTS:
                path = directory / f"synthetic_{speaker}_{emotion}_{text.replace(' ', '-')}.wav"
                # A crash can leave trailing zeros in a file, whereas a valid clip ends in noise.
                if not path.exists() or not any(path.read_bytes()[-64:]):
                    _write_clip(path, speaker_index, emotion, text)
                rows.append(
                    {
                        "path": path,
                        "speaker": speaker,
                        "emotion": emotion,
                        "effort": EFFORT_BY_EMOTION.get(emotion),
                        "sex": "female" if speaker_index % 2 else "male",
                        "text": text,
                    }
                )
    return make_table(rows, TITLE)


def _write_clip(path: Path, speaker_index: int, emotion: str, text: str) -> None:
    speaker_rng = np.random.default_rng(speaker_index)
    base_f0, formant_scale = (200, 1.12) if speaker_index % 2 else (110, 1.0)
    voice = Voice(
        base_f0 * 2 ** speaker_rng.uniform(-0.3, 0.3),
        tuple(formant_scale * speaker_rng.uniform(0.92, 1.08, 4)),
        tilt=speaker_rng.uniform(0.9, 1.4),
        breath=speaker_rng.uniform(0.01, 0.05),
        creak=speaker_rng.uniform(0.2, 0.8),
    )
    clip_rng = np.random.default_rng([speaker_index, EMOTIONS.index(emotion), TEXTS.index(text)])
    y, _ = synthesise_speech(text, voice, STYLES[emotion], sr=SAMPLE_RATE, rng=clip_rng)
    soundfile.write(buffer := io.BytesIO(), y, SAMPLE_RATE, subtype="PCM_16", format="WAV")
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(buffer.getvalue())


@cache
def _get_temporary_directory() -> tempfile.TemporaryDirectory:
    """The cached reference keeps the directory until the interpreter exits."""
    return tempfile.TemporaryDirectory()

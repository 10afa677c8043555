"""Preparing a corpus for verification: its rows, their augmentations, and their features."""

import zlib
from dataclasses import dataclass, replace

import pandas as pd

from voxlib.audio.channel import CODECS
from voxlib.cache.keys import Key, key_of
from voxlib.corpora.table import EFFORT_BY_EMOTION
from voxlib.errors import InputError, make_unknown_name_error
from voxlib.experiments.extraction import MICROPHONE, Features, extract
from voxlib.experiments.screening import (
    drop_rows_without_speech,
    require_columns,
    require_speakers,
    screen,
)
from voxlib.splits import assign_text_halves
from voxlib.systems.trial_scoring import Speech

CONTROL_AUGMENTATION = -1  # the control condition's index; those for training start at 1
LOW_SNR_REASON = "too little speech stands out from the noise. Record it again, closer up."


def verification_rows(
    corpus: pd.DataFrame, *, background: bool = False, n_jobs: int = -1
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Screen a corpus. Return (its usable rows with the columns of `Speech`, the rows left out)."""
    usable, left_out = screen(corpus, n_jobs=n_jobs)
    require_speakers(usable)
    labels = usable.reindex(columns=["speaker", "sex", "effort", "text"]).astype(object)
    sexes = labels.groupby("speaker")["sex"]
    if len(conflicts := sexes.nunique().loc[lambda count: count > 1]):
        raise InputError(
            f"Speaker {conflicts.index[0]} is listed with two sexes. Correct the manifest."
        )
    rows = usable.assign(
        speaker=("background/" if background else "") + usable["speaker"],
        sex=labels["speaker"].map(sexes.first().dropna()).astype(object).fillna("unknown"),
        effort=labels["effort"].fillna("other"),
        half=assign_text_halves(labels),
        background=background,
        copy=0,
    )
    return rows, left_out


def with_efforts(corpus: pd.DataFrame) -> pd.DataFrame:
    """Derive a missing `effort` column from `emotion`: neutral is normal, and anger is high."""
    if "effort" in corpus or "emotion" not in corpus:
        return corpus
    return corpus.assign(effort=corpus["emotion"].map(EFFORT_BY_EMOTION))


def require_both_efforts(corpus: pd.DataFrame) -> None:
    """Raise `InputError` unless some speaker has both normal and high-effort speech."""
    prefix = "This experiment needs normal and high-effort speech from the same speakers"
    require_columns(corpus, ["effort"], f"{prefix}, so it")
    normal, high = (set(corpus["speaker"][corpus["effort"] == e]) for e in ("normal", "high"))
    if not normal & high:
        raise InputError(
            f"{prefix}, and the corpus has none with both. Record both, and label them."
        )


@dataclass(frozen=True)
class Channel:
    """The sample rate, codec and augmentation seed that all clips of one experiment share."""

    sr: int
    codec: str
    seed: int = 0
    n_jobs: int = -1

    def __post_init__(self) -> None:
        if self.codec not in CODECS:
            raise make_unknown_name_error("codec", self.codec, CODECS)

    def extract_speech(
        self, rows: pd.DataFrame, features: Features, augmentation: int = 0
    ) -> Speech:
        """Extract `features`, through simulated microphones unless `augmentation` is 0.

        An augmentation has one microphone for each speaker, effort and half of the texts.
        """
        if augmentation:
            keys = rows[["speaker", "effort", "half"]].itertuples(index=False, name=None)
            seeds = [zlib.crc32(repr((self.seed, augmentation, *key)).encode()) for key in keys]
            rows = rows.assign(copy=augmentation, **{MICROPHONE: seeds})
        clips = extract(rows, features, sr=self.sr, codec=self.codec, n_jobs=self.n_jobs)
        rows, clips, _ = drop_rows_without_speech(rows, clips)
        return Speech(rows, clips)

    def extract_augmented_speech(
        self, rows: pd.DataFrame, features: Features, n_augmentations: int
    ) -> Speech:
        """Extract `features` of all rows, then of each augmentation of those with an effort."""
        labelled = rows[rows["effort"] != "other"]
        parts = [
            self.extract_speech(labelled if index else rows, features, index)
            for index in range(n_augmentations + 1)
        ]
        all_rows = pd.concat([part.rows for part in parts], ignore_index=True)
        return Speech(all_rows, [clip for part in parts for clip in part.clips])

    def make_cache_key(self, *inputs: object) -> Key | None:
        """Return the key of a computation on screened rows through this channel."""
        return key_of(replace(self, n_jobs=1), *inputs)

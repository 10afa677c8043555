"""Selecting the example speakers, recordings and additional corpora of a notebook."""

from collections.abc import Sequence

import pandas as pd

from voxlib.corpora import synthetic
from voxlib.corpora.loading import find_corpus, load_corpus
from voxlib.corpora.published import PUBLISHED_CORPORA
from voxlib.errors import InputError
from voxlib.experiments.screening import require_columns
from voxlib.lesson.parameters import match_speaker
from voxlib.lesson.run import Lesson


def pick_speaker(corpus: pd.DataFrame, wanted: str = "", **needs: Sequence[str]) -> str:
    """Return the requested speaker id `wanted` or, if that is empty, the first eligible speaker.

    `needs` maps a column to the values that an eligible speaker must have recordings of.
    """
    speakers = sorted(corpus["speaker"].unique())
    for speaker in [match_speaker(wanted, speakers)] if wanted else speakers:
        rows = corpus[corpus["speaker"] == speaker]
        if all(set(values) <= set(rows.get(column, ())) for column, values in needs.items()):
            return speaker
    required = " and ".join(value for values in needs.values() for value in values)
    hint = f"Speaker {wanted} lacks them. Choose another." if wanted else "Nobody has them all."
    raise InputError(f"This needs a speaker with recordings of {required}. {hint}")


def matching_pair(rows: pd.DataFrame, column: str, values: Sequence[str]) -> list[pd.Series]:
    """Return one row for each of `values` found in `column`, with the same text if possible."""
    groups = [rows[rows[column] == value] for value in values if value in set(rows[column])]
    if "text" in rows and (shared := set.intersection(*(set(g["text"].dropna()) for g in groups))):
        groups = [group[group["text"] == min(shared)] for group in groups]
    return [group.iloc[0] for group in groups]


def every_corpus(lesson: Lesson, named: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Return the lesson's corpus and those `named`, by title, and join the titles as the lesson's.

    If `named` is empty, a lesson on real speech gets every published corpus that is on disk.
    """
    corpora = {lesson.title: lesson.recordings}
    on_disk = (name for name in PUBLISHED_CORPORA if find_corpus(name) is not None)
    for name in named or (() if lesson.title == synthetic.TITLE else on_disk):
        if any(set(load_corpus(name)["path"]) == set(rows["path"]) for rows in corpora.values()):
            continue
        usable = _load_comparison(lesson, name, "emodb")
        if not any(set(usable["digest"]) == set(rows["digest"]) for rows in corpora.values()):
            title = usable.attrs["name"]
            corpora[f"{title} {len(corpora) + 1}" if title in corpora else title] = usable
    lesson.title = ", ".join(corpora)
    return corpora


def several_sessions(lesson: Lesson, given: str) -> pd.DataFrame | None:
    """Return the rows of the speakers with two or more sessions in the corpus `given`.

    "none" gives None. An empty `given` means the lesson's corpus, or else LibriSpeech if on disk.
    """
    if given.lower() == "none":
        return None
    if given:
        rows = _load_comparison(lesson, given, "librispeech")
        require_columns(rows, ["session"], "The test across sessions")
    elif "session" in lesson.recordings:
        rows = lesson.recordings
    elif lesson.title != synthetic.TITLE and find_corpus("librispeech") is not None:
        rows = _load_comparison(lesson, "", "librispeech")
    else:
        return None
    multi_session = rows[rows.groupby("speaker")["session"].transform("nunique") > 1]
    return multi_session if given or multi_session["speaker"].nunique() >= 8 else None


def second_corpus(lesson: Lesson, given: str) -> pd.DataFrame | None:
    """Return the corpus `given`; None for "none"; if empty, another real corpus on disk."""
    if given:
        return None if given.lower() == "none" else _load_comparison(lesson, given, "cremad")
    for name in () if lesson.title == synthetic.TITLE else ("cremad", "emodb"):
        found = find_corpus(name)
        if found is not None and found.attrs["name"] != lesson.title:
            return _load_comparison(lesson, "", name)
    return None


def _load_comparison(lesson: Lesson, given: str, usual: str) -> pd.DataFrame:
    """Load a corpus whose results the notebook labels itself, so other labels do not list it."""
    corpus = lesson.load(given, usual)
    lesson.attribution.include(corpus)
    return corpus

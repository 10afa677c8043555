"""Splits of speakers, texts and sessions that keep test data out of training and enrolment."""

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import compress

import numpy as np
import pandas as pd
lazy from scipy.cluster.hierarchy import DisjointSet
lazy from sklearn.model_selection import GroupKFold

from voxlib.errors import InputError, require_count, require_equal_lengths
from voxlib.warping import check_speaker_ids

MAX_LEAVE_ONE_OUT = 24
N_LARGE_FOLDS = 10
NEITHER_HALF = -1


def make_speaker_folds(speakers: Iterable[str]) -> list[list[str]]:
    """The test speakers of each fold: leave-one-speaker-out, or ten folds above 24 speakers.

    >>> make_speaker_folds(["b", "a", "b"])
    [['a'], ['b']]
    """
    ids = sorted(set(check_speaker_ids(speakers)))
    if len(ids) < 2:
        raise InputError(
            "The experiment needs at least two speakers, one for training and one for testing, "
            f"and the corpus has {len(ids)}. Add recordings of more speakers."
        )
    n_folds = len(ids) if len(ids) <= MAX_LEAVE_ONE_OUT else N_LARGE_FOLDS
    return [ids[i::n_folds] for i in range(n_folds)]


def alternating_folds(rows: pd.DataFrame, n_folds: int = 2) -> list[list[str]]:
    """Speaker folds stratified by sex: within each sex, sorted ids are assigned round-robin.

    Parameters
    ----------
    rows : DataFrame
        With the columns `speaker` and `sex`. Speakers whose sex is missing form one more stratum.
    n_folds : int

    Returns
    -------
    list of list of str
        The speakers of each fold. Every speaker is in exactly one.

    Examples
    --------
    >>> alternating_folds(pd.DataFrame({"speaker": list("abcd"), "sex": list("mmff")}))
    [['a', 'c'], ['b', 'd']]
    """
    require_count("n_folds", n_folds)
    sexes = _get_speaker_sexes(rows)
    fold_indices = sexes.groupby(sexes, dropna=False).cumcount() % n_folds
    return [sexes.index[fold_indices == fold].tolist() for fold in range(n_folds)]


def make_inner_folds(rows: pd.DataFrame, max_folds: int) -> list[list[str]]:
    """From 2 to `max_folds` `alternating_folds`: as many as give each two speakers of one sex."""
    largest_stratum = _get_speaker_sexes(rows).value_counts(dropna=False).max()
    return alternating_folds(rows, max(2, min(max_folds, largest_stratum // 2)))


def split_trials(trials: pd.DataFrame) -> list[pd.DataFrame]:
    """Two speaker-disjoint sets of trials: among every second enrolled speaker, and the rest."""
    in_first = trials[["model_speaker", "test_speaker"]].isin(trials["model_speaker"].unique()[::2])
    return [trials[in_first.all(axis=1)], trials[~in_first.any(axis=1)]]


def hold_out(
    rows: pd.DataFrame, clips: Sequence[np.ndarray], test_speakers: Sequence[str]
) -> list[tuple[pd.DataFrame, list[np.ndarray]]]:
    """Split by speaker: (rows, clips) of the training speakers, then of `test_speakers`."""
    require_equal_lengths(rows=rows, clips=clips)
    check_speaker_ids(rows["speaker"])
    is_test = rows["speaker"].isin(test_speakers).to_numpy()
    return [(rows[mask], list(compress(clips, mask))) for mask in (~is_test, is_test)]


def assign_text_halves(rows: pd.DataFrame) -> pd.Series:
    """Assign each row to half 0 or 1, such that a text is in the same half for every speaker.

    Sorted texts are bisected within each group of speakers that shared texts connect, and a
    speaker's unshared texts separately. Rows without a text alternate between the halves.

    >>> rows = pd.DataFrame({"speaker": list("aabbccdd"), "text": list("ABABCDCD")})
    >>> assign_text_halves(rows.assign(effort="normal")).tolist()
    [0, 1, 0, 1, 0, 1, 0, 1]
    """
    check_speaker_ids(rows["speaker"])
    with_text = rows.dropna(subset="text").astype({"text": str})
    is_shared = with_text.groupby("text")["speaker"].transform("nunique") > 1
    groups = [_find_connected_speakers(with_text), with_text["speaker"].where(~is_shared, "")]
    half_by_text = dict(zip(with_text["text"], _bisect(with_text["text"], groups), strict=True))
    _repair_halves(half_by_text, with_text[with_text["effort"] == "normal"])
    halves = with_text["text"].map(half_by_text).astype(float).reindex(rows.index)
    alternating = rows.groupby(["speaker", "effort"], dropna=False).cumcount() % 2
    return halves.fillna(alternating).astype(int)


def assign_session_halves(rows: pd.DataFrame, text_halves: pd.Series) -> pd.Series:
    """Bisect each speaker's sorted sessions. A row without a session gets `NEITHER_HALF`.

    A text that occurs in both halves is kept only in the half that `text_halves` gives it.

    >>> rows = pd.DataFrame({"speaker": "a", "session": list("1122"), "text": list("ABAB")})
    >>> assign_session_halves(rows, pd.Series([0, 1, 0, 1])).tolist()
    [0, -1, -1, 1]
    """
    check_speaker_ids(rows["speaker"])
    with_session = rows.dropna(subset="session").astype({"session": str})
    halves = _bisect(with_session["session"], with_session["speaker"])
    # Rows without a text are in no group here: they share no text, so all of them are kept.
    in_both = halves.groupby(with_session["text"]).transform("nunique") > 1
    halves[in_both & (halves != text_halves[with_session.index])] = NEITHER_HALF
    return halves.reindex(rows.index, fill_value=NEITHER_HALF)


def search_splits(
    speakers: np.ndarray, n_folds: int, max_clips: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """(training indices, validation indices) of each `GroupKFold` fold, for a parameter search.

    Above `max_clips` clips, only every n-th speaker is used. A single speaker gives no split.
    """
    speakers = np.asarray(check_speaker_ids(speakers))
    stride = math.ceil(len(speakers) / max_clips)
    indices = np.flatnonzero(np.isin(speakers, np.unique(speakers)[::stride]))
    groups = speakers[indices]
    n_folds = min(n_folds, len(set(groups)))
    splits = GroupKFold(n_folds).split(indices, groups=groups) if n_folds > 1 else []
    return [(indices[train], indices[test]) for train, test in splits]


def _get_speaker_sexes(rows: pd.DataFrame) -> pd.Series:
    """Each speaker's first listed sex, or NaN, indexed by sorted speaker id."""
    check_speaker_ids(rows["speaker"])
    return rows.reindex(columns=["speaker", "sex"]).groupby("speaker")["sex"].first()


def _bisect(values: pd.Series, groups: object) -> pd.Series:
    """0 for the first half of each group's sorted distinct `values`, and 1 for the second."""
    grouped = values.groupby(groups)
    return (2 * (grouped.rank(method="dense") - 1) >= grouped.transform("nunique")).astype(int)


def _find_connected_speakers(rows: pd.DataFrame) -> np.ndarray:
    """Each row's connected component, in the graph that joins speakers who share a text."""
    components = DisjointSet(rows["speaker"])
    first_speaker = rows.groupby("text")["speaker"].transform("first")
    for pair in dict.fromkeys(zip(rows["speaker"], first_speaker, strict=True)):
        components.merge(*pair)
    return pd.factorize(rows["speaker"].map(components.__getitem__))[0]


def _repair_halves(half_by_text: dict[str, int], enrolment_rows: pd.DataFrame) -> None:
    """Move texts so that a speaker has both halves, wherever no other speaker then loses one."""
    pairs = enrolment_rows[["speaker", "text"]].drop_duplicates()
    texts_by_speaker = pairs.groupby("speaker")["text"].agg(sorted).to_dict()
    speakers_by_text = pairs.groupby("text")["speaker"].agg(list).to_dict()

    def has_both_halves(speaker: str, moved: Collection[str] = ()) -> bool:
        return len({half_by_text[t] ^ (t in moved) for t in texts_by_speaker[speaker]}) == 2

    def find_texts_to_move(text: str) -> list[str]:
        """`text`, and one more for each speaker who would lose a half; empty if that fails."""
        moved = [text]
        for moved_text in moved:  # breadth-first: the loop appends to `moved`
            for speaker in speakers_by_text[moved_text]:
                if has_both_halves(speaker) and not has_both_halves(speaker, moved):
                    if not (unmoved := [t for t in texts_by_speaker[speaker] if t not in moved]):
                        return []
                    moved.append(unmoved[-1])
        return moved

    for speaker, texts in texts_by_speaker.items():
        if len(texts) > 1 and not has_both_halves(speaker):
            candidates = map(find_texts_to_move, texts[::-1])
            moved = next((c for c in candidates if has_both_halves(speaker, c)), [])
            half_by_text |= {text: 1 - half_by_text[text] for text in moved}

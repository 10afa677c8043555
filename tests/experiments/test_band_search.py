from itertools import product

import numpy as np
import pandas as pd
import pytest

from voxlib.experiments import effort
from voxlib.features.effort_cues import BAND_EDGES, PAPER_EDGES

FOLDS = [list("acegikmo"), list("bdfhjlnp")]
SEXES = dict.fromkeys("abcdefgh", "male") | dict.fromkeys("ijklmnop", "female")


def compute_expected_ratio(values, speakers):
    """The within-sex standard deviation of normal-effort means, over the RMS shift with effort."""
    normal, high = ({s: values[s, level].mean() for s in speakers} for level in ("normal", "high"))
    sex_means = {
        s: np.mean([normal[o] for o in speakers if SEXES[o] == SEXES[s]]) for s in speakers
    }
    sum_of_squares = sum((normal[s] - sex_means[s]) ** 2 for s in speakers)
    return np.sqrt(sum_of_squares / sum((high[s] - normal[s]) ** 2 for s in speakers))


def test_bands_are_selected_on_one_fold_and_evaluated_on_the_other(monkeypatch):
    rng = np.random.default_rng(0)
    clips = [(s, SEXES[s], e, e) for s, e, _ in product(SEXES, ["normal", "high"], range(3))]
    index = pd.MultiIndex.from_tuples(clips, names=["speaker", "sex", "effort", "rung"])
    values = rng.normal(size=(len(index), len(BAND_EDGES)))
    # One band separates all speakers. Another separates them better, but only in fold 0.
    stable_band, overfitted_band = [
        k for k, edges in enumerate(BAND_EDGES) if edges != PAPER_EDGES
    ][:2]
    speaker_indices = np.arange(len(SEXES)).repeat(6)
    values[:, stable_band] += 10 * speaker_indices
    values[:, overfitted_band] += 100 * speaker_indices * (speaker_indices % 2 == 0)
    cues = pd.DataFrame(values, index, pd.Index(BAND_EDGES, tupleize_cols=False))
    monkeypatch.setattr(effort, "clip_cues", lambda *_, **__: cues)

    table = effort.band_search(pd.DataFrame())
    assert table["edges_hz"].tolist() == [
        str(BAND_EDGES[stable_band]),
        str(BAND_EDGES[overfitted_band]),
    ]
    paper_band = list(BAND_EDGES).index(PAPER_EDGES)
    for row, selected_band, speakers in zip(
        table.itertuples(), (stable_band, overfitted_band), FOLDS, strict=True
    ):
        for actual, k in ((row.ratio, selected_band), (row.paper_ratio, paper_band)):
            groups = pd.Series(values[:, k], index).groupby(["speaker", "effort"])
            assert actual == pytest.approx(compute_expected_ratio(dict(list(groups)), speakers))
        assert row.gain_low < row.ratio - row.paper_ratio < row.gain_high
    assert (table["beats_paper"] == "held").tolist() == [True, False]

from statistics import fmean, pstdev

import numpy as np
import pytest

from voxlib.models.supervectors import normalise_scores


def test_adaptive_s_norm_uses_top_half_of_both_cohorts():
    rng = np.random.default_rng(0)
    scores, test_cohort, model_cohort = (rng.normal(size=s) for s in ((3, 5), (3, 8), (5, 11)))

    def standardise_score(score, impostors, count):
        nearest = sorted(impostors, reverse=True)[:count]
        return (score - fmean(nearest)) / pstdev(nearest)

    normalised = normalise_scores(scores, test_cohort, model_cohort)
    for (test, model), score in np.ndenumerate(scores):
        sides = (
            standardise_score(score, test_cohort[test], 4),
            standardise_score(score, model_cohort[model], 6),
        )
        assert normalised[test, model] == pytest.approx(fmean(sides))


def test_zero_variance_cohort_gives_finite_scores():
    assert np.isfinite(normalise_scores(np.eye(2), np.ones((2, 1)), np.ones((2, 4)))).all()

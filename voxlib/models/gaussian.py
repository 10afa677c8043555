"""The three steps that EM, MAP adaptation, Baum-Welch and top-C scoring have in common.

1. The log Gaussian density of each frame x under each weighted component i:

       log w_i N(x; mean_i, var_i) = log w_i - ½ Σ_d [log 2π var_id + (x_d - mean_id)² / var_id]

2. The responsibilities: Pr(i | x) = w_i N_i(x) / Σ_j w_j N_j(x).
3. The sufficient statistics: the sums of 1, x and x² over the frames, weighted by Pr(i | x).

Step 1 is linear in [x², x, 1] once the square is expanded, and step 3 sums the same terms. Both are
therefore products with one design matrix. It holds standardised frames, z = (x - centre) / scale,
so that float32 squares keep their precision.

Equation numbers are those of Reynolds, Quatieri and Dunn (2000).
"""

from typing import NamedTuple, Self

import numpy as np

from voxlib.models import kernels


class SufficientStatistics(NamedTuple):
    """Each component's responsibility-weighted sums of z², z and 1: second to zeroth order."""

    squares: np.ndarray
    sums: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_totals(cls, totals: np.ndarray) -> Self:
        """Split (n_components, 2 × n_features + 1) weighted sums of the design matrix's rows."""
        n_features = totals.shape[1] // 2
        return cls(totals[:, :n_features], totals[:, n_features:-1], totals[:, -1:])


def expand_log_gaussian_density(
    weights: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    centre: np.ndarray,
    scale: np.ndarray,
) -> np.ndarray:
    """(n_components, 2 × n_features + 1): the coefficients of z², z and 1 in step 1."""
    # With m the standardised mean and p = scale² / var: (x - mean)² / var = p z² - 2 p m z + p m².
    m, p = (means - centre) / scale, scale**2 / variances
    constants = np.log(weights) - 0.5 * (np.log(2 * np.pi * variances) + m**2 * p).sum(axis=1)
    return np.concatenate([-0.5 * p, m * p, constants[:, None]], axis=1)


def compute_log_gaussian_density(
    design: np.ndarray, coefficients: np.ndarray, out: np.ndarray | None = None
) -> np.ndarray:
    """Step 1: (n_components, n_frames) of log w_i N_i(x), the log joint density of i and x."""
    return np.matmul(coefficients, design.T, out=out)


def compute_responsibilities(log_joint: np.ndarray) -> tuple[kernels.SparseRows, np.ndarray]:
    """Step 2, equation 7: sparse (n_components, n_frames) of Pr(i | x), and each log p(x)."""
    return kernels.sparse_softmax(log_joint)


def accumulate_sufficient_statistics(
    totals: np.ndarray, responsibilities: kernels.SparseRows, design: np.ndarray
) -> None:
    """Step 3, the sums in equations 8 to 10: `totals += responsibilities @ design`."""
    kernels.add_sparse_product(totals, responsibilities, design)

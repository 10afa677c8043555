"""Top-C scoring of speakers adapted from a universal background model (UBM). See notebook 05."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from voxlib.errors import InputError, require_count
from voxlib.models import kernels
from voxlib.models.gaussian import compute_log_gaussian_density, expand_log_gaussian_density
from voxlib.models.mixture import GaussianMixture
from voxlib.models.validation import check_frames


class SpeakerScorer:
    """Log-likelihood ratios (LLRs) of many speaker models against one UBM, by top-C scoring.

    LLR = mean over the frames of log p(x | speaker) - log p(x | UBM). MAP adaptation keeps the
    components in correspondence, so both densities are summed over only the C components that
    score highest in the UBM (Reynolds, Quatieri and Dunn, 2000).

    Parameters
    ----------
    ubm : GaussianMixture
    speakers : sequence of GaussianMixture
        Results of `ubm.adapt`.
    top : int
        C, the number of components scored for each frame.

    Examples
    --------
    >>> ubm = GaussianMixture.from_parameters([1], [[0]], [[1]])
    >>> SpeakerScorer(ubm, [ubm.adapt(np.full((16, 1), 2))]).score([[1.0]]).tolist()
    [0.5]
    """

    def __init__(
        self, ubm: GaussianMixture, speakers: Sequence[GaussianMixture], top: int = 10
    ) -> None:
        require_count("top", top)
        require_count("The number of speakers", len(speakers))
        ubm_coefficients = ubm.compute_coefficients()
        self.ubm, self.top, self._n_speakers = ubm, min(top, len(ubm.weights)), len(speakers)
        # With equal variances the z² terms cancel: a speaker's log density is the UBM's plus a
        # linear function of [z, 1].
        offsets = []
        for index, speaker in enumerate(speakers):
            if not np.array_equal(speaker.variances, ubm.variances):
                raise InputError(
                    f"speakers[{index}] has other variances than ubm. Build it with ubm.adapt(x)."
                )
            coefficients = expand_log_gaussian_density(
                speaker.weights, speaker.means, ubm.variances, ubm.centre, ubm.scale
            )
            offsets.append((coefficients - ubm_coefficients)[:, ubm.n_features_in_ :])
        padding = [np.zeros_like(offsets[0])] * (-len(offsets) % 8)  # fills the SIMD registers
        self._offsets = np.stack(offsets + padding, axis=-1).astype(np.float32)

    def score(self, x: ArrayLike) -> np.ndarray:
        """(n_speakers,): each speaker's LLR in nats a frame, for (n_frames, n_features)."""
        frames = check_frames(x)
        if not len(frames):
            raise InputError("x has no frames to score. Pass a recording that contains speech.")
        coefficients = self.ubm.compute_coefficients(frames.dtype)
        total_llrs = np.zeros(self._offsets.shape[-1])
        for design in self.ubm.iter_design_matrices(frames):
            # 1. Evaluate every component of the UBM, and keep each frame's top C.
            log_joint = compute_log_gaussian_density(design, coefficients)
            components, ubm_log_joint = kernels.select_top_rows(log_joint, self.top)
            # 2. Evaluate only those components of each speaker model.
            linear_terms = np.ascontiguousarray(design[:, frames.shape[1] :], np.float32)
            speaker_log_joint = kernels.add_indexed_products(
                ubm_log_joint, linear_terms, self._offsets, components
            )
            # 3. Sum log p(x | speaker) - log p(x | UBM) over the frames.
            total_llrs += kernels.log_sum_exp(speaker_log_joint).sum(axis=0)
            total_llrs -= kernels.log_sum_exp(ubm_log_joint).sum()
        return total_llrs[: self._n_speakers] / len(frames)

import numpy as np
import pytest

from voxlib import GaussianMixture, InputError
from voxlib.systems.likeness import Likeness


def test_mismatched_shapes_raise_before_the_kernel_indexes_out_of_bounds():
    gmms = [GaussianMixture.from_parameters([1], [[mean]], [[1]]) for mean in (0, 1)]
    with pytest.raises(InputError, match=r"len\(voices\) is 2, len\(owners\) is 3"):
        Likeness(gmms, np.arange(3))
    with pytest.raises(InputError, match=r"\(5, 2\), not \(5, 1\)"):
        Likeness(gmms, np.arange(2)).push(np.zeros((5, 1)), np.zeros((5, 1)))

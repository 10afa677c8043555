"""The inner loops of the models. Each docstring gives the equivalent NumPy expression.

Nothing here is needed to follow an algorithm. Indices are cast to unsigned because Numba vectorises
only where it can prove that none is negative. Numba's cache tracks only this file, so a kernel
takes any value from another file as an argument.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

MIN_EXPONENT = -50.0  # below this, products of exp() become denormal, which is slow


class SparseRows(NamedTuple):
    """A matrix in compressed sparse row (CSR) format, with SciPy's field names."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray


def log_sum_exp(x: np.ndarray) -> np.ndarray:
    """`log(exp(x).sum(axis=0))`, without overflow.

    Overwrites `x` with the unnormalised softmax, `exp(maximum(x - x.max(axis=0), MIN_EXPONENT))`.
    """
    maxima = x.max(axis=0)
    x -= maxima
    x.clip(MIN_EXPONENT, 0, out=x)  # three times as fast as np.maximum with a scalar
    np.exp(x, out=x)
    return maxima + np.log(x.sum(axis=0))


@njit(cache=True, nogil=True)
def build_design_matrix(
    frames: np.ndarray, centre: np.ndarray, inverse_scale: np.ndarray
) -> np.ndarray:
    """`column_stack([z**2, z, ones])`, where `z = (frames - centre) * inverse_scale`."""
    n_features = len(centre)
    out = np.empty((len(frames), 2 * n_features + 1), frames.dtype)
    for i in range(len(frames)):
        for j in range(n_features):
            z = out.dtype.type(frames[i, j] - centre[j]) * inverse_scale[j]
            out[i, j], out[i, np.uint64(n_features + j)] = z * z, z
        out[i, -1] = 1
    return out


def sparse_softmax(x: np.ndarray) -> tuple[SparseRows, np.ndarray]:
    """`exp(x) / exp(x).sum(axis=0)`, and `log(exp(x).sum(axis=0))`.

    Omits entries below the rounding error of their column's maximum, as most of a large mixture's
    responsibilities are.
    """
    cutoff = x.max(axis=0) + np.log(np.finfo(x.dtype).eps)
    margins, indices, indptr = _select_margins(x, cutoff)
    data = np.exp(margins)
    totals = _normalise_columns(data, indices, len(cutoff))
    return SparseRows(data, indices, indptr), cutoff + np.log(totals)


@njit(cache=True, nogil=True, fastmath=True)
def add_sparse_product(total: np.ndarray, sparse: SparseRows, dense: np.ndarray) -> None:
    """`total += sparse @ dense`."""
    data, indices, indptr = sparse
    row_sum = np.empty(dense.shape[1], data.dtype)
    for row in range(len(total)):
        row_sum[:] = 0
        for entry in range(indptr[row], indptr[row + 1]):
            i, value = indices[entry], data[entry]
            for j in range(len(row_sum)):
                row_sum[j] += value * dense[i, j]
        for j in range(len(row_sum)):
            total[row, j] += row_sum[j]


@njit(cache=True, nogil=True)
def select_top_rows(x: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
    """`argsort(-x, axis=0)[:top]`, and the values of `x - x.max(axis=0)` at those indices."""
    n_columns = x.shape[1]
    indices = np.zeros((top, n_columns), np.int64)
    values = np.full((top, n_columns), -np.inf, x.dtype)
    thresholds = values[top - 1]
    for row_index in range(len(x)):
        row = x[row_index]
        for i in range(n_columns):
            if row[i] > thresholds[i]:
                k = top - 1
                while k > 0 and values[k - 1, i] < row[i]:
                    values[k, i], indices[k, i] = values[k - 1, i], indices[k - 1, i]
                    k -= 1
                values[k, i], indices[k, i] = row[i], row_index
    for k in range(top - 1, -1, -1):
        for i in range(n_columns):
            values[k, i] -= values[0, i]
    return indices, values


@njit(cache=True, nogil=True, fastmath=True)
def add_indexed_products(
    base: np.ndarray, x: np.ndarray, matrices: np.ndarray, indices: np.ndarray
) -> np.ndarray:
    """`base[:, :, None] + einsum("ij,kijs->kis", x, matrices[indices])`, in float32."""
    top, n_rows = indices.shape
    out = np.empty((top, n_rows, matrices.shape[2]), np.float32)
    for i in range(n_rows):
        for k in range(top):
            target, matrix = out[k, i], matrices[indices[k, i]]
            for s in range(len(target)):
                target[s] = base[k, i]
            for j in range(x.shape[1]):
                value = x[i, j]
                for s in range(len(target)):
                    target[s] += value * matrix[j, s]
    return out


@njit(cache=True, nogil=True, fastmath=True)
def sample_indices(weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """`weights.cumsum().searchsorted(uniform * weights.sum())`, clipped to the last index.

    A cumulative sum cannot be vectorised, so it runs over block totals and then within one block.
    """
    block_size = 128
    offsets = np.zeros(1 + -(-len(weights) // block_size))
    for block in range(len(offsets) - 1):
        block_weights, total = weights[block * block_size : (block + 1) * block_size], 0.0
        for i in range(len(block_weights)):
            total += block_weights[i]
        offsets[block + 1] = offsets[block] + total
    indices = np.empty(len(uniform), np.int64)
    for k, target in enumerate(uniform * offsets[-1]):
        block = np.searchsorted(offsets[1:-1], target)
        cumulative = weights[block * block_size : (block + 1) * block_size].cumsum()
        indices[k] = block * block_size + np.searchsorted(cumulative[:-1], target - offsets[block])
    return indices


@njit(cache=True, nogil=True)
def gather_frames(x: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`x.T[index]`: (states, frames) rearranged as (steps, sequences, states)."""
    out = np.empty((*index.shape, len(x)), x.dtype)
    for step in range(len(index)):
        for state in range(len(x)):
            for i, frame in enumerate(index[step]):
                out[step, i, state] = x[state, np.uint64(frame)]
    return out


@njit(cache=True, nogil=True, fastmath=True)
def subtract_maximum(x: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """`maximum(moveaxis(x, 2, 0) - maxima, floor)`, and `maxima = x.max(axis=2)`.

    The states are the first axis of the result because NumPy is slow along a short last axis.
    """
    n_steps, n_sequences, n_states = x.shape
    out, maxima = np.empty((n_states, n_steps, n_sequences), x.dtype), x[:, :, 0].copy()
    typed_floor = x.dtype.type(floor)
    for step in range(n_steps):
        step_maxima = maxima[step]
        for state in range(n_states):
            row = out[state, step]
            for i in range(n_sequences):
                row[i] = x[step, i, state]
            for i in range(n_sequences):
                step_maxima[i] = max(step_maxima[i], row[i])
        for state in range(n_states):
            row = out[state, step]
            for i in range(n_sequences):
                row[i] = max(row[i] - step_maxima[i], typed_floor)
    return out, maxima


@njit(cache=True, nogil=True)
def sum_by_frame(x: np.ndarray, index: np.ndarray, n_frames: int) -> np.ndarray:
    """`[bincount(index.ravel(), weights.ravel(), n_frames) for weights in x]`."""
    totals = np.zeros((len(x), n_frames), x.dtype)
    for state in range(len(x)):
        for step in range(len(index)):
            for i, frame in enumerate(index[step]):
                totals[state, np.uint64(frame)] += x[state, step, i]
    return totals


@njit(cache=True, nogil=True)
def _select_margins(x: np.ndarray, cutoff: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `SparseRows` for the non-negative entries of `x - cutoff`."""
    indptr = np.zeros(len(x) + 1, np.uint64)
    indices, margins = np.empty(x.size, np.uint32), np.empty(x.size, x.dtype)
    flags = np.zeros(-(-len(cutoff) // 8) * 8, np.uint8)
    words, count = flags.view(np.uint64), np.uint64(0)
    for row_index in range(len(x)):
        row = x[row_index]
        for i in range(len(row)):
            flags[i] = row[i] >= cutoff[i]
        for word in range(len(words)):  # one comparison tests eight flags
            if words[word]:
                for i in range(np.uint64(8 * word), np.uint64(min(8 * word + 8, len(row)))):
                    # Branchless: always write, and advance only if the flag is set.
                    indices[count], margins[count] = i, row[i] - cutoff[i]
                    count += flags[i]
        indptr[row_index + 1] = count
    return margins[:count], indices[:count], indptr


@njit(cache=True, nogil=True, fastmath=True)
def _normalise_columns(data: np.ndarray, indices: np.ndarray, n_columns: int) -> np.ndarray:
    """Divide each CSR entry by the sum of its column, in place, and return the sums."""
    totals = np.zeros(n_columns, data.dtype)
    for entry in range(len(indices)):
        totals[indices[entry]] += data[entry]
    for entry in range(len(indices)):
        data[entry] /= totals[indices[entry]]
    return totals

"""HMM topologies: which initial states and which transitions may have a non-zero probability."""

import numpy as np
from numpy.typing import ArrayLike

from voxlib.errors import InputError, make_unknown_name_error

TOPOLOGY_NAMES = ("ergodic", "left_to_right")
Topology = str | tuple[ArrayLike, ArrayLike]


def build_masks(topology: Topology, n_states: int) -> tuple[np.ndarray, np.ndarray]:
    """Boolean masks of the allowed initial states (n_states,) and transitions (n_states,) * 2."""
    match topology:
        case "ergodic":
            return np.ones(n_states, bool), np.ones((n_states, n_states), bool)
        case "left_to_right":
            return np.arange(n_states) == 0, np.eye(n_states) + np.eye(n_states, k=1) > 0
        case (starts, transitions):
            start_mask, transition_mask = np.asarray(starts, bool), np.asarray(transitions, bool)
        case _:
            raise make_unknown_name_error("topology", topology, TOPOLOGY_NAMES)
    if (start_mask.shape, transition_mask.shape) != ((n_states,), (n_states, n_states)):
        raise InputError(
            f"With n_states={n_states}, the masks of topology must have shapes ({n_states},) and "
            f"({n_states}, {n_states}), not {start_mask.shape} and {transition_mask.shape}."
        )
    if not (start_mask.any() and transition_mask.any(axis=1).all()):
        raise InputError("topology must allow an initial state, and a transition from every state.")
    return start_mask, transition_mask


def infer_topology(starts: np.ndarray, transitions: np.ndarray) -> Topology:
    """The topology that has the zeros of these probabilities: its name, or else its masks."""
    masks = (starts > 0).tolist(), (transitions > 0).tolist()
    for name in TOPOLOGY_NAMES:
        if all(map(np.array_equal, masks, build_masks(name, len(starts)), strict=True)):
            return name
    return masks

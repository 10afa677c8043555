"""The forward pass of the Silero VAD network. Used in notebook 09.

The weights come from the package `silero-vad`. That package's code imports PyTorch, sets its
thread count and runs deprecated TorchScript on one block at a time. So the layers are run here, on
batches of blocks, and a test compares the results with the package's.
"""

from functools import cache
from importlib.metadata import distribution

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.special import expit
lazy import silero_vad  # noqa: F401 (never resolved: it puts the package's version into cache keys)
lazy from safetensors.numpy import load_file

BLOCK_SIZE, CONTEXT_SIZE = 512, 64  # samples at 16 kHz; the context ends the previous block
WEIGHTS_FILE = "silero_vad/data/silero_vad_16k.safetensors"
FFT_SIZE, FFT_HOP = 256, 128
STRIDES = {"conv1": 1, "conv2": 2, "conv3": 2, "conv4": 1}
HIDDEN_SIZE = 128


class Silero:
    """The network, with the LSTM state of one stream."""

    def __init__(self) -> None:
        self._hidden, self._cell = np.zeros((2, HIDDEN_SIZE), np.float32)

    def push(self, blocks: np.ndarray) -> np.ndarray:
        """The speech probability of each row of `CONTEXT_SIZE + BLOCK_SIZE` samples."""
        weights, x = _load_weights(), _compute_stft_magnitudes(blocks.astype(np.float32))
        for layer, stride in STRIDES.items():
            x = _convolve_frames(x, weights[f"{layer}.weight"], stride) + weights[f"{layer}.bias"]
            x = np.maximum(x, 0)
        hidden = np.maximum(self._run_lstm(x[:, 0]), 0)
        return expit(hidden @ weights["final_conv.weight"].ravel() + weights["final_conv.bias"])

    def _run_lstm(self, x: np.ndarray) -> np.ndarray:
        """The hidden state after each row of `x`."""
        weights, states = _load_weights(), np.empty_like(x)
        inputs = x @ weights["lstm_cell.weight_ih"].T
        inputs += weights["lstm_cell.bias_ih"] + weights["lstm_cell.bias_hh"]
        for i, row in enumerate(inputs):
            gates = (row + weights["lstm_cell.weight_hh"] @ self._hidden).reshape(4, -1)
            input_gate, forget_gate, _, output_gate = expit(gates)
            self._cell = forget_gate * self._cell + input_gate * np.tanh(gates[2])
            states[i] = self._hidden = output_gate * np.tanh(self._cell)
        return states


def _compute_stft_magnitudes(blocks: np.ndarray) -> np.ndarray:
    """(n_blocks, 4, 129): the magnitude spectra of four overlapping frames of each block."""
    padded = np.pad(blocks, ((0, 0), (0, CONTEXT_SIZE)), "reflect")
    frames = sliding_window_view(padded, FFT_SIZE, axis=1)[:, ::FFT_HOP]
    window = _load_weights()["stft_conv.weight"][0, 0]  # the windowed Fourier basis at 0 Hz
    return np.abs(fft.rfft(frames * window))


def _convolve_frames(x: np.ndarray, kernel: np.ndarray, stride: int) -> np.ndarray:
    """Convolve (n_blocks, n_frames, n_inputs) with a (n_outputs, n_inputs, 3) kernel."""
    windows = sliding_window_view(np.pad(x, ((0, 0), (1, 1), (0, 0))), 3, axis=1)[:, ::stride]
    return np.tensordot(windows, kernel, ((2, 3), (1, 2)))


@cache
def _load_weights() -> dict[str, np.ndarray]:
    return load_file(str(distribution("silero-vad").locate_file(WEIGHTS_FILE)))

"""The forward pass of Whisper's encoder (Radford et al., 2022). Explained in notebook 07.

The model in `transformers` pads every input to 30 s, ten times the work on a sentence, and takes
seconds to import. The tests compare the two.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from torch.nn import functional

RATE = 16000
FRAME_LENGTH, HOP_LENGTH = 400, 160  # samples
DYNAMIC_RANGE = 8.0  # of the log10 mel power: 80 dB


class WhisperEncoder:
    """The first `layer_count` layers of the checkpoint in `directory`.

    `precision` names the dtype of the matrix products. The residual stream stays in float32.
    """

    def __init__(self, directory: str, layer_count: int, precision: str) -> None:
        config = json.loads(Path(directory, "config.json").read_text("utf-8"))
        self._head_count, self._mel_count = (
            config["encoder_attention_heads"],
            config["num_mel_bins"],
        )
        self._layers = [f"layers.{index}." for index in range(layer_count)]
        self._dtype, self._weights = getattr(torch, precision), {}
        with safe_open(Path(directory, "model.safetensors"), "pt") as file:
            for key in file.keys():  # noqa: SIM118 (the file is not iterable)
                name = key.removeprefix("model.encoder.")
                if name.startswith(("conv", "embed_positions", *self._layers)):
                    is_product = "layer_norm" not in name and "embed_positions" not in name
                    dtype = self._dtype if is_product else torch.float32
                    self._weights[name] = file.get_tensor(key).to(dtype)

    @torch.inference_mode()
    def __call__(self, y: np.ndarray) -> np.ndarray:
        """(layers, frames, features): each layer's output for up to 30 s, at 50 frames a second."""
        x = _compute_log_mel(y, self._mel_count).to(self._dtype)[None]
        x = functional.gelu(functional.conv1d(x, *self._get_weights("conv1"), padding=1))
        x = functional.gelu(functional.conv1d(x, *self._get_weights("conv2"), stride=2, padding=1))
        x = x.mT + self._weights["embed_positions.weight"][: x.shape[2]]
        outputs = []
        for layer in self._layers:
            x = x + self._apply_attention(self._normalise(x, f"{layer}self_attn_layer_norm"), layer)
            hidden = self._project(self._normalise(x, f"{layer}final_layer_norm"), f"{layer}fc1")
            x = x + self._project(functional.gelu(hidden), f"{layer}fc2")
            outputs.append(x[0].numpy())
        return np.array(outputs)

    def _apply_attention(self, x: torch.Tensor, layer: str) -> torch.Tensor:
        """Multi-head self-attention: softmax(Q Kᵀ / sqrt(head size)) V in each head."""
        projections = (self._project(x, f"{layer}self_attn.{name}_proj") for name in "qkv")
        query, key, value = (
            p.unflatten(2, (self._head_count, -1)).transpose(1, 2) for p in projections
        )
        heads = functional.scaled_dot_product_attention(query, key, value)
        return self._project(heads.transpose(1, 2).flatten(2), f"{layer}self_attn.out_proj")

    def _normalise(self, x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.layer_norm(x, x.shape[2:], *self._get_weights(name)).to(self._dtype)

    def _project(self, x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.linear(x, *self._get_weights(name))

    def _get_weights(self, name: str) -> tuple[torch.Tensor, torch.Tensor | None]:
        return self._weights[f"{name}.weight"], self._weights.get(f"{name}.bias")


def _compute_log_mel(y: np.ndarray, mel_count: int) -> torch.Tensor:
    """(mel_count, frames): the log mel spectrogram, scaled to about -1 to 1."""
    window = torch.hann_window(FRAME_LENGTH)
    spectra = torch.stft(
        torch.tensor(y), FRAME_LENGTH, HOP_LENGTH, window=window, return_complex=True
    )
    log_mel = (_build_mel_filters(mel_count) @ spectra[:, :-1].abs() ** 2).clamp(min=1e-10).log10()
    return (log_mel.clamp(min=log_mel.max() - DYNAMIC_RANGE) + 4) / 4


@cache
def _build_mel_filters(mel_count: int) -> torch.Tensor:
    """(mel_count, bins): unit-area triangles on Slaney's scale, which is linear below 1 kHz."""
    log_step = np.log(6.4) / 27  # per mel, above 1 kHz = 15 mel
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / log_step, mel_count + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(log_step * (mels - 15)))
    frequencies = np.fft.rfftfreq(FRAME_LENGTH, 1 / RATE)
    triangles = [
        np.interp(frequencies, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0])
        for i in range(mel_count)
    ]
    return torch.tensor(np.array(triangles), dtype=torch.float32)

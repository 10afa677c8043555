"""CAM++'s reference implementation, which tools/campplus_for_tests.py puts beside the weights."""

import runpy
from collections.abc import Callable
from pathlib import Path

import kaldi_native_fbank as kaldi
import numpy as np
lazy import torch

SOURCE_NAME = "camplusplus.py"


def compute_kaldi_filter_banks(y: np.ndarray) -> np.ndarray:
    """Return Kaldi's 80 log mel energies for each frame of `y`, at 16 kHz."""
    options = kaldi.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    stream = kaldi.OnlineFbank(options)
    stream.accept_waveform(16000, y.tolist())
    stream.input_finished()
    return np.array([stream.get_frame(i) for i in range(stream.num_frames_ready)])


def load_reference_network(weights_path: Path) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from log filter banks to the speaker embedding."""
    source_path = weights_path.with_name(SOURCE_NAME)
    model = runpy.run_path(str(source_path))["CAMPPlus"](embedding_size=192).eval()
    model.load_state_dict(torch.load(weights_path, map_location="cpu", weights_only=True))
    del model.xvector.dense.nonlinear.relu  # this copy adds a ReLU that the published model lacks

    def compute_embedding(banks: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return model(torch.from_numpy(banks - banks.mean(axis=0))[None])[0].numpy()

    return compute_embedding

"""CAM++ against its reference implementation on Kaldi's filter banks."""

import os
import tempfile
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

import voxlib
from benchmarks.timing import report_comparison, time_tasks
from tools.campplus_reference import SOURCE_NAME, compute_kaldi_filter_banks, load_reference_network
from voxlib.experiments.extraction import extract
from voxlib.features.speaker_network import TARGET_RMS, network_file, speaker_vector

CLIP_COUNT = 240


def run_benchmark(corpus: pd.DataFrame) -> None:
    if (weights_path := network_file()) is None or not weights_path.with_name(SOURCE_NAME).exists():
        print("\nThe speaker network's peer needs tools/campplus_for_tests.py.")
        return
    rows, reference_network = corpus.head(CLIP_COUNT), load_reference_network(weights_path)

    def extract_with_reference() -> np.ndarray:
        clips = (voxlib.load_audio(path, 16000)[0] for path in rows["path"])
        banks = (compute_kaldi_filter_banks(y * (TARGET_RMS / y.std())) for y in clips)
        return np.array([*map(reference_network, banks)])

    def extract_with_voxlib(n_jobs: int) -> np.ndarray:
        with (
            tempfile.TemporaryDirectory() as cache_directory,
            mock.patch.dict(os.environ, VOXLIB_CACHE=cache_directory),
        ):
            return np.array(extract(rows, speaker_vector, sr=16000, n_jobs=n_jobs))

    for core_count in (1, 2):
        torch.set_num_threads(core_count)
        with threadpool_limits(core_count):
            times, embeddings = time_tasks(
                partial(extract_with_voxlib, core_count), extract_with_reference, repeats=2
            )
        title = f"CAM++ from {len(rows)} files, on {'two cores' if core_count > 1 else 'one core'}"
        report_comparison(
            title, "Its reference code", times, np.abs(np.subtract(*embeddings)).max(), 0.01
        )
    torch.set_num_threads(1)

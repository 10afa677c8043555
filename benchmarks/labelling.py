"""The emotion labeller on a corpus that it was not trained on, and its speed on one core."""

import tempfile
import time
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd

import voxlib
from voxlib.audio import degradations
from voxlib.corpora.loading import find_corpus
from voxlib.experiments.extraction import extract
from voxlib.features.encoder import RATE, encoder_folder
from voxlib.metrics.classification import compute_calibration_error, uar
from voxlib.systems.labeller import EmotionLabeller

EMOTIONS = ["anger", "fear", "happiness", "neutral", "sadness"]
DEGRADATIONS: dict[str, degradations.Degradation] = {
    "GSM": degradations.simulate_mobile_phone,
    "Noise at 10 dB": partial(degradations.add_white_noise, snr=10),
}
DEGRADED_CLIP_COUNT = 450


def run_benchmark(corpus: pd.DataFrame) -> None:
    candidates = [find_corpus(name) for name in ("emodb", "nemo", "cremad")]
    corpora = [c for c in candidates if c is not None and set(EMOTIONS) <= set(c["emotion"])]
    if len(corpora) < len(candidates) or not encoder_folder():
        print("\nLabelling needs `voxlib download emodb nemo cremad encoder --all-clips`.")
        return
    columns = {}
    for test_corpus in corpora:
        training_corpora = [other for other in corpora if other is not test_corpus]
        model, _ = voxlib.train_labeller(*training_corpora, emotions=EMOTIONS)
        columns[test_corpus.attrs["name"]] = _compute_metrics(
            model, test_corpus[test_corpus["emotion"].isin(EMOTIONS)]
        )
    table = pd.DataFrame(columns)
    print("\n" + table.assign(mean=table.mean(axis=1)).round(3).to_string())

    with (
        tempfile.TemporaryDirectory() as cache_directory,
        mock.patch.dict("os.environ", VOXLIB_CACHE=cache_directory),
    ):
        voxlib.label_recordings(model, corpus.tail(1), n_jobs=1)  # loads the encoder
        start_time = time.perf_counter()
        labels, _ = voxlib.label_recordings(model, corpus.head(200), n_jobs=1)
    speed = labels["end"].sum() / (time.perf_counter() - start_time)
    print(f"Labelling on one core: {speed:.0f} × real time")


def _compute_metrics(model: EmotionLabeller, test_corpus: pd.DataFrame) -> dict[str, float]:
    def label_rows(rows: pd.DataFrame) -> pd.DataFrame:
        """A clip with no detected speech counts as an error."""
        table = voxlib.label_recordings(model, rows).table.set_index("path").reindex(rows["path"])
        return table.assign(
            predicted=table["predicted"].fillna(""), true=rows["emotion"].to_numpy()
        )

    def compute_uar(rows: pd.DataFrame) -> float:
        table = label_rows(rows)
        return uar(table["true"], table["predicted"])

    def compute_speaker_gain(rows: pd.DataFrame) -> float:
        return compute_uar(rows) - compute_uar(rows.drop(columns="speaker"))

    metrics = {}
    for name, rows in (
        ("alone", test_corpus.drop(columns="speaker")),
        ("with speaker", test_corpus),
    ):
        table = label_rows(rows).dropna(subset=EMOTIONS)
        is_correct = table["predicted"] == table["true"]
        metrics[f"UAR {name}"] = compute_uar(rows)
        metrics[f"ECE {name}"] = compute_calibration_error(table[EMOTIONS].max(axis=1), is_correct)
    shuffled = test_corpus.sample(frac=1, random_state=0)
    metrics["Gain, everybody angry"] = compute_speaker_gain(
        test_corpus[test_corpus["emotion"] == "anger"]
    )
    metrics["Gain, the worst single emotion"] = min(
        compute_speaker_gain(group) for _, group in test_corpus.groupby("emotion")
    )
    metrics["Gain, two clips a speaker"] = compute_speaker_gain(shuffled.groupby("speaker").head(2))
    metrics["Gain, neutral and anger"] = compute_speaker_gain(
        test_corpus[test_corpus["emotion"].isin(["neutral", "anger"])]
    )

    subset = shuffled.groupby("emotion").head(DEGRADED_CLIP_COUNT // len(EMOTIONS))
    for name, degradation in DEGRADATIONS.items():
        features = partial(
            degradations.extract_degraded_features,
            by=(degradation,),
            features=model.features(split=False),
        )
        predicted = [
            EMOTIONS[np.argmax(model.compute_scores(segments[0, 2:]))] if len(segments) else ""
            for segments in extract(subset, features, sr=RATE)
        ]
        metrics[f"Gain, {name}"] = uar(subset["emotion"], predicted) - compute_uar(
            subset[["path", "emotion"]]
        )
    return metrics

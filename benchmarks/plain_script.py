"""Sethu's tables 1 and 2 with librosa and stock pomegranate, as a careful student would write them.

Reads a CSV of path, speaker and emotion, and prints the four mean accuracies as JSON.
"""

import json
import sys

import librosa
import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from pomegranate.distributions import Normal
from pomegranate.gmm import GeneralMixtureModel
from pomegranate.hmm import DenseHMM
from scipy import stats
from sklearn.cluster import KMeans

from benchmarks.librosa_features import extract_prosody

EMOTIONS = ["neutral", "anger", "happiness", "sadness", "boredom"]


def extract_features(path: str) -> np.ndarray:
    y, sr = librosa.load(path, sr=None)
    x = extract_prosody(y, int(sr))
    # librosa.yin has no voicing decision, and pyin is a hundred times slower.
    x[(x[:, 1] < x[:, 1].max() - 25) | (x[:, 3] < 0)] = np.nan
    return x


def make_sequences(clips: pd.Series) -> torch.Tensor:
    windows = np.concatenate(
        [np.lib.stride_tricks.sliding_window_view(x, 10, axis=0) for x in clips]
    )
    return torch.tensor(
        windows[np.isfinite(windows).all(axis=(1, 2))], dtype=torch.float32
    ).mT.contiguous()


def train_hmm(x: torch.Tensor) -> DenseHMM:
    frames = x[:, 0].numpy()
    centres = KMeans(16, n_init=1, random_state=0).fit(frames).cluster_centers_.reshape(4, 4, 4)
    states = [
        GeneralMixtureModel(
            [Normal(mean, frames.var(axis=0), covariance_type="diag") for mean in state_means]
        )
        for state_means in centres
    ]
    edges = 0.7 * torch.eye(4) + 0.075
    model = DenseHMM(states, edges=edges, starts=torch.full([4], 0.25), ends=torch.ones(4))
    prior_weights = torch.full([2, 1], 0.005 * x.shape[0] * x.shape[1] / 16)
    for _ in range(15):
        model.summarize(x)
        # pomegranate ignores `min_cov`, and fails when a Gaussian collapses. Pseudo-observations at
        # mean ± 1, with 1% of the average component's weight, add about 0.01 to its variance.
        for component in (component for state in states for component in state.distributions):
            component.summarize(component.means + torch.tensor([[-1], [1]]), prior_weights)
        model.from_summaries()
    model.ends.zero_()
    return model


def compute_accuracy(table: pd.DataFrame, speaker: str) -> float:
    training_rows, test_rows = (
        table[table["speaker"] != speaker],
        table[table["speaker"] == speaker],
    )
    models = {
        emotion: train_hmm(make_sequences(group["x"]))
        for emotion, group in training_rows.groupby("emotion")
    }
    is_correct = []
    for emotion, group in test_rows.groupby("emotion"):
        scores = torch.stack(
            [model.log_probability(make_sequences(group["x"])) for model in models.values()]
        )
        is_correct.append(scores.nan_to_num(-1e30).argmax(dim=0) == list(models).index(emotion))
    return float(torch.cat(is_correct).float().mean())


def normalise_features(table: pd.DataFrame, warp: bool) -> pd.DataFrame:
    """Warp per speaker, or else z-score globally, which pomegranate's float32 needs."""
    parts = []
    for _, group in table.groupby("speaker") if warp else [(None, table)]:
        x = np.concatenate(list(group["x"]))
        ranks = stats.rankdata(x, axis=0, nan_policy="omit")
        x = (
            stats.norm.ppf((ranks - 0.5) / np.isfinite(x).sum(axis=0))
            if warp
            else stats.zscore(x, nan_policy="omit")
        )
        parts.append(group.assign(x=np.split(x, np.cumsum(group["x"].map(len))[:-1])))
    return pd.concat(parts)


def main() -> None:
    table = pd.read_csv(sys.argv[1], dtype=str).query("emotion in @EMOTIONS")
    table["x"] = Parallel(2)(delayed(extract_features)(path) for path in table["path"])
    means = []
    for emotion_count in (2, 5):
        for warp in (False, True):
            task = normalise_features(table[table["emotion"].isin(EMOTIONS[:emotion_count])], warp)
            jobs = (delayed(compute_accuracy)(task, name) for name in task["speaker"].unique())
            means.append(np.mean(Parallel(2)(jobs)))
    print(json.dumps(means))


if __name__ == "__main__":
    main()

"""The proportion of a feature's variance that a label explains. Explained in notebook 02."""

import pandas as pd


def variance_shares(frames: pd.DataFrame, features: list[str], labels: list[str]) -> pd.DataFrame:
    """Compute η², the between-group over the total variance: `features` by `labels` columns.

    >>> table = pd.DataFrame({"x": [0, 0, 2, 2], "speaker": [*"aabb"], "emotion": [*"pqpq"]})
    >>> variance_shares(table, ["x"], ["speaker", "emotion"]).to_numpy().tolist()
    [[1.0, 0.0]]
    """
    total_variance = frames[features].var()
    group_means = {label: frames.groupby(label)[features].transform("mean") for label in labels}
    return pd.DataFrame({label: group_means[label].var() / total_variance for label in labels})

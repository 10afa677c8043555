"""The pretrained models and corpora that this process has used, for the record of a run."""

lazy import pandas as pd

# Maps a model's hub name to its revision. Every function that provides a model registers it here.
pretrained_models: dict[str, str] = {}

# For each corpus name, the speaker of every path that an experiment was given.
experiment_corpora: dict[str, dict[str, str]] = {}


def record_corpus(corpus: pd.DataFrame) -> None:
    """Add an experiment's input to `experiment_corpora`, so that a notebook can label results."""
    rows = corpus.reindex(columns=["path", "speaker"]).astype(str)
    speaker_by_path = experiment_corpora.setdefault(corpus.attrs.get("name", "unnamed"), {})
    speaker_by_path.update(zip(rows["path"], rows["speaker"], strict=True))

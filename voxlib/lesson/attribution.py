"""Which corpus a table or figure came from, when a notebook's experiments use several."""

from collections.abc import Iterable

import pandas as pd

from voxlib.corpora import synthetic
from voxlib.provenance import experiment_corpora

SPEAKER_COLUMNS = ("speaker", "test_speaker")


def get_corpus_title(name: str, paths: Iterable[str]) -> str:
    """Return the title for a corpus `name`. Only synthetic audio gets the synthetic title."""
    if any(map(synthetic.is_synthetic, paths)):
        return synthetic.TITLE
    # The site recognises synthetic results by that title, which a directory's name may contain.
    return name.replace(synthetic.TITLE, synthetic.TITLE.replace(" ", "_"))


class Attribution:
    """Distinguishes the recordings that a lesson's title covers from other experiments' inputs."""

    def __init__(self) -> None:
        self._paths: set[str] = set()
        self._speakers: set[str] = set()

    def include(self, corpus: pd.DataFrame) -> None:
        """Attribute results on `corpus` to the lesson's title."""
        self._paths.update(corpus["path"].astype(str))
        self._speakers.update(corpus["speaker"].astype(str))

    def list_sources(self, title: str, table: pd.DataFrame | None = None) -> list[str]:
        """Return the titles of the corpora that a result may come from; `title` is the lesson's.

        The speakers in `table` narrow the list, usually to one.
        """
        speakers = {title: set(self._speakers)}
        for name, speaker_by_path in experiment_corpora.items():
            if paths := speaker_by_path.keys() - self._paths:
                corpus_speakers = speakers.setdefault(get_corpus_title(name, paths), set())
                corpus_speakers.update(speaker_by_path[path] for path in paths)
        if table is None or len(speakers) == 1:
            return list(speakers)
        listed = _get_speakers(table) & set().union(*speakers.values())  # drops a row "mean"
        complete = [name for name in speakers if listed <= speakers[name]]
        return complete or [name for name in speakers if listed & speakers[name]]


def _get_speakers(table: pd.DataFrame) -> set[str]:
    parts = (table.index.to_frame(), pd.DataFrame(table))
    labels = (part.filter(SPEAKER_COLUMNS).to_numpy().flat for part in parts)
    return {str(label) for part in labels for label in part}

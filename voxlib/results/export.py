"""Exporting features and emotion labels as CSV tables and Praat files."""

from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from voxlib.errors import InputError
from voxlib.experiments.extraction import get_clips
from voxlib.results import praat
from voxlib.results.manifest import Manifest
from voxlib.results.tables import BlockWriter, encode_csv, require_csv_suffix
from voxlib.results.transaction import Transaction
lazy from voxlib.inference.feature_tables import ClipFeatures, Corpus, FeatureStream

PROBABILITY_DECIMALS = 4


class ExportSummary(NamedTuple):
    """The numbers of rows and PitchTiers, the analysis rate in Hz, and the excluded rows."""

    n_rows: int
    n_pitch_tiers: int
    sr: int
    left_out: pd.DataFrame


def write_features(
    corpus: Corpus,
    table: str | Path | None = None,
    *,
    per: str = "recording",
    pitch_tiers: str | Path | None = None,
    sr: int | None = None,
    overwrite: bool = False,
    n_jobs: int = -1,
) -> ExportSummary:
    """Write `feature_table` as CSV, one PitchTier per recording, or both, in bounded memory.

    No file appears until all are complete.

    Parameters
    ----------
    corpus : pandas.DataFrame, str or Path
        A table with a column `path`, or anything that `load_corpus` accepts.
    table : str or Path, optional
        The CSV file to write.
    per : {"recording", "frame"}
        One row per recording or segment, or one every 10 ms.
    pitch_tiers : str or Path, optional
        The directory for the PitchTiers.
    sr : int, optional
        The analysis rate in Hz. The default is `common_rate` of the files.
    overwrite : bool
        Replace existing outputs. Without it, only the unmodified outputs of a call with the same
        recordings and settings are replaced. An input is never replaced.
    n_jobs : int
        The number of worker processes; -1 is one per core.

    Returns
    -------
    ExportSummary
        `n_rows`, `n_pitch_tiers`, `sr`, and `left_out` with a `reason` for each excluded row.

    Examples
    --------
    >>> import tempfile, voxlib
    >>> corpus = voxlib.load_corpus("synthetic").head(2)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     write_features(corpus, f"{directory}/features.csv", n_jobs=1).n_rows
    2
    """
    if not (table or pitch_tiers):
        raise InputError("Give `table`, `pitch_tiers`, or both.")
    table_path = Path(table or "").expanduser()
    if table:
        require_csv_suffix(table_path)
    stream = FeatureStream(
        corpus, per=per if table else "frame", sr=sr, n_jobs=n_jobs, with_f0=bool(pitch_tiers)
    )
    tracks = [(clip.path, clip.channel) for clip in stream.clips]
    inputs = {clip.path for clip in stream.clips}
    if not isinstance(corpus, pd.DataFrame):
        inputs.add(str(corpus))
    table_manifest = Manifest(
        table_path.parent,
        command=("features", stream.clips, stream.sr, per),
        overwrite=overwrite,
        inputs=inputs,
    )
    tier_manifest = table_manifest.for_directory(Path(pitch_tiers or "").expanduser())
    tier_names = praat.assign_file_names(tracks, ".PitchTier") if pitch_tiers else {}
    table_manifest.require_replaceable([table_path.name] if table else [])
    tier_manifest.require_replaceable(tier_names.values())

    writer, n_pitch_tiers = None, 0
    with Transaction() as transaction, ExitStack() as open_files:
        if table:
            staging_path = transaction.stage(table_manifest, table_path.name)
            file = open_files.enter_context(staging_path.open("wb"))
            writer = BlockWriter(file, stream.labels, stream.columns)
        for track, group in groupby(stream, lambda item: tracks[item[0]]):
            results = dict(group)
            if writer:
                for row, result in results.items():
                    writer.write_block(row, stream.get_time_column(row, result), result.features)
            if pitch_tiers:
                transaction.write(tier_manifest, {tier_names[track]: _encode_f0(stream, results)})
                n_pitch_tiers += 1
    n_rows = writer.n_rows if writer else 0
    return ExportSummary(n_rows, n_pitch_tiers, stream.sr, stream.list_exclusions())


def write_labels(
    labels: pd.DataFrame, manifest: Manifest, name: str, textgrids: Path | None
) -> int:
    """Write `labels` as the CSV file `name`, and any TextGrids. Returns the number of TextGrids."""
    grids = _encode_textgrids(labels) if textgrids else {}
    with Transaction() as transaction:
        transaction.write(manifest, {name: encode_csv(labels.round(PROBABILITY_DECIMALS))})
        if textgrids:
            transaction.write(manifest.for_directory(textgrids), grids)
    return len(grids)


def _encode_f0(stream: FeatureStream, results: dict[int, ClipFeatures]) -> bytes:
    """One PitchTier for all the segments of a recording, on the recording's time axis."""
    contours = {row: result.f0 for row, result in results.items() if result.f0 is not None}
    return praat.encode_pitch_tier(
        np.concatenate([stream.get_frame_times(row, len(f0)) for row, f0 in contours.items()]),
        np.concatenate(list(contours.values())),
        end=max((stream.clips[row].start or 0) + r.duration for row, r in results.items()),
    )


def _encode_textgrids(labels: pd.DataFrame) -> dict[str, bytes]:
    """One TextGrid per recording, with a tier `emotion`, by relative path."""
    intervals: dict[praat.Track, list[praat.Interval]] = {}
    rows = labels[["start", "end", "predicted"]].itertuples(index=False, name=None)
    for clip, interval in zip(get_clips(labels), rows, strict=True):
        intervals.setdefault((clip.path, clip.channel), []).append(interval)
    names = praat.assign_file_names(intervals, ".TextGrid")
    return {name: praat.encode_textgrid(intervals[t], "emotion") for t, name in names.items()}

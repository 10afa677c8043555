"""Committing staged files to a corpus directory, so that a reader sees all of them or none.

A download accumulates in a hidden staging directory. While its files are renamed to their
destinations, the marker file `UNFINISHED_MARKER` lists the files that readers may use. Deleting
the marker is the atomic commit.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

from voxlib.corpora.table import UNFINISHED_MARKER
from voxlib.files import write_atomically

STAGING_NAME = ".download"
_MARKER_HEADER = "Run `voxlib download` again. Until then, only the files listed below are loaded."


def commit_files(directory: Path, moves: Mapping[Path, Path], readable: Iterable[Path]) -> None:
    """Rename each key of `moves` to its value. Meanwhile `directory` exposes only `readable`."""
    marker = directory / UNFINISHED_MARKER
    lines = [_MARKER_HEADER, *(path.relative_to(directory).as_posix() for path in readable)]
    with write_atomically(marker) as temporary_path:
        temporary_path.write_text("\n".join(lines), "utf-8", "surrogateescape")
    for staged_path, destination in moves.items():
        destination.parent.mkdir(parents=True, exist_ok=True)
        staged_path.replace(destination)
    marker.unlink()


def exclude_uncommitted(files: list[Path]) -> list[Path]:
    """`files` without those that are below a marker and are not listed in it."""
    for marker in [path for path in files if path.name == UNFINISHED_MARKER]:
        lines = marker.read_text("utf-8", "surrogateescape").splitlines()
        readable = {marker.parent / line for line in lines[1:]}
        files = [p for p in files if p in readable or not p.is_relative_to(marker.parent)]
    return files

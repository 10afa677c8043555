"""Fingerprints of input files, so that keys depend on a file's content and not on its path."""

import os
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from voxlib.files import hash_file

TIMESTAMP_RESOLUTION = 2  # seconds; a second write within this time may keep the same timestamp


class FileStatus(NamedTuple):
    """The fields of `os.stat` that change when a file is written or replaced."""

    mtime_ns: int
    ctime_ns: int
    size: int
    inode: int


class Fingerprint(NamedTuple):
    """A file's content digest, and its status just before it was hashed."""

    path: str
    status: FileStatus
    digest: str


def fingerprint_file(path: str) -> Fingerprint | None:
    """The file's fingerprint, or None if it is unreadable. An unchanged file is hashed once."""
    if (status := stat_file(path)) is None:
        return None
    age = time.time() - max(status.mtime_ns, status.ctime_ns) / 1e9
    # Windows has no change time that a copying program cannot reset.
    is_status_reliable = os.name != "nt" and age > TIMESTAMP_RESOLUTION
    try:
        digest = _hash_file_once(path, status) if is_status_reliable else hash_file(path)
    except OSError:
        return None
    return Fingerprint(path, status, digest)


def hash_files(paths: Iterable[str]) -> list[str | None]:
    """The content digest of each file, or None if it is unreadable. Paths may repeat."""
    return [file.digest if file else None for file in map(cache(fingerprint_file), paths)]


def stat_file(path: str | Path) -> FileStatus | None:
    """The file's status, or None if it is inaccessible."""
    try:
        status = os.stat(path)  # noqa: PTH116 (constructing a Path takes longer than the call)
    except OSError, ValueError:
        return None
    return FileStatus(status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)


@cache
def _hash_file_once(path: str, status: FileStatus) -> str:
    return hash_file(path)

"""Recursive directory listing, and detection of audio files."""

import os
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import av

from voxlib.corpora.table import Exclusions, replace_surrogates
from voxlib.errors import InputError

LOSSLESS_SUFFIXES = frozenset(
    ".wav .wave .bwf .w64 .rf64 .flac .sph .nist .aif .aiff .aifc .caf .au .snd .wv .ape".split()
)
VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .mkv .avi .webm .wmv .flv .mpg .mpeg .mts .m2ts .ogv .3gp .3g2".split()
)
AUDIO_SUFFIXES = (
    LOSSLESS_SUFFIXES
    | VIDEO_SUFFIXES
    | frozenset(".ogg .oga .opus .spx .mp3 .mp2 .m4a .m4b .mka .weba .aac .ac3 .wma .amr".split())
)
HEADERLESS_SUFFIXES = frozenset(".raw .pcm .ul .al .ulaw .alaw .vox".split())
# Never probed: FFmpeg would report a playlist as having the audio streams of its entries.
DOCUMENT_SUFFIXES = frozenset(
    ".txt .csv .tsv .xlsx .json .xml .md .pdf .textgrid .lab .eaf .png .jpg .m3u .m3u8".split()
)
_MACOS_METADATA_PREFIXES = ("._", "__MACOSX")  # AppleDouble files keep the audio file's suffix


class Listing(NamedTuple):
    """The sorted visible files, and the hidden recordings and duplicate directories skipped."""

    files: list[Path]
    exclusions: Exclusions


def list_directory(root: Path) -> Listing:
    """List `root` recursively. Symlinks are followed, and each directory is visited once."""
    files: list[Path] = []
    exclusions: Exclusions = {}
    visited: dict[Path, Path] = {}
    queue = deque([(root, False)])
    while queue:
        directory, is_directory_hidden = queue.popleft()
        if not is_directory_hidden:
            original = visited.setdefault(directory.resolve(), directory)
            if original != directory:
                exclusions[directory] = f"a link to the directory {original.name}, already listed."
                continue
        for entry in _scan_directory(directory, is_directory_hidden):
            path = directory / entry.name
            is_hidden = is_directory_hidden or entry.name.startswith(".")
            if entry.is_dir(follow_symlinks=False):
                queue.appendleft((path, is_hidden))
            elif is_hidden:
                if has_audio_suffix(path):
                    exclusions[path] = "hidden: a name in its path begins with a dot. Rename it."
            elif entry.is_symlink() and path.is_dir():
                queue.append((path, False))  # last, so that the real path takes precedence
            else:
                files.append(path)
    return Listing(sorted(files, key=lambda path: path.parts), exclusions)


def list_visible_files(root: Path) -> list[Path]:
    """List the files below `root` in sorted order, without hidden files and macOS metadata."""
    return list_directory(root).files


def resolve_latin1_path(path: Path) -> Path:
    """Replace each component of an absolute path that exists only in its Latin-1 encoding."""
    resolved = Path(path.anchor)
    for name in path.parts[1:]:
        stored_name = name
        if not name.isascii() and not (resolved / name).exists():
            with suppress(OSError):
                entry_names = (entry.name for entry in resolved.iterdir())
                stored_name = next((n for n in entry_names if replace_surrogates(n) == name), name)
        resolved /= stored_name
    return resolved


def has_audio_suffix(path: Path) -> bool:
    """Whether `path` has the suffix of an audio or video format."""
    return path.suffix.lower() in AUDIO_SUFFIXES


def find_misnamed_audio(files: list[Path]) -> Exclusions:
    """Find the `files` that are audio but have no supported suffix."""
    exclusions = {}
    for path in files:
        if path.suffix.lower() in HEADERLESS_SUFFIXES:
            exclusions[path] = "has no header, so its sample rate is unknown. Export it as WAV."
        elif not has_audio_suffix(path) and has_audio_stream(path):
            exclusions[path] = (
                "contains audio but has no audio suffix. Rename it, or use a manifest."
            )
    return exclusions


def has_audio_stream(path: Path) -> bool:
    """Whether FFmpeg finds an audio stream in the file's content."""
    if path.suffix.lower() not in DOCUMENT_SUFFIXES and path.is_file():
        with (
            suppress(OSError, ValueError, av.FFmpegError),
            av.open(str(path), container_options={"protocol_whitelist": "file"}) as container,
        ):
            streams = container.streams.audio
            return any(getattr(stream.codec_context, "sample_rate", 0) for stream in streams)
    return False


def _scan_directory(directory: Path, is_hidden: bool) -> list[os.DirEntry[str]]:
    try:
        entries = [
            entry
            for entry in os.scandir(directory)
            if not entry.name.startswith(_MACOS_METADATA_PREFIXES)
        ]
    except OSError as error:
        if is_hidden:  # such as .Trashes on a USB drive
            return []
        raise InputError(
            f"{directory} cannot be listed ({error.strerror}). Grant read permission, or move it."
        ) from error
    return sorted(entries, key=lambda entry: entry.name)

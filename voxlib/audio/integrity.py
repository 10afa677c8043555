"""Detection of truncated and corrupt files: `check_header` before decoding, `check_decoding` after.

Each raises `AudioError` if the file is unusable, and otherwise returns warning messages about the
audio that was skipped or inserted.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import av

from voxlib.errors import AudioError

LFS_POINTER = b"version https://git-lfs"
LOSSY_TOLERANCE = 0.15  # seconds by which a lossy stream may be shorter than its declared duration
LOSSLESS_TOLERANCE = 0.005  # the same for a lossless stream
# The limit on undecodable packets is a fixed count plus a proportion of all packets.
BAD_PACKET_ALLOWANCE, MAX_BAD_PACKET_RATIO = 8, 0.1
MAX_TRAILING_BYTES = 512  # up to this many unread bytes are more likely a corrupt tag than audio

# A recorder that cannot seek writes a WAV size within `_PLACEHOLDER_TOLERANCE` of one of these.
_PLACEHOLDER_SIZES = (10**9, 2**30, 2 * 10**9, 2**31, 4 * 10**9, 2**32)
_PLACEHOLDER_TOLERANCE = 2**17
_SCAN_BYTES = 2**17  # bytes read to find the next chunk or the last Ogg page
_TRUNCATED = "truncated, or never finalised. Copy or export it again."


class StaleHeaderError(Exception):
    """A WAV has more samples than its header declares. Decode it again with `ignore_length`."""


@dataclass
class DecodingStats:
    """Counts and durations collected while a file is decoded. Times are in seconds."""

    path: str | Path
    container_format: str
    file_size: int
    declared_duration: float
    ignore_length: bool
    decoded_duration: float = 0.0
    other_streams_end: float = 0.0  # the container's duration may be that of its video
    n_packets: int = 0
    bytes_read: int = 0
    is_last_packet_corrupt: bool = False
    bad_packet_times: list[float] = field(default_factory=list)
    gaps: list[tuple[float, float]] = field(default_factory=list)  # (start, duration)


def check_header(path: Path) -> list[str]:
    """Check a file's signature and declared size, and return warning messages."""
    with path.open("rb") as file:
        header, file_size = file.read(len(LFS_POINTER)), file.seek(0, 2)
    if not header:
        raise AudioError(path, "empty (0 bytes). Copy or record it again.")
    if header == LFS_POINTER:
        raise AudioError(path, "a Git LFS pointer, not audio. Run `git lfs pull` to fetch it.")
    if header.startswith(b"RIFX"):  # FFmpeg decodes its 24-bit variant incorrectly
        raise AudioError(path, "big-endian WAV (RIFX) is not supported. Export it as plain WAV.")
    if header.startswith(b"RIFF"):
        return _check_wav_size(path, int.from_bytes(header[4:8], "little"), file_size)
    return _check_last_ogg_page(path, file_size) if header.startswith(b"OggS") else []


def _check_wav_size(path: Path, declared_size: int, file_size: int) -> list[str]:
    """FFmpeg decodes a truncated WAV without an error, and does not expose the declared size."""
    is_placeholder = any(
        abs(declared_size - size) < _PLACEHOLDER_TOLERANCE for size in _PLACEHOLDER_SIZES
    )
    if declared_size <= file_size or is_placeholder:
        return []
    if declared_size < _PLACEHOLDER_SIZES[0]:
        raise AudioError(path, _TRUNCATED)
    return [f"It declares {declared_size:,} bytes and has {file_size:,}, so it may be truncated."]


def _check_last_ogg_page(path: Path, file_size: int) -> list[str]:
    """Ogg declares no total size, but each page has a 27-byte header and then a segment table."""
    with path.open("rb") as file:
        file.seek(max(0, file_size - _SCAN_BYTES))
        page = file.read().rpartition(b"OggS\0")[2]
    # After those 5 bytes, byte 0 holds the flags and byte 21 the number of segments.
    if len(page) <= 21 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]]):
        raise AudioError(path, _TRUNCATED)
    return [] if page[0] & 4 else ["It has no end-of-stream page, so it may be truncated."]


def check_decoding(stats: DecodingStats, stream: av.AudioStream) -> list[str]:
    """Check the statistics of a finished decoding pass, and return warning messages."""
    n_bad_packets = len(stats.bad_packet_times)
    if n_bad_packets > BAD_PACKET_ALLOWANCE + MAX_BAD_PACKET_RATIO * stats.n_packets:
        raise AudioError(
            stats.path,
            f"corrupt: {n_bad_packets:,} of its packets cannot be decoded. Copy or export it "
            "again.",
        )
    if not stats.decoded_duration:
        raise AudioError(stats.path, "empty (0 samples). Record it again.")
    messages = [
        _describe_bad_packets(stats),
        _describe_gaps(stats),
        _check_unread_bytes(stats),
        _check_duration(stats, stream),
    ]
    return [message for message in messages if message]


def _describe_bad_packets(stats: DecodingStats) -> str:
    if not (times := stats.bad_packet_times):
        return ""
    return f"Skipped {_format_occurrences('undecodable packet', len(times), times[0])}."


def _describe_gaps(stats: DecodingStats) -> str:
    if not stats.gaps:
        return ""
    starts, durations = zip(*stats.gaps, strict=True)
    gaps = _format_occurrences("gap", len(starts), starts[0])
    return f"Inserted {sum(durations):.2f} s of silence into {gaps}."


def _format_occurrences(noun: str, count: int, first_time: float) -> str:
    subject = f"1 {noun}" if count == 1 else f"{count:,} {noun}s, the first"
    return f"{subject} at {first_time:.2f} s"


def _check_unread_bytes(stats: DecodingStats) -> str:
    """Check the bytes after the last packet. An interrupted recorder declares too few samples."""
    declaration = f"header declares {stats.declared_duration:.2f} s"
    if stats.ignore_length:
        return (
            f"Its {declaration}. The remaining bytes were also read as samples, up to "
            f"{stats.decoded_duration:.2f} s."
        )
    n_unread = stats.file_size - stats.bytes_read
    if stats.container_format in ("wav", "aiff") and n_unread > 0:
        tags_end = _skip_tags(Path(stats.path), stats.bytes_read, stats.container_format)
        if (n_unread := stats.file_size - tags_end) <= MAX_TRAILING_BYTES:
            return f"Its last {n_unread} bytes were not read." if n_unread else ""
        if stats.container_format == "wav" and tags_end == stats.bytes_read:
            raise StaleHeaderError
        raise AudioError(
            stats.path,
            f"its {declaration}, and {n_unread:,} more bytes follow. Import it into an editor as "
            "raw audio, and export it again.",
        )
    if stats.container_format == "aac" and n_unread > MAX_TRAILING_BYTES:  # ADTS is only packets
        return f"Skipped {n_unread:,} bytes of non-audio data."
    # A complete WAV with a placeholder size also sets this flag, and a truncated WAV has already
    # failed `check_header`.
    if stats.is_last_packet_corrupt and stats.container_format != "wav":
        return "Its last packet is incomplete, so it may be truncated."
    return ""


def _skip_tags(path: Path, offset: int, container_format: str) -> int:
    """Return the offset after the tags and padding that start at `offset` in a WAV or AIFF."""
    file_size = path.stat().st_size
    byte_order: Literal["big", "little"] = "big" if container_format == "aiff" else "little"
    with path.open("rb") as file:
        while offset < file_size:
            file.seek(offset)
            buffer = file.read(_SCAN_BYTES)
            chunk = buffer.lstrip(b"\0")
            is_final_padding = not chunk and len(buffer) < _SCAN_BYTES
            if is_final_padding or chunk.startswith((b"ID3", b"TAG", b"APETAG")):
                return file_size
            if chunk.startswith((b"RIFF", b"FORM")):
                raise AudioError(path, "several concatenated files. Join them in an audio editor.")
            padding_size = len(buffer) - len(chunk)
            chunk_end = offset + padding_size + 8 + int.from_bytes(chunk[4:8], byte_order)
            if chunk_end > file_size or not all(32 <= byte < 127 for byte in chunk[:4] or b"\0"):
                break
            offset = chunk_end
    return offset


def _check_duration(stats: DecodingStats, stream: av.AudioStream) -> str:
    """Compare the decoded duration with the declared duration."""
    codec, is_mp3 = stream.codec_context, stats.container_format == "mp3"
    # Without a header, FFmpeg estimates the duration from the file size and the bit rate.
    if stats.container_format == "aac" or (is_mp3 and not stream.start_time):
        return ""
    # It also does so for an MP3 that is larger than its header declares. A container's duration,
    # unlike a stream's, may be the recorder's estimate.
    declared, decoded = stats.declared_duration, stats.decoded_duration
    is_complete_mp3 = is_mp3 and declared * (codec.bit_rate or 0) / 8 <= stats.file_size
    is_reliable = bool(stream.duration) and not is_complete_mp3
    missing_duration = declared - max(decoded, stats.other_streams_end)
    source = "declared" if is_reliable else "estimated"
    message = f"Its {source} duration is {declared:.2f} s, and {decoded:.2f} s could be read."
    if is_reliable and missing_duration > LOSSY_TOLERANCE:
        raise AudioError(stats.path, f"{_TRUNCATED} {message}")
    is_exact = is_reliable and codec.name.startswith(("pcm", "flac", "shorten"))
    tolerance = LOSSLESS_TOLERANCE if is_exact else LOSSY_TOLERANCE
    return message if missing_duration > tolerance else ""

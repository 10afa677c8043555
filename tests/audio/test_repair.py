"""Repair or rejection of files from browsers, interrupted recorders and concatenation."""

import io
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

import voxlib
from voxlib.audio import decoding, segments
from voxlib.audio.reading import load_segments
from voxlib.errors import AudioError, AudioWarning

pytestmark = pytest.mark.filterwarnings("error::voxlib.errors.AudioWarning")

NOISE_INT16 = np.random.default_rng(0).integers(-9999, 9999, 80000).astype(np.int16)
NOISE_FLOAT32 = NOISE_INT16 / np.float32(32768)
LIST_CHUNK = b"LIST\x15\0\0\0INFOINAM\x09\0\0\0a title\0\0\0"


@pytest.fixture
def write_chirp(tmp_path):
    """Write a 3 s chirp. `map_timestamp` returns the new time of a packet, or None to drop it."""

    def write_chirp(name, codec, map_timestamp=lambda t: t, sr=48000, **options):
        t = np.arange(3 * sr) / sr
        y = 0.3 * np.sin(2 * np.pi * (150 * t + 20 * t**2))
        frame = av.AudioFrame.from_ndarray(y[None].astype("f4"), "flt", "mono")
        frame.rate, frame.pts = sr, 0
        with av.open(tmp_path / name, "w", options=options) as file:
            file.metadata["title"] = "A sweep"
            stream = file.add_stream(codec, sr, layout="mono")
            for packet in [*stream.encode(frame), *stream.encode(None)]:
                if (time := map_timestamp(float(packet.pts * packet.time_base))) is not None:
                    packet.pts = packet.dts = round(time / packet.time_base)
                    file.mux(packet)
        return tmp_path / name

    return write_chirp


def rewrite_file(path, transform):
    path.write_bytes(transform(path.read_bytes()))
    return path


def load_with_warning(path, pattern):
    with pytest.warns(AudioWarning, match=f"{path.name}.*{pattern}"):
        return voxlib.load_audio(path)[0]


def encode_noise(file_format, n_samples=None, subtype="PCM_16"):
    soundfile.write(
        file := io.BytesIO(), NOISE_INT16[:n_samples], 16000, subtype, format=file_format
    )
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.webm", "libopus", {}),
        ("a.webm", "libopus", {"live": "1"}),
        ("a.ogg", "libopus", {"page_duration": "20000"}),
        ("a.m4a", "aac", {}),
        ("a.mka", "flac", {}),
    ],
)
def test_gap_is_filled_with_silence_and_preserves_timing(write_chirp, name, codec, options):
    path = write_chirp(name, codec, lambda t: None if 1 <= t < 2 else t, **options)
    y = load_with_warning(path, r"[01]\.\d+ s of silence into 1 gap at 1\.")
    assert len(y) / 48000 == pytest.approx(3, abs=0.03)
    assert not y[53000:95000].any()
    spectrum = np.abs(np.fft.rfft(y[115200:124800] * np.hanning(9600), 48000))
    assert spectrum.argmax() == pytest.approx(150 + 40 * 2.5, abs=2)


@pytest.mark.parametrize("gap", [(1, 2), (1.5, 2.5), (2.2, 2.7)])
def test_gap_within_ogg_page_is_filled(write_chirp, gap):
    path = write_chirp("a.ogg", "libopus", lambda t: None if gap[0] <= t < gap[1] else t)
    assert len(load_with_warning(path, "silence")) / 48000 == pytest.approx(3, abs=0.03)


def test_long_gap_is_decoded_in_bounded_blocks(write_chirp):
    path = write_chirp("a.webm", "libopus", lambda t: t + 120 * (t > 1))
    with decoding.open_audio_track(path) as track:
        lengths = [len(block) for block in track.decode_blocks()]
    assert sum(lengths) / 48000 == pytest.approx(123, abs=0.03)
    assert max(lengths) <= 2 * decoding.BLOCK_SAMPLES


@pytest.mark.parametrize("name", ["a.ogg", "a.webm"])
@pytest.mark.parametrize("start", [1, 5 * 3600])
def test_initial_timestamp_offset_is_ignored(write_chirp, name, start):
    expected = voxlib.load_audio(write_chirp(name, "libopus"))[0]
    y = voxlib.load_audio(write_chirp(name, "libopus", lambda t: t + start))[0]
    np.testing.assert_array_equal(y, expected)


def test_timestamp_jitter_is_ignored(write_chirp):
    rng, expected = np.random.default_rng(0), voxlib.load_audio(write_chirp("a.webm", "libopus"))[0]
    path = write_chirp("a.webm", "libopus", lambda t: t + rng.uniform(0, 0.018))
    np.testing.assert_array_equal(voxlib.load_audio(path)[0], expected)


@pytest.mark.parametrize(("name", "options"), [("a.ogg", {}), ("a.webm", {"live": "1"})])
def test_timestamp_reset_drops_no_samples(write_chirp, name, options):
    path = rewrite_file(write_chirp(name, "libopus", **options), lambda content: content * 2)
    assert len(voxlib.load_audio(path)[0]) / 48000 == pytest.approx(6, abs=0.03)


@pytest.mark.parametrize(
    ("name", "codec", "transform", "seconds"),
    [
        ("a.mp3", "libmp3lame", lambda content: content + bytes(2048), 3),
        ("a.mp3", "libmp3lame", lambda content: content * 2, 6),
        ("a.aac", "aac", lambda content: content[:-300], 3),
    ],
)
def test_undecodable_packet_is_skipped_with_warning(write_chirp, name, codec, transform, seconds):
    expected = voxlib.load_audio(path := write_chirp(name, codec))[0]
    y = load_with_warning(rewrite_file(path, transform), "undecodable packet")
    assert len(y) / 48000 == pytest.approx(seconds, abs=0.06)
    np.testing.assert_array_equal(y[:140000], expected[:140000])


def test_sample_rate_change_or_many_undecodable_packets_raise(write_chirp):
    mp3_at_16k = write_chirp("b.mp3", "libmp3lame", sr=16000).read_bytes()
    with pytest.raises(AudioError, match="changes its sample rate"):
        voxlib.load_audio(
            rewrite_file(write_chirp("a.mp3", "libmp3lame"), lambda content: content + mp3_at_16k)
        )
    path = rewrite_file(
        write_chirp("a.m4a", "aac"), lambda content: content[:4000] + bytes(9000) + content[13000:]
    )
    with pytest.raises(AudioError, match="packets cannot be decoded"):
        voxlib.load_audio(path)


def test_tolerated_truncation_warns(write_chirp, tmp_path):
    path = rewrite_file(
        write_chirp("a.webm", "libopus"), lambda content: content[: len(content) // 2]
    )
    assert len(load_with_warning(path, r"estimated duration is 3\.0")) < 2 * 48000
    path = rewrite_file(
        write_chirp("a.ogg", "libopus"), lambda content: content[: content.rindex(b"OggS")]
    )
    assert len(load_with_warning(path, "no end-of-stream page")) < 3 * 48000
    for file_format in ("AIFF", "NIST", "W64", "CAF"):
        (path := tmp_path / "a.bin").write_bytes(encode_noise(file_format)[:-1000])
        np.testing.assert_array_equal(
            load_with_warning(path, "(could be read|truncated)"), NOISE_FLOAT32[:-500]
        )


def test_longer_video_is_ignored_and_second_audio_track_warns(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as file:
        video = file.add_stream("ffv1", 1, width=16, height=16)
        tracks = [file.add_stream("pcm_s16le", 16000, layout="mono") for _ in range(2)]
        for second in range(9):
            video_frame = av.VideoFrame(16, 16, "yuv420p")
            video_frame.pts = second
            file.mux(video.encode(video_frame))
        for track in tracks:
            frame = av.AudioFrame.from_ndarray(NOISE_INT16[None], "s16", "mono")
            frame.rate, frame.pts = 16000, 0
            file.mux(track.encode(frame))
    y = load_with_warning(tmp_path / "a.mkv", r": Only the first of its 2 audio tracks was read\.$")
    np.testing.assert_array_equal(y, NOISE_FLOAT32)


@pytest.mark.parametrize("file_format", ["WAV", "RF64", "AIFF", "W64", "CAF"])
def test_samples_after_stale_header_are_read_or_raise(tmp_path, file_format):
    header = encode_noise(file_format, 16000)[:-32000]
    (path := tmp_path / "a.bin").write_bytes(header + encode_noise(file_format)[len(header) :])
    if file_format in ("WAV", "RF64"):
        np.testing.assert_array_equal(
            load_with_warning(path, r"declares 1\.00 s.*5\.00 s"), NOISE_FLOAT32
        )
    else:
        with pytest.raises(AudioError, match=r"1\.00 s"):
            voxlib.load_audio(path)


@pytest.mark.parametrize("size", [0, 10**9, 2 * 10**9, 0x7FFF0000, 2**31 - 1, 2**32 - 1])
def test_placeholder_wav_size_is_accepted(tmp_path, size):
    content = bytearray(encode_noise("WAV"))
    content[4:8] = content[40:44] = size.to_bytes(4, "little")
    (tmp_path / "a.wav").write_bytes(content)
    np.testing.assert_array_equal(voxlib.load_audio(tmp_path / "a.wav")[0], NOISE_FLOAT32)


@pytest.mark.parametrize(
    "trailing_bytes",
    [
        LIST_CHUNK,
        LIST_CHUNK * 40,
        b"TAG" + b"x" * 125,
        b"ID3\3" + NOISE_INT16.tobytes(),
        bytes(4000),
    ],
    ids=len,
)
def test_trailing_tags_and_padding_are_not_decoded(tmp_path, trailing_bytes):
    (tmp_path / "a.wav").write_bytes(encode_noise("WAV") + trailing_bytes)
    np.testing.assert_array_equal(voxlib.load_audio(tmp_path / "a.wav")[0], NOISE_FLOAT32)


def test_other_trailing_bytes_warn_or_raise(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(encode_noise("WAV") + b"\xff" * 99)
    np.testing.assert_array_equal(load_with_warning(path, "last 99 bytes"), NOISE_FLOAT32)
    for trailing_bytes, cause in [
        (encode_noise("WAV"), "concatenated"),
        (LIST_CHUNK + NOISE_INT16.tobytes(), "more bytes follow"),
    ]:
        path.write_bytes(encode_noise("WAV") + trailing_bytes)
        with pytest.raises(AudioError, match=cause):
            voxlib.load_audio(path)


@pytest.mark.parametrize(
    ("file_format", "subtype", "name"),
    [
        ("WAV", "G721_32", "G.721"),
        ("AU", "G721_32", "G.721"),
        ("AU", "G723_24", "G.723"),
        ("WAV", "NMS_ADPCM_32", "NMS"),
    ],
)
def test_misdecoded_codecs_raise_with_codec_name(tmp_path, file_format, subtype, name):
    (tmp_path / "a.bin").write_bytes(encode_noise(file_format, subtype=subtype))
    with pytest.raises(AudioError, match=name):
        voxlib.load_audio(tmp_path / "a.bin")


def test_shorten_over_mu_law_raises_with_codec_name(tmp_path):
    header = (
        "NIST_1A\n   1024\nchannel_count -i 1\nsample_rate -i 8000\nsample_n_bytes -i 1\n"
        "sample_count -i 8000\nsample_coding -s27 ulaw,embedded-shorten-v2.00\nend_head\n"
    )
    (tmp_path / "a.sph").write_bytes(
        header.ljust(1024).encode() + b"ajkg\2" + NOISE_INT16.tobytes()
    )
    with pytest.raises(AudioError, match="shorten over μ-law"):
        voxlib.load_audio(tmp_path / "a.sph")


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (0.99, 0), (0.5, 0), (0.9, 0.3)])
def test_inverted_channel_falls_back_to_loudest_channel(write_audio, gain, offset):
    right = -gain * NOISE_FLOAT32 + np.random.default_rng(1).normal(0, 0.01, len(NOISE_FLOAT32)) * (
        gain < 1
    )
    path = write_audio("a.wav", np.column_stack([NOISE_FLOAT32, right]) + offset, subtype="FLOAT")
    np.testing.assert_allclose(
        load_with_warning(path, "cancel.*channel 0"), NOISE_FLOAT32 + offset, atol=1e-6
    )
    np.testing.assert_allclose(voxlib.load_audio(path, channel=1)[0], right + offset, atol=1e-6)


@pytest.mark.parametrize(
    "right", [NOISE_FLOAT32[::-1], 0 * NOISE_FLOAT32, NOISE_FLOAT32 - 0.6], ids=range(3)
)
def test_non_cancelling_channels_are_averaged(write_audio, right):
    path = write_audio("a.wav", np.column_stack([NOISE_FLOAT32 + 0.6, right]), subtype="FLOAT")
    np.testing.assert_allclose(
        voxlib.load_audio(path)[0], (NOISE_FLOAT32 + 0.6 + right) / 2, atol=1e-6
    )


@given(
    st.lists(st.tuples(st.floats(0, 4.9), st.none() | st.floats(0.01, 5)), min_size=1, max_size=5),
    st.sampled_from([8000, 14400, 16000, 22050]),
)
def test_segments_equal_slicing_then_resampling(write_audio, starts_and_durations, sr):
    segments = [
        (start, duration and min(5, start + duration)) for start, duration in starts_and_durations
    ]
    loaded = load_segments(write_audio("a.wav", NOISE_INT16), segments, sr, channel=None)
    for (start, end), (y, _) in zip(segments, loaded, strict=True):
        expected = NOISE_FLOAT32[round(start * 16000) : end and round(end * 16000)]
        np.testing.assert_array_equal(
            y, expected if sr == 16000 else soxr.resample(expected, 16000, sr)
        )


def test_sample_limit_raises_before_allocation(write_audio, monkeypatch):
    monkeypatch.setattr(segments, "MAX_SAMPLES", 96000)
    path = write_audio("a.flac", np.zeros(5 * 192000, np.int16), 192000)
    assert len(voxlib.load_audio(path, 16000)[0]) == 80000
    assert len(load_segments(path, [(1, 1.5)], None, channel=None)[0][0]) == 96000
    tracemalloc.start()
    try:
        with pytest.raises(AudioError, match=r"192,000 Hz.*lower `sr`"):
            voxlib.load_audio(path)
        assert tracemalloc.get_traced_memory()[1] < 200_000
    finally:
        tracemalloc.stop()

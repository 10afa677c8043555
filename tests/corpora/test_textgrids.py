"""TextGrid input and output, against the files that Praat writes and the values that it reads."""

from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import voxlib
from tools.references import get_reference
from voxlib.corpora.table import get_excluded_files
from voxlib.corpora.textgrids import read_textgrid
from voxlib.results.export import write_labels
from voxlib.results.manifest import Manifest

LONG, SHORT = "Save as text file", "Save as short text file"
MOOD = [(0.5, 1.5, "Angry"), (2, 3, "neutral"), (3, 4, "loud")]
SPEAKERS = [(0.45, 1.6, "Zoë"), (1.9, 4, "Łucja")]
WORDS = [(0.5, 1, 'say "no"'), (1, 1.52, "now"), (2, 2.5, "well")]


def write_textgrid(path, tiers, save_command=LONG, encoding="UTF-8", span=(0, 4)):
    text, codec = get_reference("praat.write_textgrid", tiers, span, save_command, encoding)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(codec))
    return path


@pytest.fixture
def write_annotated_clip(touch, tmp_path):
    def write_annotated_clip(stem, tiers, *arguments, **options):
        touch(f"{stem}.wav")
        return write_textgrid(tmp_path / f"{stem}.TextGrid", tiers, *arguments, **options)

    return write_annotated_clip


def get_rows(corpus, columns):
    return corpus[columns.split()].fillna("").to_numpy().tolist()


@pytest.mark.parametrize("save_command", [LONG, SHORT])
@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16"])
def test_labelled_intervals_become_segments(write_annotated_clip, tmp_path, save_command, encoding):
    grid = write_annotated_clip(
        "talk", {"Mood": MOOD, "who is it": SPEAKERS, "words": WORDS}, save_command, encoding
    )
    assert (b"\0" in grid.read_bytes()) == (encoding == "UTF-16")
    for source in (tmp_path, tmp_path / "talk.wav"):
        corpus = voxlib.load_corpus(source, tiers="mood, speaker=who is it, text=words")
        assert get_rows(corpus, "start end emotion effort speaker text") == [
            [0.5, 1.5, "anger", "", "Zoë", 'say "no" now'],
            [2, 3, "neutral", "", "Łucja", "well"],
            [3, 4, "", "high", "Łucja", ""],
        ]


def generate_round_trip_cases():
    """Yield boundaries in samples, a label, a format and an encoding: edge cases, then random."""
    rng, alphabet = np.random.default_rng(0), list('aë語 "=!<\n')
    encodings = ["UTF-8", "UTF-16", "try ISO Latin-1, then UTF-16"]
    for save_command, encoding in product([LONG, SHORT], encodings):
        # Praat writes the time of sample 1 as 6.25e-05.
        yield [1, 2, 63999], "".join(alphabet), save_command, encoding
        yield [1, 16000], 'ë""\n\n"', save_command, encoding
        for _ in range(6):
            boundaries = np.unique(rng.integers(1, 64000, rng.integers(2, 7))).tolist()
            yield (
                boundaries,
                "".join(rng.choice(alphabet, rng.integers(1, 9))),
                save_command,
                encoding,
            )


@pytest.mark.parametrize(
    ("boundaries", "text", "save_command", "encoding"), [*generate_round_trip_cases()]
)
def test_intervals_written_by_praat_round_trip(tmp_path, boundaries, text, save_command, encoding):
    times = [sample / 16000 for sample in boundaries]
    written = [(start, end, f"x{text}y") for start, end in pairwise(times)]
    actual = read_textgrid(
        write_textgrid(tmp_path / "a.TextGrid", {"t": written}, save_command, encoding)
    )["t"]
    assert [label for *_, label in actual] == [" ".join(label.split()) for *_, label in written]
    assert [actual[0].start, *(i.end for i in actual)] == pytest.approx(times, abs=1e-9)


def test_praat_reads_exported_textgrid(tmp_path):
    segments = [(0.5, 1.5, "anger"), (1, 2, 'złość "2"'), (2.25, 3, "neutral")]
    table = pd.DataFrame(segments, columns=["start", "end", "predicted"]).assign(path="a.wav")
    write_labels(table, Manifest(tmp_path), "labels.csv", tmp_path)
    (path,) = tmp_path.glob("*.TextGrid")
    assert get_reference("praat.read_textgrid", path.read_text("utf-8")) == {
        "emotion": [[0, 0.5, ""], [0.5, 1.5, "anger"], [1.5, 2.25, ""], [2.25, 3, "neutral"]],
        "emotion 2": [[0, 1, ""], [1, 2, 'złość "2"'], [2, 3, ""]],
    }


@pytest.mark.parametrize("save_command", [LONG, SHORT])
def test_truncated_textgrid_never_yields_partial_tier(tmp_path, save_command):
    path = write_textgrid(tmp_path / "a.TextGrid", {"mood": MOOD}, save_command)
    complete_tiers, content = read_textgrid(path), path.read_bytes()
    for size in range(0, len(content), 7):
        path.write_bytes(content[:size])
        try:
            assert read_textgrid(path) in ({}, complete_tiers)
        except voxlib.InputError as error:
            assert "Praat" in str(error)


def test_unambiguous_tiers_are_inferred(write_annotated_clip, tmp_path):
    write_annotated_clip("one/ana/a", {"words": WORDS, "feeling": MOOD})
    write_annotated_clip("two/a", {"Speaker": SPEAKERS, "emotion": MOOD[:2]})
    assert get_rows(voxlib.load_corpus(tmp_path / "one"), "speaker start")[0] == ["ana", 0.5]
    assert get_rows(voxlib.load_corpus(tmp_path / "two"), "speaker start") == [
        ["Zoë", 0.5],
        ["Łucja", 2],
    ]


def test_ambiguous_segmentation_requires_tiers_parameter(write_annotated_clip, tmp_path):
    write_annotated_clip("plain/ana/a", {"words": WORDS, "phones": WORDS})
    write_annotated_clip("twice/ana/sad/a", {"emotion": MOOD})
    write_annotated_clip("aligned/ana/sad/a", {"words": WORDS})
    for name in ("plain", "twice"):
        with pytest.raises(voxlib.InputError, match=r'whole, or cut .* "none" .* tiers are'):
            voxlib.load_corpus(tmp_path / name)
        assert "start" not in voxlib.load_corpus(tmp_path / name, tiers="none")
    assert "start" not in voxlib.load_corpus(tmp_path / "aligned")
    words = voxlib.load_corpus(tmp_path / "aligned", tiers="text=words")
    assert get_rows(words, "emotion text")[1:] == [["sadness", "now"], ["sadness", "well"]]


@pytest.mark.parametrize("tiers", ["emotion=Ana+Ben", "*"])
def test_one_tier_per_speaker(write_annotated_clip, tmp_path, tiers):
    write_annotated_clip("day1/talk", {"Ana": MOOD[:1], "Ben": MOOD[1:2]})
    corpus = voxlib.load_corpus(tmp_path, tiers=tiers)
    assert get_rows(corpus, "speaker emotion") == [["Ana", "anger"], ["Ben", "neutral"]]


def test_segment_overlapping_two_speakers_has_no_speaker(write_annotated_clip, tmp_path):
    write_annotated_clip("a", {"emotion": [(0, 3, "sad"), (3, 4, "sad")], "speaker": SPEAKERS})
    assert get_rows(voxlib.load_corpus(tmp_path), "speaker") == [[""], ["Łucja"]]


def test_textgrids_in_separate_directory(touch, tmp_path):
    for speaker, interval in (("ana", MOOD[0]), ("ben", MOOD[1])):
        touch(f"wav/{speaker}/1.wav")
        write_textgrid(tmp_path / f"grids/{speaker}/1.textgrid", {"emotion": [interval]})
    corpus = voxlib.load_corpus(tmp_path)
    assert get_rows(corpus, "speaker emotion") == [["ana", "anger"], ["ben", "neutral"]]


def test_files_without_segments_are_listed_with_reason(write_annotated_clip, touch, tmp_path):
    write_annotated_clip("ana/good", {"mood": MOOD})
    write_annotated_clip("ana/blank", {"mood": []})
    write_annotated_clip("ana/other", {"words": WORDS})
    write_annotated_clip("ana/binary", {"mood": MOOD}, "Save as binary file")
    write_annotated_clip("ana/early", {"mood": [(-0.5, 2, "sad")]}, span=(-1, 4))
    write_textgrid(tmp_path / "ana/bare.TextGrid", {"mood": MOOD})
    touch("ben/bare.wav")
    corpus = voxlib.load_corpus(tmp_path, tiers="mood")
    reasons = {Path(path).name: reason for path, reason in get_excluded_files(corpus).to_numpy()}
    expected_reasons = {
        "blank.wav": "no labelled interval",
        "other.wav": "named 'mood', and has words",
        "binary.wav": "long or short text format",
        "early.wav": "before 0 s",
        "bare.wav": "has no TextGrid",
        "bare.TextGrid": "no recording",
    }
    assert len(corpus) == 3 and reasons.keys() == expected_reasons.keys()
    for name, expected in expected_reasons.items():
        assert expected in reasons[name]


@pytest.mark.parametrize(
    ("tiers", "message"),
    [
        ("moood", "Did you mean 'mood'"),
        ("bell", "Choose from: mood, words"),
        ("feeling=mood", "Unknown role"),
        ("mood,words", "gives both"),
        ("effort=words", "invalid at 0.5 s"),
    ],
)
def test_invalid_tiers_raise(write_annotated_clip, tmp_path, tiers, message):
    write_annotated_clip("ana/a", {"mood": MOOD, "words": WORDS})
    with pytest.raises(voxlib.InputError, match=message):
        voxlib.load_corpus(tmp_path, tiers=tiers)

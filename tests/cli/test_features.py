import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import voxlib
from tools.references import DECIMAL_TOLERANCE, get_reference
from voxlib.cli.main import main
from voxlib.errors import AudioWarning
from voxlib.experiments import extraction
from voxlib.features.statistics import statistic_names, utterance_statistics


@pytest.fixture
def run_features(tmp_path, monkeypatch, write_audio, make_tone):
    """Return a function that runs `voxlib features` in a directory with a corpus of two tones."""
    monkeypatch.chdir(tmp_path)
    (
        write_audio("two/ana/anger/a.wav", make_tone(220)),
        write_audio("two/ben/neutral/b.wav", make_tone(110, seconds=2)),
    )
    return lambda *arguments: CliRunner().invoke(
        main, ["features", "--jobs", "1", *arguments], catch_exceptions=False
    )


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_table_has_one_row_per_recording(run_features):
    assert "Wrote 2 rows" in run_features("two", "-o", "t.csv").stdout
    table = pd.read_csv("t.csv")
    assert table[["speaker", "emotion", "sr_hz", "duration_s"]].to_numpy().tolist() == [
        ["ana", "anger", 16000, 1],
        ["ben", "neutral", 16000, 2],
    ]
    assert table["pitch_median_hz"].tolist() == pytest.approx([220, 110], rel=0.01)
    expected = utterance_statistics(voxlib.load_audio("two/ana/anger/a.wav")[0], sr=16000)
    np.testing.assert_allclose(table[statistic_names()].iloc[0], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("per", ["recording", "frame"])
def test_python_api_matches_command_for_any_task_size(run_features, monkeypatch, per):
    run_features("two", "-o", "t.csv", "--per", per)
    monkeypatch.setattr(extraction, "BYTES_PER_TASK", 1)
    monkeypatch.setattr(extraction, "TASKS_PER_WORKER", 1)
    table = voxlib.feature_table("two", per=per, n_jobs=1)
    pd.testing.assert_frame_equal(pd.read_csv("t.csv"), table, check_dtype=False, rtol=1e-6)


def test_frame_and_pitch_tier_times_are_relative_to_file(run_features, write_audio, make_tone):
    write_audio(
        "long.wav",
        np.concatenate([make_tone(150, 44100), np.zeros(44100), make_tone(250, 44100)]),
        44100,
    )
    Path("m.csv").write_text("path,speaker,start,end\nlong.wav,a,2,3\nlong.wav,a,0.5,1.5\n")
    run_features("m.csv", "-o", "t.csv", "--per", "frame", "--pitch-tiers", "tiers")
    table = pd.read_csv("t.csv", index_col="time_s")
    assert len(table) == 2 * 97 and set(table["sr_hz"]) == {22050}
    assert table.index[[0, 1, 97]].tolist() == [2.02, 2.03, 0.52]
    frame = table.loc[2.5]
    assert frame["pitch_hz"] == pytest.approx(250, rel=0.01)
    assert frame["energy_db"] == pytest.approx(10 * np.log10(0.125), abs=0.1)
    assert frame["zcr_per_sample"] == pytest.approx(500 / 22050, rel=0.1)
    assert np.isnan(table.loc[1.3, "pitch_hz"]) and "nan" not in Path("t.csv").read_text()

    text, query_times = Path("tiers/long.PitchTier").read_text(), [0.7, 2.5]
    tier = get_reference("praat.read_pitch_tier", text, query_times)
    voiced_f0 = table["pitch_hz"].dropna()
    assert (tier["end_time"], tier["point_count"]) == (3, len(voiced_f0))
    # The stored result may be from a platform that rounds differently; `text` is from this run.
    assert tier["f0"] == pytest.approx(voiced_f0[query_times].tolist(), rel=DECIMAL_TOLERANCE)
    points = np.loadtxt(text.splitlines()[6:]).reshape(-1, 2)
    np.testing.assert_allclose(points, voiced_f0.sort_index().reset_index(), rtol=1e-6)


def test_pitch_tiers_mirror_input_directories_and_may_be_empty(run_features, write_audio):
    write_audio("two/ben/neutral/b.flac")
    assert "3 PitchTiers" in run_features("two", "--pitch-tiers", "out").stdout
    names = sorted(path.as_posix() for path in Path("out").rglob("[!.]*.*"))
    assert names == [
        f"out/{name}.PitchTier" for name in ("ana/anger/a", "ben/neutral/b", "ben/neutral/b_2")
    ]
    noise_tier = get_reference("praat.read_pitch_tier", Path(names[1]).read_text(), [])
    assert noise_tier["point_count"] == 0


def test_excluded_and_repaired_files_are_reported(run_features, write_audio, make_tone):
    (
        write_audio("two/ana/anger/silent.wav", np.zeros(8000)),
        write_audio("two/ana/anger/slow.wav", sr=4000),
    )
    write_audio("two/ana/anger/scrap.wav", make_tone(200)[:99])
    write_audio("two/ana/anger/inverted.wav", np.column_stack([make_tone(200), -make_tone(200)]))
    Path("two/ana/anger/empty.wav").touch()
    result = run_features("two", "-o", "t.csv")
    for message in ("silent.wav: silent", "slow.wav: sampled at 4000", "scrap.wav: too short"):
        assert message in result.stderr
    assert "empty.wav: empty" in result.stderr and "inverted.wav: Its channels" in result.stderr
    assert "Wrote 3 rows" in result.stdout and "16,000 Hz. Left out: 4" in result.stdout
    with pytest.warns(AudioWarning) as caught:
        assert len(voxlib.feature_table("two", n_jobs=1)) == 3
    assert len(caught) == 5


def test_labels_are_escaped_as_text(run_features):
    labels = ["=1+1", 'a "nan", 100%d\nb', "-x", "Zoë"]
    corpus = pd.DataFrame({"path": "two/ana/anger/a.wav", "speaker": labels, "@mine": "+2"})
    voxlib.write_features(corpus, "t.csv", per="frame", n_jobs=1)
    table = pd.read_csv("t.csv", dtype={"'@mine": str})
    assert table["speaker"].unique().tolist() == ["'=1+1", labels[1], "'-x", "Zoë"]
    assert set(table["'@mine"]) == {"'+2"} and len(table) == 4 * 97


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a file's name is always Unicode")
def test_non_utf8_file_name(run_features):
    Path("two/ana").rename(os.fsdecode(b"two/Zo\xeb"))
    Path(os.fsdecode(b"two/Zo\xeb/anger/empty.wav")).touch()
    assert (
        "Zoë/anger/empty.wav" in run_features("two", "-o", "t.csv", "--pitch-tiers", "out").stderr
    )
    assert pd.read_csv("t.csv")["path"].str.contains("Zoë").sum() == 1


def test_single_file_input_and_layout_option(run_features):
    run_features("two/ana/anger/a.wav", "-o", "one.csv")
    assert pd.read_csv("one.csv")["pitch_median_hz"].tolist() == pytest.approx([220], rel=0.01)
    run_features("two", "-o", "t.csv", "--layout", "session/speaker/clip")
    assert pd.read_csv("t.csv")["session"].tolist() == ["ana", "ben"]


def test_textgrid_intervals_become_rows(run_features):
    tiers = {"Mood": [(0.5, 2, "smug")], "Words": []}
    text, codec = get_reference("praat.write_textgrid", tiers, (0, 2), "Save as text file", "UTF-8")
    Path("two/ben/neutral/b.TextGrid").write_bytes(text.encode(codec))
    run_features("two/ben/neutral/b.wav", "-o", "t.csv", "--tiers", "emotion=Mood")
    table = pd.read_csv("t.csv")[["emotion", "start_s", "end_s", "duration_s"]]
    assert table.to_numpy().tolist() == [["smug", 0.5, 2, 1.5]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("two -o mine.csv", "there already"),
        ("two -o t.csv --pitch-tiers praat", "there already"),
        ("m.csv -o m.csv --overwrite", "the input itself"),
        ("two -o a.PitchTier", "end in .csv"),
        ("two -o t.csv --sr 16", "at least 7200"),
        ("absent.csv -o mine.csv --overwrite", "None of"),
        ("clash.csv -o t.csv", "column duration_s"),
        ("two", "Give -o"),
    ],
)
def test_input_error_modifies_no_file(run_features, arguments, message):
    Path("praat/ben/neutral").mkdir(parents=True)
    for name in ("mine.csv", "praat/ben/neutral/b.PitchTier"):
        Path(name).write_text("existing content")
    Path("m.csv").write_text("path,speaker\ntwo/ana/anger/a.wav,ana\n")
    Path("clash.csv").write_text("path,speaker,duration_s\ntwo/ana/anger/a.wav,ana,1\n")
    Path("absent.csv").write_text("path,speaker\nnowhere.wav,ana\n")
    before, result = read_all_files(), run_features(*arguments.split())
    assert result.exit_code and message in result.stderr
    assert read_all_files() == before


def test_table_is_replaced_only_by_uninterrupted_run(run_features, monkeypatch):
    Path("t.csv").write_text("existing content")
    before, read_segments = read_all_files(), extraction.read_segments

    def interrupt_at_second_clip(path, *rest, **options):
        if path.endswith("b.wav"):
            raise KeyboardInterrupt
        return read_segments(path, *rest, **options)

    arguments = "two -o t.csv --pitch-tiers out --overwrite".split()
    with monkeypatch.context() as patch:
        patch.setattr(extraction, "BYTES_PER_TASK", 1)
        patch.setattr(extraction, "read_segments", interrupt_at_second_clip)
        assert run_features(*arguments).exit_code and read_all_files() == before
    assert run_features(*arguments).exit_code == 0 and len(pd.read_csv("t.csv")) == 2


def test_documentation_example(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (root / "docs/features.md").read_text("utf-8")
    exec(page.partition("```python\n")[2].partition("```")[0], variables := {})
    assert len(variables["table"]) == len(list(Path("pitch").rglob("*.PitchTier"))) == 4
    assert len(pd.read_csv("frames.csv")) == variables["written"].n_rows

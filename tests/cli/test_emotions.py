import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import voxlib
from voxlib.cli.main import main
from voxlib.corpora.textgrids import read_textgrid
from voxlib.inference import labelling
from voxlib.results.praat import encode_textgrid

SR = 16000


def run_command(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments), "--jobs", "1"])


@pytest.fixture(scope="module")
def model(synthetic, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    for name, speakers in (("one", ["s05", "s06", "s07"]), ("two", ["s08", "s09", "s10"])):
        synthetic[synthetic["speaker"].isin(speakers)].to_csv(
            directory / f"{name}.csv", index=False
        )
    options = ["-o", directory / "m.npz", "--emotions", "Angry, neutral", "--system", "handcrafted"]
    result = run_command("train", directory / "one.csv", directory / "two.csv", *options)
    assert result.exit_code == 0 and "no evidence" in result.stdout, result.output
    metrics = voxlib.load_model(directory / "m.npz").figures
    assert len(metrics) == 3 and f"{metrics.loc['speakers', 'UAR alone']:.1%}" in result.stdout
    return directory / "m.npz"


@pytest.fixture
def clips(small_corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in/deep/er").mkdir(parents=True)
    rows = small_corpus.query("speaker == 's01'").groupby("emotion").head(1)
    for name, path in zip(("in/=a.wav", "in/deep/er/b.wav"), rows["path"], strict=True):
        shutil.copy(path, name)
    return [voxlib.load_audio(path)[0] for path in rows["path"]]


def test_a_directory_is_labelled_except_for_files_without_speech(
    model, clips, write_audio, make_tone, tmp_path
):
    write_audio("in/tone.wav", make_tone(440)), (tmp_path / "in/broken.mp3").write_text("no")
    shutil.copy("in/=a.wav", "in/copy.wav")
    result = run_command("label", model, "in", "-o", "l.csv")
    table = pd.read_csv("l.csv")
    assert list(table) == ["path", "start", "end", "predicted", "anger", "neutral"]
    assert table["predicted"].tolist() == ["anger", "anger", "neutral"]
    assert "tone.wav: holds no speech" in result.stderr and "broken.mp3" in result.stderr
    expected = voxlib.load_model(model).label(clips[0] / 50 + 0.1, sr=SR)
    np.testing.assert_allclose(
        table.loc[0, ["anger", "neutral"]].astype(float), expected, atol=0.01
    )


def test_a_rerun_extracts_only_new_files_and_preserves_an_edited_table(
    model, clips, write_audio, monkeypatch, tmp_path
):
    assert run_command("label", model, "in", "-o", "l.csv").exit_code == 0
    write_audio("in/new.wav", clips[0][100:] * 0.9 + np.random.default_rng().normal(0, 1e-4, 1))
    analysed, find = [], voxlib.features.utterance_vectors.speech_stretches
    monkeypatch.setattr(
        "voxlib.features.utterance_vectors.speech_stretches",
        lambda y, sr: analysed.append(y) or find(y, sr=sr),
    )
    assert run_command("label", model, "in", "-o", "l.csv").exit_code == 0
    assert len(analysed) == 1 and len(pd.read_csv("l.csv")) == 3
    edited = (tmp_path / "l.csv").read_text().replace(",neutral,0", ",edited,0")
    (tmp_path / "l.csv").write_text(edited)
    assert "there already" in run_command("label", model, "in", "-o", "l.csv").output
    assert (tmp_path / "l.csv").read_text() == edited and "edited" in edited


def test_a_long_recording_gets_speech_segments_and_a_textgrid(
    model, clips, write_audio, monkeypatch, tmp_path
):
    monkeypatch.setattr(labelling, "WINDOW_SECONDS", 35)
    y = np.zeros(60 * SR, np.float32)
    for second, clip in zip((3, 41), clips, strict=True):
        y[second * SR :][: len(clip)] = clip
    assert (
        run_command(
            "label", model, write_audio("long.wav", y), "-o", "l.csv", "--textgrids", "g"
        ).exit_code
        == 0
    )
    table = pd.read_csv("l.csv")
    assert table["predicted"].tolist() == ["anger", "neutral"]
    np.testing.assert_allclose(table[["start", "end"]], [[3.1, 4.2], [41.1, 42.3]], atol=0.45)
    expected = [*table[["start", "end", "predicted"]].itertuples(index=False, name=None)]
    assert read_textgrid(tmp_path / "g/long.TextGrid") == {"emotion": expected}


def test_a_manifest_needs_no_speakers_and_uses_those_that_it_has(model, small_corpus, tmp_path):
    rows = small_corpus[["path", "speaker"]]
    rows.assign(speaker=rows["speaker"].replace("s02", "")).to_csv(tmp_path / "a.csv", index=False)
    rows[["path"]].to_csv(tmp_path / "b.csv", index=False)
    labeller = voxlib.load_model(model)
    with_speakers, without_speakers = (
        voxlib.label_recordings(labeller, tmp_path / f"{n}.csv", n_jobs=1).table for n in "ab"
    )
    is_equal = np.isclose(with_speakers["anger"], without_speakers["anger"], rtol=0, atol=1e-9)
    assert is_equal[rows["speaker"] == "s02"].all() and not is_equal.all()


def test_invalid_arguments_get_a_specific_error(model, root, tmp_path):
    absent = run_command("train", "synthetic", "-o", tmp_path / "m.npz", "--emotions", "anger,fear")
    assert "labelled fear" in absent.output and "boredom" in absent.output
    assert (
        "in two of"
        in run_command("train", "synthetic", "synthetic", "-o", tmp_path / "m.npz").output
    )
    assert "there already" in run_command("train", "synthetic", "-o", model).output
    streaming_model = root / "tests/systems/format_1/emotion.npz"
    assert (
        "voxlib train"
        in run_command("label", streaming_model, "synthetic", "-o", tmp_path / "l.csv").output
    )


def test_an_emotion_cannot_have_the_name_of_another_column(small_corpus):
    with pytest.raises(voxlib.InputError, match="'channel' has the name of another column"):
        voxlib.train_labeller(
            small_corpus.replace("anger", "channel"), system="handcrafted", n_jobs=1
        )


@pytest.mark.parametrize("textgrids", ["grids", "."])
def test_a_rerun_preserves_a_corrected_textgrid(model, clips, tmp_path, textgrids):
    arguments = ("label", model, "in", "-o", "l.csv", "--textgrids", textgrids)
    assert run_command(*arguments).exit_code == run_command(*arguments).exit_code == 0
    path = tmp_path / textgrids / "=a.TextGrid"
    path.write_text(corrected := path.read_text().replace('"anger"', '""'))
    result = run_command(*arguments)
    assert result.exit_code == 1 and "was modified" in result.stderr
    assert path.read_text() == corrected
    assert run_command(*arguments, "--overwrite").exit_code == 0 and "anger" in path.read_text()


@pytest.mark.parametrize("source", ["in", "in/=a.wav"])
def test_an_input_textgrid_is_never_replaced(model, clips, tmp_path, source):
    for name in ("in/=a.TextGrid", "in/deep/er/b.TextGrid"):
        (tmp_path / name).write_bytes(annotation := encode_textgrid([(0, 1, "hello")], "words"))
    options = ["--tiers", "text=words", "--textgrids", "in", "--overwrite"]
    options += ["--layout", "speaker"] * (source == "in")
    result = run_command("label", model, source, "-o", "l.csv", *options)
    assert result.exit_code == 1 and "the input itself" in result.stderr
    assert (tmp_path / "in/=a.TextGrid").read_bytes() == annotation
    assert not (tmp_path / "l.csv").exists()


def test_a_rerun_preserves_the_labels_of_a_removed_recording(model, clips, tmp_path):
    arguments = ("label", model, "in", "-o", "l.csv")
    assert run_command(*arguments).exit_code == 0
    (tmp_path / "in/=a.wav").unlink()
    assert "=a.wav" in run_command(*arguments).stderr and len(pd.read_csv("l.csv")) == 2
    assert run_command(*arguments, "--overwrite").exit_code == 0 and len(pd.read_csv("l.csv")) == 1


def test_a_table_survives_another_input_and_a_rerun_without_speech(
    model, clips, write_audio, tmp_path
):
    assert run_command("label", model, "in/=a.wav", "-o", "l.csv").exit_code == 0
    table = (tmp_path / "l.csv").read_bytes()
    assert "other arguments" in run_command("label", model, "in/deep", "-o", "l.csv").stderr
    write_audio("in/=a.wav", np.zeros(SR))
    result = run_command("label", model, "in/=a.wav", "-o", "l.csv")
    assert result.exit_code == 1 and "nothing was written" in result.stderr
    assert (tmp_path / "l.csv").read_bytes() == table

import os
import re
import shutil
import sys
import tempfile
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxlib
from voxlib.corpora.synthetic import is_synthetic
from voxlib.corpora.table import UNKNOWN_SPEAKER, get_excluded_files
from voxlib.experiments.screening import screen
from voxlib.experiments.speech_sets import verification_rows
from voxlib.experiments.utterances import learnable_rows


def make_paths(levels):
    """Return one clip path per directory in the product of `levels`, as in "ana,ben/sad,calm"."""
    names_by_level = [level.split(",") for level in levels.split("/")]
    return ["/".join([*parts, "1.wav"]) for parts in product(*names_by_level)]


@pytest.fixture
def load_directory(touch, tmp_path):
    def load_directory(names, **options):
        touch(*(f"mine/{name}" for name in names))
        return voxlib.load_corpus(tmp_path / "mine", **options)

    return load_directory


def get_exclusions(corpus):
    return {Path(path).name: reason for path, reason in get_excluded_files(corpus).to_numpy()}


@pytest.mark.parametrize(
    ("levels", "speakers", "other_columns"),
    [
        ("ana,ben", "ana ben", {}),
        ("wav/ana,ben", "ana ben", {}),
        ("export/Audio_16k/ana,ben", "ana ben", {}),
        ("study/s01,s02", "s01 s02", {}),
        ("ana,ben/wav", "ana ben", {}),
        ("Dev,Joy,ana", "Dev Joy ana", {}),
        ("Angry,neutral/ana,ben", "ana ben", {"emotion": "anger neutral"}),
        ("Wut,Trauer/ana,ben", "ana ben", {"emotion": "trauer wut"}),
        ("loud,normal/01,02", "01 02", {"effort": "high normal"}),
        ("ana,ben/neutral,smug,wry", "ana ben", {"emotion": "neutral smug wry"}),
        ("s1,s2/smug,wry", "s1 s2", {"emotion": "smug wry"}),
        ("ana,ben/day1,day2", "ana ben", {"session": "day1 day2"}),
        ("ana,ben/sad,calm/take1,take2", "ana ben", {"emotion": "calm sadness"}),
        ("female/ana,eva", "ana eva", {"sex": "female"}),
    ],
)
def test_layout_is_inferred_from_directory_names(load_directory, levels, speakers, other_columns):
    corpus = load_directory(make_paths(levels))
    actual = {name: " ".join(sorted(set(corpus[name]))) for name in corpus.columns[1:]}
    assert actual == {"speaker": speakers, **other_columns} and len(corpus) == len(
        make_paths(levels)
    )


@pytest.mark.parametrize(
    ("levels", "layouts"),
    [
        ("train,test/anger,neutral", ["*/label/clip", "speaker/label/clip"]),
        ("Training Set,holdout/anger,neutral", ["*/label/clip", "speaker/label/clip"]),
        ("fold1,fold2/anger,neutral", ["*/label/clip", "speaker/label/clip"]),
        ("male,female/anger,neutral", ["sex/label/clip", "speaker/label/clip"]),
        ("session1,session2/sad,calm", ["session/label/clip", "speaker/label/clip"]),
        ("anger,neutral", ["label/clip", "speaker/label/clip"]),
        ("smug,wry/ana,ben", ["speaker/label/clip", "label/speaker/clip"]),
        ("study/ana,ben", ["speaker/label/clip", "*/speaker/clip"]),
        ("train,test/smug,wry", ["*/speaker/clip", "*/label/clip"]),
        ("male,female/01,02/sad", ["sex/speaker/label/clip", "speaker/speaker/label/clip"]),
        ("york,leeds/ana,ben/sad", ["speaker/*/label/clip", "*/speaker/label/clip"]),
    ],
)
def test_ambiguous_layout_error_lists_valid_candidates(load_directory, levels, layouts):
    with pytest.raises(voxlib.InputError, match="`layout`") as error_info:
        load_directory(make_paths(levels))
    assert set(layouts) <= set(re.findall('"(.*?)"', str(error_info.value)))
    first, second = (load_directory([], layout=layout) for layout in layouts)
    assert len(first) == len(second) == len(make_paths(levels))
    assert set(first["speaker"]) != set(second["speaker"])


def test_splits_with_disjoint_speakers_load_as_one_corpus(load_directory):
    corpus = load_directory(
        [*make_paths("train/ana,ben/sad,calm"), *make_paths("test/eva/sad,calm")]
    )
    assert set(corpus["speaker"]) == {"ana", "ben", "eva"}


def test_layout_parses_file_names_and_excludes_mismatches(load_directory):
    names = ["zip/train/ana_Sad_take_1.wav", "zip/test/ben_loud_2.wav", "zip/test/odd.wav"]
    corpus = load_directory([*names, "zip/top_sad_1.wav"], layout="*/speaker_label_*")
    assert corpus.iloc[:, 1:].fillna("").to_numpy().tolist() == [
        ["ben", "", "high"],
        ["ana", "sadness", ""],
    ]
    assert get_exclusions(corpus).keys() == {"odd.wav", "top_sad_1.wav"}
    for layout, message in [("", "different depths"), ("speker/clip", "mean 'speaker'")]:
        with pytest.raises(voxlib.InputError, match=message):
            load_directory([], layout=layout)
    with pytest.raises(voxlib.InputError, match="The first is zip"):
        load_directory([], layout="*/*/*/*/speaker/clip")


def test_flat_directory_has_unknown_speaker(write_audio, tmp_path):
    write_audio("a.wav"), write_audio("b.wav")
    corpus = voxlib.load_corpus(tmp_path)
    assert corpus["speaker"].tolist() == [UNKNOWN_SPEAKER] * 2
    for select_rows in (verification_rows, learnable_rows):
        with pytest.raises(voxlib.InputError, match=r'"speaker/clip" if .* "speaker" if'):
            select_rows(corpus.assign(emotion="anger"), n_jobs=1)
    assert set(voxlib.load_corpus(tmp_path, layout="speaker")["speaker"]) == {"a", "b"}
    assert set(voxlib.load_corpus(tmp_path, layout="speaker/clip")["speaker"]) == {tmp_path.name}


def test_layout_takes_precedence_over_partial_emodb_match(load_directory):
    directories = [path.removesuffix("/1.wav") for path in make_paths("ana,ben,eva,tom/sad,calm")]
    names = ["03a01Fa", "03a02Fa", "03a04Fa", "own"]
    corpus = load_directory(
        f"{directory}/{name}.wav" for directory in directories for name in names
    )
    assert len(corpus) == 32 and corpus.attrs == {"name": "mine"}
    assert set(corpus["emotion"]) == {"sadness", "calm"}
    published = load_directory([], layout="emodb")
    assert len(published) == 24 and len(get_excluded_files(published)) == 8


def test_conflict_between_layout_and_published_names_raises(load_directory):
    assert load_directory(["ana/sad/03a01Ta.wav", "ben/angry/08a01Wa.wav"]).attrs["name"] == "EmoDB"
    with pytest.raises(voxlib.InputError, match=r'"speaker/label/clip", or .* "emodb"'):
        load_directory(["ben/angry/08a02Na.wav"])


def test_partial_published_match_does_not_override_ambiguous_layout(load_directory):
    with pytest.raises(voxlib.InputError, match=r'"label/speaker/clip" .* "emodb"'):
        load_directory(["ana/smug/03a01Ta.wav", "ben/smug/03a01Wa.wav", "ben/wry/own.wav"])


def test_published_corpus_reports_excluded_recordings(load_directory):
    corpus = load_directory(
        ["wav/03a01Fa.wav", "wav/08a01Wa.wav", "wav/own.wav", "video/03a01Fa.mov"]
    )
    assert len(corpus) == 2 and get_exclusions(corpus).keys() == {"own.wav", "03a01Fa.mov"}
    assert get_exclusions(voxlib.load_corpus("emodb")).keys() == {"own.wav"}


def test_speakers_differing_only_in_case_raise(load_directory):
    with pytest.raises(voxlib.InputError, match="'ana' differs only in letter case from 'Ana'"):
        load_directory(["calm/Ana/1.wav", "sad/ana/1.wav"])


def test_hidden_and_misnamed_audio_is_reported_as_excluded(write_audio, tmp_path):
    for name in ("a.MOV", "b.mkv", "c.wav.bak", "d", ".e.wav", ".old/f.wav", "g.pcm", "._a.wav"):
        write_audio(f"ana/{name}", format="WAV")  # the format is detected from the content
    (tmp_path / "ana/notes.silb").write_text("no sound")
    usable, excluded = screen(voxlib.load_corpus(tmp_path), n_jobs=1)
    assert [Path(path).name for path in usable["path"]] == ["a.MOV", "b.mkv"]
    assert {Path(p).name for p in excluded["path"]} == {
        "c.wav.bak",
        "d",
        ".e.wav",
        "f.wav",
        "g.pcm",
    }
    assert screen(usable, n_jobs=1).left_out.empty


@pytest.mark.skipif(os.name == "nt", reason="symlinks require privileges")
def test_symlinked_directory_is_read_once_and_reported(load_directory, tmp_path):
    load_directory(make_paths("ben,eva"))
    (tmp_path / "mine/ana").symlink_to(tmp_path / "mine/ben")
    (tmp_path / "mine/eva/up").symlink_to(tmp_path / "mine")
    corpus = load_directory([])
    assert set(corpus["speaker"]) == {"ben", "eva"} and get_exclusions(corpus).keys() == {
        "ana",
        "up",
    }


PARENT_NAMES = st.lists(st.sampled_from(["ana", "ben", "sad", "train", "wav", ".x"]), max_size=3)
FILE_NAMES = st.sampled_from(["1.wav", "2.MOV", "03a01Fa.wav", "03a01Fa.mp3", "s2_l_bbim3a.wav"])


@given(
    st.lists(st.tuples(PARENT_NAMES, FILE_NAMES), min_size=1, max_size=6),
    st.sampled_from(["", "", "speaker/clip", "*/label/speaker", "emodb"]),
)
def test_every_recording_is_loaded_or_excluded_unless_loading_raises(files, layout):
    with tempfile.TemporaryDirectory() as directory:
        paths = {Path(directory, *parents, name).resolve() for parents, name in files}
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        try:
            corpus = voxlib.load_corpus(directory, layout=layout)
        except voxlib.InputError as error:
            assert re.search("`layout`|no audio files", str(error))
        else:
            reported_paths = [*corpus["path"], *get_excluded_files(corpus)["path"]]
            assert sorted(reported_paths) == sorted(map(str, paths))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject non-UTF-8 file names")
def test_latin1_file_names_load(write_audio, tmp_path):
    directory = tmp_path / os.fsdecode("Zoë".encode("latin-1"))
    write_audio("x/sad/a.wav"), write_audio("x/sad/.b.wav")
    shutil.copy(tmp_path / "x/sad/a.wav", tmp_path / "x/sad" / os.fsdecode(b"\xe9.wav"))
    (tmp_path / "x").rename(directory)
    usable, excluded = screen(voxlib.load_corpus(tmp_path), n_jobs=1)
    assert usable["speaker"].tolist() == ["Zoë"] and len(excluded) == 2
    assert len(voxlib.load_corpus(tmp_path / "Zoë", layout="label/clip")) == 2
    (tmp_path / "list.csv").write_text("path,speaker\nZoë/sad/a.wav,z\n", "utf-8")
    assert Path(voxlib.load_corpus(tmp_path / "list.csv")["path"][0]).exists()


@pytest.mark.parametrize("name", ["Talk.WAV", "talk"])
def test_single_recording_loads_as_one_row(write_audio, name):
    path = write_audio(name, format="WAV")
    assert voxlib.load_corpus(path).to_numpy().tolist() == [[str(path), path.stem]]
    with pytest.raises(voxlib.InputError, match="is one recording"):
        voxlib.load_corpus(path, layout="speaker/clip")


def test_is_synthetic_matches_only_generated_stems(synthetic, touch, tmp_path, monkeypatch):
    assert synthetic["path"].map(is_synthetic).all()
    touch("synthetic_/synthetic_x/synthetic_x.wav", "synthetic_/ana/synthetic_s01_anger_1.wav")
    monkeypatch.chdir(tmp_path)
    assert voxlib.load_corpus("synthetic_")["path"].map(is_synthetic).tolist() == [False, False]

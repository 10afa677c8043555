from pathlib import Path

import pandas as pd
import pytest

import voxlib
from voxlib.corpora.loading import choose_corpus
from voxlib.corpora.table import UNFINISHED_MARKER


def get_rows(corpus, *columns):
    return corpus[list(columns)].fillna("").to_numpy().tolist()


def test_emodb_is_found_at_any_depth(touch, tmp_path):
    touch(
        "x/y/wav/03a01Fa.wav",
        "x/y/wav/08b02Wb.flac",
        "x/__MACOSX/wav/._03a01Fa.wav",
        "x/03a01Fa.txt",
    )
    expected = [["03", "happiness", "male", "a01"], ["08", "anger", "female", "b02"]]
    for name in ("emodb", "EmoDB", tmp_path / "x"):
        assert get_rows(voxlib.load_corpus(name), "speaker", "emotion", "sex", "text") == expected


def test_cremad_has_effort_and_sex_labels(touch):
    clips = ["IEO_ANG_HI", "IEO_ANG_LO", "IEO_NEU_XX", "ITH_SAD_X", "TIE_ANG_XX"]
    touch(
        *(
            f"CREMA-D/Audio{suffix.upper()}/1040_{clip}.{suffix}"
            for clip in clips
            for suffix in ("wav", "mp3")
        )
    )
    with pytest.raises(voxlib.InputError, match="VideoDemographics"):
        voxlib.load_corpus("cremad")
    touch("CREMA-D/VideoDemographics.csv", text='"ActorID","Sex"\n1040,"Male"\n')
    corpus = voxlib.load_corpus("cremad")
    assert corpus["effort"].fillna("").tolist() == ["high", "", "normal", "", "high"]
    assert set(corpus["sex"]) == {"male"}


def test_ravdess_excludes_song(touch):
    names = [
        "03-01-02-01-01-01-01",
        "03-01-05-02-01-02-12",
        "03-01-05-01-02-02-12",
        "03-02-05-02-01-02-12",
    ]
    touch(*(f"r/Actor_{name[-2:]}/{name}.wav" for name in names))
    assert get_rows(voxlib.load_corpus("ravdess"), "speaker", "emotion", "effort", "sex") == [
        ["01", "calm", "normal", "male"],
        ["12", "anger", "", "female"],
        ["12", "anger", "high", "female"],
    ]


def test_lombard_grid_prefers_spoken_text_to_prompt(touch):
    touch("g/audio/s2_l_bbim3a.wav", "g/audio/s46_p_gbszs_WRONG_sgbszs.wav")
    touch("g/audio/s5_1_12_3_r_lwwm2a.wav")
    assert get_rows(voxlib.load_corpus("lombard-grid"), "speaker", "effort", "text") == [
        ["s2", "high", "bbim3a"],
        ["s46", "normal", "sgbszs"],
        ["s5", "normal", "lwwm2a"],
    ]


def test_synthetic_corpus_loads_with_corrupt_or_unwritable_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("voxlib.corpora.synthetic.N_SPEAKERS", 1)
    monkeypatch.setenv("VOXLIB_CACHE", str(tmp_path / "cache"))
    clip_path = Path(voxlib.load_corpus("synthetic")["path"][0])
    original_bytes = clip_path.read_bytes()
    clip_path.write_bytes(original_bytes[:-4096] + bytes(4096))
    assert Path(voxlib.load_corpus("synthetic")["path"][0]).read_bytes() == original_bytes
    monkeypatch.setenv("VOXLIB_CACHE", str(clip_path / "below a file"))
    assert Path(voxlib.load_corpus("synthetic")["path"][0]).read_bytes() == original_bytes


def test_nemo_labels_are_parsed_from_file_names(touch):
    touch("n/samples/EB0_anger_1.wav", "n/samples/MP0_surprised_51.wav")
    assert get_rows(voxlib.load_corpus("nEMO"), "speaker", "emotion", "effort", "sex", "text") == [
        ["EB0", "anger", "high", "female", "1"],
        ["MP0", "surprise", "", "male", "51"],
    ]


def test_librispeech_uses_chapter_as_session(touch, tmp_path):
    touch("L/test-clean/60/12/60-12-0001.flac", "L/test-clean/7/34/7-34-0000.flac")
    with pytest.raises(voxlib.InputError, match=r"SPEAKERS\.TXT"):
        voxlib.load_corpus("librispeech")
    touch("L/SPEAKERS.TXT", text=";ID |SEX| NAME\n7    | F | a\n60   | M | |b|c\n")
    for name in ("librispeech", tmp_path / "L/test-clean"):
        assert get_rows(voxlib.load_corpus(name), "speaker", "sex", "session", "effort") == [
            ["60", "male", "12", "normal"],
            ["7", "female", "34", "normal"],
        ]


def test_date_stems_do_not_match_librispeech(touch, tmp_path):
    touch("mine/ana/sad/12-03-2024.wav")
    assert get_rows(voxlib.load_corpus(tmp_path / "mine"), "speaker", "emotion") == [
        ["ana", "sadness"]
    ]


def test_manifest_session_column_is_read_as_text(touch, tmp_path):
    touch("a.csv", text="path,speaker,Session\na.wav,ana,01\n")
    touch("b.csv", text="path,speaker,session_id\na.wav,ana,01\n")
    assert get_rows(voxlib.load_corpus(tmp_path / "a.csv"), "session") == [["01"]]
    assert get_rows(voxlib.load_corpus(tmp_path / "b.csv"), "session_id") == [["01"]]


def test_real_nemo_matches_publisher_metadata(get_real_corpus):
    corpus = get_real_corpus("nemo")
    metadata = pd.read_csv(Path(corpus["path"][0]).parents[1] / "data.tsv", sep="\t")
    merged = corpus.assign(file_id=[Path(p).name for p in corpus["path"]]).merge(
        metadata, on="file_id"
    )
    assert len(merged) == len(corpus) and (merged["sex"] == merged["gender"]).all()
    assert merged.groupby("text")["normalized_text"].nunique().max() == 1


def test_ldc_keeps_last_repetition(touch):
    touch("l/speech/cc_001.sph")
    lines = ["1.0 2.0 A: hot anger,May ninth", "2.5 3 A: [MISC]", "3.0 4.0 A: hot anger,May ninth"]
    lines += ["4 5 B: (again, please)", "5.0 6.5 A: happy,two thousand", "7 8 B: okay, next"]
    touch("l/transcr/cc_001.txt", text="\n".join(lines))
    assert get_rows(voxlib.load_corpus("ldc"), "speaker", "emotion", "start", "end", "channel") == [
        ["cc", "anger", 3.0, 4.0, 0],
        ["cc", "happiness", 5.0, 6.5, 0],
    ]


def test_speaker_label_layout_is_inferred(touch, tmp_path):
    touch(
        "zip/mine/03/Angry/a.WAV",
        "zip/mine/3/loud/b.m4a",
        "zip/mine/NA/sad/ab_001.mp3",
        "zip/mine/notes.txt",
    )
    assert get_rows(voxlib.load_corpus(tmp_path / "zip"), "speaker", "emotion", "effort") == [
        ["03", "anger", ""],
        ["3", "", "high"],
        ["NA", "sadness", ""],
    ]


def test_label_directories_of_single_speaker_are_not_speakers(touch, tmp_path):
    touch("mine/ana/sad/a.wav", "mine/ana/happy/b.wav")
    assert set(voxlib.load_corpus(tmp_path / "mine")["speaker"]) == {"ana"}
    with pytest.raises(voxlib.InputError, match="speaker/label/clip"):
        voxlib.load_corpus(tmp_path / "mine" / "ana")


def test_unfinished_or_unknown_corpus_raises(touch, tmp_path):
    touch("emodb/wav/03a01Fa.wav", f"emodb/{UNFINISHED_MARKER}")
    for name in ("emodb", tmp_path / "emodb", tmp_path / "emodb" / "wav"):
        with pytest.raises(voxlib.InputError, match="voxlib download"):
            voxlib.load_corpus(name)
    assert choose_corpus("", "emodb").attrs["name"] == "synthetic voices"
    with pytest.raises(voxlib.InputError, match="Did you mean 'emodb'"):
        voxlib.load_corpus("emobd")


def test_real_corpora_have_published_sizes(get_real_corpus):
    emodb, cremad = get_real_corpus("emodb"), get_real_corpus("cremad")
    assert emodb["emotion"].value_counts().tolist() == [127, 81, 79, 71, 69, 62, 46]
    assert cremad.groupby("sex")["speaker"].nunique().to_dict() == {"female": 43, "male": 48}

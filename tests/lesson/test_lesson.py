import io

import pandas as pd
import pytest

import voxlib
from voxlib.lesson import display
from voxlib.lesson.attribution import Attribution
from voxlib.lesson.parameters import (
    convert_parameter,
    match_speaker,
    parse_parameter,
    parse_types,
    read_parameters,
)
from voxlib.results.tables import encode_csv

CELL = 'output_dir: str = "x"\nn_states: int = 4  # a comment'


def test_a_misspelt_parameter_fails_with_a_suggestion():
    cells, values = [CELL, "# Parameters\nn_stats = 6\n"], {"output_dir": "x", "n_states": 4}
    with pytest.raises(voxlib.InputError, match="Did you mean 'n_states'"):
        read_parameters(cells, values)
    assert read_parameters(["a typo(", CELL, "mine = 1"], values) == values


@pytest.mark.parametrize(
    ("value", "type_name", "expected"),
    [
        ("false", "bool", False),
        (1, "bool", True),
        ("neutral,anger", "list[str]", ["neutral", "anger"]),
        ("['a', 'b']", "list[str]", ["a", "b"]),
        (64, "list[int]", [64]),
        ("800, 2200.5", "list[float]", [800, 2200.5]),
        (None, "str", ""),
    ],
)
def test_values_take_their_declared_type(value, type_name, expected):
    assert convert_parameter("p", value, type_name) == expected


@pytest.mark.parametrize(
    ("value", "type_name"), [("maybe", "bool"), (2.5, "int"), (True, "int"), ("nan", "float")]
)
def test_other_values_are_rejected(value, type_name):
    with pytest.raises(voxlib.InputError, match="parameter p must be"):
        convert_parameter("p", value, type_name)


def test_speaker_03_survives_papermill_unless_it_is_ambiguous():
    assert match_speaker(convert_parameter("speaker", 3, "str"), ["03", "30"]) == "03"
    assert match_speaker("03", ["03", "3"]) == "03"
    with pytest.raises(voxlib.InputError, match="'03' or '3'"):
        match_speaker(convert_parameter("speaker", 3, "str"), ["03", "3"])


def test_labels_stay_text_in_tables_and_pages(monkeypatch):
    labels = ["=1+1", "<b>x</b>", r"$\nonsense{$", "_hidden"]
    table = pd.DataFrame({"label": labels, "=score": -1.5})
    assert pd.read_csv(io.BytesIO(encode_csv(table))).iloc[0].to_dict() == {
        "label": "'=1+1",
        "'=score": -1.5,
    }

    pages = []
    monkeypatch.setattr(display, "display", lambda data, raw: pages.append(data["text/html"]))
    display.show_table(table, labels[1])
    display.say(labels[1])
    assert all("<b>x" not in page and "&lt;b&gt;x" in page for page in pages)


def test_a_parameter_without_a_type_takes_that_of_its_value():
    types = parse_types("a = 3\nb = 'x'\nc = False\nd = [1, 2]\ne = None\nf = (1, 2)")
    texts = ["2.5", "03", "no", "4,5", "plain", "(3, 4)"]
    values = [
        parse_parameter(name, text, types[name]) for name, text in zip(types, texts, strict=True)
    ]
    assert values == [2.5, "03", False, [4, 5], "plain", (3, 4)]
    assert type(values[3][0]) is int


@pytest.mark.parametrize(
    ("speakers", "expected"),
    [
        (["1", "2", "mean"], ["main"]),
        (["2", "3"], ["other"]),
        (["2"], ["main", "other"]),
        (["1", "3"], ["main", "other"]),
        ([], ["main", "other"]),
    ],
)
def test_a_table_is_attributed_to_the_corpus_with_its_speakers(speakers, expected, monkeypatch):
    corpora = {"subset": {"a.wav": "1"}, "other": {"c.wav": "2", "d.wav": "3"}}
    monkeypatch.setattr("voxlib.lesson.attribution.experiment_corpora", corpora)
    attribution = Attribution()
    attribution.include(pd.DataFrame({"path": ["a.wav", "b.wav"], "speaker": ["1", "2"]}))
    table = pd.DataFrame({"speaker": speakers, "accuracy": 0.5})
    assert attribution.list_sources("main", table) == expected
    assert attribution.list_sources("main", table.set_index("speaker")) == expected

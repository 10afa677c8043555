"""The exercises of notebooks 05 to 08: solutions and known errors, on small corpora and models."""

import ast
import re
from functools import cache
from unittest.mock import Mock

import pytest

import voxlib
from voxlib.cli.notebooks import read_notebook
from voxlib.errors import InputError
from voxlib.experiments.screening import screen
from voxlib.files import NOTEBOOKS
from voxlib.lesson.marking import IncorrectAnswerError
from voxlib.lesson.voices import few_voices

VERIFICATION_PARAMETERS = {
    "codec": "none",
    "mfcc_components": 4,
    "cog_components": 4,
    "cog_sizes": [8],
}
# For each notebook, two variants: (query on the synthetic corpus, parameters).
VARIANTS = {
    "05": [
        ("effort.notna()", VERIFICATION_PARAMETERS),
        (
            "effort.notna() and speaker > 's04'",
            VERIFICATION_PARAMETERS | {"seed": 1, "relevance": 4.0},
        ),
    ],
    "06": [
        ("speaker <= 's04'", {}),
        ("speaker > 's10'", {"seed": 1, "prior_frames": 50.0, "emotions": ["anger", "sadness"]}),
    ],
    "07": [("speaker <= 's03'", {}), ("speaker > 's10'", {"seed": 1})],
    "08": [
        ("effort.notna()", {"codec": "none"}),
        ("effort.notna() and speaker > 's04'", {"codec": "none", "seed": 1}),
    ],
}
# Setup code: a substring that selects a notebook cell, or "!" and a faster substitute for one.
SETUP_STEPS = {
    "05": ["few_voices(", "cog_names = ", "setup = ", "!trials = population(results.scores)"],
    "06": ["Reference.fit(", "!whole = voxlib.warp(frames)[:, 0]"],
    "07": ["!recordings, sr = lesson.recordings, 16000", "def ridge(", "chosen = penalties"],
    "08": [
        "!recordings = lesson.recordings.assign(sex='male') if seed else lesson.recordings",
        "people = rng",
        "!systems = {'a': cog_system(2)}",
        "!results = verification_experiment(recordings, systems, codec=codec, n_jobs=1)",
        "!true, false = target_and_nontarget(results.scores, 'a', 'high')",
    ],
}
# (notebook, variant, exercise, substring of the solution, replacement, substring of the hint)
KNOWN_ERRORS = [
    ("05", 1, 1, "1000", "relevance", "notebook's relevance"),
    ("05", 0, 1, "score(test)", "score(enrolment)", "enrolment itself"),
    ("05", 0, 1, "[0]", "[0] * len(test)", "not the sum"),
    ("05", 0, 1, "1000", "100", "Pass 1000"),
    ("05", 0, 2, "0.99", "0.01", "accepts 99%"),
    ("05", 0, 2, '"normal"', '"high"', "from high effort"),
    ("05", 0, 2, "targets <", "targets >=", "proportion accepted"),
    ("05", 0, 2, "fixed = threshold, ", "fixed = ", "Give the pair"),
    ("05", 0, 3, ", mid_band=(300, 1200), high_band=(1200, 3400)", "", "scores as `cog` does"),
    ("05", 0, 3, '"three", list(three)', '"three", ["mfcc", "cog"]', "omits `moved`"),
    ("05", 0, 3, "study = study.fuse", "study.fuse", "no system named `three`"),
    ("05", 0, 3, "3400", "3000", "Check the bands"),
    ("06", 0, 1, "replace(reference, prior_frames=np.full(4, 1e9))", "reference", "original ref"),
    ("06", 0, 1, "np.abs", "", "absolute values"),
    ("06", 0, 1, "fixed[:, 0]", "fixed[:, 1]", "column 0"),
    ("06", 0, 2, "return not", "return", "inverted"),
    ("06", 0, 2, "normalise(x[:half])", "normalise(x)[:half]", "never finds"),
    ("06", 0, 2, "), normalise(x)[:half]", ")[:, 0], normalise(x)[:half, 0]", "pitch alone"),
    ("06", 0, 3, "warper.push(furthest)", "", "one warper for both"),
    ("06", 0, 3, "max(", "min(", "nearest speaker"),
    ("07", 0, 1, "voxlib.zscore", "voxlib.warp", "warping's predictions"),
    ("07", 0, 1, "voxlib.zscore", "voxlib.warping.unchanged", "Nothing was normalised"),
    ("07", 0, 1, ' normalisers={"zscore": voxlib.zscore},', "", "the normaliser `zscore`"),
    ("07", 0, 2, "x[~test], labels[~test]", "x, labels", "trained on the rows"),
    ("07", 0, 2, "uar(labels, predicted)", "np.mean(labels == predicted)", "the accuracy"),
    ("07", 0, 2, "uar(labels, predicted)", "0.5", "For each fold"),
    ("07", 0, 3, "    x = x[np.isfinite(x[:, 0])]\n", "", "Drop those frames"),
    ("07", 0, 3, "x.std", "x.var", "variances"),
    ("07", 0, 3, "np.zeros(8)", "np.ones(8)", "eight zeros"),
    ("07", 0, 3, ", x.std(axis=0)", "", "eight numbers"),
    ("08", 0, 1, "100", "0.01", "tolerance of 0.01"),
    ("08", 0, 1, ".with_tolerance(100)", "", "tolerance of 1"),
    ("08", 0, 1, "np.mean", "", "Give their mean"),
    ("08", 0, 2, "voxlib.eer, cllr", "cllr, voxlib.eer", "EER first"),
    ("08", 0, 2, "[metric(5 * true, 5 * false) -", "[-metric(5 * true, 5 * false) +", "reversed"),
    ("08", 0, 2, "5 * false", "false", "Multiply both"),
    ("08", 1, 3, "experiment(kept", "experiment(recordings", "Keep 6 male speakers"),
    ("08", 1, 3, '"few"', '"small"', "no system named `few`"),
    ("08", 1, 3, "copies=0", "copies=0, cohort=False", "Keep the result of"),
]  # fmt: skip


@cache
def read_cells(notebook_id):
    (path,) = NOTEBOOKS.glob(f"{notebook_id}_*.ipynb")
    return read_notebook(path).cells


def get_tagged_sources(notebook_id, tag):
    return [cell.source for cell in read_cells(notebook_id) if tag in cell.metadata.get("tags", ())]


def find_cell_source(notebook_id, text):
    return next(
        c.source for c in read_cells(notebook_id) if c.cell_type == "code" and text in c.source
    )


def build_namespace(notebook_id, query, parameters):
    recordings, _ = screen(voxlib.load_corpus("synthetic").query(query), n_jobs=1)
    namespace = {"lesson": Mock(recordings=recordings)}
    exec(get_tagged_sources(notebook_id, "parameters")[0], namespace)
    for statement in ast.parse(find_cell_source(notebook_id, "Lesson(")).body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            exec(ast.unparse(statement), namespace)
    namespace |= parameters | {"n_jobs": 1, "say": Mock()}
    for step in SETUP_STEPS[notebook_id]:
        exec(step[1:] if step[0] == "!" else find_cell_source(notebook_id, step), namespace)
    return namespace


@cache
def get_namespace(notebook_id, variant):
    return build_namespace(notebook_id, *VARIANTS[notebook_id][variant])


def get_solution(notebook_id, exercise):
    return re.search(
        r"```python\n(.*?)```", get_tagged_sources(notebook_id, "answer")[exercise - 1], re.S
    )[1]


def submit_answer(notebook_id, variant, exercise, code, capsys):
    """Run `code` and then the exercise's check, and return the check's output."""
    namespace = dict(get_namespace(notebook_id, variant))
    exec(code, namespace)
    capsys.readouterr()
    exec(get_tagged_sources(notebook_id, "check")[exercise - 1], namespace)
    return capsys.readouterr().out


def strip_final_expression(code):
    """Remove the last statement of `code` if it is an expression, which only displays a value."""
    tree = ast.parse(code)
    return ast.unparse(tree.body[:-1] if isinstance(tree.body[-1], ast.Expr) else tree.body)


@pytest.mark.parametrize("exercise", [1, 2, 3])
@pytest.mark.parametrize("variant", [0, 1])
@pytest.mark.parametrize("notebook_id", VARIANTS)
def test_solution_is_accepted(notebook_id, variant, exercise, capsys):
    assert "Correct." in submit_answer(
        notebook_id, variant, exercise, get_solution(notebook_id, exercise), capsys
    )


@pytest.mark.parametrize(("notebook_id", "variant", "exercise", "old", "new", "hint"), KNOWN_ERRORS)
def test_known_error_raises_its_hint(notebook_id, variant, exercise, old, new, hint, capsys):
    code = strip_final_expression(get_solution(notebook_id, exercise).replace(old, new))
    with pytest.raises(IncorrectAnswerError, match=hint):
        submit_answer(notebook_id, variant, exercise, code, capsys)


@pytest.mark.parametrize("exercise", [1, 2, 3])
@pytest.mark.parametrize("notebook_id", VARIANTS)
def test_blank_is_unanswered_and_arbitrary_value_is_rejected(notebook_id, exercise, capsys):
    blank = get_tagged_sources(notebook_id, "exercise")[exercise - 1]
    assert "Not answered yet." in submit_answer(notebook_id, 0, exercise, blank, capsys)
    for value in ("0.5", "'yes'", "(0, 1)"):
        with pytest.raises(IncorrectAnswerError):
            submit_answer(notebook_id, 0, exercise, blank.replace("None", value), capsys)


@pytest.mark.parametrize(
    ("notebook_id", "exercise", "old", "new"),
    [
        ("05", 2, "0.99", "0.99, method='higher'"),
        ("05", 2, "0.99", "0.99, method='lower'"),
        ("05", 3, '"three", list(three)', '"three", ["moved", "cog", "mfcc"]'),
        ("07", 3, "x.std(axis=0)", "x.std(axis=0, ddof=1)"),
        ("08", 3, "head(6)", "tail(6)"),
    ],
)
def test_alternative_solution_is_accepted(notebook_id, exercise, old, new, capsys):
    code = get_solution(notebook_id, exercise)
    assert old in code
    code = strip_final_expression(code.replace(old, new))
    assert "Correct." in submit_answer(notebook_id, 1, exercise, code, capsys)


@pytest.mark.parametrize(("n_components", "is_reduced"), [(4, False), (4096, True)])
def test_05_reports_insufficient_speech_only_if_n_components_was_reduced(n_components, is_reduced):
    query, parameters = VARIANTS["05"][1]
    namespace = build_namespace("05", query, parameters | {"mfcc_components": n_components})
    say = namespace["say"] = Mock()
    exec(find_cell_source("05", "too little speech"), namespace)
    messages = [call.args[0].split(" Gaussians")[0] for call in say.call_args_list]
    assert messages == [f"mfcc has too little speech for {n_components}"] * is_reduced


def test_few_voices_raises_with_a_hint_for_too_few_speakers(synthetic):
    recordings, _ = screen(synthetic.query("speaker <= 's03'"), n_jobs=1)
    with pytest.raises(InputError, match=r"3 have enough\. Add more people"):
        few_voices(recordings, 2, codec="none", n_jobs=1)

"""`voxlib new --nbgrader`, and an end-to-end test of its course with nbgrader."""

import os
import re
import subprocess
import sys

import nbformat
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from voxlib.cli.main import main
from voxlib.cli.notebooks import has_tag, read_notebook
from voxlib.files import NOTEBOOKS
from voxlib.lesson.grading import find_hard_coded_values

LESSON_CELLS = [
    """import numpy as np
from voxlib.lesson.display import say
from voxlib.lesson.marking import check_answer
from voxlib.lesson.run import Lesson

lesson = Lesson("01_tiny", usual_corpus="emodb")""",
    'seconds = lesson.recordings["duration"].to_numpy().copy()',
    "lesson.finish()",
]
# The variable, the worked answer and the expected value. Five speakers have clips of 1 to 5 s.
EXERCISES = [
    ("total", "total = scale * seconds.sum()", "lambda: scale * sum(seconds)"),
    ("shortest", "shortest = seconds.min()", "lambda: sorted(seconds)[0]"),
    ("longest", "longest = seconds.max()", "lambda: sorted(seconds)[-1]"),
]
CORRECT = [answer for _, answer, _ in EXERCISES]
# For each student: the three answers, and the points for each. The teacher has set `scale` to 2.
SUBMISSIONS = {
    "correct": ([CORRECT[0], f"{CORRECT[1]}\nnp.log(0)", CORRECT[2]], [2, 2, 2]),
    "partial": (
        ["seconds[:] = 0\ntotal = 1 + seconds", "shortest = lesson.recordings.duration.min()", ""],
        [0, 2, 0],
    ),
    "crashing": (
        ["seconds = None\ntotal = 1 / 0", "shortest = (", f"{CORRECT[2]}\nsay(str(longest))"],
        [0, 0, 2],
    ),
    # Values pasted from the student's run. The last is also correct for the autograder's speakers.
    "pasting": (["total = 2 * 15", "shortest = 2 / 2", "longest = np.float64(5.0)"], [0, 0, 0]),
    "blank": (["", "", ""], [0, 0, 0]),
}


def create_course(directory, *arguments):
    return CliRunner().invoke(main, ["new", str(directory), "--nbgrader", *arguments])


def index_by_grade_id(notebook):
    cells = [cell for cell in notebook.cells if "nbgrader" in cell.metadata]
    return {cell.metadata.nbgrader.grade_id: cell for cell in cells}


@pytest.fixture
def source_path(tmp_path, write_audio, monkeypatch):
    """The path of a minimal notebook that replaces the packaged notebooks."""
    for duration in range(1, 6):
        noise = np.random.default_rng(duration).normal(0, 0.1, duration * 8000)
        write_audio(f"five/s{duration}/anger/a.wav", noise, 8000)
    parameters = (
        f"corpus: str = {str(tmp_path / 'five')!r}\noutput_dir: str = 'results/01_tiny'\n"
        "seed: int = 0\nn_jobs: int = 1\nspeaker: str = ''\nscale: int = 1"
    )
    cells = [
        new_markdown_cell("# Tiny\n\nSee [the next](02_next.ipynb)."),
        new_code_cell(parameters, metadata={"tags": ["parameters"]}),
        *map(new_code_cell, LESSON_CELLS),
    ]
    for number, (name, answer, expected) in enumerate(EXERCISES, 1):
        answer_markdown = f"<details>\n\n```python\n{answer}\n```\n\nSeconds add up.\n\n</details>"
        options = "hint='Use `seconds`.', extract_value=extract_with_warning"
        check = f"check_answer({name}, {expected}, {options})"
        cells += [
            new_markdown_cell(f"**{number}. Ask.**", metadata={"tags": ["why"] * (number == 1)}),
            new_code_cell(f"{name} = None", metadata={"tags": ["exercise"]}),
            new_markdown_cell(answer_markdown, metadata={"tags": ["answer"]}),
            new_code_cell(check, metadata={"tags": ["check"]}),
        ]
    cells[3].source += "\nextract_with_warning = lambda answer: answer + np.exp(np.log(0))"
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    (tmp_path / "notebooks").mkdir()
    path = tmp_path / "notebooks/01_tiny.ipynb"
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    monkeypatch.setattr("voxlib.cli.course.NOTEBOOKS", path.parent)
    return path


@pytest.mark.skipif(sys.platform == "win32", reason="nbgrader's exchange needs Unix")
def test_nbgrader_workflow_exports_expected_grades(source_path, tmp_path):
    api = pytest.importorskip("nbgrader.api")
    course, exchange = tmp_path / "speech course", tmp_path / "exchange"
    exchange.mkdir()

    def run_nbgrader(*arguments):
        jupyter_directories = {
            f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA")
        }
        command = [sys.executable, "-m", "nbgrader", *arguments]
        completed = subprocess.run(
            command,
            cwd=course,
            env=os.environ | jupyter_directories,
            capture_output=True,
            text=True,
        )
        assert completed.returncode == 0, completed.stderr

    assert create_course(course).exit_code == 0
    assignment_path = course / "source/01_tiny/01_tiny.ipynb"
    assignment_path.write_text(
        assignment_path.read_text().replace("scale: int = 1", "scale: int = 2")
    )
    run_nbgrader("generate_assignment", "01_tiny")
    run_nbgrader("release_assignment", "01_tiny", f"--Exchange.root={exchange}")
    (released,) = exchange.glob("speech_course/outbound/01_tiny/*.ipynb")
    text = released.read_text()
    assert "scale: int = 2" in text and "../02_next/02_next.ipynb" in text
    assert not re.search(r"seconds\.sum|add up|grading|seed \+=|HIDDEN", text)

    for student, (answers, _) in SUBMISSIONS.items():
        cells = index_by_grade_id(notebook := read_notebook(released))
        for number, answer in enumerate(answers, 1):
            cells[f"answer_{number}"].source += answer and f"\n{answer}"
        directory = course / "submitted" / student / "01_tiny"
        directory.mkdir(parents=True)
        if student == "correct":  # also edits a lesson cell, and submits a results directory
            cells["why_1"].source = "Each clip counts once."
            notebook.cells[3].source = "raise KeyError"
            (directory / "results/01_tiny").mkdir(parents=True)
            (directory / "results/01_tiny/run.json").write_text('{"notebook": "another"}')
        nbformat.write(notebook, directory / released.name)
    run_nbgrader("autograde", "01_tiny")

    with api.Gradebook(f"sqlite:///{course / 'gradebook.db'}") as gradebook:
        for student, (_, points) in SUBMISSIONS.items():
            grades = gradebook.find_submission_notebook("01_tiny", "01_tiny", student).grades
            scores = {grade.name: grade.auto_score for grade in grades}
            assert [scores[f"check_{number}"] for number in (1, 2, 3)] == points, student
            assert scores["why_1"] == (None if student == "correct" else 0)
        gradebook.find_grade("why_1", "01_tiny", "01_tiny", "correct").manual_score = 1
        gradebook.db.commit()
    run_nbgrader("export")
    grades = pd.read_csv(course / "grades.csv", index_col="student_id")
    expected = {"correct": 7, "partial": 2, "crashing": 2, "pasting": 0, "blank": 0}
    assert grades["score"].to_dict() == expected and set(grades["max_score"]) == {7}

    graded_cells = index_by_grade_id(
        read_notebook(course / "autograded/pasting/01_tiny/01_tiny.ipynb")
    )
    assert graded_cells["check_1"].outputs[0].evalue == "Not yet. Use `seconds`."
    assert "`longest` is typed in" in graded_cells["check_3"].outputs[0].evalue


def test_each_notebook_with_exercises_becomes_a_valid_assignment(tmp_path):
    nbgraderformat = pytest.importorskip("nbgrader.nbgraderformat")
    assert create_course(tmp_path).exit_code == 0
    for path in NOTEBOOKS.glob("[0-9]*.ipynb"):
        cells = read_notebook(path).cells
        assignment = nbgraderformat.read(tmp_path / "source" / path.stem / path.name, 4)
        points = sum(
            cell.metadata.nbgrader.get("points", 0)
            for cell in index_by_grade_id(assignment).values()
        )
        assert points == 3 * 2 + sum(has_tag(cell, "why") for cell in cells)
        code = "\n".join(cell.source for cell in assignment.cells if cell.cell_type == "code")
        assert code.count("grading.prepare_for_marking(") == 1
        compile(code, path.name, "exec")
    assert not (tmp_path / "source/template").exists()


def test_existing_course_files_are_preserved(source_path, tmp_path):
    create_course(tmp_path / "course")
    (config_path := tmp_path / "course/nbgrader_config.py").write_text("edited")
    assert create_course(tmp_path / "course").stdout.count("Kept") == 2
    assert config_path.read_text() == "edited"


def test_exercise_without_check_is_rejected_before_writing(source_path, tmp_path):
    notebook = read_notebook(source_path)
    notebook.cells.pop()
    nbformat.write(notebook, source_path)
    assert "`longest = None` needs" in create_course(tmp_path / "course").stderr
    assert not (tmp_path / "course").exists()


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x = None\nx = -0.25\nprint(x)", {"x": -0.25}),
        ("x = {'a': np.float32(1.5)}", {"x": {"a": 1.5}}),
        ("x = 0.5\nx = y.mean()", {}),
        ("x = float(y.mean())", {}),
        ("x = 4\nfor n in sizes:\n    x = n", {}),
        ("if y.any():\n    x = 1\nelse:\n    x = 2", {}),
        ("x = (", {}),
    ],
)
def test_only_literal_assignments_count_as_hard_coded(code, expected):
    assert find_hard_coded_values(code) == expected

"""Converting a notebook to the source of an nbgrader assignment, according to its cell tags."""

import re
from itertools import pairwise

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from voxlib.cli.notebooks import (
    extract_answer_code,
    extract_answer_explanation,
    has_tag,
    parse_parameter_types,
)
from voxlib.errors import InputError
from voxlib.lesson.grading import find_hard_coded_values
from voxlib.lesson.parameters import parse_literals

CODE_POINTS, WRITTEN_POINTS = 2, 1

_LESSON_ASSIGNMENT = re.compile(r"^lesson = Lesson\(.*?\)$", re.MULTILINE | re.DOTALL)
_GRADING_IMPORT = "from voxlib.lesson import grading\n"
_MARKING_RULES = """\
**How this is marked.** Your notebook is run again on other speakers and with another seed, so \
compute each answer from the notebook's variables. A number that you type in earns nothing, even \
if its check says "Correct." here. Keep all of your code in the answer cells: the lesson's own \
cells are put back as they were. Each exercise is marked on its own, so hand in what you have."""


def convert_to_assignment(notebook: NotebookNode, name: str) -> NotebookNode:
    """Add nbgrader's solution regions, hidden tests, written answers and points, in place."""
    _add_marking_setup(notebook)
    cells, remaining, number = list[NotebookNode](), list(notebook.cells), 0
    while remaining:
        cell = remaining.pop(0)
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
        if has_tag(cell, "exercise"):
            next_cells, remaining = remaining[:2], remaining[2:]
            if not cells or sum(map(has_tag, next_cells, ("answer", "check"), strict=False)) < 2:
                raise InputError(
                    f"In {name}, the exercise `{cell.source}` needs a prompt cell before it, and "
                    "after it a cell tagged `answer` and then one tagged `check`."
                )
            prompt, number = cells.pop(), number + 1
            if number == 1:  # insert the rules after the section heading, if the prompt has one
                prompt.source = re.sub(r"\A(#.*\n+)?", rf"\1{_MARKING_RULES}\n\n", prompt.source)
            cells += _convert_exercise(number, prompt, cell, *next_cells)
        elif cell.cell_type == "code":
            cells.append(_set_nbgrader_metadata(cell, f"lesson_{cell.id}"))
        else:
            cells.append(cell)
    notebook.cells = cells
    return notebook


def _add_marking_setup(notebook: NotebookNode) -> None:
    """Add the hidden code that changes the seed and speakers, and snapshots the variables."""
    types = parse_parameter_types(notebook)
    overrides = ["seed += 1"] if "seed" in types else []
    arguments = "lesson"
    if "speaker" in types:
        overrides.append('seen_speaker, speaker = speaker, ""')
        arguments += ", seen_speaker"
    setup = _format_hidden_test(_GRADING_IMPORT, f"grading.prepare_for_marking({arguments})")
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in code_cells:
        if has_tag(cell, "parameters"):
            cell.source += "\n" + _format_hidden_test("# For the marking alone.", *overrides)
        cell.source = _LESSON_ASSIGNMENT.sub(lambda match: f"{match[0]}\n{setup}", cell.source)
    for cell, next_cell in pairwise(code_cells):
        if has_tag(next_cell, "exercise") and not has_tag(cell, "check"):
            snapshot = _format_hidden_test(_GRADING_IMPORT, "grading.exercises_follow()")
            cell.source = f"{snapshot}\n{cell.source}"


def _convert_exercise(
    number: int,
    prompt: NotebookNode,
    stub: NotebookNode,
    answer: NotebookNode,
    check: NotebookNode,
) -> list[NotebookNode]:
    """The assignment's cells for one exercise. A prompt tagged `why` adds a written answer."""
    code = extract_answer_code(answer)
    # A student may hard-code a variable only if the worked answer does.
    computed_names = [
        repr(name)
        for name in parse_literals(stub.source)
        if not find_hard_coded_values(code).get(name)
    ]
    stub.source += f"\n### BEGIN SOLUTION\n{code}\n### END SOLUTION"
    hidden_test = _format_hidden_test(f"grading.check_follows({', '.join(computed_names)})")
    check.source = f"{hidden_test}\n{check.source}"
    check.outputs, check.execution_count = [], None
    cells = [
        prompt,
        _set_nbgrader_metadata(stub, f"answer_{number}", solution=True),
        _set_nbgrader_metadata(check, f"check_{number}", points=CODE_POINTS),
    ]
    if has_tag(prompt, "why"):
        request = f"Give the explanation that exercise {number} asks for, in a few sentences."
        explanation = new_markdown_cell(extract_answer_explanation(answer), id=f"why-{number}")
        cells.append(new_markdown_cell(request, id=f"explain-{number}"))
        cells.append(
            _set_nbgrader_metadata(
                explanation, f"why_{number}", solution=True, points=WRITTEN_POINTS
            )
        )
    return cells


def _set_nbgrader_metadata(
    cell: NotebookNode, grade_id: str, *, solution: bool = False, points: int = 0
) -> NotebookNode:
    """Unless `solution`, the cell is locked: nbgrader restores its source before marking."""
    cell.metadata["deletable"] = False
    cell.metadata["nbgrader"] = {
        "schema_version": 3,
        "grade_id": grade_id,
        "solution": solution,
        "locked": not solution,
        "grade": bool(points),
        "task": False,
        **({"points": points} if points else {}),
    }
    return cell


def _format_hidden_test(*lines: str) -> str:
    return "\n".join(["### BEGIN HIDDEN TESTS", *lines, "### END HIDDEN TESTS"])

"""Creating an nbgrader course: one assignment for each notebook that has exercises."""

import re
from pathlib import Path

import nbformat

from voxlib.cli.assignment import convert_to_assignment
from voxlib.cli.notebooks import (
    has_tag,
    insert_installer_cell,
    read_notebook,
    resolve_pip_source,
    write_missing_files,
)
from voxlib.files import NOTEBOOKS

_CONFIG_TEMPLATE = """\
c = get_config()  # noqa: F821

c.CourseDirectory.course_id = {course_id!r}
# A submitted results directory would conflict with the one that autograding writes.
c.CourseDirectory.ignore = [".ipynb_checkpoints", "*.pyc", "__pycache__", "feedback", "results"]

# Students may edit the lesson's cells. Autograding restores their source.
c.LockCells.lock_readonly_cells = False
c.ClearSolutions.code_stub = {{"python": "# Your code here"}}
# The autograding setup is in hidden test regions of cells that have no points.
c.ClearHiddenTests.enforce_metadata = False

# In seconds per cell. With a cold cache, one cell may run a whole experiment.
c.Execute.timeout = 600
# Otherwise a correct answer that prints a warning would get no points.
c.IgnorePattern.enabled = True
c.IgnorePattern.pattern = "(?s)."
"""


def create_course(directory: Path, *, install_from: str = "") -> dict[Path, bool]:
    """Write a course into `directory`. Returns whether each file was written or already existed."""
    install_from = install_from and resolve_pip_source(install_from)
    course_id = re.sub(r"[^\w-]", "_", directory.resolve().name)
    contents = {directory / "nbgrader_config.py": _CONFIG_TEMPLATE.format(course_id=course_id)}
    for source in sorted(NOTEBOOKS.glob("*.ipynb")):
        notebook = read_notebook(source)
        if not any(has_tag(cell, "exercise") for cell in notebook.cells):
            continue
        if install_from:
            notebook = insert_installer_cell(notebook, install_from)
        for cell in notebook.cells:
            if cell.cell_type == "markdown":  # each notebook moves to a separate directory
                cell.source = re.sub(r"\]\((\d\d_\w+)\.ipynb", r"](../\1/\1.ipynb", cell.source)
        assignment = convert_to_assignment(notebook, source.name)
        contents[directory / "source" / source.stem / source.name] = (
            nbformat.writes(assignment) + "\n"
        )
    return write_missing_files(contents)

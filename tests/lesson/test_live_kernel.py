"""The rule for saving results, in a live kernel, with the requests that front ends send."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from queue import Empty

import nbformat
import pandas as pd
import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbformat.v4 import new_code_cell

from voxlib.cli.execution import execute_notebook
from voxlib.cli.notebooks import insert_installer_cell, read_notebook
from voxlib.files import NOTEBOOKS
from voxlib.lesson.clean_run import MAX_BATCH_INTERVAL

TIMEOUT_SECONDS = 300
RESTART = "Restart Kernel and Run All Cells"


class Session:
    """An open notebook and its kernel. A cell is selected by a substring of its source.

    `front_end` is "jupyterlab" (the file's cell ids), "vscode" (other ids), "classic" (no ids) or
    "hosted" (neither ids nor a notebook path).
    """

    def __init__(self, path, front_end):
        self.path, self.front_end, self.notebook = path, front_end, read_notebook(path)
        self.cells, self.messages, self.deleted_ids = self.notebook.cells, [], []
        self.start_kernel()

    def start_kernel(self):
        self.manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        session_name = str(self.path) if self.front_end in ("jupyterlab", "classic") else ""
        env = {"JPY_SESSION_NAME": session_name, "VOXLIB_DATA": str(self.path.parent / "data")}
        self.manager.start_kernel(cwd=self.path.parent, env=os.environ | env)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(TIMEOUT_SECONDS)
        if self.front_end == "vscode":
            self.run_internal(f"__vsc_ipynb_file__ = {str(self.path)!r}", silent=True)

    def stop_kernel(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def restart_kernel(self):
        self.stop_kernel()
        self.start_kernel()

    def find_index(self, text):
        return next(
            index
            for index, cell in enumerate(self.cells)
            if cell.cell_type == "code" and text in cell.source
        )

    def edit_cell(self, old, new):
        cell = self.cells[self.find_index(old)]
        cell.source = cell.source.replace(old, new)

    def insert_cell(self, source, *, above):
        self.cells.insert(self.find_index(above), new_code_cell(source))

    def delete_cell(self, text):
        self.deleted_ids.append(self.cells.pop(self.find_index(text)).id)

    def save_file(self):
        nbformat.write(self.notebook, self.path)

    def rename_file(self, name):
        self.path = self.path.rename(self.path.with_name(name))

    def run_internal(self, code, *, silent):
        request_id = self.client.execute(code, silent=silent, store_history=False)
        return self._wait_for_reply(request_id)

    def run_cell(self, text, *, interrupt_if=None):
        """Run one cell, and return what it wrote to stderr or raised."""
        (request_id,) = self._send_cells([self.cells[self.find_index(text)]])
        return self._wait_for_reply(request_id, interrupt_if)

    def step_through(self, start="", *, stop=None):
        """Press Shift+Enter on each cell from `start` up to `stop`, which is not run."""
        cells = self.cells[self.find_index(start) : stop and self.find_index(stop)]
        output = "".join(
            self._wait_for_reply(request_id)
            for cell in cells
            for request_id in self._send_cells([cell])
        )
        time.sleep(MAX_BATCH_INTERVAL.total_seconds())  # a user is slower than Run All
        return output

    def run_all(self):
        return "".join(map(self._wait_for_reply, self._send_cells(self.cells)))

    def _send_cells(self, cells):
        request_ids = []
        for cell in (cell for cell in cells if cell.cell_type == "code"):
            content = {"code": cell.source, "silent": False, "allow_stdin": True}
            request = self.client.session.msg("execute_request", content | {"stop_on_error": False})
            request["metadata"] = {
                "jupyterlab": {"cellId": cell.id, "deletedCells": self.deleted_ids},
                "vscode": {"cellId": f"vscode-notebook-cell:{cell.id}"},
            }.get(self.front_end, {})
            self.client.shell_channel.send(request)
            request_ids.append(request["header"]["msg_id"])
        self.deleted_ids = []  # JupyterLab reports a deletion once
        return request_ids

    def _wait_for_reply(self, request_id, interrupt_if=None):
        output, deadline = "", time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            try:
                self.messages.append(message := self.client.get_iopub_msg(timeout=0.01))
            except Empty:
                if interrupt_if and interrupt_if():
                    self.manager.interrupt_kernel()
                    interrupt_if = None
                continue
            content = message["content"]
            if message["msg_type"] == "error":
                output += f"Raised {content['ename']}: {content['evalue']}\n"
            elif message["msg_type"] == "stream" and content["name"] == "stderr":
                output += content["text"]
            is_reply = message["parent_header"].get("msg_id") == request_id
            if is_reply and content.get("execution_state") == "idle":
                return output
        raise TimeoutError(request_id)


@pytest.fixture
def open_notebook():
    sessions = []

    def open_notebook(path, front_end="jupyterlab"):
        sessions.append(Session(path, front_end))
        return sessions[-1]

    yield open_notebook
    for session in sessions:
        session.stop_kernel()


@pytest.fixture
def template(open_notebook, small_corpus, tmp_path):
    """The template, with unsaved parameters that select four voices under another name."""
    (tmp_path / "clips").mkdir()
    paths = [tmp_path / f"clips/{index}.wav" for index in small_corpus.index]
    for source, path in zip(small_corpus["path"], paths, strict=True):
        Path(source).copy(path)
    rows = small_corpus.assign(path=paths, speaker="copy_" + small_corpus["speaker"])
    rows.to_csv(tmp_path / "copies.csv", index=False)
    session = open_notebook((NOTEBOOKS / "template.ipynb").copy_into(tmp_path))
    session.edit_cell('corpus: str = ""', 'corpus: str = "copies.csv"')
    session.edit_cell("n_jobs: int = -1", "n_jobs: int = 1")
    return session


def read_record(directory):
    return json.loads((directory / "run.json").read_text())


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


def assert_not_saved(output, reason):
    assert "Nothing was saved" in output and reason in output and RESTART in output
    assert "Raised" not in output


def test_an_edited_feature_is_saved_only_after_a_restart(template, tmp_path):
    directory = tmp_path / "results/template"
    assert template.run_all() == ""
    previous_files = read_files(directory)
    template.edit_cell("voxlib.prosodic_features(y, sr=sr), aperiodicity", "aperiodicity")
    assert template.run_cell("def my_features") == ""
    assert_not_saved(template.run_cell("finish()"), "`def my_features(y, *, sr):` ran more than")
    output = template.run_all()
    assert output.startswith("This run will not be saved")
    assert_not_saved(output, "The parameters cell ran more than once")
    assert read_files(directory) == previous_files

    template.restart_kernel()
    assert template.run_all() == ""
    assert read_files(directory)["accuracy.csv"] != previous_files["accuracy.csv"]


def test_a_pasted_recipe_is_saved_under_its_own_corpus(template, root, tmp_path):
    page = (root / "docs/adapting.md").read_text("utf-8")
    set_up, recipe, *_ = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    for source in (
        set_up + "for_emotion = for_emotion[for_emotion.speaker <= 's03']",
        recipe,
        'lesson.save("recipe", results.speaker_table("five_class"))\n'
        'lesson.show(results.accuracy, "Recipe")\n'
        'means = results.by_speaker("five_class").mean().to_frame()\n'
        'lesson.save("ambiguous", means)\n'
        'lesson.save("explicit", means, corpus="synthetic voices")',
    ):
        template.insert_cell(source, above="finish()")
    assert template.run_all() == ""
    directory = tmp_path / "results/template"
    labels = {path.stem: set(pd.read_csv(path)["corpus"]) for path in directory.glob("*.csv")}
    assert labels == {
        "accuracy": {"copies"},
        "recipe": {"synthetic voices"},
        "explicit": {"synthetic voices"},
        "ambiguous": {"copies, synthetic voices"},
        "left_out": set(),
    }
    assert "Recipe (synthetic voices)" in str(template.messages)
    assert "(copies, synthetic voices)" in (directory / "accuracy.svg").read_text("utf-8")
    assert read_record(directory)["corpus"] == "copies, synthetic voices"


def test_an_interrupt_waits_for_an_import_and_prevents_saving(template, tmp_path):
    assert template.step_through(stop="setup = ") == ""
    template.run_internal(
        "import sys\n"
        "sys.addaudithook(lambda event, args: event == 'import' and args[0] == 'torch.nn' "
        "and open('importing', 'w').close())",
        silent=True,
    )
    template.insert_cell(
        "import time, torch\nfor _ in range(600): time.sleep(0.1)", above="setup = "
    )
    output = template.run_cell("torch", interrupt_if=(tmp_path / "importing").exists)
    assert "KeyboardInterrupt" in output
    assert_not_saved(template.step_through("setup = "), "failed or was interrupted")
    assert read_files(tmp_path / "results/template") == {}

    updates = [m for m in template.messages if m["msg_type"] == "update_display_data"]
    assert updates[-1]["content"]["data"] == {"text/plain": ""}  # the progress bar is cleared


@pytest.mark.parametrize("front_end", ["jupyterlab", "vscode", "classic", "hosted"])
def test_stepping_through_with_unsaved_edits_saves(
    open_notebook, write_notebook, tmp_path, front_end
):
    path = write_notebook("tiny.ipynb", "size = 5", "1 / 0")
    nbformat.write(insert_installer_cell(read_notebook(path), "voxlib.whl"), path)
    session = open_notebook(path, front_end)
    session.edit_cell("size: int = 1", "size: int = 4")
    session.edit_cell("inverse = 1 / size", "%%time\ninverse = 2 / size")
    session.edit_cell("lesson.finish()", "lesson.finish()  # done")
    if front_end != "classic":
        session.insert_cell("lesson.recordings.head()", above="lesson.save")
    assert session.step_through(stop="lesson.save") == ""
    for silent in (True, False):
        assert "NameError" in session.run_internal("undefined_name", silent=silent)
    assert session.step_through("lesson.save") == "Raised ZeroDivisionError: division by zero\n"
    record = read_record(tmp_path / "results/tiny")
    assert record["parameters"]["size"] == 4 and record["headlines"][0]["value"] == 0.5


@pytest.mark.parametrize("front_end", ["jupyterlab", "vscode", "classic", "hosted"])
def test_a_skipped_cell_does_not_delete_earlier_tables(
    open_notebook, write_notebook, tmp_path, front_end
):
    session, directory = open_notebook(write_notebook(), front_end), tmp_path / "results/tiny"
    assert session.run_all() == ""
    previous_files = read_files(directory)
    assert_not_saved(session.run_cell("finish()"), "more than once")
    session.restart_kernel()
    assert session.step_through(stop="lesson.save") == ""
    assert_not_saved(session.run_cell("finish()"), "skipped")
    assert read_files(directory) == previous_files


@pytest.mark.parametrize("front_end", ["jupyterlab", "vscode", "classic"])
@pytest.mark.parametrize("action", ["run", "save"])
def test_a_cell_edited_after_it_ran_prevents_saving(
    open_notebook, write_notebook, front_end, action
):
    session = open_notebook(write_notebook(), front_end)
    assert session.step_through(stop="finish()") == ""
    session.edit_cell("1 / size", "2 / size")
    session.run_cell("2 / size") if action == "run" else session.save_file()
    assert_not_saved(session.run_cell("finish()"), "`inverse = ")


def test_cells_run_out_of_order_prevent_saving(open_notebook, write_notebook):
    session = open_notebook(write_notebook())
    session.insert_cell("inverse = -inverse", above="lesson.save")
    session.save_file()
    assert session.step_through(stop="-inverse") == ""
    assert session.run_cell("lesson.save") == session.run_cell("-inverse") == ""
    assert_not_saved(session.run_cell("finish()"), "`inverse = -inverse` was skipped")


def test_finish_in_a_new_cell_does_not_save_a_partial_run(open_notebook, write_notebook):
    session = open_notebook(write_notebook())
    session.insert_cell("lesson.finish()  # early", above="lesson.save")
    assert session.step_through(stop="# early") == ""
    assert_not_saved(session.run_cell("# early"), "was skipped")


def test_a_typo_blocks_no_cell_and_a_restart_saves(open_notebook, write_notebook, tmp_path):
    session = open_notebook(write_notebook())
    session.insert_cell("inverse = 5; pritn(inverse)", above="lesson.save")
    session.save_file()
    assert "NameError" in session.step_through(stop="lesson.save")
    session.delete_cell("pritn")
    output = session.step_through("lesson.save")
    assert_not_saved(output, "A cell ran and was then deleted")
    assert "pritn" not in output
    session.restart_kernel()  # the file still has the cell, and the kernel is not told otherwise
    assert session.run_all() == ""
    assert read_record(tmp_path / "results/tiny")["headlines"][0]["value"] == 1


@pytest.mark.parametrize(
    ("source", "above", "reason"),
    [
        (
            "for speaker in ['ana', 'ben']: pass",
            "lesson.save",
            "`speaker` changed from '' to 'ben'",
        ),
        ("names.append('b')", "lesson.save", "`names` changed from ['a'] to ['a', 'b']"),
        ("1 / 0", "Lesson(", "`1 / 0` failed"),
        ("%%capture\n1 / 0", "lesson.save", "`%%capture` failed"),
    ],
)
def test_run_all_does_not_save_after_a_changed_parameter_or_an_error(
    open_notebook, write_notebook, tmp_path, source, above, reason
):
    session = open_notebook(write_notebook())
    session.edit_cell("mine = 3", "mine = 3\nnames = ['a']")
    session.insert_cell(source, above=above)
    assert reason in session.run_all()
    assert read_files(tmp_path / "results/tiny") == {}


def test_a_parameter_that_is_changed_and_restored_prevents_saving(open_notebook, write_notebook):
    session = open_notebook(write_notebook())
    session.insert_cell("size = 8", above="inverse =")
    session.insert_cell("size = 1", above="lesson.save")
    assert_not_saved(session.run_all(), "`size` changed from 1 to 8")


def test_a_parameter_added_after_the_first_lesson_is_used(open_notebook, write_notebook):
    session = open_notebook(write_notebook())
    assert session.step_through(stop="inverse =") == ""
    session.edit_cell("mine = 3", 'mine = 3\nflag: bool = "no"')
    session.insert_cell("assert flag is False", above="inverse =")
    assert_not_saved(session.run_all(), "The parameters cell ran more than once")


def test_a_headless_run_fails_if_it_cannot_save(write_notebook, tmp_path):
    path, directory = write_notebook(), tmp_path / "results/tiny"
    notebook = read_notebook(path)
    notebook.cells[3:3] = [new_code_cell("mine"), new_code_cell("mine")]  # equal, but no rerun
    assert execute_notebook(notebook, path, directory, {"size": 2}) is None
    previous_files = read_files(directory)

    notebook = read_notebook(path)
    notebook.cells[-1].source = "size = 8\nlesson.finish()"
    nbformat.write(notebook, path)
    assert "`size` changed from 4 to 8" in execute_notebook(notebook, path, directory, {"size": 4})
    command = [sys.executable, "-m", "papermill", path.name, "out.ipynb"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and "`size` changed from 1 to 8" in result.stderr
    assert previous_files.items() <= read_files(directory).items()


def test_a_renamed_table_and_a_deleted_cell_remove_their_files(
    open_notebook, write_notebook, tmp_path
):
    path, directory = write_notebook(), tmp_path / "results/tiny"
    assert execute_notebook(read_notebook(path), path, directory, {}) is None
    session = open_notebook(path)
    session.edit_cell('save("table"', 'save("renamed"')
    assert session.run_all() == "" and "table.csv" not in read_files(directory)
    session.restart_kernel()
    session.delete_cell('"renamed"')
    assert session.run_all() == "" and read_record(directory)["files"] == ["left_out.csv"]


def test_renamed_duplicates_get_their_own_directories(open_notebook, write_notebook, tmp_path):
    for name, size in (("first", 2), ("second", 4)):
        session = open_notebook(write_notebook("tiny-Copy1.ipynb"))
        session.rename_file(f"{name}.ipynb")
        session.edit_cell("size: int = 1", f"size: int = {size}")
        assert_not_saved(session.run_all(), "tiny-Copy1.ipynb was renamed")
        session.restart_kernel()
        assert session.run_all() == ""
    directories = (tmp_path / "results").iterdir()
    sizes = {path.name: read_record(path)["parameters"]["size"] for path in directories}
    assert sizes == {"first": 2, "second": 4}

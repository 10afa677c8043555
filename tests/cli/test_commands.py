import json
import os
import select
import signal
import subprocess
import sys
import time

import nbformat
import pandas as pd
import pytest
from click.testing import CliRunner

from voxlib.cli.main import main
from voxlib.cli.notebooks import read_notebook
from voxlib.files import NOTEBOOKS

FAILING_CELL = "assert size != 2, 'Not yet.'"


@pytest.fixture
def run_cli(tmp_path, write_notebook, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_notebook("tiny.ipynb", FAILING_CELL)
    return lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)


def run_papermill(*arguments):
    command = [sys.executable, "-m", "papermill", "tiny.ipynb", "o.ipynb", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("[!.]*") if path.is_file()}


def test_run_uses_current_interpreter_and_failure_preserves_previous_results(
    run_cli, tmp_path, monkeypatch
):
    (tmp_path / "kernels/python3").mkdir(parents=True)
    (tmp_path / "kernels/python3/kernel.json").write_text(
        json.dumps({"argv": ["no-such-python"], "display_name": "x"})
    )
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    assert run_cli("run", "tiny", "-p", "speaker", "03", "-p", "mine", "2.5").exit_code == 0
    directory, index_path = tmp_path / "results/tiny", tmp_path / "results/index.html"
    assert (directory / "table.csv").read_text() == "size,speaker,mine,corpus\n1,03,2.5,two\n"
    for expected in ("&lt;i&gt;inverse", "How small?", "mine = 2.5", time.strftime("%Y-%m-%d")):
        assert expected in index_path.read_text("utf-8")
    page = (directory / "tiny.html").read_text("utf-8")
    assert "<msup>" in page and "<script" not in page and str(tmp_path) not in page

    before = read_files(directory)
    failed = run_cli("run", "tiny", "-p", "size", "2")
    assert failed.exit_code == 1 and "Not yet" in failed.stderr
    assert before.items() < read_files(directory).items() and (directory / "failed.ipynb").exists()
    assert all(text in index_path.read_text("utf-8") for text in ("Not yet.", "size = 2", "100.0%"))

    assert (
        run_cli("run", "tiny", "-p", "size", "4", "-p", "output_dir", "results/tiny").exit_code == 0
    )
    front_page = index_path.read_text("utf-8")
    assert "25.0%" in front_page and "failed" not in front_page
    assert read_files(directory).keys() == before.keys()


def test_direct_papermill_run_updates_site_and_validates_parameters(
    run_cli, write_notebook, tmp_path
):
    write_notebook(
        "tiny.ipynb", "print(size, file=open(f'{output_dir}/notes.txt', 'w'), flush=True)"
    )
    run_cli("run", "tiny")
    assert run_papermill("-p", "size", "4", "-p", "mine", "7").returncode == 0
    directory = tmp_path / "results/tiny"
    assert (directory / "notes.txt").read_text() == "4\n"
    assert (directory / "table.csv").read_text().endswith("4,,7,two\n")
    assert not (directory / "tiny.ipynb").exists()
    for page in (directory / "tiny.html", tmp_path / "results/index.html"):
        assert "25.0%" in page.read_text("utf-8") and "100.0%" not in page.read_text("utf-8")
    assert run_cli("run", "tiny").exit_code == 0 and (directory / "notes.txt").read_text() == "1\n"
    assert "Did you mean 'size'" in run_papermill("-p", "sise", "2").stderr
    assert "Did you mean 'size'" in run_cli("run", "tiny", "-p", "sise", "2").stderr


@pytest.mark.parametrize(
    ("existing_file", "command_line"),
    [
        ("cw/tiny.ipynb", "run tiny -p output_dir cw"),
        ("cw/failed.ipynb", "run tiny -p output_dir cw"),
        ("cw/index.html", "run tiny --results cw"),
        ("cw/tiny/tiny.html", "run tiny --results cw"),
        ("cw/sweep.csv", "sweep tiny size=1,4 -p output_dir cw"),
        ("notes.txt", "run tiny -p output_dir ."),
    ],
)
def test_output_conflict_is_rejected_before_execution(
    run_cli, tmp_path, monkeypatch, existing_file, command_line
):
    (tmp_path / existing_file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / existing_file).write_text("my work")
    monkeypatch.setattr("papermill.execute_notebook", lambda *_, **__: pytest.fail("executed"))
    before, result = read_files(tmp_path), run_cli(*command_line.split())
    assert result.exit_code == 1 and "would replace" in result.stderr
    assert read_files(tmp_path) == before


def test_notebooks_with_same_name_get_separate_output_directories(
    run_cli, write_notebook, tmp_path
):
    for name in "ab":
        write_notebook(f"{name}/hw.ipynb", f"(lesson.folder / 'name.txt').write_text('{name}')")
    assert run_cli("run", "a/hw.ipynb", "b/hw.ipynb").exit_code == 0
    assert run_cli("run", "b/hw.ipynb", "-p", "size", "4").exit_code == 0
    names = {path.parent.name: path.read_text() for path in tmp_path.glob("results/*/name.txt")}
    assert names == {"a_hw": "a", "b_hw": "b"}
    page = (tmp_path / "results/a_hw/hw.html").read_text("utf-8")
    assert 'rel="next" href="../b_hw/hw.html"' in page
    conflict = run_cli("run", "a/hw.ipynb", "-p", "output_dir", "results/b_hw")
    assert "another notebook" in conflict.stderr


def test_open_file_is_flushed_with_joblib_workers_running(run_cli, write_notebook, tmp_path):
    cell = """from joblib import Parallel, delayed
notes = open("notes.txt", "w")
notes.write(str(Parallel(2)(delayed(abs)(n) for n in (-1, -2))))"""
    write_notebook("open.ipynb", cell)
    assert run_cli("run", "open").exit_code == 0
    assert (tmp_path / "notes.txt").read_text() == "[1, 2]"


def test_open_file_in_reference_cycle_is_flushed(run_cli, write_notebook, tmp_path):
    cell = """class Log: ...
log = Log()
log.cycle, log.file = log, open("log.txt", "w")
log.file.write("flushed")"""
    write_notebook("cycle.ipynb", cell)
    assert run_cli("run", "cycle").exit_code == 0
    assert (tmp_path / "log.txt").read_text() == "flushed"


@pytest.mark.skipif(os.name == "nt", reason="Windows has no process groups")
def test_subprocess_of_cell_is_terminated_after_run(run_cli, write_notebook, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    cell = """import subprocess
with open("pipe", "w") as pipe:
    child = subprocess.Popen(["sleep", "60"], stdout=pipe)"""
    write_notebook("child.ipynb", cell)
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        assert run_cli("run", "child").exit_code == 0
        assert select.select([pipe], [], [], 10)[0] and pipe.read() == b""  # EOF: the writer exited


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send SIGINT to one process")
def test_sigint_aborts_remaining_notebooks_and_leaves_site_consistent(
    run_cli, write_notebook, tmp_path
):
    write_notebook("slow.ipynb", "import time\nopen('started', 'w').close()\ntime.sleep(120)")
    write_notebook("third.ipynb")
    process = subprocess.Popen(
        [sys.executable, "-m", "voxlib", "run", "tiny", "slow", "third"],
        # If pytest runs as a shell's background job, its children inherit SIG_IGN for SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (tmp_path / "started").exists():
        assert process.poll() is None
        time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) != 0
    assert [path.parent.name for path in tmp_path.glob("results/*/[!.]*.json")] == ["tiny"]
    assert "tiny/tiny.html" in (tmp_path / "results/index.html").read_text("utf-8")


def test_sweep_keeps_successful_points_and_skips_only_up_to_date_ones(run_cli, tmp_path):
    def run_sweep(*arguments):
        result = run_cli("sweep", "tiny", *arguments, "--jobs", "1")
        return result.exit_code, pd.read_csv(tmp_path / "results/sweep_tiny/sweep.csv")

    exit_code, table = run_sweep("size=0,5")
    assert exit_code == 1 and table["status"].str[:6].tolist() == ["failed", "ran"]
    exit_code, table = run_sweep("size=5,4")
    assert exit_code == 0 and table["status"].tolist() == ["already done", "ran"]
    assert table["<i>inverse</i>"].tolist() == [0.2, 0.25]
    assert (tmp_path / "results/sweep_tiny/sweep.png").stat().st_size > 5000
    assert "sweep_tiny/size%3D4/tiny.html" in (tmp_path / "results/index.html").read_text("utf-8")
    assert run_sweep("size=5", "-p", "seed", "1")[1]["status"].tolist() == ["ran"]


def test_dead_kernel_is_recorded_and_remaining_runs_continue(run_cli, write_notebook, tmp_path):
    path = write_notebook("dying.ipynb", "import os\nif size == 1: os._exit(9)")
    notebook = read_notebook(path)
    notebook.cells[-1].outputs = [nbformat.v4.new_output("stream", text="stored output")]
    nbformat.write(notebook, path)

    result = run_cli("run", "dying", "tiny")
    assert result.exit_code == 1 and "dying: failed: The kernel died" in result.stderr
    assert (tmp_path / "results/tiny/table.csv").exists()
    assert "The kernel died" in (tmp_path / "results/index.html").read_text("utf-8")
    failed = (tmp_path / "results/dying/failed.ipynb").read_text("utf-8")
    assert "os._exit(9)" in failed and "stored output" not in failed

    assert run_cli("sweep", "dying", "size=1,4", "--jobs", "1").exit_code == 1
    statuses = pd.read_csv(tmp_path / "results/sweep_dying/sweep.csv")["status"]
    assert statuses[0].startswith("failed: The kernel died") and statuses[1] == "ran"


def test_new_removes_answers_and_preserves_existing_files(run_cli, tmp_path):
    run_cli("new", "course")
    edited_path = tmp_path / "course/01_features.ipynb"
    assert len(list(edited_path.parent.iterdir())) == len(list(NOTEBOOKS.glob("*.ipynb")))
    assert "Worked answer" not in edited_path.read_text("utf-8")
    edited_path.write_text("my work")
    (deleted_path := tmp_path / "course/02_warping.ipynb").unlink()
    assert "Kept" in run_cli("new", "course", "--answers").stdout
    assert edited_path.read_text() == "my work"
    assert "Worked answer" in deleted_path.read_text("utf-8")


@pytest.mark.parametrize("is_missing", [True, False])
@pytest.mark.parametrize("source", ["it's $HOME.whl", "https://example.org/voxlib.git@v1"])
def test_installer_cell_runs_pip_only_if_voxlib_is_missing(
    run_cli, tmp_path, monkeypatch, source, is_missing
):
    (tmp_path / "it's $HOME.whl").touch()
    run_cli("new", "course", "--install-from", source)
    pip_sources, completed = [], subprocess.CompletedProcess([], 0)
    monkeypatch.setattr(
        subprocess, "run", lambda arguments, **_: pip_sources.append(arguments[-1]) or completed
    )
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None if is_missing else name)
    exec(read_notebook(tmp_path / "course/template.ipynb").cells[0].source, {})
    expected = str(tmp_path / source) if source.endswith(".whl") else f"git+{source}"
    assert pip_sources == [expected] * is_missing


def test_installer_cell_reports_required_python_version(run_cli, tmp_path, monkeypatch):
    run_cli("new", "course", "--install-from", "https://example.org/voxlib.git")
    source = read_notebook(tmp_path / "course/template.ipynb").cells[0].source
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("pip was started"))
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match=r"Python 3\.15"):
        patch.setattr("sys.version_info", (3, 12, 0))
        exec(source, {})


def test_new_rejects_package_name_as_install_source(run_cli, tmp_path):
    assert "neither a wheel" in run_cli("new", "course", "--install-from", "voxlib").stderr
    assert not (tmp_path / "course").exists()

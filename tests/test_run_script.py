"""run.py and the pins that it installs. The only package index used is on loopback."""

import ast
import importlib.util
import os
import subprocess
import sys
import threading
import tomllib
import venv
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

DOWNLOADS = ["emodb", "cremad", "encoder", "campplus"]


@pytest.fixture
def script(root, tmp_path, monkeypatch):
    """A copy of run.py in a temporary checkout, isolated from this machine's pip configuration."""
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (tmp_path / "tools").mkdir()
    for name in ("run.py", "pyproject.toml", "tools/requirements.txt"):
        (tmp_path / name).write_bytes((root / name).read_bytes())
    # With no index for the main install, it succeeds only if PyTorch is already installed.
    (tmp_path / "requirements.txt").write_text("--no-index\ntorch==2.0\n")
    spec = importlib.util.spec_from_file_location("run", tmp_path / "run.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.TORCH_INDEX = "file:///no-such-index"
    return module


@pytest.fixture
def index(tmp_path):
    (directory := tmp_path / "index/torch").mkdir(parents=True)
    with zipfile.ZipFile(directory / "torch-2.0+cpu-py3-none-any.whl", "w") as wheel:
        dist_info = "torch-2.0+cpu.dist-info"
        wheel.writestr(
            f"{dist_info}/METADATA", "Metadata-Version: 2.1\nName: torch\nVersion: 2.0+cpu\n"
        )
        wheel.writestr(
            f"{dist_info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{dist_info}/RECORD", "")
    handler = partial(SimpleHTTPRequestHandler, directory=directory.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the default wheel is the CPU build")
def test_the_cpu_build_is_installed_unless_pip_has_a_custom_index(script, index, monkeypatch):
    with pytest.raises(SystemExit, match="Cannot install PyTorch's CPU build"):
        script.install_dependencies(set())
    with monkeypatch.context() as patch:
        patch.setenv("PIP_INDEX_URL", index)
        with pytest.raises(SystemExit, match="The install failed"):
            script.install_dependencies(set())
    script.TORCH_INDEX = index
    script.install_dependencies(set())
    installed = subprocess.check_output([script.PYTHON, "-m", "pip", "freeze"], text=True)
    assert installed.split() == ["torch==2.0+cpu"]
    monkeypatch.setattr(subprocess, "call", lambda *a, **k: pytest.fail("Unexpected reinstall."))
    script.install_dependencies(set())


def test_an_intel_mac_is_rejected_before_anything_is_installed(script, monkeypatch):
    with monkeypatch.context() as mac, pytest.raises(SystemExit, match="Intel Macs") as error:
        mac.setattr(sys, "platform", "darwin")
        mac.setattr("platform.machine", lambda: "x86_64")
        script.main([])
    assert not script.VENV.exists() and "Colab" not in str(error.value)


def test_an_older_python_gets_the_version_message(script, root, monkeypatch):
    ast.parse((root / "run.py").read_text("utf-8"), feature_version=(3, 8))
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=r"requires Python 3\.15"):
        patch.setattr(sys, "version_info", (3, 14, 8))
        script.main([])
    assert not script.VENV.exists()


@pytest.mark.parametrize("state", ["supported", "outdated", "missing interpreter"])
def test_only_an_unusable_venv_is_replaced_and_its_files_are_kept(script, tmp_path, state):
    venv.create(script.VENV, symlinks=os.name != "nt")
    script.INSTALL_RECORD.write_text("outdated-digest")
    (script.VENV / "user-file").touch()
    if state == "outdated":
        script.MINIMUM_VERSION = (3, sys.version_info.minor + 1)
    elif state == "missing interpreter":
        script.PYTHON.unlink()
    script.has_custom_index, script.PIP_INSTALL = lambda: True, ("-c", "pass")
    script.install_dependencies(set())
    (user_file,) = tmp_path.glob(".venv*/user-file")
    assert (user_file.parent == script.VENV) == (state == "supported")
    assert script.PYTHON.exists() and script.INSTALL_RECORD.read_text() != "outdated-digest"


def test_notebooks_run_after_failed_downloads_and_the_last_line_lists_them(script, capsys):
    def run_python(*arguments):
        print(*arguments[2:], file=sys.stderr)
        return int(arguments[-1] in ("cremad", "encoder"))

    script.install_dependencies, script.run_python = lambda extras: None, run_python
    assert script.main(["--download"]) == 1
    *_, last_download, notice, command, summary = capsys.readouterr().err.splitlines()
    assert (last_download, command) == ("download campplus", "run")
    assert "cremad encoder" in notice and "`python run.py download cremad encoder`" in summary


@pytest.mark.parametrize(
    ("command_line", "extras", "commands"),
    [
        ("", "", ["voxlib run"]),
        ("-p seed 1", "", ["voxlib run -p seed 1"]),
        ("--download", "", [*(f"voxlib download {name}" for name in DOWNLOADS), "voxlib run"]),
        ("test -k x", "test", ["pytest -n 2 -k x"]),
        ("new here", "", ["voxlib new here"]),
    ],
)
def test_each_command_is_dispatched(script, command_line, extras, commands):
    installed_extras, calls = [], []
    script.install_dependencies = installed_extras.extend
    script.run_python = lambda *arguments, cwd=None: calls.append(" ".join(arguments[1:]))
    script.main(command_line.split())
    assert (installed_extras, calls) == (extras.split(), commands)


@pytest.mark.parametrize("system", ["linux", "darwin", "win32"])
def test_each_dependency_has_one_pin_within_its_range(root, system):
    lines = (root / "requirements.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if line[0] not in "#-"]
    pins = [pin for pin in pins if not pin.marker or pin.marker.evaluate({"sys_platform": system})]
    versions = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    assert len(versions) == len(pins) and not [
        n for n in versions if n.startswith(("nvidia", "cuda"))
    ]
    project = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    dependencies = project["dependencies"] + extras["lab"] + extras["encoder"]
    for requirement in map(Requirement, dependencies):
        assert versions[canonicalize_name(requirement.name)] in requirement.specifier

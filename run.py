"""Install the dependencies into .venv, then run voxlib in it.

python run.py              run every notebook into results/
python run.py --download   first download the real corpora and the pretrained models
python run.py test         run the tests; further arguments go to pytest
python run.py benchmark    time voxlib and comparable libraries
python run.py lab          open JupyterLab on notebooks/
python run.py ARGS         run `voxlib ARGS`
"""

# Python 3.8 must be able to run this file as far as the version check in main().
from __future__ import annotations

import hashlib
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
INSTALL_RECORD = VENV / "voxlib-installed.txt"
MINIMUM_VERSION = (3, 15)
PINS, TOOL_PINS = "requirements.txt", "tools/requirements.txt"
TOOL_EXTRAS = {"test", "benchmark"}
PIP_INSTALL = ("-m", "pip", "install", "--quiet", "--disable-pip-version-check")
DOWNLOADS = ("emodb", "cremad", "encoder", "campplus")
TORCH_INDEX = "https://download.pytorch.org/whl/cpu"


def run_python(*arguments: str, cwd: Path | None = None) -> int:
    """Run .venv's Python, with its scripts first on PATH, and return the exit status."""
    environment = dict(os.environ, PATH=os.pathsep.join([str(PYTHON.parent), *os.get_exec_path()]))
    if environment.get("VOXLIB_DATA"):
        environment["VOXLIB_DATA"] = str(Path(environment["VOXLIB_DATA"]).expanduser().resolve())
    return subprocess.call([str(PYTHON), *arguments], cwd=cwd, env=environment)


def install_dependencies(extras: set[str]) -> None:
    """Install the pins and `extras`, unless INSTALL_RECORD has their digest and those extras."""
    contents = b"".join((ROOT / name).read_bytes() for name in (PINS, TOOL_PINS, "pyproject.toml"))
    digest = hashlib.sha256(contents + bytes(ROOT)).hexdigest()
    record = INSTALL_RECORD.read_text().split() if INSTALL_RECORD.exists() else []
    if record[:1] == [digest] and extras <= set(record[1:]) and PYTHON.exists():
        return
    if VENV.exists() and not is_venv_supported():
        back_up_venv()
        record = []
    if not record and subprocess.call([sys.executable, "-m", "venv", str(VENV)]):
        sys.exit("Cannot create .venv. On Debian or Ubuntu, install the package python3.15-venv.")
    all_extras = sorted(extras.union(record[1:]) & TOOL_EXTRAS)
    tool_arguments = ["-c", TOOL_PINS, "-e", f".[{','.join(all_extras)}]"] if all_extras else []
    print("Installing into .venv. The first time takes a few minutes.", flush=True)
    if sys.platform == "linux" and not has_custom_index():
        install_cpu_torch()
    if run_python(*PIP_INSTALL, "-r", PINS, *tool_arguments, cwd=ROOT):
        sys.exit(
            "The install failed; pip gives the cause above. If it found no version of a package, "
            f"that has no wheel for Python {platform.python_version()} on {platform.platform()}. "
            "docs/installing.md lists what is supported. Delete .venv before you change Python."
        )
    INSTALL_RECORD.write_text(" ".join([digest, *all_extras]))


def is_venv_supported() -> bool:
    """Whether .venv's interpreter starts, and is at least MINIMUM_VERSION."""
    version_check = f"import sys; sys.exit(sys.version_info < {MINIMUM_VERSION})"
    return PYTHON.exists() and run_python("-c", version_check) == 0


def back_up_venv() -> None:
    """Rename .venv. It is not deleted, because the user may have installed packages into it."""
    backup = VENV.with_name(time.strftime(".venv-backup-%Y%m%d-%H%M%S"))
    try:
        VENV.rename(backup)
    except OSError as error:
        sys.exit(f"Cannot rename the outdated .venv ({error}). Close what uses it, or delete it.")
    (backup / ".gitignore").write_text("*\n")
    print(
        f"The Python of .venv is outdated or missing. Renamed it to {backup.name}, which you can "
        f"delete. Creating a new .venv with Python {platform.python_version()}."
    )


def has_custom_index() -> bool:
    """Whether pip's configuration files or environment variables select a package index."""
    settings = subprocess.check_output([str(PYTHON), "-m", "pip", "config", "list"], text=True)
    return bool(re.search(r"\.((extra-)?index-url|no-index)=", settings))


def install_cpu_torch() -> None:
    """PyTorch's default Linux wheel depends on several GB of GPU libraries that are not used."""
    pins = re.findall(r"^torch==.*", (ROOT / PINS).read_text(), re.MULTILINE)
    if run_python(*PIP_INSTALL, "--no-deps", "--index-url", TORCH_INDEX, *pins):
        sys.exit(
            f"Cannot install PyTorch's CPU build from {TORCH_INDEX}. Try again, or set "
            "PIP_INDEX_URL to a reachable index, whose build may take several GB."
        )


def run_command(command: str, arguments: list[str]) -> int:
    if command == "test":
        return run_python("-m", "pytest", "-n", "2", *arguments, cwd=ROOT)
    if command == "benchmark":
        return run_python("-m", "benchmarks", *arguments, cwd=ROOT)
    if command == "lab":
        return run_python("-m", "jupyterlab", str(ROOT / "notebooks"), *arguments)
    return run_python("-m", "voxlib", command, *arguments)


def main(arguments: list[str]) -> int:
    if arguments in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    if sys.version_info < MINIMUM_VERSION:
        sys.exit(
            f"voxlib requires Python 3.15 or newer, and this is {platform.python_version()}. "
            "Install it from python.org, then run `python3.15 run.py` (on Windows, "
            "`py -3.15 run.py`). An older .venv is replaced automatically."
        )
    if sys.platform == "darwin" and platform.machine() == "x86_64":
        sys.exit(
            "voxlib requires PyTorch, which has no current build for Intel Macs. Use another "
            "machine, or a JupyterHub with Python 3.15: see docs/installing.md. If this Mac has an "
            "Apple chip, this Python is the Intel build: install the arm64 one from python.org."
        )
    downloads = DOWNLOADS if "--download" in arguments else ()
    command, *rest = [argument for argument in arguments if argument != "--download"] or ["run"]
    if command.startswith("-") and command != "--version":
        command, rest = "run", [command, *rest]
    install_dependencies({command} & TOOL_EXTRAS)
    missing = " ".join(name for name in downloads if run_python("-m", "voxlib", "download", name))
    if not missing:
        return run_command(command, rest)
    print(f"Not downloaded: {missing}. Continuing with the rest.", file=sys.stderr, flush=True)
    exit_status = run_command(command, rest)
    print(
        f"Not downloaded: {missing}. Notebooks use synthetic voices for a missing corpus, and skip "
        f"a missing model. To resume, run `python run.py download {missing}`.",
        file=sys.stderr,
    )
    return exit_status or 1


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)

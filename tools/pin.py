"""Pin every package for every supported platform.

Usage: python tools/pin.py [OPTION ...]
Pins that still satisfy the requirements are kept. Options go to uv: `--upgrade` upgrades them all.
"""

import re
import subprocess
import sys
from pathlib import Path

from tools import peers

ROOT = Path(__file__).resolve().parent.parent
PINS, TOOL_PINS = ROOT / "requirements.txt", ROOT / "tools" / "requirements.txt"
# The GPU build of PyTorch pins these itself, and the CPU build does without them.
GPU_PACKAGES = re.compile(r"nvidia-|cuda-|triton==")
CONSTRAINTS = [
    # rich requires Pygments 2. Unconstrained, uv selects Pygments 3 and a typer from before rich.
    "typer>=0.37",
    # This release raises OverflowError on connecting if HF_HUB_ETAG_TIMEOUT is very large.
    "httpcore2!=2.19.0",
]


def resolve_pins(output_path: Path, arguments: list[str], constraints: list[str]) -> list[str]:
    """Return the pins that `uv pip compile` resolves. It prefers those in `output_path`."""
    command = [sys.executable, "-m", "uv", "pip", "compile", *arguments, "--universal"]
    command += ["--no-header", "--no-annotate", "--quiet"]
    command += ["--constraint", "-", "--output-file", str(output_path), *sys.argv[1:]]
    subprocess.run(command, input="\n".join(constraints), text=True, cwd=ROOT, check=True)
    return [line for line in output_path.read_text().splitlines() if not GPU_PACKAGES.match(line)]


def write_pins(path: Path, purpose: str, pins: list[str], source: str = "pyproject.toml") -> None:
    header = f"# {purpose} Made by `python tools/pin.py` from {source}."
    path.write_text("\n".join([header, *pins, ""]), newline="\n")


if __name__ == "__main__":
    pins = resolve_pins(PINS, ["pyproject.toml", "--extra=lab", "--extra=encoder"], CONSTRAINTS)
    tool_pins = resolve_pins(
        TOOL_PINS, ["pyproject.toml", "--extra=test", "--extra=benchmark"], pins
    )
    # Constrained by `pins`, so that the peers are timed on the same NumPy and SciPy as voxlib.
    scripts = [
        str(path) for path in peers.DIRECTORY.glob("*.py") if "# /// script" in path.read_text()
    ]
    peer_pins = resolve_pins(
        peers.PINS, [*scripts, f"--python-version={peers.PYTHON_VERSION}"], pins
    )
    write_pins(PINS, "What run.py installs.", [*pins, "-e ."])
    write_pins(
        TOOL_PINS, "What tests and benchmarks add.", [pin for pin in tool_pins if pin not in pins]
    )
    write_pins(peers.PINS, "The peers' environments.", peer_pins, "tools/peers/*.py")

"""Rerun notebooks on the real corpora, and store their outputs and their findings.

Usage: python tools/store_outputs.py [NOTEBOOK ...]
"""

import os
import sys
import tempfile
from pathlib import Path

import nbformat

from voxlib.cli.execution import execute_notebook
from voxlib.cli.notebooks import find_notebooks, read_notebook
from voxlib.files import FINDINGS, NOTEBOOKS
from voxlib.plots.export import quantise_png
from voxlib.results.manifest import read_json
from voxlib.results.record import Record, encode_record, read_record

FRONT_PAGE_KEYS = ("title", "question", "date", "corpus", "changed", "finding", "headlines")


def store_outputs(path: Path, output_directory: Path) -> None:
    """Execute the notebook at `path`, and store only its cell outputs: no paths or timings."""
    if error_message := execute_notebook(read_notebook(path), path, output_directory, {}):
        sys.exit(f"{path.name} failed: {error_message}")
    record = read_record(output_directory)
    if any(corpus["name"].startswith("synthetic") for corpus in record["corpora"]):
        sys.exit(f"{path.name} ran on synthetic voices. Run `voxlib download emodb cremad` first.")
    executed = read_notebook(output_directory / path.name)
    outputs = {cell.id: cell.get("outputs") for cell in executed.cells}
    notebook = read_notebook(path)
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for execution_count, cell in enumerate(code_cells, 1):
        cell.outputs, cell.execution_count = outputs[cell.id], execution_count
    nbformat.write(notebook, path)
    if path.stem != "template":
        store_finding(path.stem, record, output_directory)


def store_finding(name: str, record: Record, output_directory: Path) -> None:
    """Store the figure and record fields that the front page shows when no corpus is installed."""
    FINDINGS.mkdir(exist_ok=True)
    figure = (output_directory / record["finding"]["figure"]).read_bytes()
    (FINDINGS / f"{name}.png").write_bytes(quantise_png(figure))
    findings = read_json(FINDINGS / "findings.json")
    findings[name] = {key: record[key] for key in FRONT_PAGE_KEYS} | {"date": record["date"][:10]}
    (FINDINGS / "findings.json").write_bytes(encode_record(dict(sorted(findings.items()))) + b"\n")


if __name__ == "__main__":
    os.environ["VOXLIB_NO_AUDIO"] = "1"  # corpus audio must not be redistributed
    names = tuple(sys.argv[1:]) or tuple(map(str, sorted(NOTEBOOKS.glob("*.ipynb"))))
    for notebook_path in find_notebooks(names):
        with tempfile.TemporaryDirectory() as directory:
            store_outputs(notebook_path, Path(directory))
        print(f"Stored {notebook_path.name}", flush=True)

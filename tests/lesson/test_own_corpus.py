import json
import os
import sys

import pandas as pd

from voxlib.cli.execution import execute_notebook
from voxlib.cli.notebooks import read_notebook


def test_a_layout_is_applied_and_excluded_files_are_reported(
    write_notebook, write_audio, make_tone, tmp_path
):
    path, directory = write_notebook(), tmp_path / "synthetic voices"
    (
        write_audio(f"{directory.name}/smug/ana/synthetic_x.wav"),
        write_audio(f"{directory.name}/wry/ben/b.wav"),
    )
    misplaced = write_audio(f"{directory.name}/café.wav")
    if sys.platform == "linux":
        misplaced.rename(directory / os.fsdecode("café.wav".encode("latin-1")))
    write_audio(f"{directory.name}/wry/ben/inverted.wav", make_tone(200)[:, None] * [1, -1])
    notebook = read_notebook(path)
    notebook.cells[1].source += '\nlayout: str = ""'
    parameters = {"corpus": str(directory), "layout": "label/speaker/clip"}
    assert execute_notebook(notebook, path, tmp_path / "out", parameters) is None
    page = (tmp_path / "out/tiny.html").read_text("utf-8")
    assert "café.wav" in page and "not laid out as" in page and "no evidence" not in page
    assert "inverted.wav" in page and "channels cancel" in page
    assert pd.read_csv(tmp_path / "out/left_out.csv")["path"].item().endswith("café.wav")
    record = json.loads((tmp_path / "out/run.json").read_text())
    assert record["corpora"][0]["reading"] == {"layout": "label/speaker/clip"}

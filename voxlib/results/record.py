"""run.json and its counterparts: the records of how a run, a failure or a sweep came about."""

import json
import platform
import re
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from voxlib.results.manifest import read_json

RECORD = "run.json"
FAILURE = "failed.json"
FAILED_NOTEBOOK = "failed.ipynb"
SWEEP = "sweep.json"
STAGING_VARIABLE = "VOXLIB_STAGING"  # by which `voxlib run` gives its kernel a staging directory

Record = dict[str, Any]


def read_record(directory: Path, name: str = RECORD) -> Record:
    """The record `name` in `directory`, by default of the last finished run; empty if absent."""
    record = read_json(directory / name)
    return record if "notebook" in record else {}


def create_record(notebook: str, **fields: Any) -> Record:
    """A record with `fields`, the current time, the platform and all library versions."""
    date = datetime.now().astimezone().isoformat(timespec="seconds")
    system, versions = f"{platform.system()} {platform.machine()}", _list_versions()
    return {"notebook": notebook, "date": date, **fields, "system": system, "versions": versions}


def encode_record(record: Record) -> bytes:
    """A record as JSON."""
    return json.dumps(record, indent=1, default=str).encode()


def parse_heading(notebook: dict[str, Any]) -> dict[str, str]:
    """A notebook's `title` and `question`: the heading and bold line of its first Markdown cell."""
    sources = [c["source"] for c in notebook.get("cells", []) if c["cell_type"] == "markdown"]
    patterns = {"title": r"^# +(.+)$", "question": r"^\*\*(.+\?)\*\*$"}
    text = "".join(sources[0]) if sources else ""
    return {key: match[1] for key, p in patterns.items() if (match := re.search(p, text, re.M))}


def _list_versions() -> dict[str, str]:
    """Every installed distribution: a worker or a user's cell may have imported any of them."""
    versions: dict[str, str] = {}
    for distribution in metadata.distributions():
        fields = distribution.metadata
        if "Name" in fields:
            versions.setdefault(re.sub(r"[-_.]+", "-", fields["Name"]).lower(), fields["Version"])
    return {"python": platform.python_version(), **dict(sorted(versions.items()))}

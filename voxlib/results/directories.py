"""Choosing a notebook's output directory, and checking that a run may write there."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from voxlib.errors import InputError
from voxlib.files import NOTEBOOKS
from voxlib.results.manifest import Manifest, require_not_input
from voxlib.results.record import RECORD, read_record
from voxlib.results.transaction import require_writable

INDEX = "index.html"


def get_owner_name(source: Path | None, directory: Path) -> str:
    """The notebook at `source` as the manifest of `directory` identifies it: by relative path.

    voxlib's notebook and a copy beside `results/`, which overrides it, share their bare file name.
    """
    if source is None:
        return ""
    source, directory = source.resolve(), directory.resolve()
    if source.parent in (NOTEBOOKS, directory.parent.parent):
        return source.name
    is_same_drive = source.drive == directory.drive
    return Path(os.path.relpath(source, directory) if is_same_drive else source).as_posix()


def assign_output_directories(
    results: Path, sources: Sequence[Path], prefix: str = ""
) -> dict[Path, Path]:
    """For each notebook `results/NAME`, or a qualified name where that would collide."""
    assigned: dict[Path, Path] = {}
    for source in sources:
        qualified = f"{source.parent.name}_{source.stem}"
        unique = f"{qualified}_{hashlib.sha256(bytes(source)).hexdigest()[:6]}"
        candidates = [results / f"{prefix}{name}" for name in (source.stem, qualified, unique)]
        owners = {
            path: Manifest(path).owner for path in candidates if path not in assigned.values()
        }
        is_ambiguous = sum(other.stem == source.stem for other in sources) > 1
        owned = [path for path in owners if owners[path] == get_owner_name(source, path)]
        unowned = [path for path in candidates[is_ambiguous:] if owners.get(path) == ""]
        assigned[source] = [*owned, *unowned, candidates[-1]][0]
    return assigned


def acquire_run_directory(
    directory: Path, name: str, source: Path | None, outputs: Sequence[str]
) -> Manifest:
    """The manifest for a run of the notebook `name`. Raises if the run would lose a file.

    `source` is the notebook's path, if known. `outputs` are the files that the run is certain to
    write, besides its record and the previous run's files.
    """
    require_writable(directory)
    require_not_input([directory / output for output in outputs], [source] if source else [])
    manifest, previous = Manifest(directory), read_record(directory)
    owner = get_owner_name(source, directory)
    if owner and manifest.owner:
        has_other_owner = owner != manifest.owner
    else:
        has_other_owner = name not in (previous.get("notebook", name), directory.resolve().name)
    if has_other_owner:
        raise InputError(
            f"{directory} holds the results of another notebook, "
            f"{manifest.owner or previous['notebook']}. Give each notebook its own output_dir."
        )
    manifest.require_replaceable(dict.fromkeys([RECORD, *previous.get("files", []), *outputs]))
    if is_site(parent := directory.resolve().parent):
        Manifest(parent).require_replaceable([INDEX])
    manifest.owner = owner or manifest.owner
    return manifest


def acquire_summary_directory(directory: Path, outputs: Sequence[str]) -> Manifest:
    """The manifest of a site's or a sweep's directory. Raises if `outputs` cannot be written."""
    require_writable(directory)
    manifest = Manifest(directory)
    manifest.require_replaceable(outputs)
    return manifest


def is_site(directory: Path) -> bool:
    """Whether voxlib maintains a front page in `directory`."""
    return INDEX in Manifest(directory).checksums

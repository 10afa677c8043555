"""The overwrite policy: voxlib replaces or deletes only files that it wrote and nobody modified.

Each output directory has a hidden manifest with the checksums of those files. `--overwrite` extends
the policy to the outputs that a command names, but never to an input.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from voxlib.errors import InputError
from voxlib.files import hash_file

RUN_MANIFEST = ".voxlib.json"
COMMAND_MANIFEST = ".voxlib-commands.json"  # separate, since a run deletes what it no longer writes


class Manifest:
    """The files that voxlib wrote in `directory`, and the rules for replacing them.

    A notebook's manifest has an `owner`, the notebook. Several commands may share a directory, so
    there `command` (its name and arguments) is recorded per file: only a rerun replaces the file.
    """

    def __init__(
        self,
        directory: Path,
        *,
        command: tuple[object, ...] = (),
        overwrite: bool = False,
        inputs: Collection[str | Path] = (),
    ) -> None:
        self.directory = directory
        self._command, self._overwrite, self._inputs = command, overwrite, inputs
        self.path = directory / (COMMAND_MANIFEST if command else RUN_MANIFEST)
        self._suffix = f" {hashlib.sha256(ascii(command).encode()).hexdigest()}" if command else ""
        self.owner: str = read_json(self.path).get("owner", "")
        self.checksums = self.read_checksums()

    def for_directory(self, directory: Path) -> Manifest:
        """The manifest for the same command's outputs in `directory`, which may be this one."""
        if directory.resolve() == self.directory.resolve():
            return self
        return Manifest(
            directory, command=self._command, overwrite=self._overwrite, inputs=self._inputs
        )

    def read_checksums(self) -> dict[str, list[str]]:
        """The accepted checksums of each file, as now on disk. An interrupted commit leaves two."""
        files = read_json(self.path).get("files", {})
        return {name: checksums for name, checksums in files.items() if is_contained_path(name)}

    def compute_checksum(self, path: Path) -> str:
        """A file's SHA-256 digest, followed by that of any `command`."""
        return hash_file(path) + self._suffix

    def encode(self, checksums: Mapping[str, list[str]]) -> bytes:
        """The manifest's JSON with these `checksums`."""
        return json.dumps({"owner": self.owner, "files": checksums}, indent=1).encode()

    def is_intact(self, name: str) -> bool:
        """Whether the file exists exactly as voxlib wrote it."""
        return bool(self._match_checksums(name))

    def may_replace(self, name: str) -> bool:
        """Whether the file is absent, is intact and from this `command`, or `overwrite` is set."""
        if self._overwrite or not os.path.lexists(self.directory / name):
            return True
        return any(checksum.endswith(self._suffix) for checksum in self._match_checksums(name))

    def require_replaceable(self, names: Collection[str]) -> None:
        """Raise if writing one of these files would violate the policy, or would fail."""
        require_not_input([self.directory / name for name in names], self._inputs)
        for name in names:
            path = self.directory / name
            if path.is_dir():
                raise InputError(f"{path} is a directory. Rename it, or choose another output.")
            try:
                if not self.may_replace(name):
                    raise self._make_conflict_error(name)
                if path.exists():
                    path.open("r+b").close()  # fails on Windows while Excel has the file open
            except PermissionError as error:
                raise make_permission_error(path) from error

    def _match_checksums(self, name: str) -> list[str]:
        path = self.directory / name
        if name not in self.checksums or not path.is_file() or path.is_symlink():
            return []
        digest = hash_file(path)
        return [checksum for checksum in self.checksums[name] if checksum.startswith(digest)]

    def _make_conflict_error(self, name: str) -> InputError:
        if name not in self.checksums:
            cause = "voxlib has no record of writing it"
        elif self.is_intact(name):
            cause = "it was written with other arguments"
        else:
            cause = "it was modified after voxlib wrote it"
        hint = ", or pass --overwrite (overwrite=True in Python)" if self._command else ""
        return InputError(
            f"{self.directory / name} is there already, and this run would replace it, but "
            f"{cause}. Rename or move it, or choose another output{hint}."
        )


def require_not_input(outputs: Iterable[Path], inputs: Iterable[str | Path]) -> None:
    """Raise if one of `outputs` is the same file as one of `inputs`, under any name."""
    existing = {_identify_file(path): path for path in outputs}
    existing.pop(None, None)
    for input_path in inputs if existing else ():
        if output := existing.get(_identify_file(input_path)):
            raise InputError(
                f"{output} is the input itself, and this run would replace it. Choose another "
                "output."
            )


def make_permission_error(path: Path) -> InputError:
    """The error for an output that exists and cannot be opened for writing."""
    return InputError(
        f"{path} is open in another program, such as Excel, or is read-only. Close it or make it "
        "writable, and run again. The previous results are unchanged."
    )


def is_contained_path(name: str) -> bool:
    """Whether `name` is a relative path that stays inside the directory that it is joined to."""
    return not Path(name).anchor and ".." not in Path(name).parts


def read_json(path: Path) -> dict:
    """A JSON object; empty if the file is absent or contains anything else."""
    try:
        content = json.loads(path.read_bytes())
    except OSError, ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def _identify_file(path: str | Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = Path(path).expanduser().stat()
        return status.st_dev, status.st_ino
    return None

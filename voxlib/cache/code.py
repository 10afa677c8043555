"""Digests of code: a module's source, its transitive imports, and the libraries' versions."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
lazy from importlib import metadata

from voxlib.cache.fingerprints import stat_file
from voxlib.files import PACKAGE

_DISTRIBUTIONS = {"sklearn": "scikit-learn", "PIL": "pillow"}


def _get_module_name(path: Path) -> str:
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def _stat_source(path: Path) -> tuple[int, int] | None:
    """Modification time and size only: an installer's hard link to the file is not an edit."""
    status = stat_file(path)
    return (status.mtime_ns, status.size) if status else None


MODULES = {_get_module_name(path): path for path in PACKAGE.rglob("*.py")}
_STATUS_AT_IMPORT = {name: _stat_source(path) for name, path in MODULES.items()}


def code_digest(*modules: str) -> str:
    """The SHA-256 digest of `modules`, their transitive imports, and the libraries' versions.

    Without arguments, it covers the whole package.

    >>> code_digest("voxlib.warping") == code_digest("voxlib.warping", "voxlib.errors")
    True
    """
    imports = _find_transitive_imports(modules)
    libraries = {name.partition(".")[0] for name in imports} - sys.stdlib_module_names - {"voxlib"}
    versions = {library: _get_version(library) for library in sorted(libraries)}
    sources = [_read_source(name) for name in sorted(imports & MODULES.keys())]
    return hashlib.sha256("\0".join([*sources, repr(versions)]).encode()).hexdigest()


def is_code_modified(*modules: str) -> bool:
    """Whether `modules` or their transitive imports changed on disk after voxlib was imported.

    If so, a reload or a new worker may run either version, and no result may be cached.
    """
    names = _find_transitive_imports(modules) & MODULES.keys()
    return any(_stat_source(MODULES[name]) != _STATUS_AT_IMPORT[name] for name in names)


@cache
def find_imports(module: str) -> frozenset[str]:
    """The modules that a module of voxlib imports directly, whether eagerly or lazily."""
    package = module if MODULES[module].stem == "__init__" else module.rpartition(".")[0]
    imports = set()
    for statement in _walk_statements(ast.parse(_read_source(module))):
        if isinstance(statement, ast.Import):
            imports |= {alias.name for alias in statement.names}
        elif isinstance(statement, ast.ImportFrom):
            origin = resolve_name("." * statement.level + (statement.module or ""), package)
            submodules = {f"{origin}.{alias.name}" for alias in statement.names} & MODULES.keys()
            imports |= {origin, *submodules}
    return frozenset(imports)


def _walk_statements(node: ast.AST) -> Iterator[ast.AST]:
    """`ast.walk` without the expressions, which are most of the nodes and contain no import."""
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, block, ()):
            yield child
            yield from _walk_statements(child)


@cache
def _find_transitive_imports(modules: tuple[str, ...]) -> frozenset[str]:
    visited, pending = set(), list(modules or MODULES)
    while pending:
        visited.add(name := pending.pop())
        if name in MODULES:
            pending += find_imports(name) - visited
    return frozenset(visited)


@cache
def _read_source(module: str) -> str:
    path = MODULES[module]
    return path.read_text("utf-8") if path.is_file() else ""


@cache
def _get_version(library: str) -> str | None:
    try:
        return metadata.version(_DISTRIBUTIONS.get(library, library))
    except metadata.PackageNotFoundError:
        return None

"""No Numba kernel may compile in a constant or a function from another file.

Numba's cache is invalidated only by a change to the kernel's own file. After an edit to the other
file, the kernel would run stale code, and could write outside its arrays.
"""

import ast

import pytest

from voxlib.files import PACKAGE


def find_imported_names(tree, package):
    """The names that a module binds by importing from `package`. A relative import is voxlib's."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            aliases = [alias for alias in node.names if alias.name.split(".")[0] == package]
            names |= {alias.asname or package for alias in aliases}
        elif isinstance(node, ast.ImportFrom):
            origin = "voxlib" if node.level else node.module.split(".")[0]
            names |= {alias.asname or alias.name for alias in node.names if origin == package}
    return names


def find_names(nodes, context=ast.Load):
    return {
        node.id
        for root in nodes
        for node in ast.walk(root)
        if isinstance(node, ast.Name) and isinstance(node.ctx, context)
    }


def find_dependencies(statement):
    """The global names that a statement reads. A function's annotations are not compiled."""
    if not isinstance(statement, ast.FunctionDef):
        return find_names([statement])
    arguments = statement.args
    local_names = {node.arg for node in ast.walk(arguments) if isinstance(node, ast.arg)}
    local_names |= find_names(statement.body, ast.Store)
    defaults = filter(None, arguments.defaults + arguments.kw_defaults)
    return (find_names(statement.body) - local_names) | find_names(defaults)


def find_targets(statement):
    """The global names that a top-level statement binds, or assigns an item or attribute of."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    targets = [
        node for node in ast.walk(statement) if isinstance(getattr(node, "ctx", None), ast.Store)
    ]
    return find_names(targets, ast.Store | ast.Load)


def find_kernels(tree):
    """The functions that are decorated with, or passed to, anything imported from Numba."""
    numba_names = find_imported_names(tree, "numba")
    for statement in tree.body:  # aliases, such as `kernel = njit(cache=True)`
        if isinstance(statement, ast.Assign) and find_dependencies(statement) & numba_names:
            numba_names |= find_targets(statement)
    wrapped_names = find_names(
        argument
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and find_names([node.func]) & numba_names
        for argument in node.args
    )
    return [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        and (find_names(node.decorator_list) & numba_names or node.name in wrapped_names)
    ]


def find_violations(source):
    """For each kernel that has any, the globals in it that depend on another file of voxlib."""
    tree = ast.parse(source)
    external_names, previous_count = find_imported_names(tree, "voxlib"), 0
    while len(external_names) > previous_count:
        previous_count = len(external_names)
        for statement in tree.body:
            if find_dependencies(statement) & external_names:
                external_names |= find_targets(statement)
    return {
        kernel.name: names
        for kernel in find_kernels(tree)
        if (names := find_dependencies(kernel) & external_names)
    }


SOURCES = {
    path.relative_to(PACKAGE).as_posix(): source
    for path in sorted(PACKAGE.rglob("*.py"))
    if "numba" in (source := path.read_text("utf-8"))
}


@pytest.mark.parametrize("path", SOURCES)
def test_kernels_depend_only_on_their_own_file(path):
    assert not find_violations(SOURCES[path]), "Pass these as arguments, or define them here."


def test_every_decorated_kernel_is_checked():
    n_kernels = sum(len(find_kernels(ast.parse(source))) for source in SOURCES.values())
    assert n_kernels >= sum(source.count("\n@njit") for source in SOURCES.values()) > 0


@pytest.mark.parametrize(
    ("definitions", "expression", "expected"),
    [
        ("from voxlib.a import N", "N", "N"),
        ("from .a import N as SIZE", "SIZE", "SIZE"),
        ("lazy from voxlib.a import helper", "helper(x)", "helper"),
        ("from voxlib.a import kernels", "kernels.N", "kernels"),
        ("import voxlib.a", "voxlib.a.N", "voxlib"),
        ("from voxlib.a import N\nM = N + 1\nK: int = 2 * M", "K", "K"),
        ("from voxlib.a import N\nTABLE = np.zeros(2)\nTABLE[0] = N", "TABLE[0]", "TABLE"),
        ("from voxlib.a import N\ndef get_size(): return N\nM = get_size()", "M", "M"),
        (
            "from voxlib.a import N\n@njit(inline='always')\ndef helper(): return N",
            "helper()",
            "helper",
        ),
        ("from voxlib.a import N\nM = 4", "M * np.pi", None),
        ("from voxlib.a import x, Array", "x", None),
    ],
)
def test_direct_and_indirect_dependencies_are_found(definitions, expression, expected):
    source = (
        f"import numpy as np\nfrom numba import njit\n{definitions}\n"
        f"@njit(cache=True)\ndef kernel(x: Array): return {expression}"
    )
    assert find_violations(source).get("kernel") == ({expected} if expected else None)


@pytest.mark.parametrize(
    "definition",
    [
        "import numba as nb\n@nb.vectorize\ndef kernel(x): return N",
        "from numba import njit\njit = njit(cache=True)\n@jit\ndef kernel(x): return N",
        "from numba import njit\ndef kernel(x): return N\ncompiled = njit(cache=True)(kernel)",
        "from numba import njit\n@njit\ndef kernel(x=N): return x",
    ],
)
def test_other_forms_of_kernel_are_found(definition):
    assert find_violations(f"from voxlib.a import N\n{definition}") == {"kernel": {"N"}}

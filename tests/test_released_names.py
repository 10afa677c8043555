"""Every name that a release has documented stays importable, and keeps its parameters.

Each line of released_names.txt has an import path, and then the parameter names in order.
"""

import inspect
from pathlib import Path
from pkgutil import resolve_name

import pytest

LINES = Path(__file__).with_name("released_names.txt").read_text().splitlines()


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.split()[0])
def test_released_name_resolves_with_its_parameters(line):
    import_path, *expected = line.split()
    value = resolve_name(import_path)
    if expected:
        parameters = inspect.signature(value).parameters
        assert [name for name in parameters if name in expected] == expected

"""Parsing and validating a notebook's parameters, which papermill passes unchecked."""

import ast
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from voxlib.corpora.table import normalise_emotion, replace_surrogates
from voxlib.errors import InputError, make_unknown_name_error, require_count
from voxlib.files import NOTEBOOKS

_BOOLEANS = {
    **dict.fromkeys(["true", "yes", "on", "1"], True),
    **dict.fromkeys(["false", "no", "off", "0"], False),
}
# "number" is the type of an unannotated 3, which may be overridden with 2.5.
_INFERRED_TYPES = {bool: "bool", int: "number", float: "number", str: "str"}
_TYPE_DESCRIPTIONS = {
    "int": "an integer",
    "float": "a number",
    "number": "a number",
    "bool": "true or false",
}
_INJECTED_HEADER = "# Parameters"  # the first line of the cell that papermill injects


class NumericString(str):
    """A string that papermill parsed as a number, which dropped any leading zeros."""


def parse_types(source: str) -> dict[str, str]:
    """Return the type name of each parameter in a cell: its annotation, or its value's type.

    >>> parse_types("seed: int = 0  # fixes the random choices\\nmine = ['a']")
    {'seed': 'int', 'mine': 'list[str]'}
    """
    values = parse_literals(source)
    return {
        name: ast.unparse(node.annotation)
        if isinstance(node, ast.AnnAssign)
        else _infer_type(values.get(name))
        for name, node in _iter_assignments(source)
    }


def parse_literals(source: str) -> dict[str, Any]:
    """Return the literals that a cell assigns, as in `n_states = 8`."""
    values = {}
    for name, node in _iter_assignments(source):
        with suppress(ValueError, TypeError):
            values[name] = ast.literal_eval(node.value)  # type: ignore[arg-type]
    return values


def is_parameters_cell(source: str) -> bool:
    """Return whether a cell annotates `output_dir`. A kernel cannot see a cell's tags."""
    return any(
        name == "output_dir" and isinstance(node, ast.AnnAssign)
        for name, node in _iter_assignments(source)
    )


def read_parameters(cells: Sequence[str], variables: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `variables` that the last parameters cell in `cells` declares, converted."""
    indices = [index for index, cell in enumerate(cells) if is_parameters_cell(cell)]
    types = parse_types(cells[indices[-1]]) if indices else {}
    if not types or types.keys() - variables.keys():
        raise InputError("Run the parameters cell first. It must declare `output_dir: str`.")
    for cell in cells[indices[-1] + 1 :]:
        if cell.startswith(_INJECTED_HEADER) and (undeclared := parse_types(cell).keys() - types):
            raise make_unknown_name_error("parameter", min(undeclared), types)
    parameters = {name: convert_parameter(name, variables[name], types[name]) for name in types}
    if types.get("emotions") == "list[str]":
        parameters["emotions"] = [*map(normalise_emotion, parameters["emotions"])]
    require_count("seed", parameters.get("seed", 0), 0)
    return parameters


def find_changed_parameters(values: Mapping[str, Any], cell: str, notebook: str) -> dict[str, Any]:
    """Return the `values` that differ from the defaults in voxlib's `notebook`, or in `cell`."""
    defaults = parse_literals(cell)
    with suppress(OSError):
        for packaged_cell in json.loads((NOTEBOOKS / f"{notebook}.ipynb").read_bytes())["cells"]:
            if "parameters" in packaged_cell["metadata"].get("tags", []):
                defaults |= parse_literals("".join(packaged_cell["source"]))
    names = defaults.keys() - {"output_dir", "n_jobs"}  # these two affect no result
    return {
        name: value for name, value in values.items() if name in names and defaults[name] != value
    }


def parse_parameter(name: str, text: str, type_name: str) -> Any:
    """Convert a command-line value. The type "any" is parsed as a Python literal if possible."""
    text = replace_surrogates(text)  # a notebook is saved as UTF-8, and so are its parameters
    if type_name == "any":
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(text)
    return convert_parameter(name, text, type_name)


def convert_parameter(name: str, value: Any, type_name: str) -> Any:
    """Convert `value` to `type_name`. A list may be a comma-separated string.

    >>> convert_parameter("emotions", "neutral, anger", "list[str]")
    ['neutral', 'anger']
    """
    if type_name.startswith("list["):
        if isinstance(value, str):
            is_literal = value.startswith(("[", "(")) and value.endswith(("]", ")"))
            body, padding = (value[1:-1], " '\"") if is_literal else (value, " ")
            fields = (field.strip(padding) for field in body.split(","))
            value = [field for field in fields if field]
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return [convert_parameter(name, item, type_name[5:-1]) for item in items]
    if type_name == "str":
        return value if isinstance(value, str) else "" if value is None else NumericString(value)
    if type_name not in _TYPE_DESCRIPTIONS:
        return value
    text = str(value).strip()
    with suppress(KeyError, OverflowError, ValueError):
        if type_name == "bool":
            return _BOOLEANS[text.lower()]
        number = float(text)
        is_integer = type_name == "int" or (type_name == "number" and text.lstrip("+-").isdigit())
        if is_integer and number == int(number):
            return value if isinstance(value, int) else int(number)
        if type_name != "int" and not math.isnan(number):
            return number
    raise InputError(
        f"The parameter {name} must be {_TYPE_DESCRIPTIONS[type_name]}, not {value!r}."
    )


def match_speaker(requested: str, speakers: Iterable[str]) -> str:
    """Return the speaker id that a parameter refers to. `-p speaker 03` arrives as the number 3.

    >>> match_speaker(NumericString(3), ["03", "10"])
    '03'
    """
    speaker_ids = sorted(set(speakers))
    matches = [speaker for speaker in speaker_ids if speaker == requested]
    if isinstance(requested, NumericString):
        matches = [s for s in speaker_ids if s.lstrip("0") == requested.lstrip("0")]
    if len(matches) > 1:
        raise InputError(
            f"Speaker {requested} could be {' or '.join(map(repr, matches))}. Pass it as a string: "
            f"`papermill -r speaker {matches[0]}`."
        )
    if not matches:
        raise make_unknown_name_error("speaker", requested, speaker_ids)
    return matches[0]


def _infer_type(value: Any) -> str:
    if isinstance(value, list) and len(item_types := {*map(_infer_type, value)}) == 1:
        return f"list[{item_types.pop()}]"
    return _INFERRED_TYPES.get(type(value), "any")


def _iter_assignments(source: str) -> Iterator[tuple[str, ast.Assign | ast.AnnAssign]]:
    with suppress(SyntaxError):  # the history includes cells that did not compile
        for node in ast.parse(source).body:
            if isinstance(node, ast.Assign | ast.AnnAssign):
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                yield from ((target.id, node) for target in targets if isinstance(target, ast.Name))

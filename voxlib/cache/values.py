"""Serialisation of keys and values as a JSON header and array buffers, without pickle."""

import json
import sys
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from voxlib.cache.code import MODULES

_PRIMITIVE_TYPES = (str, int, float, bool, type(None))


class NotCacheableError(TypeError):
    """A value contains code or state from outside voxlib, whose changes cannot be detected."""


@dataclass
class Serialised:
    """A JSON `header`, the `buffers` of its arrays, and the `modules` that it refers to."""

    header: bytes = b""
    buffers: list[np.ndarray] = field(default_factory=list)
    modules: set[str] = field(default_factory=set)


def serialise(value: Any) -> Serialised:
    """Serialise primitives, arrays, tables, containers, and voxlib's functions and objects."""
    serialised = Serialised()
    serialised.header = json.dumps(_encode_node(value, serialised)).encode()
    return serialised


def encode_value(value: Any) -> bytes:
    """The header on one line, followed by the buffers."""
    serialised = serialise(value)
    return b"".join([serialised.header, b"\n", *(buffer.data for buffer in serialised.buffers)])


def decode_value(data: bytes) -> Any:
    """The inverse of `encode_value`. Functions are serialised for keys, but never decoded.

    >>> decode_value(encode_value({"a": (1, np.arange(2.0))}))
    {'a': (1, array([0., 1.]))}
    """
    end = data.index(b"\n")
    return _Decoder(data, end + 1).decode_node(json.loads(data[:end]))


def _encode_node(value: Any, output: Serialised) -> Any:
    """A JSON primitive, or a list of a type tag and the value's encoded parts."""

    def encode_parts(*parts: Any) -> list[Any]:
        return [_encode_node(part, output) for part in parts]

    value_type = type(value)
    if value_type in _PRIMITIVE_TYPES:
        return value
    if value is pd.NA:
        return ["missing"]
    if value_type is np.ndarray and not value.dtype.hasobject:
        # Sums round differently by row and by column, so an array keeps its memory order.
        order: Any = "F" if np.isfortran(value) else "C"
        output.buffers.append(value.ravel(order).view(np.uint8))
        return ["array", dtype_to_descr(value.dtype), value.shape, order]
    if isinstance(value, np.generic):
        return ["scalar", *encode_parts(np.asarray(value))]
    if value_type in (list, tuple):
        return [value_type.__name__, *encode_parts(*value)]
    if value_type is dict:
        return ["dict", *encode_parts(*value.items())]
    if value_type is pd.DataFrame:
        columns = [_encode_column(column) for _, column in value.items()]
        return ["table", *encode_parts(value.index, value.columns, columns)]
    if value_type is pd.Series:
        return ["series", *encode_parts(value.index, value.name, _encode_column(value))]
    if value_type is pd.RangeIndex:
        return ["range", *encode_parts(value.start, value.stop, value.step, value.name)]
    if value_type is pd.Index:
        return ["index", *encode_parts(value.name, _encode_column(value))]
    if value_type is partial:
        return ["partial", *encode_parts(value.func, value.args, sorted(value.keywords.items()))]
    if hasattr(value, "__qualname__"):
        return ["function", *_get_import_name(value, output)]
    if isinstance(value, tuple):
        return ["record", *_get_import_name(value_type, output), *encode_parts(*value)]
    if not hasattr(value, "__dict__"):
        raise NotCacheableError(value_type.__name__)
    return ["object", *_get_import_name(value_type, output), *encode_parts(vars(value))]


def _get_import_name(code: Any, output: Serialised) -> list[str]:
    """The module and name of a module-level function or class of voxlib."""
    module, name = getattr(code, "__module__", ""), code.__qualname__
    # A closure is not importable, and a decorator copies a name but not the behaviour.
    if module not in MODULES or getattr(sys.modules.get(module), name, None) is not code:
        raise NotCacheableError(name)
    output.modules.add(module)
    return [module, name]


def _encode_column(column: pd.Series | pd.Index) -> Any:
    """A numeric array; or else the dtype, the distinct values, and each row's code."""
    if isinstance(column.dtype, np.dtype) and not column.dtype.hasobject:
        return column.to_numpy()
    if isinstance(column.dtype, pd.CategoricalDtype):
        raise NotCacheableError("a categorical column")
    values = column.to_numpy(object)
    if pd.api.types.infer_dtype(values, skipna=False) == "string":
        codes, distinct = pd.factorize(values)
        return str(column.dtype), distinct.tolist(), codes.astype(np.int32)
    return str(column.dtype), values.tolist(), np.arange(len(values))


def _decode_column(column: Any) -> pd.Series:
    if isinstance(column, np.ndarray):
        return pd.Series(column)
    dtype, distinct, codes = column
    return pd.Series(distinct, dtype=dtype).take(codes).reset_index(drop=True)


class _Decoder:
    """Decodes the nodes of a header, consuming the buffers in order."""

    def __init__(self, data: bytes, offset: int) -> None:
        self._data, self._offset = data, offset

    def decode_node(self, node: Any) -> Any:
        if not isinstance(node, list):
            return node
        if node[0] == "array":
            return self._read_array(*node[1:])
        match [node[0], *map(self.decode_node, node[1:])]:
            case ["missing"]:
                return pd.NA
            case ["scalar", array]:
                return array[()]
            case ["list", *items]:
                return items
            case ["tuple", *items]:
                return tuple(items)
            case ["dict", *items]:
                return dict(items)
            case ["table", index, names, columns]:
                table = pd.DataFrame(
                    dict(enumerate(map(_decode_column, columns))), range(len(index))
                )
                return table.set_axis(index).set_axis(names, axis=1)
            case ["series", index, name, column]:
                return _decode_column(column).set_axis(index).rename(name)
            case ["range", start, stop, step, name]:
                return pd.RangeIndex(start, stop, step, name=name)
            case ["index", name, column]:
                values = _decode_column(column)
                return pd.Index(values, values.dtype, name=name, tupleize_cols=False)
            case ["record", module, name, *items] if module in MODULES:
                return tuple.__new__(getattr(import_module(module), name), items)
            case ["object", module, name, attributes] if module in MODULES:
                instance = object.__new__(getattr(import_module(module), name))
                vars(instance).update(attributes)
                return instance
        raise NotCacheableError(node[0])

    def _read_array(self, descr: Any, shape: list[int], order: Any) -> np.ndarray:
        fields: Any = descr if isinstance(descr, str) else [tuple(field) for field in descr]
        array = np.ndarray(shape, descr_to_dtype(fields), self._data, self._offset, order=order)
        self._offset += array.nbytes
        return array.copy(order)

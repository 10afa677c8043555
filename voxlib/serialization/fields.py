"""Validated access to the fields of a saved object."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from voxlib.errors import InputError


class Fields:
    """The fields of one saved object of `kind`. Getters raise `InputError` on invalid ones."""

    def __init__(self, kind: str, values: dict[str, Any]) -> None:
        self._kind, self._values = kind, values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def require(self, condition: Any, name: str, expected: str) -> None:
        """Unless `condition` is true, raise an error that the field `name` must be `expected`."""
        if not condition:
            raise InputError(f"`{name}` of its {self._kind} must be {expected}")

    def get_value[T](self, name: str, *types: type[T]) -> T:
        """Return a value whose type is exactly one of `types`."""
        self.require(name in self._values, name, "present")
        value, expected = self._values[name], " or ".join(cls.__name__ for cls in types)
        self.require(type(value) in types, name, f"of type {expected}, not {type(value).__name__}")
        return value

    def get_list[T](self, name: str, item_type: type[T], min_length: int = 1) -> list[T]:
        """Return a list of at least `min_length` values of `item_type`."""
        values = self.get_value(name, list)
        is_valid = len(values) >= min_length and all(type(value) is item_type for value in values)
        expected = f"a list of at least {min_length} of type {item_type.__name__}"
        self.require(is_valid, name, expected)
        return values

    def get_fields(self, name: str) -> Fields:
        """Return the fields of a nested dictionary."""
        return Fields(f"{self._kind}'s {name}", self.get_value(name, dict))

    def get_int(self, name: str, minimum: int = 1, maximum: float = math.inf) -> int:
        """Return an integer from `minimum` to `maximum`."""
        value = self.get_value(name, int)
        self.require(minimum <= value <= maximum, name, f"from {minimum} to {maximum}, not {value}")
        return value

    def get_float(self, name: str, minimum: float = -math.inf, *, allow_inf: bool = False) -> float:
        """Return a number of at least `minimum`, which is finite unless `allow_inf`."""
        value: float = self.get_value(name, float, int)
        self.require(allow_inf or math.isfinite(value), name, f"finite, not {value}")
        self.require(value >= minimum, name, f"at least {minimum}, not {value}")
        return value

    def get_array(self, name: str, *shape: int | None, minimum: float = -math.inf) -> np.ndarray:
        """Return a finite array of values of at least `minimum`. None in `shape` is any length."""
        array = self.get_value(name, np.ndarray)
        has_shape = array.ndim == len(shape) and all(
            expected in (None, length) for expected, length in zip(shape, array.shape, strict=True)
        )
        self.require(has_shape, name, f"of shape {shape}, not {array.shape}".replace("None", "any"))
        self.require(array.dtype.kind in "biuf" and np.isfinite(array).all(), name, "finite")
        self.require((array >= minimum).all(), name, f"at least {minimum} in every element")
        return array

    def get_positive_array(self, name: str, *shape: int | None) -> np.ndarray:
        """Return a finite array of values above 0."""
        array = self.get_array(name, *shape)
        self.require((array > 0).all(), name, "above 0 in every element")
        return array

    def get_probabilities(self, name: str, *shape: int | None) -> np.ndarray:
        """Return an array whose rows are probability distributions."""
        array = self.get_array(name, *shape, minimum=0)
        is_normalised = np.allclose(array.sum(axis=-1), 1, atol=0.01)
        self.require(is_normalised, name, "probabilities that sum to 1")
        return array

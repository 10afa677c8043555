"""Exceptions that derive from scikit-learn's. Import this module lazily."""

from sklearn import exceptions

from voxlib.errors import InputError


class NotFittedError(InputError, exceptions.NotFittedError):
    """A model was used before `fit`."""

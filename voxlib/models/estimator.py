"""scikit-learn's estimator protocol, for models that must load without importing scikit-learn.

`sklearn.base.BaseEstimator` would add that import to every command that opens a saved model.
"""

from inspect import signature
from typing import Any, Self

lazy from sklearn.utils import Tags, TargetTags

from voxlib.errors import make_unknown_name_error
lazy from voxlib.models.exceptions import NotFittedError


class DensityEstimator:
    """A subclass stores its constructor's arguments unchanged, and validates them in `fit`."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments. `deep` has no effect, as none of them is an estimator."""
        return {name: getattr(self, name) for name in signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Replace constructor arguments. They take effect at the next `fit`."""
        valid_names = self.get_params()
        for name in params:
            if name not in valid_names:
                raise make_unknown_name_error(f"{type(self).__name__} parameter", name, valid_names)
        vars(self).update(params)
        return self

    def score(self, x: Any, y: object = None) -> float:
        """The mean of `score_samples(x)`, which a parameter search maximises. `y` is ignored."""
        return float(self.score_samples(x).mean())

    def score_samples(self, x: Any) -> Any:
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "history")

    def __sklearn_tags__(self) -> Tags:
        return Tags(estimator_type="density_estimator", target_tags=TargetTags(required=False))

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.get_params().items())
        return f"{type(self).__name__}({arguments})"

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted. Call fit(x) first.")

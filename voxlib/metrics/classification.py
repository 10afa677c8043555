"""Classification metrics. Explained in notebook 03."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from sklearn import metrics

from voxlib.errors import InputError


def uar(true: ArrayLike, predicted: ArrayLike) -> float:
    """Compute the unweighted average recall (UAR), also called balanced accuracy.

    Parameters
    ----------
    true : array-like of shape (n_samples,)
        Reference labels (scikit-learn's `y_true`).
    predicted : array-like of shape (n_samples,)
        Predicted labels (`y_pred`).

    Returns
    -------
    float
        The mean recall of the classes in `true`, from 0 to 1. Chance is 1 / n_classes.

    Examples
    --------
    >>> uar(["a", "a", "a", "b"], ["a", "a", "a", "a"])
    0.5
    """
    true, predicted = np.asarray(true), np.asarray(predicted)
    if not len(true) or true.shape != predicted.shape:
        raise InputError(
            f"UAR needs one prediction per label, and at least one label: `true` has shape "
            f"{true.shape} and `predicted` has shape {predicted.shape}."
        )
    class_indices, _ = pd.factorize(true)
    recalls = np.bincount(class_indices, true == predicted) / np.bincount(class_indices)
    return float(np.mean(recalls))


def confusion_matrix(
    true: ArrayLike, predicted: ArrayLike, counts: ArrayLike | None = None
) -> pd.DataFrame:
    """Compute a row-normalised confusion matrix.

    Parameters
    ----------
    true : array-like of shape (n_samples,)
        Reference labels (scikit-learn's `y_true`).
    predicted : array-like of shape (n_samples,)
        Predicted labels (`y_pred`).
    counts : array-like of shape (n_samples,), optional
        The weight of each sample (`sample_weight`).

    Returns
    -------
    DataFrame of shape (n_classes, n_labels)
        The proportion of each true class (row) that received each label (column). The columns
        are the sorted true classes, then any labels that occur only in `predicted`.

    Examples
    --------
    >>> confusion_matrix(["a", "a", "b"], ["a", "b", "b"]).to_numpy().tolist()
    [[0.5, 0.5], [0.0, 1.0]]
    """
    true, predicted = np.asarray(true), np.asarray(predicted)
    classes = pd.Index(np.unique(true), name="true")
    labels = pd.Index(classes.union(np.unique(predicted), sort=False), name="predicted")
    table = metrics.confusion_matrix(true, predicted, labels=labels, sample_weight=counts)
    true_rows = pd.DataFrame(table[: len(classes)], classes, labels)
    return true_rows.div(true_rows.sum(axis=1), axis=0)


def compute_calibration_error(
    confidences: ArrayLike, is_correct: ArrayLike, n_bins: int = 10
) -> float:
    """Expected calibration error (ECE): the mean |confidence - accuracy| over equal-width bins.

    >>> round(compute_calibration_error([0.95, 0.95, 0.55, 0.55], [1, 0, 1, 1]), 3)
    0.45
    """
    confidences = np.asarray(confidences, float)
    bins = np.minimum((confidences * n_bins).astype(int), n_bins - 1)
    bin_errors = np.bincount(bins, np.asarray(is_correct, float) - confidences)
    return float(np.abs(bin_errors).sum() / len(confidences))

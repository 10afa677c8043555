"""The papers' published results, and verdicts on their claims."""

from collections.abc import Mapping

import pandas as pd

from voxlib.files import PAPER_TABLES
from voxlib.metrics.intervals import Interval


def paper_table(name: str) -> pd.DataFrame:
    """Read a published table, such as "sethu_table_1", with rates as fractions."""
    return pd.read_csv(PAPER_TABLES / f"{name}.csv", index_col=0)


def sethu_mean(task: str, normalisation: str) -> float | None:
    """Return the paper's mean sequence accuracy, or None if it has no such experiment.

    >>> sethu_mean("five_class", "warp"), sethu_mean("two_class", "zscore")
    (0.416, None)
    """
    table_columns = {
        "two_class": ("sethu_table_1", f"{normalisation}_overall"),
        "five_class": ("sethu_table_2", normalisation),
    }
    if task not in table_columns:
        return None
    name, column = table_columns[task]
    return paper_table(name).loc["mean"].to_dict().get(column)


def claims_table(claims: Mapping[str, Interval]) -> pd.DataFrame:
    """Tabulate each claim's estimate, interval and verdict. A claim is that a quantity is > 0."""
    rows = [(claim, *interval, interval.verdict()) for claim, interval in claims.items()]
    return pd.DataFrame(rows, columns=["claim", "estimate", "low", "high", "verdict"])

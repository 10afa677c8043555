"""The CSV writer: UTF-8, LF line endings, no index, and no cell that a spreadsheet executes."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any, BinaryIO

lazy import numpy as np
lazy import pandas as pd

from voxlib.errors import InputError
lazy from voxlib.corpora.table import replace_surrogates

CHUNK_ROWS = 4096
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def encode_csv(table: pd.DataFrame) -> bytes:
    """A table as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    escaped = table.copy()
    for name, column in table.select_dtypes(exclude=["number", "bool"]).items():
        cells = column.astype(object)
        if any(_escape_text(text) != text for text in set(map(str, cells.tolist()))):
            escaped[name] = cells.map(_escape_text)
    return escaped.rename(columns=_escape_text).to_csv(index=False, lineterminator="\n").encode()


class BlockWriter:
    """Streams a table in which each row of `labels` is followed by a block of numeric rows.

    `encode_csv` encodes the labels once. Formatting only the numbers per row is several times as
    fast as `DataFrame.to_csv`.
    """

    def __init__(self, file: BinaryIO, labels: pd.DataFrame, columns: Sequence[str]) -> None:
        self._file, self.n_rows = file, 0
        header, *self._prefixes = _split_records(encode_csv(labels).decode())
        file.write(f"{header},{','.join(columns)}\n".encode())

    def write_block(self, row: int, times: np.ndarray, features: np.ndarray) -> None:
        """Append `times` (10 digits) and `features` (7 digits) under the labels of `row`."""
        prefix, row_format = self._prefixes[row], ",%.10g" + ",%.7g" * features.shape[1] + "\n"
        for start in range(0, len(times), CHUNK_ROWS):
            chunk = slice(start, start + CHUNK_ROWS)
            values = np.column_stack([times[chunk], features[chunk]])
            text = (row_format * len(values) % tuple(values.ravel().tolist())).replace("nan", "")
            self._file.write((prefix + prefix.join(text.splitlines(keepends=True))).encode())
        self.n_rows += len(times)


def require_csv_suffix(path: Path) -> None:
    """Raise unless `path` ends in .csv, by which a spreadsheet recognises the format."""
    if path.suffix.lower() != ".csv":
        raise InputError(f"The table is CSV, so {path} should end in .csv.")


def _escape_text(value: Any) -> Any:
    if not isinstance(value, str | PurePath):
        return value
    text = replace_surrogates(str(value))  # a file name need not be valid UTF-8
    return f"'{text}" if text.startswith(_FORMULA_PREFIXES) else text


def _split_records(text: str) -> list[str]:
    """The records of CSV `text`, without line terminators. A quoted cell may span lines."""
    records = []
    for cells in csv.reader(io.StringIO(text, newline="")):
        csv.writer(record := io.StringIO()).writerow(cells)
        records.append(record.getvalue().removesuffix("\r\n"))
    return records

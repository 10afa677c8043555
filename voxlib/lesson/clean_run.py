"""The rule for saving results: a clean run, from top to bottom, in a fresh kernel.

Each `find_*` function returns the reason why a run is not clean, or an empty string.
"""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from voxlib.lesson.kernel import Execution, ExecutionLog
from voxlib.lesson.parameters import is_parameters_cell
from voxlib.results.manifest import read_json

# Run All sends every request at once. Nobody steps through a notebook within this interval.
MAX_BATCH_INTERVAL = timedelta(seconds=1)


class _SavedCell(NamedTuple):
    cell_id: str
    source: str


def find_execution_problem(log: ExecutionLog) -> str:
    """Check that no cell failed, ran twice or was deleted, and that no parameter changed."""
    if sum(is_parameters_cell(execution.source) for execution in log.executions) > 1:
        return "The parameters cell ran more than once in this kernel."
    log.check_parameters()
    if log.parameter_change:
        return (
            f"The parameter {log.parameter_change} during the run. Set it only in the parameters "
            "cell, and give other variables another name."
        )
    if any(execution.deleted for execution in log.executions):
        return "A cell ran and was then deleted."
    executed_ids = set()
    for execution in log.executions:
        if execution.failed:
            return f"{_describe_cell(execution.source)} failed or was interrupted."
        if execution.cell_id and execution.cell_id in executed_ids:
            return f"{_describe_cell(execution.source)} ran more than once."
        executed_ids.add(execution.cell_id)
    return ""


def find_order_problem(log: ExecutionLog, path: Path | None, lost_files: Sequence[str]) -> str:
    """Check that an interactive run followed the notebook at `path`, which is None if unknown.

    If the file cannot confirm that, the run must not delete `lost_files`: the earlier results that
    it has not produced.
    """
    if path and path.is_file():
        mismatch = _find_mismatch(log, path)
        if not mismatch:
            return ""
        # Run All follows the notebook on the screen, so a mismatch is only an unsaved edit.
        if lost_files or not _is_single_batch(log.executions):
            return f"{mismatch} Save {path.name} if it has unsaved edits."
    elif lost_files:
        return (
            f"This run did not produce {', '.join(lost_files)}, so a cell may have been skipped. "
            "Delete those files if they are obsolete."
        )
    elif not _is_single_batch(log.executions):
        return _find_repeated_source(log.executions)
    return ""


def _find_mismatch(log: ExecutionLog, path: Path) -> str:
    """Align the executions with the saved code cells, allowing for edits made since the save."""
    save_time, cells = path.stat().st_mtime, _read_code_cells(log, path)
    # JupyterLab sends the ids that are in the file. VS Code sends others, so match by source.
    file_ids = {cell.cell_id for cell in cells if cell.cell_id}
    sends_file_ids = any(execution.cell_id in file_ids for execution in log.executions)
    next_index = 0
    possible_edits: list[Execution] = []  # since the last match; each may replace a saved cell
    for execution in log.executions:
        match_by_id = sends_file_ids and bool(execution.cell_id)
        source = _normalise_source(execution.source)
        indices = [
            index
            for index, cell in enumerate(cells)
            if (cell.cell_id == execution.cell_id if match_by_id else cell.source == source)
        ]
        index = next((index for index in indices if index >= next_index), None)
        if indices and index is None:
            return f"{_describe_cell(source)} ran out of order, or more than once."
        if (index is None or cells[index].source != source) and save_time > execution.start_time:
            return f"{_describe_cell(source)} was edited or deleted after it ran."
        if index is not None:
            if problem := _find_gap_problem(cells[next_index:index], possible_edits):
                return problem
            next_index, possible_edits = index + 1, []
        elif not match_by_id:
            possible_edits.append(execution)
    if index is not None:
        return ""
    # The cell that calls finish() is new or edited: the run has to reach the saved call.
    calls = (i for i in range(next_index, len(cells)) if ".finish(" in cells[i].source)
    return _find_gap_problem(cells[next_index : next(calls, -1) + 1], possible_edits)


def _find_gap_problem(cells: Sequence[_SavedCell], possible_edits: Sequence[Execution]) -> str:
    """Check that saved `cells` with no matching execution are explained by `possible_edits`."""
    if len(cells) > len(possible_edits):
        return f"{_describe_cell(cells[len(possible_edits)].source)} was skipped."
    # Without ids, a new cell cannot be told from a cell that was edited and run again.
    anonymous = [execution for execution in possible_edits if execution.cell_id == ""]
    if len(anonymous) > len(cells):
        return f"{_describe_cell(anonymous[0].source)} is not in the saved notebook."
    return ""


def _find_repeated_source(executions: Sequence[Execution]) -> str:
    """Detect a repeated cell when there are neither cell ids nor a notebook file."""
    sources = [execution.source.strip() for execution in executions if not execution.cell_id]
    repeated = [source for source in sources if sources.count(source) > 1]
    return f"{_describe_cell(repeated[0])} ran more than once." if repeated else ""


def _is_single_batch(executions: Sequence[Execution]) -> bool:
    dates = [execution.request_date for execution in executions if execution.request_date]
    return len(dates) > 1 and dates[-1] - dates[0] < MAX_BATCH_INTERVAL


def _read_code_cells(log: ExecutionLog, path: Path) -> list[_SavedCell]:
    """Read the non-empty code cells, except those deleted since the file was saved."""
    deleted_ids = log.deleted_ids - {execution.cell_id for execution in log.executions}
    cells = [
        _SavedCell(cell.get("id", ""), _normalise_source("".join(cell["source"])))
        for cell in read_json(path).get("cells", [])
        if cell["cell_type"] == "code"
    ]
    return [cell for cell in cells if cell.source and cell.cell_id not in deleted_ids]


def _normalise_source(source: str) -> str:
    return "\n".join(source.strip().splitlines())


def _describe_cell(source: str) -> str:
    lines = [line for line in map(str.strip, source.splitlines()) if line]
    first_line = next((line for line in lines if not line.startswith("#")), lines[0])
    return f"The cell that begins `{first_line[:60]}`"

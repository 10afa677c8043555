"""Hooks on the IPython kernel, and the log of executed cells that they keep."""

import signal
import threading
import time
import traceback
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from types import FrameType
from typing import Any

from IPython import get_ipython

from voxlib.errors import InputError
from voxlib.lesson.parameters import read_parameters
from voxlib.progress import get_kernel_request

IMPORT_TIMEOUT_SECONDS = 60


@dataclass
class Execution:
    """One execution of a cell.

    `cell_id` is empty if the front end sends none. For a cell that ran before the log existed,
    `cell_id` and `request_date` are None, and `start_time` is an upper bound.
    """

    source: str
    start_time: float  # on the kernel's clock, like a file's modification time
    cell_id: str | None = None
    request_date: datetime | None = None  # on the front end's clock
    failed: bool = False
    deleted: bool = False


class ExecutionLog:
    """The cells that a kernel has executed, and the first change to a parameter's variable."""

    def __init__(self, shell: Any) -> None:
        self.variables: dict[str, Any] = shell.user_ns
        self.deleted_ids: set[str] = set()  # only JupyterLab and Jupyter Notebook report these
        self.parameter_change = ""
        self._parameters: dict[str, Any] = {}
        self._expected_reprs: dict[str, str] = {}
        self._is_cell_running = False

        # The first Lesson creates the log, so the cells above it come from IPython's history.
        history = shell.history_manager
        *earlier_sources, current_source = history.input_hist_raw
        self.executions = [
            Execution(source, time.time(), failed=count in history.exceptions)
            for count, source in enumerate(earlier_sources)
            if source
        ]
        self._log_execution(current_source)
        shell.events.register("pre_run_cell", self._handle_cell_start)
        shell.events.register("post_run_cell", self._handle_cell_end)

    def load_parameters(self) -> dict[str, Any]:
        """Return the parameters, and convert their variables to the declared types."""
        self.check_parameters()
        # A second Lesson must not take the first one's override of `output_dir` for the parameter.
        unchanged = {n: value for n, value in self._parameters.items() if not self._is_changed(n)}
        self._parameters = read_parameters(self.variables["In"], self.variables | unchanged)
        for name, value in self._parameters.items():
            self.set_variable(name, value)
        return self._parameters

    def set_variable(self, name: str, value: Any) -> None:
        """Assign a parameter's variable. Any later value counts as a change."""
        self.variables[name] = value
        self._expected_reprs[name] = repr(value)  # also detects a list that is modified in place

    def check_parameters(self) -> None:
        """Record a change to a parameter in `parameter_change`, unless there is an earlier one."""
        for name, expected in self._expected_reprs.items():
            if not self.parameter_change and self._is_changed(name):
                actual = repr(self.variables.get(name))
                self.parameter_change = f"`{name}` changed from {expected} to {actual}"

    def _is_changed(self, name: str) -> bool:
        return repr(self.variables.get(name)) != self._expected_reprs[name]

    def _log_execution(self, source: str) -> None:
        request = get_kernel_request()
        metadata, date = request.get("metadata", {}), request.get("header", {}).get("date")
        # Run All repeats the list in each request, even for a cell that was cut and pasted back.
        newly_deleted = set(metadata.get("deletedCells", ())) - self.deleted_ids
        self.deleted_ids |= newly_deleted
        for execution in self.executions:
            execution.deleted |= execution.cell_id in newly_deleted
        self.executions.append(Execution(source, time.time(), metadata.get("cellId", ""), date))
        self._is_cell_running = True
        _defer_interrupts_during_imports()

    def _handle_cell_start(self, info: Any) -> None:
        # A front end's own requests, and the body of a cell magic, are not stored in the history.
        if info.store_history:
            self._log_execution(info.raw_cell)

    def _handle_cell_end(self, result: Any) -> None:
        if self._is_cell_running:
            self.executions[-1].failed |= result is None or not result.success
            self._is_cell_running = result is not None and not result.info.store_history
            self.check_parameters()


@cache
def get_execution_log() -> ExecutionLog:
    """Return the kernel's log, which the first call creates."""
    if (shell := get_ipython()) is None:
        raise InputError("Lesson needs a notebook's kernel. In a script, call voxlib.load_corpus.")
    return ExecutionLog(shell)


def _defer_interrupts_during_imports() -> None:
    """Install a SIGINT handler for the current cell; the kernel resets it before the next.

    PyTorch cannot be imported again after an interrupted import, until the kernel is restarted.
    """
    deadline = None

    def handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
        nonlocal deadline
        deadline = deadline or time.monotonic() + IMPORT_TIMEOUT_SECONDS
        filenames = (caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame))
        is_importing = any(name.startswith("<frozen importlib.") for name in filenames)
        if not is_importing or time.monotonic() > deadline:
            raise KeyboardInterrupt
        threading.Timer(0.05, signal.raise_signal, [signal_number]).start()

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, handle_interrupt)

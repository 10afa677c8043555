"""Progress bars for terminals and interactive notebooks."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm
lazy from IPython.display import display


def get_kernel_request() -> dict[str, Any]:
    """Return the running cell's execute_request message, or {} outside a kernel."""
    shell: Any = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell.get_parent() if hasattr(shell, "get_parent") else {}


def is_live_notebook() -> bool:
    """Return whether the front end is interactive. Headless runners do not allow stdin."""
    return bool(get_kernel_request().get("content", {}).get("allow_stdin"))


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[tqdm]:
    """Show a progress bar of `total` steps, and remove it on exit."""
    if is_live_notebook():
        options: dict[str, Any] = {
            "file": _DisplayStream(),
            "ncols": 80,
            "ascii": False,
            "position": 0,
        }
    else:
        options = {"disable": None}  # shown only on a terminal
    with tqdm(desc=label, total=total, leave=False, **options) as bar:
        yield bar


class _DisplayStream:
    """A text stream that updates one cell output. A widget would break in a saved notebook."""

    def __init__(self) -> None:
        self._output = display({"text/plain": ""}, raw=True, display_id=True)

    def write(self, text: str) -> None:
        self._output.update({"text/plain": text.strip()}, raw=True)

    def flush(self) -> None:
        pass

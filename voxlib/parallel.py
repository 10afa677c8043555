"""Independent tasks through joblib, on whichever backend the caller has configured."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController
lazy from joblib import Parallel, delayed

from voxlib.errors import InputError
lazy from voxlib.progress import progress_bar

MAX_COPIED_BYTES = 50 * 10**6  # a worker process retains several times the data that it is sent
_IS_SINGLE_THREADED = ContextVar("is_single_threaded", default=False)


def run_tasks[T](
    function: Callable[..., T],
    tasks: Sequence[tuple[Any, ...]],
    *,
    n_jobs: int,
    label: str,
    n_bytes: int = 0,
) -> Iterator[T]:
    """Yield `function(*task)` in order, with a progress bar named `label`.

    `n_bytes` is the size of the tasks' data. Above `MAX_COPIED_BYTES` the workers are threads.
    """
    if n_jobs == 0:
        raise InputError("n_jobs cannot be 0. Use -1 for every core, or the number of workers.")
    if not tasks:
        return
    with ExitStack() as stack:
        bar = stack.enter_context(progress_bar(label, len(tasks)))
        if n_jobs == 1 or len(tasks) == 1:  # without the cost of importing joblib
            results = (call_single_threaded(function, *task) for task in tasks)
        else:
            results = _dispatch_tasks(function, tasks, n_jobs, n_bytes > MAX_COPIED_BYTES, stack)
        for result in results:
            bar.update()
            yield result


def call_single_threaded[T](function: Callable[..., T], *arguments: Any) -> T:
    """Call `function` with single-threaded BLAS, so that rounding does not depend on `n_jobs`."""
    with nullcontext() if _IS_SINGLE_THREADED.get() else _limit_thread_pools():
        return _call_as_single_threaded(function, *arguments)


def limit_task_threads() -> AbstractContextManager:
    """Apply a task's thread limit to any library, such as PyTorch, imported since it began."""
    return _limit_thread_pools() if _IS_SINGLE_THREADED.get() else nullcontext()


def _dispatch_tasks(
    function: Callable[..., Any],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int,
    use_threads: bool,
    stack: ExitStack,
) -> Any:
    """Start the tasks on joblib's workers, and return the generator of their results."""
    if use_threads:  # threads share one BLAS, so the caller limits it for all of them
        stack.enter_context(_limit_thread_pools())
    # loky takes a worker's growth by 300 MB, as from loading a network, for a memory leak. It
    # replaces that worker and loses no task, but the new worker loads the network again.
    stack.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
    prefer, limited_pid = ("threads", os.getpid()) if use_threads else (None, None)
    parallel = Parallel(n_jobs, prefer=prefer, return_as="generator", max_nbytes=None)
    return parallel(delayed(_run_in_worker)(limited_pid, function, *task) for task in tasks)


def _run_in_worker[T](limited_pid: int | None, function: Callable[..., T], *arguments: Any) -> T:
    # A thread must not scan the loaded libraries: that can deadlock with another thread's import.
    call = _call_as_single_threaded if os.getpid() == limited_pid else call_single_threaded
    return call(function, *arguments)


def _call_as_single_threaded[T](function: Callable[..., T], *arguments: Any) -> T:
    with _IS_SINGLE_THREADED.set(True):
        return function(*arguments)


def _limit_thread_pools() -> AbstractContextManager:
    import scipy.linalg  # noqa: F401 (loads SciPy's own BLAS, which must be limited too)

    return _find_thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _find_thread_pools(module_count: int) -> ThreadpoolController:
    """The scan is slow, so it is repeated only after an import has changed `module_count`."""
    return ThreadpoolController()

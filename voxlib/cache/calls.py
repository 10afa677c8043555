"""Memoisation on disk: of a function, of parallel tasks, or under an explicit key.

A call is cached if the function and all its arguments can be serialised: numbers, strings, arrays,
tables, lists, tuples and dictionaries; and voxlib's module-level functions, `partial`s of them, and
instances of its classes. With a lambda, a closure, or any other function or object, the call runs
every time. The result must consist of the same types, except functions, and must not be None.

The result may depend only on the arguments. So pass the path of a file that will be read only
together with the file's digest, as the rows of a screened corpus do.
"""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, overload

from voxlib.cache.keys import Key, key_of
from voxlib.cache.store import read_entry, write_entry
from voxlib.parallel import call_single_threaded, run_tasks


def cached[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a module-level function of voxlib, to memoise it on its arguments and its code."""

    @wraps(function)
    def wrapper(*arguments: P.args, **options: P.kwargs) -> T:
        call = partial(function, *arguments, **options)
        return remembered(key_of(wrapper, arguments, options), partial(call_single_threaded, call))

    return wrapper


@overload
def remembered(key: Key | None) -> Any: ...
@overload
def remembered[T](key: Key | None, work: Callable[[], T]) -> T: ...
def remembered(key: Key | None, work: Callable[[], Any] | None = None) -> Any:
    """Get or compute: the entry under `key`, or on a cache miss the result of `work()`.

    Parameters
    ----------
    key : Key or None
        From `key_of`. It must cover every input of `work`. None bypasses the cache.
    work : callable, optional
        Computes the value to store. Omit it to find the misses before computing them as a batch.

    Returns
    -------
    object
        The value, or None on a miss without `work`.

    Examples
    --------
    >>> remembered(key_of("sum of squares", 4), lambda: sum(n * n for n in range(4)))
    14
    """
    value = read_entry(key)
    return write_entry(key, work()) if value is None and work else value


def run_cached[T](
    function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], **options: Any
) -> list[T]:
    """`run_tasks`, with its `options`, for the cache misses only. With none, no worker starts."""
    # Tasks often share a large argument, which is hashed only once.
    distinct_parts = {id(part): part for task in tasks for part in (function, *task)}
    part_keys = {identity: key_of(part) for identity, part in distinct_parts.items()}
    task_parts = [[part_keys[id(part)] for part in (function, *task)] for task in tasks]
    keys = [key_of(*parts) if all(parts) else None for parts in task_parts]
    results = [read_entry(key) for key in keys]
    misses = [index for index, result in enumerate(results) if result is None]
    computed = run_tasks(function, [tasks[index] for index in misses], **options)
    # Each result is written on arrival, so an interrupted run loses only the running tasks.
    for index, result in zip(misses, computed, strict=True):
        results[index] = write_entry(keys[index], result)
    return results

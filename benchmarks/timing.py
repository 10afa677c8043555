"""Time several implementations of one task, and check that their results agree."""

import time
from collections.abc import Callable
from typing import Any

type Task = Callable[[], Any]


def time_tasks(*tasks: Task, repeats: int = 5) -> tuple[list[float], list[Any]]:
    """Return each task's minimum time over interleaved runs, and the result of its warm-up run."""
    results, times = [task() for task in tasks], [float("inf")] * len(tasks)
    for _ in range(repeats):
        for index, task in enumerate(tasks):
            start_time = time.perf_counter()
            task()
            times[index] = min(times[index], time.perf_counter() - start_time)
    return times, results


def report_comparison(
    title: str, peer: str, times: list[float], difference: float, tolerance: float
) -> None:
    """Print a row for voxlib's and the peer's `times`. Exit if `difference` > `tolerance`."""
    cells = " | ".join(f"{1000 * seconds:,.{2 if seconds < 0.01 else 1}f} ms" for seconds in times)
    print(f"| {title} | {peer} | {cells} | {times[1] / times[0]:.1f} × | {difference:.1g} |")
    if not difference <= tolerance:
        raise SystemExit(f"{title}: the difference {difference} exceeds the tolerance {tolerance}.")

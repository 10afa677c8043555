import subprocess
import sys
import warnings

from threadpoolctl import threadpool_info, threadpool_limits

from voxlib.parallel import MAX_COPIED_BYTES, call_single_threaded, run_tasks

MEMORY_GROWTH_SCRIPT = """
import time, numpy
from voxlib.parallel import run_tasks

def allocate_memory(megabytes):
    vars(numpy).setdefault(f"allocation_{megabytes}", numpy.ones(megabytes * 125_000))
    time.sleep(0.6)  # loky checks a worker's memory usage once per second
    return megabytes

print(sum(run_tasks(allocate_memory, [(0,)] * 6 + [(400,)] * 10, n_jobs=2, label="")))
"""


def test_worker_memory_growth_loses_no_task_and_emits_no_warning():
    result = subprocess.run(
        [sys.executable, "-c", MEMORY_GROWTH_SCRIPT], capture_output=True, text=True
    )
    assert (result.stdout.strip(), result.stderr) == ("4000", "")


def test_thread_workers_limit_blas_and_restore_process_state():
    def get_blas_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    call_single_threaded(get_blas_thread_counts)  # loads SciPy's BLAS
    with threadpool_limits(2):
        initial_state = get_blas_thread_counts(), warnings.filters[:]
        tasks, n_bytes = [(get_blas_thread_counts,)] * 6, MAX_COPIED_BYTES + 1
        assert [*run_tasks(call_single_threaded, tasks, n_jobs=2, label="", n_bytes=n_bytes)] == [
            {1}
        ] * 6
        assert call_single_threaded(get_blas_thread_counts) == {1}
        assert (get_blas_thread_counts(), warnings.filters) == initial_state


def test_thread_limit_applies_to_library_imported_by_task():
    code = """
from voxlib.parallel import call_single_threaded, limit_task_threads
def get_torch_thread_count():
    import torch
    torch.ones(10**6).sum()
    with limit_task_threads():
        return torch.get_num_threads()
print(call_single_threaded(get_torch_thread_count))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "1"

"""The same experiments through joblib's Dask backend, on a real scheduler and two workers."""

import subprocess
import sys
from contextlib import ExitStack

import joblib
import pandas as pd
from distributed import Client

import voxlib
from voxlib.experiments.emotion import emotion_experiment
from voxlib.experiments.verification import verification_experiment
from voxlib.systems.verifier import mfcc_system


def test_cluster_results_equal_local_results(synthetic, small_corpus, root, tmp_path, monkeypatch):
    def compute_tables():
        verification = verification_experiment(synthetic, {"mfcc": mfcc_system(8)})
        labeller, _ = voxlib.train_labeller(small_corpus, system="handcrafted")
        return emotion_experiment(small_corpus).accuracy, verification.scores, labeller.figures

    model = voxlib.load_model(root / "tests/systems/format_2/labeller.npz")
    held_out = synthetic.query("speaker >= 's09'")
    with joblib.parallel_config(backend="sequential"):
        local = [*compute_tables(), voxlib.label_recordings(model, held_out).table]
    monkeypatch.setenv("VOXLIB_CACHE", str(tmp_path / "cache"))  # empty, so the workers extract
    scheduler_file = tmp_path / "scheduler.json"
    options = [
        "--scheduler-file",
        scheduler_file,
        "--host",
        "127.0.0.1",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    worker = ["worker", "--nthreads", "1", "--no-nanny"]
    with ExitStack() as stack:
        for role in (["scheduler", "--port", "0"], worker, worker):
            command = [sys.executable, "-m", "dask", *role, *options, "--no-dashboard"]
            stack.callback(stack.enter_context(subprocess.Popen(command, cwd=tmp_path)).kill)
        client = stack.enter_context(Client(scheduler_file=str(scheduler_file), timeout=90))
        client.wait_for_workers(2, timeout=90)
        with joblib.parallel_config(backend="dask"):
            remote = compute_tables()
            task_counts_before = client.run(lambda dask_worker: dask_worker.state.executed_count)
            remote = [*remote, voxlib.label_recordings(model, held_out).table]
        task_counts_after = client.run(lambda dask_worker: dask_worker.state.executed_count)
        assert all(task_counts_before.values()) and sum(task_counts_after.values()) > sum(
            task_counts_before.values()
        )
    for expected, actual in zip(local, remote, strict=True):
        pd.testing.assert_frame_equal(expected, actual)

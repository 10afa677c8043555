"""The entry point of the `voxlib` command, and of `python -m voxlib`."""

import atexit
import gc

lazy from voxlib.cli.main import main

GC_THRESHOLD = 50_000  # allocations between collections; imports make 300,000 permanent objects


def run_command() -> None:
    """Run the command line. Garbage collection would take a third of a short command's time."""
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # skips the collections at exit; commands close their own files
    main(prog_name="voxlib")


if __name__ == "__main__":
    run_command()

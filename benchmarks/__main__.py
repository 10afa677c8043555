"""`python run.py benchmark [PART ...]`: every part by default, on EmoDB if it is on disk."""

import sys
from importlib import import_module

import torch
from threadpoolctl import threadpool_limits

from tools.peers import PeerError
from voxlib.corpora.loading import choose_corpus
from voxlib.errors import make_unknown_name_error

COMPARISON_TABLE_PARTS = ("features", "models", "metrics", "tables")
PARTS = (
    *COMPARISON_TABLE_PARTS,
    "egemaps",
    "pitch",
    "network",
    "labelling",
    "scaling",
    "whole_runs",
)


def main(names: list[str]) -> None:
    if unknown_names := [name for name in names if name not in PARTS]:
        sys.exit(str(make_unknown_name_error("benchmark", unknown_names[0], PARTS)))
    parts = {
        name: import_module(f"benchmarks.{name}") for name in PARTS if name in (names or PARTS)
    }
    corpus = choose_corpus("", "emodb")
    print(f"Corpus: {corpus.attrs['name']}. One thread, unless a row says otherwise.\n")
    if parts.keys() & COMPARISON_TABLE_PARTS:
        print(
            "| Work | Peer | voxlib | The peer | Ratio | Results differ by |\n" + "|---" * 6 + "|"
        )
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for part in parts.values():
            part.run_benchmark(corpus)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except PeerError as error:
        sys.exit(str(error))

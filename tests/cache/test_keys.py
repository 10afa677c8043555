import os
import shutil
import subprocess
import sys
from functools import partial, wraps

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import voxlib
from voxlib.cache import code
from voxlib.cache.keys import key_of
from voxlib.files import PACKAGE
from voxlib.models.classifiers import hmm_classifier, sklearn_classifier
from voxlib.models.fusion import LinearFusion
from voxlib.systems.verifier import gmm_ubm, mfcc_system


def generate_distinct_values():
    x, table = np.arange(6.0), pd.DataFrame({"speaker": ["03", "3"], "x": [1.0, 2.0]})
    yield from (1, 1.0, True, "1", None, [1], (1,), [[1]], {1: 2}, {"1": 2}, np.float32(1))
    yield from (x, x[::-1], x.astype("f4"), x.reshape(2, 3), x.reshape(3, 2), x.view(int))
    yield from (table, table[::-1], table.set_axis([5, 6]), table.rename(columns={"x": "y"}))
    yield from (
        table.assign(speaker=["03", None]),
        table.assign(speaker=["03", "None"]),
        table["x"],
    )
    yield from (voxlib.warp, voxlib.zscore, partial(voxlib.warp, beta=0.4), hmm_classifier(2))
    yield from (hmm_classifier(3), mfcc_system(8), mfcc_system(8, adapted=True))


def test_keys_are_equal_if_and_only_if_their_parts_are():
    first, second = ([key_of(value) for value in generate_distinct_values()] for _ in range(2))
    assert first == second
    assert len(set(first) - {None}) == len(first)


def test_user_code_has_no_key():
    @wraps(voxlib.mfcc)
    def wrapped_mfcc(y, *, sr):
        return y

    class UserFusion(LinearFusion):
        pass

    for value in (
        wrapped_mfcc,
        UserFusion(np.ones(1), 0),
        np.median,
        LinearFusion(np.ones(1), 0).apply,
    ):
        assert key_of(value) is key_of(partial(voxlib.warp, [{"a": value}])) is None
    assert key_of(gmm_ubm(wrapped_mfcc, 8)) is key_of(sklearn_classifier(SVC())) is None


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("lazy import torch", "torch"),
        ("import av, soxr as resampler", "av soxr"),
        ("lazy from voxlib.warping import warp", "voxlib.warping"),
        ("lazy from voxlib import (\n    files,\n    mfcc,\n)", "voxlib voxlib.files"),
        ("from . import hmm", "voxlib.models voxlib.models.hmm"),
        ("from ..warping import warp", "voxlib.warping"),
        ("def load():\n\tif True: import torch", "torch"),
        ("try: import a\nexcept E: import b\nelse: import c\nfinally: import d", "a b c d"),
        ("class C:\n\twith x:\n\t\tmatch y:\n\t\t\tcase 1: import torch", "torch"),
        ("for x in y: z = a if b else lambda: c\nelse: import torch", "torch"),
        ('"""\nimport torch\n"""', ""),
    ],
)
def test_every_form_of_import_is_found(source, expected, monkeypatch):
    monkeypatch.setattr(code, "_read_source", lambda module: source)
    assert code.find_imports.__wrapped__("voxlib.models.fusion") == set(expected.split())


def test_a_librarys_version_is_part_of_the_code_that_imports_it(monkeypatch):
    modules = ("voxlib.models.fusion", "voxlib.warping")
    before = [code.code_digest(module) for module in modules]
    get_version = code._get_version
    monkeypatch.setattr(
        code, "_get_version", lambda name: "next" if name == "sklearn" else get_version(name)
    )
    assert [code.code_digest(module) in before for module in modules] == [False, True]


PRINT_KEYS = """
import sys, voxlib
if sys.argv[1:]:
    with open(sys.argv[1], "a") as file:
        file.write("# edited")
from voxlib.cache.keys import key_of
for function in (voxlib.prosodic_features, voxlib.cog_ratio):
    print(getattr(key_of(function), "digest", None))
"""


def test_an_edit_invalidates_importers_and_disables_their_cache_until_a_restart(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "voxlib")

    def compute_keys(*edited_file):
        command, environment = (
            [sys.executable, "-c", PRINT_KEYS, *edited_file],
            os.environ | {"PYTHONPATH": "."},
        )
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    prosody, cog = compute_keys()
    assert compute_keys("voxlib/features/pitch/yin.py") == ["None", cog]
    restarted = compute_keys()
    assert restarted[0] not in (prosody, "None") and restarted[1] == cog

import errno
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import voxlib
from voxlib.cache.directory import list_cached_files
from voxlib.cache.keys import key_of
from voxlib.cache.store import read_entry, write_entry
from voxlib.cli.cache import cache
from voxlib.metrics.intervals import Interval

X = np.arange(1.0, 1001.0)


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("VOXLIB_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("VOXLIB_CACHE_GB", raising=False)
    return tmp_path / "cache"


def read_value(name):
    return read_entry(key_of(name))


def write_value(name, value):
    return write_entry(key_of(name), value)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no permission bits")
@pytest.mark.parametrize("exists", [False, True])
def test_entries_are_accessible_to_their_owner_alone(cache_directory, exists):
    if exists:
        (cache_directory / "entries").mkdir(parents=True)
        (cache_directory / "entries").chmod(0o777)
    write_value("a", X)
    assert (cache_directory / "entries").stat().st_mode & 0o777 == 0o700
    np.testing.assert_array_equal(read_value("a"), X)


def test_tables_round_trip_exactly():
    table = pd.DataFrame(
        {
            "speaker": ["03", "3", None],
            "mixed": pd.Series([1, "1", np.nan], dtype=object),
            "text": pd.Series(["colère", "a\nb", "colère"], dtype=object),
            "count": pd.array([1, None, 3], "Int64"),
            "score": np.array([0.1, np.inf, np.nan], "f4"),
            0: [True, False, True],
        }
    )
    for number, case in enumerate((table, table.iloc[[2, 2, 0]], table[:0], table[[]], table.T)):
        write_value(number, case)
        pd.testing.assert_frame_equal(read_value(number), case, check_exact=True)


def test_arrays_and_records_round_trip_exactly_and_are_writeable():
    record = np.array((1.5, "ab"), [("seconds", "f8"), ("digest", "U4")])
    arrays = [X.reshape(50, 20).T, X[::3].astype("f2"), np.zeros((0, 4), bool), record]
    write_value("a", (arrays, Interval(0.5, -np.inf, np.float32(1))))
    restored, interval = read_value("a")
    for array, original in zip(restored, arrays, strict=True):
        np.testing.assert_array_equal(array, original, strict=True)
        assert array.flags.writeable and np.isfortran(array) == np.isfortran(original)
    assert (interval.low, type(interval.high)) == (-np.inf, np.float32)


@pytest.mark.parametrize("value", [voxlib.warp, np.array([{}]), Path("a")])
def test_an_uncacheable_value_is_returned_unchanged(value):
    assert write_value("a", value) is value
    assert read_value("a") is None


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: data[:-4096] + bytes(4096),
        lambda data: data[:-1],
        lambda data: data + b"0",
        lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:],
        lambda data: data.replace(b"<f8", b"<i8"),
        lambda data: b"",
    ],
)
def test_a_corrupt_entry_is_a_miss(cache_directory, corrupt):
    write_value("a", X)
    (entry,) = cache_directory.rglob("*.entry")
    entry.write_bytes(corrupt(entry.read_bytes()))
    assert read_value("a") is None
    write_value("a", X)
    assert (read_value("a") == X).all()


def test_a_renamed_entry_is_a_miss(cache_directory):
    write_value("a", X)
    (entry,) = cache_directory.rglob("*.entry")
    entry.rename(entry.with_stem(key_of("b").digest))
    assert read_value("b") is None


def test_an_unusable_cache_directory_raises_no_error(cache_directory):
    cache_directory.write_text("A file has the directory's name.")
    assert (write_value("a", X) == X).all()
    assert read_value("a") is None


@pytest.mark.parametrize("error_code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_cache_is_still_read(cache_directory, monkeypatch, error_code):
    def raise_error(path, *_):
        raise OSError(error_code, os.strerror(error_code))

    write_value("a", X)
    monkeypatch.setattr(Path, "write_bytes", lambda path, data: raise_error(path.touch()))
    monkeypatch.setattr(os, "utime", raise_error)
    assert (write_value("b", -X) == -X).all() and (read_value("a") == X).all()
    assert read_value("b") is None and len(list_cached_files()) == 1


def test_the_least_recently_used_entries_are_evicted(monkeypatch):
    monkeypatch.setenv("VOXLIB_CACHE_GB", "0.00005")
    for number in range(20):
        write_value(number, X)
        for file in list_cached_files():  # advance time by one second
            os.utime(file.path, (file.access_time - 1, file.access_time - 1))
        read_value(0)
        assert sum(file.n_bytes for file in list_cached_files()) <= 50_000
    assert [read_value(number) is not None for number in (0, 1, 10, 19)] == [
        True,
        False,
        False,
        True,
    ]


def test_a_limit_of_zero_disables_the_cache_and_an_invalid_limit_raises(monkeypatch):
    write_value("a", X)
    monkeypatch.setenv("VOXLIB_CACHE_GB", "0")
    write_value("b", X)
    assert read_value("a") is None and len(list_cached_files()) == 1
    for setting in ("10 GB", "-1", "nan"):
        monkeypatch.setenv("VOXLIB_CACHE_GB", setting)
        with pytest.raises(voxlib.InputError, match=f"VOXLIB_CACHE_GB is '{setting}'"):
            read_value("a")


def test_the_command_shows_and_clears_only_what_voxlib_wrote(cache_directory, tmp_path):
    synthetic_clip = cache_directory / f"synthetic-{'d' * 12}/synthetic_s01_anger_asie-ou.wav"
    user_files = ["thesis.tex", f"models/{'c' * 40}.npz", f"features/{'a' * 32}/{'b' * 32}.npy"]
    user_files += ["entries/results/a.entry", f"../elsewhere/{synthetic_clip.name}"]
    for path in (synthetic_clip, *map(cache_directory.joinpath, user_files)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(100_000))
    with suppress(OSError):  # on Windows, links need a privilege
        (cache_directory / f"synthetic-{'e' * 12}").symlink_to(tmp_path / "elsewhere")
    write_value("a", X)

    output = CliRunner().invoke(cache).output
    assert "results: 0.0 MB in 1 file" in output and "0.1 MB in 2 files" in output
    assert "Deleted 0.1 MB in 2 files" in CliRunner().invoke(cache, ["--clear"]).output
    assert all((cache_directory / name).exists() for name in user_files)
    assert read_value("a") is None and not synthetic_clip.parent.exists()

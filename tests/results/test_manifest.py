import errno
import json
from pathlib import Path

import pytest

import voxlib
from voxlib.results.directories import INDEX, acquire_run_directory, acquire_summary_directory
from voxlib.results.manifest import Manifest
from voxlib.results.record import create_record
from voxlib.results.runs import publish_run, publish_site
from voxlib.results.transaction import Transaction


def publish_tables(directory, **tables):
    files = {f"{name}.csv": content for name, content in tables.items()}
    record = create_record("n", changed={"tables": sorted(tables)})
    publish_run(acquire_run_directory(directory, "n", None, []), files, record, "n")


def read_files(directory):
    return {
        p.relative_to(directory): p.read_bytes() for p in directory.rglob("[!.]*") if p.is_file()
    }


@pytest.fixture
def directory(tmp_path):
    publish_tables(tmp_path / "n", a=b"1", b=b"1")
    publish_site(acquire_summary_directory(tmp_path, [INDEX]))
    return tmp_path / "n"


def test_a_new_run_deletes_only_the_previous_runs_files(directory):
    (directory / "notes.txt").touch()
    publish_tables(directory, a=b"2")
    assert sorted(map(str, read_files(directory))) == ["a.csv", "n.html", "notes.txt", "run.json"]
    assert "b.csv" not in (directory.parent / INDEX).read_text("utf-8")


@pytest.mark.parametrize("name", ["a.csv", "b.csv", "c.csv", "run.json", "n.html", "../index.html"])
def test_a_modified_or_untracked_file_is_never_replaced(directory, name):
    with (directory / name).open("a") as file:
        file.write(" ")
    before = read_files(directory.parent)
    with pytest.raises(voxlib.InputError, match=Path(name).name):
        publish_tables(directory, a=b"2", c=b"2")
    assert read_files(directory.parent) == before


@pytest.mark.parametrize(
    ("method", "exception", "message"),
    [
        ("write_bytes", OSError(errno.ENOSPC, "No space left"), "Free some space"),
        ("replace", PermissionError(errno.EACCES, "In use", "a.csv"), "Excel"),
        ("replace", KeyboardInterrupt(), ""),
    ],
)
def test_a_failure_at_any_step_is_atomic(directory, monkeypatch, method, exception, message):
    before, original, messages = read_files(directory.parent), getattr(Path, method), []
    for step in range(100):
        calls = iter(range(1000))

        def fail_at_step(*arguments, calls=calls, step=step):
            if next(calls) == step:
                raise exception
            return original(*arguments)

        monkeypatch.setattr(Path, method, fail_at_step)
        try:
            publish_tables(directory, a=b"2", c=b"2")
        except (voxlib.InputError, KeyboardInterrupt) as error:
            messages.append(str(error))
        if read_files(directory.parent) != before:
            break
    assert len(messages) > 5 and all(message in text for text in messages)
    assert sorted(map(str, read_files(directory))) == ["a.csv", "c.csv", "n.html", "run.json"]
    assert "c.csv" in (directory.parent / INDEX).read_text("utf-8")
    assert all(map(Manifest(directory).is_intact, map(str, read_files(directory))))
    assert not list(directory.parent.rglob(".voxlib-scratch*"))


def test_a_table_that_is_open_in_excel_is_reported_before_the_run(directory, monkeypatch):
    original = Path.open

    def open_read_only(path, mode="r", *rest, **options):
        if path.name == "a.csv" and mode != "rb":
            raise PermissionError(errno.EACCES, "Permission denied")
        return original(path, mode, *rest, **options)

    monkeypatch.setattr(Path, "open", open_read_only)
    with pytest.raises(voxlib.InputError, match=r"a\.csv is open in another program"):
        acquire_run_directory(directory, "n", None, [])


def test_an_unwritable_directory_raises(directory):
    with pytest.raises(voxlib.InputError, match="cannot be written"):
        acquire_run_directory(directory / "a.csv" / "below", "n", None, [])


def test_results_without_a_manifest_are_not_replaced(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"notebook": "n", "files": ["a.csv"]}))
    (tmp_path / "a.csv").write_text("perhaps edited")
    with pytest.raises(voxlib.InputError, match=r"run\.json.*Rename or move it"):
        publish_tables(tmp_path, a=b"2")
    assert (tmp_path / "a.csv").read_text() == "perhaps edited"


def write_output(directory, content, command="a", **options):
    with Transaction() as transaction:
        transaction.write(Manifest(directory, command=(command,), **options), {"t.csv": content})


def test_only_a_rerun_or_overwrite_replaces_a_commands_output(tmp_path):
    write_output(tmp_path, b"1")
    write_output(tmp_path, b"2")
    with pytest.raises(voxlib.InputError, match=r"other arguments.*--overwrite"):
        write_output(tmp_path, b"3", "b")
    assert (tmp_path / "t.csv").read_bytes() == b"2"
    (tmp_path / "t.csv").write_bytes(b"edited")
    with pytest.raises(voxlib.InputError, match="was modified"):
        write_output(tmp_path, b"3")
    write_output(tmp_path, b"4", "b", overwrite=True)
    assert (tmp_path / "t.csv").read_bytes() == b"4"


def test_an_input_is_not_replaced_under_any_name(tmp_path):
    write_output(tmp_path, b"1")
    (tmp_path / "link.csv").hardlink_to(tmp_path / "t.csv")
    with pytest.raises(voxlib.InputError, match="the input itself"):
        write_output(tmp_path, b"2", overwrite=True, inputs=[tmp_path / "link.csv"])


def test_write_features_does_not_replace_its_corpus_manifest(small_corpus, tmp_path):
    small_corpus.head(1).to_csv(path := tmp_path / "corpus.csv", index=False)
    with pytest.raises(voxlib.InputError, match="the input itself"):
        voxlib.write_features(path, path, overwrite=True, n_jobs=1)


def test_a_run_does_not_delete_a_commands_output_in_its_directory(directory):
    write_output(directory, b"1")
    publish_tables(directory, a=b"2")
    assert (directory / "t.csv").read_bytes() == b"1"


def test_a_file_that_appears_before_the_commit_is_not_replaced(tmp_path):
    with pytest.raises(voxlib.InputError, match="no record"), Transaction() as transaction:
        transaction.write(Manifest(tmp_path, command=("a",)), {"s.csv": b"1", "t.csv": b"1"})
        (tmp_path / "t.csv").write_bytes(b"user data")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"user data"]

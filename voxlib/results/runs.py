"""Publishing a run, a failure or a sweep, in one transaction with the pages that show it."""

from collections.abc import Mapping
from pathlib import Path

from voxlib.results.directories import INDEX, is_site
from voxlib.results.manifest import Manifest
from voxlib.results.record import FAILED_NOTEBOOK, FAILURE, RECORD, SWEEP, Record, encode_record
from voxlib.results.site import (
    SiteEntry,
    hash_navigation,
    read_entries,
    render_front_page,
    render_run_page,
)
from voxlib.results.transaction import Transaction, lock_directory

_SUMMARY_PREFIXES = (INDEX, "stored/", "sweep.")  # a run's directory may be a site or a sweep too


def publish_run(
    manifest: Manifest,
    files: Mapping[str, bytes],
    record: Record,
    stem: str,
    user_files: Mapping[str, bytes] | None = None,
) -> None:
    """Replace the previous run in the manifest's directory, and write its page, `stem`.html.

    The executed notebook, if any, is `stem`.ipynb in `files`. `user_files` are those that the
    notebook's cells wrote directly.
    """
    executed = f"{stem}.ipynb" if f"{stem}.ipynb" in files else ""
    names = {"files": sorted(files.keys() - {executed}), "executed": executed}
    _publish(manifest, files, RECORD, {**record, **names, "page": f"{stem}.html"}, user_files)


def publish_failure(manifest: Manifest, notebook: bytes, record: Record) -> None:
    """Write a failed notebook beside the last successful run, which stays unchanged."""
    _publish(manifest, {FAILED_NOTEBOOK: notebook}, FAILURE, record)


def publish_sweep(manifest: Manifest, files: Mapping[str, bytes], record: Record) -> None:
    """Replace a sweep's table and figure."""
    _publish(manifest, files, SWEEP, {**record, "files": sorted(files)})


def publish_site(manifest: Manifest) -> Path:
    """Write the front page of the manifest's directory. Each later run below it updates it."""
    with lock_directory(manifest.directory), Transaction() as transaction:
        _stage_site(transaction, manifest.directory, read_entries(manifest.directory))
    return manifest.directory / INDEX


def _publish(
    acquired: Manifest,
    files: Mapping[str, bytes],
    record_name: str,
    record: Record,
    user_files: Mapping[str, bytes] | None = None,
) -> None:
    directory, is_run = acquired.directory.resolve(), record_name == RECORD
    in_site = is_site(directory.parent)
    with lock_directory(directory.parent if in_site else directory), Transaction() as transaction:
        manifest = Manifest(acquired.directory)  # read again under the lock
        manifest.owner = acquired.owner or manifest.owner
        entries = read_entries(directory.parent) if in_site else {}
        entry = entries.setdefault(directory.name, SiteEntry(directory))
        entry.records[record_name], files = record, dict(files)
        if is_run:
            entry.records.pop(FAILURE, None)
            executed = files.get(record["executed"])
            files[record["page"]] = render_run_page(entry, entries if in_site else {}, executed)
            previous = [
                name for name in manifest.checksums if not name.startswith(_SUMMARY_PREFIXES)
            ]
            transaction.delete(manifest, previous)
        files[record_name] = encode_record(record)
        untracked = {name: data for name, data in (user_files or {}).items() if name not in files}
        transaction.write(manifest, untracked, tracked=False)
        transaction.write(manifest, files)
        if in_site:
            _stage_site(transaction, directory.parent, entries, entry if is_run else None)


def _stage_site(
    transaction: Transaction,
    site: Path,
    entries: dict[str, SiteEntry],
    staged_entry: SiteEntry | None = None,
) -> None:
    """Stage the front page, and each page but `staged_entry`'s whose navigation links are stale."""
    navigation_digest = hash_navigation(entries).encode()
    for entry in entries.values():
        manifest, name = Manifest(entry.directory), entry.run.get("page", "")
        page, executed = entry.directory / name, entry.run.get("executed")
        if entry is staged_entry or not page.is_file() or navigation_digest in page.read_bytes():
            continue
        # A modified page must not be replaced, and a modified notebook no longer shows the run.
        if all(map(manifest.is_intact, filter(None, (name, executed)))):
            notebook = (entry.directory / executed).read_bytes() if executed else None
            transaction.write(manifest, {name: render_run_page(entry, entries, notebook)})
    manifest, files = Manifest(site), render_front_page(entries)
    transaction.write(
        manifest, {n: data for n, data in files.items() if n == INDEX or manifest.may_replace(n)}
    )
    transaction.delete(manifest, [n for n in manifest.checksums if n.startswith("stored/")])

"""The site: a front page of findings, and a page for each run. It needs no network."""

import hashlib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from pygments.formatters import HtmlFormatter

from voxlib.files import FINDINGS, NOTEBOOKS
from voxlib.results.directories import INDEX
from voxlib.results.manifest import read_json
from voxlib.results.record import FAILURE, RECORD, SWEEP, Record, read_record
from voxlib.results.rendering import render_notebook, strip_directories


@dataclass
class SiteEntry:
    """A subdirectory of the site, with its run, failure and sweep records by file name."""

    directory: Path
    records: dict[str, Record] = field(default_factory=dict)

    @property
    def run(self) -> Record:
        return self.records.get(RECORD, {})

    @property
    def failure(self) -> Record:
        return self.records.get(FAILURE, {})

    @property
    def sweep(self) -> Record:
        return self.records.get(SWEEP, {})

    @property
    def title(self) -> str:
        return (self.run or self.failure or self.sweep).get("title", self.directory.name)

    @property
    def link(self) -> str:
        """The run's page, relative to the front page; empty if it has none."""
        return f"{self.directory.name}/{self.run['page']}" if "page" in self.run else ""


def read_entries(site: Path) -> dict[str, SiteEntry]:
    """Every subdirectory of `site` that contains a record, by name."""
    entries = {}
    for directory in sorted(site.glob("*/")):
        records = {name: read_record(directory, name) for name in (RECORD, FAILURE, SWEEP)}
        if any(records.values()):
            entries[directory.name] = SiteEntry(directory, records)
    return entries


def hash_navigation(entries: dict[str, SiteEntry]) -> str:
    """A digest of all pages' links and titles. A page that lacks it has stale navigation."""
    pages = [(entry.link, entry.title) for entry in _select_with_pages(entries)]
    return hashlib.sha256(repr(pages).encode()).hexdigest()[:16]


def render_run_page(
    entry: SiteEntry, entries: dict[str, SiteEntry], executed: bytes | None
) -> bytes:
    """A run's page among `entries`. Without its `executed` notebook, it shows the figures alone."""
    pages = _select_with_pages(entries)
    index = pages.index(entry) if pages else 0
    links = {f"{page.directory.name}.ipynb": f"../{page.link}" for page in pages}
    fallback_link = f"../{INDEX}" if entries else ""
    body, contents = render_notebook(executed, links, fallback_link) if executed else ("", [])
    return _render_template(
        "page.html",
        entry=entry,
        body=body,
        contents=contents,
        in_site=bool(entries),
        previous=pages[index - 1] if index else None,
        next=pages[index + 1] if pages[index + 1 :] else None,
        navigation_digest=hash_navigation(entries),
    )


def render_front_page(entries: dict[str, SiteEntry]) -> dict[str, bytes]:
    """index.html, and the stored figures and notebooks that it links to."""
    stored = read_json(FINDINGS / "findings.json")
    if entries and not stored.keys() & entries.keys():
        stored = {}  # a site of other notebooks
    shown_stored = {
        name: record
        for name, record in stored.items()
        if name not in entries or not _is_real_speech(entries[name].run)
    }
    files = {}
    for name in shown_stored:
        files[f"stored/{name}.png"] = (FINDINGS / f"{name}.png").read_bytes()
        files[f"stored/{name}.ipynb"] = (NOTEBOOKS / f"{name}.ipynb").read_bytes()
    sections = [
        (name, entries.get(name), shown_stored.get(name))
        for name in [*stored, *sorted(entries.keys() - stored.keys())]
    ]
    return {
        **files,
        INDEX: _render_template("index.html", sections=sections, any_stored=bool(shown_stored)),
    }


def _select_with_pages(entries: dict[str, SiteEntry]) -> list[SiteEntry]:
    return [entries[name] for name in sorted(entries) if entries[name].link]


def _is_real_speech(record: Record) -> bool:
    return bool(record.get("corpus")) and not _is_synthetic(record)


def _is_synthetic(record: Record) -> bool:
    return "synthetic voices" in record.get("corpus", "")


def _format_number(value: Any, format_spec: str = ".4g") -> str:
    return "" if pd.isna(value) else format(value, format_spec if isinstance(value, float) else "")


def _render_template(template: str, **values: Any) -> bytes:
    return _create_environment().get_template(template).render(**values).encode(errors="replace")


@cache
def _create_environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("voxlib.results"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(format_number=_format_number, strip_directories=strip_directories)
    templates.tests.update(synthetic=_is_synthetic, figure=lambda name: name.endswith(".png"))
    templates.globals["code_style"] = HtmlFormatter().get_style_defs(".highlight")
    return templates

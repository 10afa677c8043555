"""An executed notebook as HTML, by nbconvert: with MathML formulas and no external resources."""

import logging
import re
from collections.abc import Mapping
from functools import cache
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

import jinja2
import nbformat
from bs4 import BeautifulSoup, Tag
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

_MIME_TYPES = (
    "text/html",
    "text/markdown",
    "image/svg+xml",
    "image/png",
    "image/jpeg",
    "text/plain",
)
# An absolute path's directories. The first is captured, to distinguish a phoneme such as /a/.
_DIRECTORIES = re.compile(
    r"""(?<![^\s"'(>=,;\[`])((?:[A-Za-z]:)?[/\\]+[\w.-]+)[/\\](?:[^\s"'<>]*[/\\])?"""
)


def render_notebook(
    content: bytes, pages: Mapping[str, str], fallback_link: str
) -> tuple[str, list[tuple[str, str]]]:
    """A notebook's cells as HTML, and the anchor and text of each of its sections.

    A link to a notebook is rewritten to its URL in `pages`, or else to `fallback_link`.
    """
    notebook = nbformat.reads(content.decode(), as_version=4)
    injected = [c for c in notebook.cells if "injected-parameters" in c.metadata.get("tags", [])]
    notebook.cells = [_sanitise_cell(cell) for cell in notebook.cells if cell not in injected]
    page = BeautifulSoup(_create_exporter().from_notebook_node(notebook)[0], "html.parser")
    for link in page.select('a[href$=".ipynb"]:not([href*="/"])'):
        if url := pages.get(str(link["href"]), fallback_link):
            link["href"] = quote(url)
        else:
            link.unwrap()
    for element in page.select('table, math[display="block"]'):
        element.wrap(_create_tag(page, "div", "wide", tabindex="0"))
    for image in page.select(".output img"):
        image.wrap(_create_tag(page, "label", "zoom")).insert(
            0, _create_tag(page, "input", "", type="checkbox")
        )
    for title in page.select("h1")[:1]:
        title.decompose()  # the page has it above the contents
    sections = [(str(h["id"]), h.get_text().removesuffix("#")) for h in page.select("h2[id]")]
    return str(page), sections


def strip_directories(text: object) -> str:
    """`text` with each of this machine's absolute paths reduced to its last component."""
    return _DIRECTORIES.sub(lambda match: "" if Path(match[1]).is_dir() else match[0], str(text))


def render_formula(source: str, display: str) -> str:
    """LaTeX as MathML or, if it cannot be typeset, as its source."""
    normalised = re.sub(
        r"(\\(?:begin|end))\{(?:align(?:ed)?|split|gather(?:ed|\*)?)\}", r"\1{align*}", source
    )
    try:
        mathml = convert(normalised, display=display)
        ElementTree.fromstring(mathml)  # a stray & or < would corrupt the page
    except Exception:  # latex2mathml's errors have no common base class
        delimiter = "$$" if display == "block" else "$"
        text = escape(delimiter + source + delimiter)
        return f'<code title="This could not be typeset">{text}</code>'
    return mathml


class _MathMLRenderer(IPythonRenderer):
    def block_math(self, body: str) -> str:
        return render_formula(body, "block")

    def inline_math(self, body: str) -> str:
        return render_formula(body, "inline")

    def latex_environment(self, name: str, body: str) -> str:
        return render_formula(rf"\begin{{{name}}}{body}\end{{{name}}}", "block")


class _Exporter(HTMLExporter):
    @jinja2.pass_context
    def markdown2html(self, context: Any, source: str) -> str:
        attachments = context.get("cell", {}).get("attachments", {})
        renderer = _MathMLRenderer(escape=False, attachments=attachments, anchor_link_text="#")
        try:
            return MarkdownWithMath(renderer=renderer).render(source)
        except ValueError:  # an image that is not attached
            return f"<pre>{escape(source)}</pre>"


@cache
def _create_exporter() -> HTMLExporter:
    logger = logging.getLogger(__name__)
    logger.setLevel(logging.ERROR)
    return _Exporter(
        template_name="basic", exclude_input_prompt=True, exclude_output_prompt=True, log=logger
    )


def _sanitise_cell(cell: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Remove warnings, local paths, and outputs that need a script or a kernel."""
    cell.source = strip_directories(cell.source)
    for output in cell.get("outputs", []):
        for container, key in ((output, "text"), (output.get("data", {}), "text/plain")):
            if key in container:
                container[key] = strip_directories(container[key])
        if "data" in output:
            output.data = {
                mime: value for mime, value in output.data.items() if mime in _MIME_TYPES
            }
            if "text/html" in output.data:
                output.data["text/html"] = strip_directories(output.data["text/html"])
        if "traceback" in output:
            output.traceback = [strip_directories(f"{output.ename}: {output.evalue}")]
    if "outputs" in cell:
        cell.outputs = [
            output
            for output in cell.outputs
            if output.get("name") != "stderr" and output.get("data", True)
        ]
    return cell


def _create_tag(page: BeautifulSoup, name: str, css_class: str, **attributes: str) -> Tag:
    return page.new_tag(name, attrs={"class": css_class, **attributes} if css_class else attributes)

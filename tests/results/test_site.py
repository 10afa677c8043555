import nbformat
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from voxlib.results.directories import INDEX, acquire_run_directory, acquire_summary_directory
from voxlib.results.record import create_record
from voxlib.results.rendering import render_notebook, strip_directories
from voxlib.results.runs import publish_run, publish_site


def render_cells(*cells):
    content = nbformat.writes(new_notebook(cells=list(cells))).encode()
    return BeautifulSoup(render_notebook(content, {}, "")[0], "html.parser")


@pytest.mark.parametrize("source", [r"$\left( x$", "$a_b_c$", r"$\text{<img src=x>}$", "$$a^$$"])
def test_a_formula_that_cannot_be_typeset_shows_its_source(source):
    page = render_cells(new_markdown_cell(f"So\n\n{source}\n\nand $y$."))
    assert page.code.get_text() == source and len(page.select("math")) == 1 and not page.img


@pytest.mark.parametrize(
    "template", [r"$$\begin{aligned}%s\end{aligned}$$", r"\begin{align}%s\end{align}"]
)
def test_aligned_equations_become_rows(template):
    page = render_cells(new_markdown_cell(template % r"a &= b \\ c &< d"))
    assert [row.get_text()[:3] for row in page.select("mtr")] == ["a=b", "c<d"]


def test_no_warning_widget_or_local_path_reaches_a_page(tmp_path):
    outputs = [
        new_output("stream", name="stderr", text="UserWarning: careful"),
        new_output("stream", name="stdout", text=f"Read {tmp_path / 'clip.wav'}"),
        new_output("display_data", data={"application/javascript": "go()"}),
    ]
    page = render_cells(new_code_cell("", outputs=outputs))
    assert page.get_text().split() == ["Read", "clip.wav"] and not page.script
    assert strip_directories("the vowels /a/ and /i/, 1/2") == "the vowels /a/ and /i/, 1/2"


@pytest.mark.parametrize("corpus", ["synthetic voices", "EmoDB"])
def test_stored_findings_come_first_unless_the_run_is_on_real_speech(tmp_path, corpus):
    name, claims = "03_emotion_hmm", [{"claim": "<b>Mine</b>", "verdict": "held"}]
    record = create_record(name, corpus=corpus, finding={"sentence": "Found.", "claims": claims})
    publish_site(acquire_summary_directory(tmp_path, [INDEX]))
    publish_run(
        acquire_run_directory(tmp_path / name, name, None, []), {"a b.csv": b""}, record, name
    )
    page = BeautifulSoup((tmp_path / INDEX).read_bytes(), "html.parser")
    *stored, run_card = page.find(id=name).parent.select(".card")
    assert "voxlib download emodb cremad" in page.get_text() and "Found." in run_card.get_text()
    if corpus == "EmoDB":
        assert not stored and run_card.select_one(".claim").get_text() == "<b>Mine</b> held"
    else:
        assert "Stored" in stored[0].h3.get_text() and stored[0].select(".verdict")
        assert "no evidence" in run_card.get_text() and not run_card.select(".verdict")
    urls = [tag.get("href") or tag["src"] for tag in page.select("a, img")]
    assert all((tmp_path / a.replace("%20", " ")).exists() for a in urls if a[0] != "#")

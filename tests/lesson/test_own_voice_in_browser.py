"""A real JupyterLab in Chromium: recording from a fake microphone, uploading, and renaming."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

playwright = pytest.importorskip("playwright.sync_api")
recorder = pytest.importorskip("voxlib.lesson.recorder")
pytest.importorskip("jupyterlab")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

CELL = """\
import numpy as np
from matplotlib import pyplot
from voxlib.lesson import recorder
from voxlib.lesson.display import say
from voxlib.lesson.own_voice import own_voice

recorder.MAX_SECONDS = 4

def show(*clips):
    peaks = [np.abs(np.fft.rfft(y)).argmax() * sr / len(y) for y, sr in clips]
    level = np.median(np.abs(clips[0][0])) * 2**0.5
    say(f"Peaks at {round(peaks[0], -1):.0f} and {peaks[1]:.0f} Hz, level {level:.2f}.")
    pyplot.figure(figsize=(5, 1.2))
    pyplot.plot(clips[0][0][-400:])

tone = np.sin(2 * np.pi * 100 * np.arange(16000) / 16000), 16000
own_voice(show, fallback={"your calm voice": tone, "your raised voice": tone})"""
CAPTURE_MICROPHONE = """
const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (constraints) => {
  const stream = await getUserMedia(constraints);
  [window.microphone] = stream.getTracks();
  window.settings = window.microphone.getSettings();
  return stream;
};"""


@pytest.fixture
def lab(tmp_path):
    """The URL and token of a JupyterLab that has one notebook, and no user's settings."""
    (tmp_path / "home").mkdir()
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = new_notebook(cells=[new_code_cell(CELL)], metadata={"kernelspec": kernel})
    nbformat.write(notebook, tmp_path / "home/voice.ipynb")
    token = secrets.token_hex()
    directories = {f"JUPYTER_{k}_DIR": str(tmp_path / k) for k in ("CONFIG", "DATA", "RUNTIME")}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    offline = [
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options, *offline],
        cwd=tmp_path / "home",
        env=os.environ | directories | {"JUPYTER_TOKEN": token},
    )
    try:
        deadline = time.monotonic() + 120
        while not list(tmp_path.glob("RUNTIME/jpserver-*.html")):  # written after the .json
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(0.2)
        (server_info,) = tmp_path.glob("RUNTIME/jpserver-*.json")
        yield json.loads(server_info.read_text())["url"], token
    finally:
        server.terminate()
        server.wait(60)


@pytest.fixture
def page(write_audio, make_tone):
    microphone = write_audio("microphone.wav", 0.2 * make_tone(220, 48000, 10), 48000)
    browser_args = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone}",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=browser_args)
        page = browser.new_page(viewport={"width": 1200, "height": 1200})
        page.set_default_timeout(120_000)
        page.add_init_script(CAPTURE_MICROPHONE)
        yield page
        browser.close()


def test_a_student_records_one_clip_and_uploads_another(
    lab, page, write_audio, make_tone, tmp_path
):
    base_url, token = lab
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(f"{base_url}lab/tree/voice.ipynb?token={token}")
    page.get_by_text("| Idle").wait_for()
    page.locator(".jp-Notebook .cm-content").first.click()
    page.keyboard.press("Control+Enter")
    page.get_by_text("Peaks at 100 and 100 Hz").wait_for()
    calm, raised = (page.get_by_role("group", name=f"your {k} voice") for k in ("calm", "raised"))

    def upload_file(path):
        with page.expect_file_chooser() as chooser:
            raised.get_by_role("button", name="Upload").click()
        chooser.value.set_files(path)

    calm.get_by_role("button", name="Record").click()  # and the limit stops it
    page.get_by_text("Now record or upload your raised voice.").wait_for()
    settings = page.evaluate("settings")
    processing = [settings[k] for k in ("autoGainControl", "noiseSuppression", "echoCancellation")]
    assert processing == [False] * 3 and page.evaluate("microphone.readyState") == "ended"

    (tmp_path / "notes.txt").write_text("These are no sounds.")
    upload_file(tmp_path / "notes.txt")
    page.get_by_text("notes.txt: not audio").wait_for()
    (tmp_path / "huge.wav").write_bytes(bytes(recorder.MAX_BYTES + 1))
    upload_file(tmp_path / "huge.wav")
    page.get_by_text("huge.wav is over 8 MB").wait_for()
    upload_file(write_audio("raised.flac", make_tone(330, 44100), 44100))
    page.get_by_text("Peaks at 220 and 330 Hz, level 0.10.").wait_for()
    page.locator(".jp-OutputArea img").nth(1).wait_for()
    page.screenshot(path=tmp_path / "lab.png")

    raised.get_by_role("button", name="Record").click()
    raised.get_by_role("button", name="Stop").wait_for()
    page.wait_for_timeout(1500)
    raised.get_by_role("button", name="Stop").click()
    page.get_by_text(re.compile(r"Peaks at 220 and 2[12]\d Hz")).wait_for()

    with page.expect_response(
        lambda response: response.request.method == "PUT" and "contents" in response.url
    ):
        page.keyboard.press("Control+s")
    saved = (tmp_path / "home/voice.ipynb").read_text("utf-8")
    assert "Peaks at 100" in saved and "Peaks at 220" not in saved
    assert {path.name for path in (tmp_path / "home").glob("[!.]*")} == {"voice.ipynb"}
    assert not [url for url in requested_urls if not url.startswith((base_url, "blob:", "data:"))]


def click_menu_item(page, menu, item):
    page.get_by_role("menuitem", name=menu, exact=True).click()
    page.locator(".lm-Menu").get_by_text(item).first.click()


def test_renamed_duplicates_save_to_their_own_directories_after_a_restart(
    lab, page, write_notebook, tmp_path
):
    base_url, token = lab
    notebook = nbformat.read(path := write_notebook("home/tiny.ipynb"), as_version=4)
    notebook.cells.insert(3, new_code_cell("obsolete = 1"))
    nbformat.write(notebook, path)
    page.goto(f"{base_url}lab?token={token}")
    listing = page.locator(".jp-DirListing-content")
    for name in ("first", "second"):
        listing.get_by_text("tiny.ipynb").click(button="right")
        page.locator(".lm-Menu").get_by_text("Duplicate").click()
        listing.get_by_text("tiny-Copy1.ipynb").dblclick()
        panel = page.locator(".jp-NotebookPanel:visible")
        panel.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]").wait_for()
        click_menu_item(page, "File", "Rename Notebook")
        page.locator(".jp-Dialog input").fill(f"{name}.ipynb")
        page.keyboard.press("Enter")
        listing.get_by_text(f"{name}.ipynb").wait_for()
        # After the restart this deletion is in neither the file nor the requests.
        panel.get_by_text("obsolete").click()
        click_menu_item(page, "Edit", "Delete Cell")
        click_menu_item(page, "Run", "Run All Cells")
        panel.get_by_text(re.compile("Nothing was saved.*tiny-Copy1.ipynb was renamed")).wait_for()
        page.screenshot(path=tmp_path / f"{name}.png")
        click_menu_item(page, "Run", "Restart Kernel and Run All Cells")
        page.locator(".jp-Dialog .jp-mod-accept").click()
        panel.get_by_text(f"Written to results/{name}:").wait_for()
        click_menu_item(page, "File", "Save Notebook")
        click_menu_item(page, "File", "Close Tab")
    assert {path.name for path in (tmp_path / "home/results").iterdir()} == {"first", "second"}

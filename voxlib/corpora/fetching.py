"""HTTP downloads with retries, backoff, resumption and checksum verification."""

import shutil
import sys
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import pooch
import requests
from requests.adapters import HTTPAdapter
from tqdm import tqdm
from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import InvalidHeader

from voxlib import __version__

TRANSFER_RETRIES = 3  # after a connection error or a checksum mismatch
STATUS_RETRIES = 6  # after 429, 1 + 2 + ... + 32 minutes: GitHub blocks for about 30
RATE_LIMIT_BACKOFF_SECONDS = 60
MAX_RETRY_AFTER_SECONDS = 3600
TIMEOUT_SECONDS = 60
USER_AGENT = f"voxlib/{__version__} (corpus download)"  # Zenodo has blocked requests' default


class DownloadError(Exception):
    """A download failed. Not a ValueError or an OSError, which pooch and requests would retry."""


class _LoggedBackoff(Retry):
    """Exponential backoff that prints each delay: minutes after 429, seconds after 5xx."""

    def sleep(self, response: BaseHTTPResponse | None = None) -> None:
        assert response is not None  # create_session enables retries on a status only
        status, retry_count = HTTPStatus(response.status), len(self.history)
        initial_delay = RATE_LIMIT_BACKOFF_SECONDS if status == HTTPStatus.TOO_MANY_REQUESTS else 1
        delay = initial_delay * 2 ** (retry_count - 1)
        with suppress(InvalidHeader):
            delay = max(delay, self.get_retry_after(response) or 0)
        cause = f"HTTP {status} {status.phrase}"
        duration = f"{delay / 60:.0f} min" if delay >= 60 else f"{delay:.0f} s"
        if delay > MAX_RETRY_AFTER_SECONDS:
            raise DownloadError(f"{cause}, with a Retry-After of {duration}")
        tqdm.write(
            f"The server returned {cause}. Waiting {duration} before retry {retry_count} of "
            f"{STATUS_RETRIES}. Ctrl-C is safe: a rerun resumes.",
            file=sys.stderr,
        )
        time.sleep(delay)


def create_session() -> requests.Session:
    """A session that reuses connections, and backs off after status 429 or a transient 5xx."""
    retry_policy = _LoggedBackoff(
        total=None,
        connect=0,
        read=0,
        other=0,
        status=STATUS_RETRIES,
        status_forcelist=(429, 500, 502, 503, 504),
        raise_on_status=False,
    )
    session = requests.Session()
    session.headers.update({"User-Agent": USER_AGENT, "Accept-Encoding": "identity"})
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry_policy))
    return session


def fetch_file(
    session: requests.Session,
    url: str,
    path: Path,
    checksum: str | None = None,
    *,
    delay_seconds: float = 0,
    progress: bool = False,
) -> None:
    """Download `url` to `path`, unless `path` exists and matches `checksum` ("algorithm:hex").

    Each request is preceded by `delay_seconds`. A network failure raises `DownloadError`.
    """
    partial_path = path.with_name(f".{path.name}.part")

    def download(url: str, output_file: str, registry: pooch.Pooch) -> None:
        time.sleep(delay_seconds)
        _resume_download(session, url, partial_path, progress)
        shutil.move(partial_path, output_file)

    pooch.get_logger().setLevel("WARNING")
    registry = pooch.create(
        path.parent,
        "",
        registry={path.name: checksum},
        urls={path.name: url},
        retry_if_failed=TRANSFER_RETRIES,
    )
    try:
        registry.fetch(path.name, downloader=download)
    except (requests.RequestException, ValueError) as error:
        raise DownloadError(str(error).rstrip(".")) from error


def _resume_download(
    session: requests.Session, url: str, partial_path: Path, progress: bool
) -> None:
    """Append the rest of `url` to `partial_path`, or restart if the server ignores Range."""
    offset = partial_path.stat().st_size if partial_path.exists() else 0
    headers = {"Range": f"bytes={offset}-"} if offset else {}
    with session.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if response.status_code == HTTPStatus.RANGE_NOT_SATISFIABLE:
            partial_path.unlink(missing_ok=True)
            response.raise_for_status()  # pooch retries, from offset 0
        if not response.ok:
            raise DownloadError(f"{url} returned HTTP {response.status_code} {response.reason}")
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            offset = 0
        total = offset + int(response.headers.get("Content-Length", 0))
        bar = tqdm(total=total, initial=offset, unit="B", unit_scale=True, disable=not progress)
        with bar, partial_path.open("ab" if offset else "wb") as file:
            for chunk in response.iter_content(2**16):
                bar.update(file.write(chunk))

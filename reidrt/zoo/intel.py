"""Open Model Zoo's files: from Intel's server or a mirror, checked against their published SHA-384."""

import hashlib
import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from reidrt import cache
from reidrt.errors import ModelError, reason
from reidrt.files import user_path, write_atomically

MIRROR = "REIDRT_ZOO_MIRROR"

_SERVER = "https://storage.openvinotoolkit.org/repositories/open_model_zoo"
_TIMEOUT_SECONDS = 15
_BUSY = (408, 429, 500, 502, 503, 504)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class IntelModel:
    """An IR, as the model.yml of Open Model Zoo lists it."""

    stem: str
    precision: str
    xml_sha384: str
    bin_sha384: str
    release: str = "2023.0/models_bin/1"
    terms: str = "By Intel's Open Model Zoo, under Apache-2.0."

    @property
    def checksums(self) -> dict[str, str]:
        return {f"{self.stem}.xml": self.xml_sha384, f"{self.stem}.bin": self.bin_sha384}

    @property
    def folder_url(self) -> str:
        return f"{_SERVER}/{self.release}/{self.stem}/{self.precision}"


def download(model: IntelModel, name: str) -> Path:
    """Return the .xml file, with its .bin beside it. Files that are in the cache and whole need no network."""
    folder = cache.folder() / "zoo"
    mirror = os.environ.get(MIRROR, "")
    for file, checksum in model.checksums.items():
        with suppress(OSError):  # This spares a warm start the import of an HTTP library.
            if hashlib.sha384((folder / file).read_bytes()).hexdigest() == checksum:
                continue
        try:
            _retrieve(mirror or model.folder_url, file, checksum, folder)
        except (OSError, ValueError) as error:  # The errors of `requests` are among them.
            by_hand = " and ".join(f"{model.folder_url}/{file}" for file in model.checksums)
            source = f"the mirror that {MIRROR} names" if mirror else "Intel's server"
            raise ModelError(
                f"Cannot get {name} from {source} into {folder}: {reason(error)}. "
                f"Download {by_hand} into one folder, and set {MIRROR} to it."
            ) from None  # The cause may show a password in the mirror's address.
    return folder / f"{model.stem}.xml"


def _retrieve(source: str, file: str, checksum: str, folder: Path) -> None:
    """Copy one file from an address or a folder. It appears only once it has matched its checksum."""
    content = _get(f"{source.rstrip('/')}/{file}") if "://" in source else (user_path(source) / file).read_bytes()
    if hashlib.sha384(content).hexdigest() != checksum:
        raise ValueError(f"its {file} does not match the published SHA-384")
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / file, content)


def _get(url: str) -> bytes:
    """Download a file, and ask again a few times if the server is busy."""
    import requests
    from urllib3.util import Retry

    _log.info("Downloading %s.", url.rpartition("/")[2])
    retry = Retry(total=3, connect=1, status_forcelist=_BUSY, backoff_factor=0.5, respect_retry_after_header=False)
    with requests.Session() as session:
        session.mount(url.partition("//")[0] + "//", requests.adapters.HTTPAdapter(max_retries=retry))
        response = session.get(url, timeout=_TIMEOUT_SECONDS)
    response.raise_for_status()
    return bytes(response.content)

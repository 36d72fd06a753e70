"""Models on the Hugging Face hub: the files behind zoo names and hf:// addresses."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from reidrt.errors import InputError, ModelError, reason


@dataclass(frozen=True)
class HubFile:
    repository: str
    file: str
    revision: str | None = None
    architecture: str | None = None
    terms: str = ""
    is_general_purpose: bool = False
    repository_type: str = "model"

    def beside(self, name: str) -> HubFile:
        return replace(self, file=str(PurePosixPath(self.file).parent / name))


def parse_address(source: str) -> HubFile:
    """Read an hf:// address."""
    from huggingface_hub import parse_hf_uri

    refusal = InputError(f"{source} is not a hub address. Write hf://owner/repo/file or hf://owner/repo@revision/file.")
    try:
        address = parse_hf_uri(source)
    except ValueError as error:
        raise refusal from error
    if address.type == "bucket" or not address.path_in_repo or ".." in PurePosixPath(address.path_in_repo).parts:
        raise refusal
    return HubFile(address.id, address.path_in_repo, address.revision, repository_type=address.type)


def download(wanted: HubFile, name: str) -> Path:
    """Download a file into the hub's cache. A cached file at a pinned revision needs no network."""
    from huggingface_hub import hf_hub_download

    try:
        kind = wanted.repository_type
        path = hf_hub_download(wanted.repository, wanted.file, repo_type=kind, revision=wanted.revision)
        return Path(path)
    except Exception as error:  # Its errors come from whichever HTTP library its version uses.
        # A failed request comes wrapped in a general "not in the local cache" error.
        cause = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
        section = "" if wanted.repository_type == "model" else f"{wanted.repository_type}s/"
        raise ModelError(
            f"Cannot get {name} from the Hugging Face hub: {reason(cause)}. Check the name and the connection, or "
            f"download {wanted.file} from https://huggingface.co/{section}{wanted.repository} and pass its path."
        ) from error

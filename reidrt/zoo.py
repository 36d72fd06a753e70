"""Models on the Hugging Face hub: the zoo's names, and hf:// addresses."""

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


def _osnet(architecture: str, schedule: str) -> HubFile:
    return HubFile(
        "kaiyangzhou/osnet",
        f"{architecture}_msmt17_{schedule}_flip_jitter.pth",
        "a5c5cc037c24235cda3b21085b93ad77c9616224",
        architecture,
        "OSNet by Kaiyang Zhou et al., trained on MSMT17, whose terms allow research use only.",
    )


def _timm(architecture: str, revision: str) -> HubFile:
    terms = "A general-purpose ImageNet model from timm. It was not trained to tell people apart."
    return HubFile(f"timm/{architecture}.a1_in1k", "model.safetensors", revision, architecture, terms, True)


_STEPPED = "combineall_256x128_amsgrad_ep150_stp60_lr0.0015_b64_fb10_softmax_labelsmooth"
_COSINE = "256x128_amsgrad_ep50_lr0.0015_coslr_b64_fb10_softmax_labsmth"

ZOO = {
    "osnet_x0_25_msmt17": _osnet("osnet_x0_25", _STEPPED),
    "osnet_x0_5_msmt17": _osnet("osnet_x0_5", _STEPPED),
    "osnet_x0_75_msmt17": _osnet("osnet_x0_75", _STEPPED),
    "osnet_x1_0_msmt17": _osnet("osnet_x1_0", _STEPPED),
    "osnet_ibn_x1_0_msmt17": _osnet("osnet_ibn_x1_0", _STEPPED),
    "osnet_ain_x1_0_msmt17": _osnet("osnet_ain_x1_0", _COSINE),
    "resnet18_imagenet": _timm("resnet18", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
    "resnet50_imagenet": _timm("resnet50", "767268603ca0cb0bfe326fa87277f19c419566ef"),
}
RECOMMENDED = "osnet_x0_25_msmt17"


def hub_file(source: object) -> HubFile | None:
    """Return what a zoo name or hf:// address stands for. None for anything else, which is a local path."""
    if not isinstance(source, str):
        return None
    if not source.startswith("hf://"):
        return ZOO.get(source)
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
        path = hf_hub_download(
            wanted.repository, wanted.file, repo_type=wanted.repository_type, revision=wanted.revision
        )
        return Path(path)
    except Exception as error:  # Its errors come from whichever HTTP library its version uses.
        # A failed request comes wrapped in a general "not in the local cache" error.
        cause = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
        section = "" if wanted.repository_type == "model" else f"{wanted.repository_type}s/"
        raise ModelError(
            f"Cannot get {name} from the Hugging Face hub: {reason(cause)}. Check the name and the connection, or "
            f"download {wanted.file} from https://huggingface.co/{section}{wanted.repository} and pass its path."
        ) from error

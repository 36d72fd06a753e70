"""The models that load by name or by address, and downloading them."""

from collections.abc import Mapping
from pathlib import Path

from reidrt.zoo import hub, intel
from reidrt.zoo.hub import HubFile
from reidrt.zoo.intel import IntelModel

Names = Mapping[str, HubFile | IntelModel]


def _osnet(architecture: str, schedule: str) -> HubFile:
    terms = "OSNet by Kaiyang Zhou et al., trained on MSMT17, whose terms allow research use only."
    file = f"{architecture}_msmt17_{schedule}_flip_jitter.pth"
    return HubFile("kaiyangzhou/osnet", file, "a5c5cc037c24235cda3b21085b93ad77c9616224", architecture, terms)


def _timm(architecture: str, revision: str) -> HubFile:
    terms = "A general-purpose ImageNet model from timm. It was not trained to tell people apart."
    return HubFile(f"timm/{architecture}.a1_in1k", "model.safetensors", revision, architecture, terms, True)


_STEPPED = "combineall_256x128_amsgrad_ep150_stp60_lr0.0015_b64_fb10_softmax_labelsmooth"
_COSINE = "256x128_amsgrad_ep50_lr0.0015_coslr_b64_fb10_softmax_labsmth"

ZOO: dict[str, HubFile | IntelModel] = {
    "omz_0288": IntelModel(
        "person-reidentification-retail-0288",
        "FP32",
        "25082c8e783ad358396039d6c3969f9d862512de0cd3dd87b23c2e5790fabc64e288336e5d42369fcc4c347be15c19f2",
        "ffc5956253b60f9fac52189976a2ceba2b69288715b35caeff05238840b6e87dcc314d777b612c54d55d976988d6b9d9",
    ),
    "omz_0287": IntelModel(
        "person-reidentification-retail-0287",
        "FP32",
        "a8a6956dec193dfa0095319c5f0bfccd5b9eaaac4d30ddc12a79aa7a99f0dcf953aae7b76764239d383ff39f8f8a1477",
        "7e962ed07992edeff11eac8f6280ea5761d8ddfb699bcd3c79cfeac10773c5f4d4577ca4c048a7fa50977cdfc14a74ba",
    ),
    "omz_0286": IntelModel(
        "person-reidentification-retail-0286",
        "FP16",
        "8bee621289b7b8f29ffdaf1eb86af4f0b9bd3077d134676f2f53c5fd86f9103405a2ce5c605f548ae9261dead48849e2",
        "5c53f14f0bf4c9f7cc779a0e3dd424e6226b45954706aecde9056858e1469538091d16a1763f968955f86aabf1c4f42a",
    ),
    "omz_0277": IntelModel(
        "person-reidentification-retail-0277",
        "FP16",
        "554b403108fea776cb54c971c4c8acfaaeaae3884b5945eefbcbad8b9ed3c84f0382cb72c666c02c07129826a668d79e",
        "0466aa71c44a14aa902a609c6500f4bc087cabbfa09c1e5bfb309f0a7e89fcdd9971e0359663e31803e3611bfa4d2353",
    ),
    "osnet_x0_25_msmt17": _osnet("osnet_x0_25", _STEPPED),
    "osnet_x0_5_msmt17": _osnet("osnet_x0_5", _STEPPED),
    "osnet_x0_75_msmt17": _osnet("osnet_x0_75", _STEPPED),
    "osnet_x1_0_msmt17": _osnet("osnet_x1_0", _STEPPED),
    "osnet_ibn_x1_0_msmt17": _osnet("osnet_ibn_x1_0", _STEPPED),
    "osnet_ain_x1_0_msmt17": _osnet("osnet_ain_x1_0", _COSINE),
    "resnet18_imagenet": _timm("resnet18", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
    "resnet50_imagenet": _timm("resnet50", "767268603ca0cb0bfe326fa87277f19c419566ef"),
}
RECOMMENDED = "omz_0288"
FALLBACKS = ("osnet_x0_25_msmt17", "resnet18_imagenet")
"""What a demo takes, in this order, where the recommended model cannot be downloaded."""
DETECTORS: Names = {
    "person-detection-0200": IntelModel(
        "person-detection-0200",
        "FP16",
        "654a515935f6dffc0440cffdeeb6a889bc25bf5d64e425ce2337070cdbcce1b1fbbcf42e4b2761265eb65ec07c1cd6f7",
        "10b6f79b495ad1ef13748938c452379c6b6cd825d11426ffa68be3eeed6c48a0af04e0b913c843e6e7431aa1c13f5471",
    ),
    "person-detection-0201": IntelModel(
        "person-detection-0201",
        "FP16",
        "0744313a948f7db6ea48f327aea6314c65f0eb9cc6a29aff1450eb1340bb856f71c26f23831575ae3cfde26ee4712a6b",
        "5ee11d3d5cfd360e47e146ab158a1235f88c0d03d203c442b7e49e004eecb629dd7275d30c4017aee08e6136267a8054",
        "2021.3/models_bin/2",
    ),
    "person-detection-0202": IntelModel(
        "person-detection-0202",
        "FP16",
        "1e967dae4e09d4c72b52134ca6fd4f971e070face31502c4e19750ae00fbb6ee0d657ed0ce7d6d72f95e5390df36a80c",
        "1f3033bf448786aa7239f49b5eecca69f08787e04d7ba8e37ce9413450178a4aaf8b5f090c8a9155b629319167de0c5d",
        "2021.2/models_bin/3",
    ),
}
DEFAULT_DETECTOR = "person-detection-0201"


def remote_model(source: object, names: Names = ZOO) -> HubFile | IntelModel | None:
    """Return what a zoo name or hf:// address stands for. None for anything else, which is a local path."""
    if not isinstance(source, str):
        return None
    return hub.parse_address(source) if source.startswith("hf://") else names.get(source)


def download(wanted: HubFile | IntelModel, name: str) -> Path:
    """Return a model's local file. An IR comes with both of its files."""
    if isinstance(wanted, IntelModel):
        return intel.download(wanted, name)
    path = hub.download(wanted, name)
    if partner := {".xml": ".bin", ".bin": ".xml"}.get(path.suffix):
        hub.download(wanted.beside(path.with_suffix(partner).name), name)
    return path

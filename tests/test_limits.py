"""What is past a stated limit is refused before its memory is asked for."""

import struct
import sys
import zipfile
import zlib

import cv2
import pytest

import reidrt
from tests.support import media, tiny
from tests.support.processes import output_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")

CAPPED = """if True:
    import os, resource, sys, warnings, numpy as np, reidrt
    from PIL import Image
    warnings.simplefilter("ignore")
    model, frame = reidrt.ReIDModel(sys.argv[1]), np.zeros((99, 99, 3), np.uint8)
    model.warmup()
    os.chdir(sys.argv[2])
    size = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE") + (300 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (size, size))
    for call in sys.argv[3:]:
        try:
            print(len(eval(call)))
        except reidrt.ReIDError as error:
            print(error)"""


@pytest.mark.slow
def test_under_a_cap_on_memory(tiny_onnx, model, tmp_path):
    png = media.image_file(tmp_path / "a.png", tiny.frame()).read_bytes()
    for side in (12_000, 30_000):
        header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
        (tmp_path / f"{side}.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    jpeg = cv2.imencode(".jpg", tiny.frame())[1].tobytes()
    (tmp_path / "a.jpg").write_bytes(
        jpeg.replace(struct.pack(">BHH", 8, 100, 150), struct.pack(">BHH", 8, 30_000, 20_000))
    )
    gallery = reidrt.Gallery(model)
    gallery.add("a", model(tiny.crops(1)))
    gallery.save(tmp_path / "g")
    with zipfile.ZipFile(tmp_path / "g") as old, zipfile.ZipFile(tmp_path / "large", "w") as large:
        for name in old.namelist():
            large.writestr(name, old.read(name).replace(b"(1, 64), }" + b" " * 9, b"(9999999999, 64), }"))
    with (
        zipfile.ZipFile(tmp_path / "packed", "w", zipfile.ZIP_DEFLATED) as packed,
        packed.open("header.npy", "w") as file,
    ):
        file.writelines([bytes(1 << 20)] * 400)
    tiny.onnx_file(tmp_path / "wide.onnx", size=(50_000, 50_000))
    tiny.onnx_file(tmp_path / "crowd.onnx", batch=10**7)
    calls = {
        "reidrt.ReIDModel('wide.onnx')": "limits of 4096 per side",
        "reidrt.ReIDModel('crowd.onnx')": "134,217,728 pixels per batch",
        "model.embed_boxes(np.broadcast_to(np.float32(9), (50000, 50000, 3)), [])": "limit of 134,217,728",
        "model.embed_boxes(frame, np.broadcast_to([0, 0, 9, 9], (10**9, 4)))": "limit of 100,000",
        "model('12000.png')": "12000 x 12000 pixels, above the limit",
        "model('a.jpg')": "a.jpg declares more pixels than the limit",
        "model('30000.png')": "declares more pixels than the limit",
        "model(Image.open('12000.png'))": "above the limit",
        "reidrt.Gallery.load('large', model)": "wrong shape",
        "reidrt.Gallery.load('packed', model)": "compressed",
        "reidrt.Gallery(model).search(np.ones(64), k=10**10)": "limit of 50,000,000",
        "reidrt.StreamEmbedder(model).get_features([[0, 0, 9, 9]] * 20000, frame)": "20000",
    }
    lines = output_of(CAPPED, tiny_onnx, tmp_path, *calls).splitlines()
    assert [(wanted, line) for wanted, line in zip(calls.values(), lines, strict=True) if wanted not in line] == []

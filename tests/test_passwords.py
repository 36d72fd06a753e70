"""No message shows the password in an address."""

import traceback

import pytest

import reidrt
from tests.support.command import reidrt_command

ADDRESSES = [
    "rtsp://admin:hunter2@camera.invalid/main",
    "RTSP://admin:hunter2@camera.invalid",
    "http://admin:a/b@hunter2@camera.invalid/1.jpg",
    "https://camera.invalid/snap.cgi?user=admin&password=hunter2",
]


@pytest.mark.parametrize("address", ADDRESSES)
@pytest.mark.parametrize(
    "line",
    [
        "embed MODEL @ -o a.npz",
        "embed @",
        "people @ -o out",
        "people a.mp4 -o out --find=@",
        "link MODEL a.mp4 --tracks @ -o b.txt",
        "doctor @",
    ],
)
def test_no_command_repeats_one(tiny_onnx, capsys, address, line):
    words = [word.replace("MODEL", str(tiny_onnx)).replace("@", address) for word in line.split()]
    result = reidrt_command(capsys, *words)
    assert result.status == 2 and "An address (" in result.err and "hunter2" not in result.out + result.err


@pytest.mark.parametrize("address", ADDRESSES)
def test_no_traceback_repeats_one(model, address):
    for call in (model.embed, reidrt.ReIDModel, reidrt.Gallery.load, lambda path: reidrt.link(model, path, [])):
        with pytest.raises(reidrt.InputError, match="An address") as raised:
            call(address)
        assert "hunter2" not in "".join(traceback.format_exception(raised.value))

"""Running the command line inside the test's process."""

import json
from typing import NamedTuple

import pytest

from reidrt.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


def reidrt_command(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return Result(stop.value.code, *capsys.readouterr())

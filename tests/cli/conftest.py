from functools import partial

import pytest

from tests.support.command import reidrt_command


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs `reidrt ...` in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return partial(reidrt_command, capsys)

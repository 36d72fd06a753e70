import sys
import types

import pytest

from reidrt import BackendUnavailableError
from reidrt.cli.ray_session import without_api_server


def test_a_ray_whose_server_cannot_be_stopped_is_never_started(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray._private.node", types.SimpleNamespace(Node=type("Node", (), {})))
    with pytest.raises(BackendUnavailableError, match="cloud metadata.*ray start --head"), without_api_server():
        pytest.fail("Ray would have started")

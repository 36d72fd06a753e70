import os

import pytest

from reidrt import InputError
from reidrt.child import call_in_child
from reidrt.errors import check_choice


def test_what_the_child_prints_stays_there(capfd):
    assert call_in_child(os.write, 1, b"noise") == 5
    assert capfd.readouterr() == ("", "")


def test_our_errors_keep_their_class():
    with pytest.raises(InputError, match="Unknown color 'red'"):
        call_in_child(check_choice, "color", "red", ["rgb"])


def test_a_child_that_dies_is_an_error():
    with pytest.raises(RuntimeError, match="ended with status 7"):
        call_in_child(os._exit, 7)

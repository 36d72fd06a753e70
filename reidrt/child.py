"""Calling a function in a child process, where it may print, warn or crash without touching the host.

This is not `multiprocessing`, whose children either run the host's main script again or inherit its threads' locks.
"""

import logging
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import IO, TypeVar, cast

from reidrt.errors import ReIDError, reason

_START = "import sys; sys.path[:] = sys.argv[1:]; from reidrt.child import serve; serve()"

_Result = TypeVar("_Result")


def call_in_child(function: Callable[..., _Result], *arguments: object) -> _Result:
    """Return or raise what a module-level function does in a fresh interpreter. Our log messages are passed on."""
    with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as printed:
        pickle.dump((function, arguments), request)
        request.seek(0)
        command = [sys.executable, "-c", _START, *sys.path]
        with subprocess.Popen(command, stdin=request, stdout=subprocess.PIPE, stderr=printed) as child:
            assert child.stdout
            try:
                with suppress(EOFError):
                    return cast(_Result, _receive(child.stdout))
                child.wait()
            finally:
                child.kill()
        printed.seek(0)
        last_words = " ".join(printed.read().decode(errors="replace").splitlines()[-3:])
    raise RuntimeError(f"its process ended with status {child.returncode}. {last_words}")


def _receive(replies: IO[bytes]) -> object:
    while True:
        kind, value = pickle.load(replies)
        if kind == "result":
            return value
        if kind == "error":
            raise value
        logger_name, level, message = value
        logging.getLogger(logger_name).log(level, "%s", message)


def serve() -> None:
    """Answer one request, as the child. Replies keep standard output to themselves."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def send(kind: str, value: object) -> None:
        pickle.dump((kind, value), replies)
        replies.flush()

    class Forwarder(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send("log", (record.name, record.levelno, record.getMessage()))

    logger = logging.getLogger("reidrt")
    logger.setLevel(logging.DEBUG)
    logger.addHandler(Forwarder())
    try:
        function, arguments = pickle.load(sys.stdin.buffer)
        send("result", function(*arguments))
    except (ReIDError, OSError) as error:
        send("error", error)
    except Exception as error:  # Unpickling another library's error would import that library into the host.
        send("error", RuntimeError(reason(error)))

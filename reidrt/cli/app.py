"""The `reidrt` command: its subcommands, and how errors become messages and exit codes."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from reidrt._version import __version__
from reidrt.cli.bench import bench
from reidrt.cli.calibrate import calibrate
from reidrt.cli.console import print_message
from reidrt.cli.demo import demo
from reidrt.cli.doctor import doctor
from reidrt.cli.embed import embed
from reidrt.cli.evaluate import evaluate
from reidrt.cli.export import export
from reidrt.cli.inspect import inspect
from reidrt.cli.link import link
from reidrt.cli.match import match
from reidrt.cli.options import MODEL_OPTIONS
from reidrt.cli.people import people
from reidrt.cli.verify import verify
from reidrt.errors import ParityError, ReIDError, ReIDWarning, address_error, hide_passwords


def _summary(command: object) -> str:
    """Return the docstring's whole first line, which the list of commands would else cut short."""
    return (command.__doc__ or "").partition("\n")[0]


class _Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """List the arguments, the command's own options and the model's, each under a heading."""
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": [], MODEL_OPTIONS: []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                own = "Arguments" if parameter.param_type_name == "argument" else "Options"
                sections[getattr(parameter, "rich_help_panel", None) or own].append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)


app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (people, link, embed, match, evaluate, calibrate, export, verify, inspect, demo, bench, doctor):
    name = "eval" if command is evaluate else None
    app.command(name, cls=_Command, short_help=_summary(command))(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"reidrt {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Person re-identification. Exit status: 0 done, 1 a check failed, 2 bad input or no runtime."""


def run(arguments: list[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Redirected on Windows, it has a code page that lacks most names.
        sys.stdout.reconfigure(errors="backslashreplace")
    umask = os.umask(0o077)
    os.umask(umask)
    with _plain_messages():
        try:
            for argument in arguments:  # Typer's own errors repeat what they were given.
                if hide_passwords(argument) != argument:
                    raise address_error(argument)
            app(arguments, prog_name="reidrt")
        except ReIDError as error:
            print_message(f"Error: {error}", "red")
            sys.exit(1 if isinstance(error, ParityError) else 2)
        finally:
            os.umask(umask)


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage())


@contextmanager
def _plain_messages() -> Iterator[None]:
    """Show the library's log and warnings on standard error, each once and without a source line."""
    seen: set[str] = set()

    def first_time(text: str) -> bool:
        new = text not in seen
        seen.add(text)
        return new

    def show_warning(message: Warning | str, *_: object, **__: object) -> None:
        if first_time(str(message)):
            print_message(f"Warning: {message}", "yellow")

    logger = logging.getLogger("reidrt")
    handler = _MessageHandler()
    handler.addFilter(lambda record: first_time(record.getMessage()))
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", ReIDWarning)
            warnings.showwarning = show_warning
            yield
    finally:
        logger.removeHandler(handler)

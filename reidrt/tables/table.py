"""Text tables of numbers as programs, people and spreadsheets write them: with any separator, titles and comments."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from reidrt.errors import InputError, reason

NUMBER = re.compile(r"[+-]?(([0-9]+([.,][0-9]*)?|[.,][0-9]+)(e[+-]?[0-9]+)?|nan|inf(inity)?)", re.IGNORECASE)
SEPARATORS = ";\t| ,"  # Commas come last, since they may be decimal marks.

_LONGEST_LINE = 1 << 16
_MAX_TITLE_LINES = 100
_MIN_NUMBERS = 5
DECIMAL_COMMAS = "With decimal commas, separate the columns with semicolons."


class Table(NamedTuple):
    """`above` are the lines before the data. `rows` gives each line's number and fields, of which there are `width`."""

    above: list[str]
    separator: str
    width: int
    rows: Iterator[tuple[int, list[str]]]


def read_text(path: Path) -> str:
    """Read a text file once, so that it may be a pipe. Bytes that are no UTF-8 are kept, to be written back."""
    try:
        with path.open("rb") as file:
            start = file.read(_LONGEST_LINE)
            is_wide = start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            if b"\0" in start and not is_wide:  # Before all of a video is read.
                raise InputError(f"{path} is not a text file, or is UTF-16 with no byte-order mark. Pass a text table.")
            return (start + file.read()).decode("utf-16" if is_wide else "utf-8-sig", errors="surrogateescape")
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read the detections {path}: {reason(error)}. Check the file.") from error


def split(line: str, separator: str) -> list[str]:
    line = line.replace("\N{MINUS SIGN}", "-")
    if separator == " ":
        return line.split()
    is_quoted = '"' in line
    reader = csv.reader([line], delimiter=separator, skipinitialspace=True)
    fields = next(reader) if is_quoted else line.split(separator)
    return [field.strip() for field in fields]


def parse_table(text: str, path: object, expected: str) -> Table:
    """Find the rows of numbers in a text. `expected` says in messages what a row should be."""
    if re.match(r'\s*(\[\s*[\[{\]]|\{\s*["}])', text):
        raise InputError(f"{path} holds JSON, which reidrt does not read. Write it as CSV, with a header. {expected}")
    stream = io.StringIO(text, newline=None)
    lines = iter(lambda: stream.readline(_LONGEST_LINE), "")
    numbered = ((number, line.strip(" \r\n")) for number, line in enumerate(lines, 1))
    filled = ((number, line) for number, line in numbered if line.strip(',;|\t "\x1a'))
    above: list[str] = []
    for first_number, first_line in filled:
        if (separator := _separator(first_line)) and (above or not is_pandas_header(split(first_line, separator))):
            break
        is_short_row = re.match(r"[0-9.]+[,;|\t ]+-?[0-9.]+[,;|\t ]+-?[0-9]", first_line) and not separator
        if is_short_row or len(above) == _MAX_TITLE_LINES:
            raise InputError(f"{path}, line {first_number} is no detection: {first_line[:60]!r}. {expected}")
        above.append(first_line)
    else:
        return Table(above, ",", 0, iter([]))
    width = len(split(first_line, separator))

    def rows() -> Iterator[tuple[int, list[str]]]:
        for number, line in chain([(first_number, first_line)], filled):
            if line.startswith("#") or line in above:
                continue
            fields = split(line, separator)
            if len(fields) != width:
                hint = f" {DECIMAL_COMMAS}" if len(fields) > 6 and separator == "," else ""
                raise InputError(
                    f"{path}, line {number} has {len(fields)} columns, where line {first_number} has {width}. "
                    f"{expected}{hint}"
                )
            yield number, fields

    return Table(above, separator, width, rows())


def _separator(line: str) -> str | None:
    """Find the separator, if this is a row of numbers."""
    for separator in () if line.startswith("#") else SEPARATORS:
        if sum(bool(NUMBER.fullmatch(field)) for field in split(line, separator) if field[-1:] != ",") >= _MIN_NUMBERS:
            return separator
    return None


def is_pandas_header(fields: list[str]) -> bool:
    """Tell whether fields are 0, 1, 2 and so on, perhaps after an empty one for the index."""
    numbers = fields[1:] if fields[:1] == [""] else fields
    return len(numbers) >= _MIN_NUMBERS and numbers == list(map(str, range(len(numbers))))

"""What all pictures share: colours, users' text, and saving."""

from pathlib import Path

from matplotlib import font_manager
from matplotlib.figure import Figure

from reidrt.cli.console import print_message, printable
from reidrt.cli.outputs import PICTURE_MAKER
from reidrt.files import atomic_file, writing

SAME = "#e8590c"
DIFFERENT = "#1c7ed6"


def shortened(text: str, longest: int = 72) -> str:
    """Draw it with parse_math=False. A letter that the font lacks is spelled out, where it would be an empty box."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    text = "".join(letter if font.get_char_index(ord(letter)) else ascii(letter)[1:-1] for letter in printable(text))
    head = (longest - 3) * 3 // 5
    return text if len(text) <= longest else f"{text[:head]}...{text[head + 3 - longest :]}"


def save(figure: Figure, path: Path) -> None:
    with writing(path), atomic_file(path) as file:
        figure.savefig(file, format="png", dpi=110, metadata={"Software": PICTURE_MAKER})
    print_message(f"Saved the picture as {path}")

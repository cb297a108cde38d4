"""The options of the commands that read tables."""

import csv
import re
import unicodedata
from collections.abc import Iterable
from typing import Annotated, Literal

from typer import Option

Header = Annotated[
    int | None, Option("--header", metavar="LINE", min=1, help="The line of the column names, if it is not found.")
]
Decimal = Annotated[Literal[".", ","] | None, Option("--decimal", help="The decimal mark, if it is ambiguous.")]
Encoding = Annotated[str, Option("--encoding", metavar="NAME", help="Of a text table, such as cp1252 or utf-16.")]
Sheet = Annotated[str | None, Option("--sheet", metavar="NAME", help="The sheet of a workbook that has several.")]

METHODS = (
    "OrderSearch", "BOSS", "GRaSP", "Exact", "GES", "GIES", "PC", "GreedySP", "IGSP", "FCI", "IFCI", "LiNGAM",
    "EqualVariance", "GECS", "CStreeSearch", "ImsetLP", "GreedyCIM", "SkeletalGreedyCIM", "QIGTreeLearn",
)  # fmt: skip

_ADVICE = {
    "`columns`": "--only",
    "as with frame.dropna()": "as with --drop-missing",
    "Drop one group, convert it with .astype(float) or .astype('category'), or pass a score or test of your own.": (
        "Keep the numbers with --numeric, take all as categories with --categorical, or choose with --drop."
    ),
    "with .astype(float) or .astype('category')": "with --numeric or --categorical",
}


def names(texts: Iterable[str]) -> list[str]:
    """The names in a repeated option. Commas part them, except within double quotes."""
    rows = csv.reader((" ".join(text.splitlines()) for text in texts), skipinitialspace=True)
    return [unicodedata.normalize("NFC", name.strip()) for row in rows for name in row if name.strip()]


def in_command_words(message: str) -> str:
    """The library's advice about tables and methods, with options in place of Python."""
    for python, command in _ADVICE.items():
        message = message.replace(python, command)
    message = re.sub(rf"\b({'|'.join(METHODS)})\(\)", r"--method \1", message)
    return re.sub("`(header|decimal|encoding|sheet|drop|condition|targets|penalty|alpha)`", r"--\1", message)

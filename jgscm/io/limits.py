"""Bounds on input, far above real models, beyond which a reader refuses instead of exhausting memory or the stack."""

import gzip
import itertools
import os
import re
import zlib
from pathlib import Path

from jgscm.io.source import Source

MOST_BYTES = 64 * 2**20
MOST_NESTING = 1_000
MOST_OPERANDS = 10_000
MOST_INFIX_OPERATORS = 2_000
MOST_OPERATIONS = 1_000_000
MOST_SUBMODELS = 2_000


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """The contents of a file, unpacked if its name ends in .gz."""
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            data = file.read(MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"Cannot read {os.fspath(path)}: {getattr(error, 'strerror', None) or error}.") from error
    if len(data) > MOST_BYTES:
        raise ValueError(f"{os.fspath(path)}: the file is larger than the limit of {MOST_BYTES >> 20} MiB.")
    if not data.strip():
        raise ValueError(f"{os.fspath(path)}: the file is empty.")
    return data


def check_infix(formula: str, line: int, source: Source) -> None:
    """Bounds the depth of a formula that is written as text."""
    if len(re.findall(r"[-+*/^%,<>&|!]", formula)) > MOST_INFIX_OPERATORS:
        raise source.error(line, f"a formula exceeds the limit of {MOST_INFIX_OPERATORS:,} operators.")
    depths = itertools.accumulate(1 if bracket == "(" else -1 for bracket in re.findall(r"[()]", formula))
    if max(depths, default=0) > MOST_NESTING:
        raise source.error(line, f"brackets nest beyond the limit of {MOST_NESTING:,} levels.")

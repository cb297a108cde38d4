"""Bounds on input, far above real models, beyond which a reader refuses instead of exhausting memory or the stack."""

import gzip
import os
import zlib
from pathlib import Path

MOST_BYTES = 64 * 2**20
MOST_NESTING = 1_000
MOST_OPERANDS = 10_000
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

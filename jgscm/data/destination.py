"""Output files: checked before the work, and put in place only when whole."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

TABLES = (".parquet", ".csv")

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def as_text(name: str) -> str:
    """A name that a spreadsheet would run as a formula goes behind an apostrophe."""
    return "'" * bool(_FORMULA.match(name)) + name


def from_text(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def check_destination(path: Path | None, suffixes: Sequence[str], source: Path | None = None) -> None:
    if path is None:
        return
    try:
        _check(path, suffixes, source)
    except (OSError, ValueError) as error:
        raise ValueError(f"Cannot write {path}: {getattr(error, 'strerror', error)}.") from None


def _check(path: Path, suffixes: Sequence[str], source: Path | None) -> None:
    target = Path(os.path.realpath(path))
    if source and target.exists() and os.path.exists(source) and target.samefile(source):
        raise ValueError("it is the input. Choose another name")
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"its name must end in {' or '.join(suffixes)}")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise ValueError("it exists and is not a writable file")
    if not target.parent.is_dir():
        raise ValueError(f"there is no folder {target.parent}")
    tempfile.TemporaryFile(dir=target.parent).close()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path with the same name, which takes the place of `path` if the block succeeds."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".jgscm-") as folder:
        scratch = Path(folder, path.name)
        yield scratch
        put_in_place(scratch, target)


def put_in_place(scratch: Path, path: Path) -> None:
    """Replaces `path`, or what it links to, in one step, and keeps its permissions."""
    target = Path(os.path.realpath(path))
    if target.exists():
        scratch.chmod(target.stat().st_mode)
    scratch.replace(target)

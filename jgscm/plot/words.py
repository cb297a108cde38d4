"""How names and verdicts are worded, in pictures and in the terminal."""

from typing import TYPE_CHECKING

import numpy as np

from jgscm.engine.status import Status

if TYPE_CHECKING:
    from jgscm.model.base import Signature


def printable(text: str, width: int | None = None) -> str:
    """The text on one line, without control characters, and cut in the middle if it is longer than `width`."""
    text = "".join(character if character.isprintable() else " " for character in text)
    if width is None or len(text) <= width:
        return text
    return f"{text[: width - width // 2 - 1]}…{text[-(width // 2) :]}"


def display_names(signature: "Signature") -> dict[str, str]:
    """Display names by id, for those that can stand for their id."""
    return {name: label for label, name in signature.aliases.items()}


def counted(status: np.ndarray) -> dict[str, int]:
    """The number of draws with each verdict that occurs."""
    return {Status(code).name: int(count) for code, count in enumerate(np.bincount(status.ravel())) if count}


def verdicts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or "no draws"

"""Benchpress's adjacency CSV."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jgscm.data.destination import as_text, from_text, replacing


def write(path: Path, nodes: Sequence[str], adjacency: np.ndarray) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(map(as_text, nodes))
        file.writelines(",".join((row + np.uint8(ord("0"))).tobytes().decode()) + "\n" for row in adjacency)


def read(path: Path) -> tuple[np.ndarray, list[str]]:
    """The matrix and the names."""
    try:
        lines = _rows(path.read_bytes().decode("utf-8-sig"))
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f"{path} is not a CSV file in UTF-8 ({error}). Save it as one.") from error
    if not lines:
        raise ValueError(f"{path} is empty, but an adjacency CSV starts with the names of its nodes.")
    (_, header), *body = lines
    labelled = len(header) == len(body) + 1 and not header[0]
    names = header[labelled:]
    if len(names) != len(body):
        raise ValueError(
            f"{path} has {len(names)} names in its first row and {len(body)} rows below it. An adjacency CSV has a "
            "header, one row for each name, and nothing else."
        )
    if labelled:
        if sorted(row[0] for _, row in body) != sorted(names):
            raise ValueError(f"The first column of {path} must hold the same names as its header, or be left out.")
        body.sort(key=lambda line: names.index(line[1][0]))
    matrix, digits = np.zeros((len(names), len(names)), np.uint8), {}
    for i, (number, row) in enumerate(body):
        if len(row) != len(header):
            raise ValueError(f"Line {number} of {path} has {len(row)} cells, but the header has {len(header)}.")
        cells = row[labelled:]
        for cell in (cell for cell in dict.fromkeys(cells) if cell not in digits):
            if not (digit := re.fullmatch(r"\s*([01])(?:[.,]0*)?(?:[eE][+-]?0+)?\s*", cell)):
                name = names[cells.index(cell)]
                raise ValueError(f"Line {number} of {path} has {cell!r} under {name!r}, where 0 or 1 belongs.")
            digits[cell] = int(digit[1])
        matrix[i] = bytearray(map(digits.__getitem__, cells))
    return matrix, list(map(from_text, names))


def _rows(text: str) -> list[tuple[int, list[str]]]:
    # The last row has numbers to show the delimiter, whereas a name may contain any of them.
    last = text.strip().rpartition("\n")[2]
    delimiter = next((mark for mark in "\t;" if mark in last), ",")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    lines = [(reader.line_num, row) for row in reader if any(cell.strip() for cell in row)]
    if '"' not in text:  # only quotes make spaces part of a name
        lines = [(number, list(map(str.strip, row))) for number, row in lines]
    while lines and not any(row[-1].strip() for _, row in lines):  # a delimiter ends each line
        lines = [(number, row[:-1]) for number, row in lines]
    return lines

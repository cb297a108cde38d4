"""Places a function's arrays so that those whose lives do not overlap share memory, and the work stays in cache."""

import bisect
import collections
import re

from jgscm.numerics.native.writer import REAL, Writer

_NAME = re.compile(r"%array(\d+)")


class Arena:
    """The arrays of one function, which has `%arena` for them."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._sizes: list[int] = []

    def allocate(self, size: int) -> str:
        self._sizes.append(size)
        return f"%array{len(self._sizes) - 1}"

    def place(self) -> int:
        """Defines the pointers, once the function's body is written. Returns the length of the arena."""
        lives = self._lives()
        moments = [(life[0], False, array) for array, life in lives.items()]
        moments += [(life[1], True, array) for array, life in lives.items()]
        offsets: dict[int, int] = {}
        vacant: dict[int, list[int]] = collections.defaultdict(list)
        length = 0
        for _, ends, array in sorted(moments):
            size = self._sizes[array]
            if ends:
                vacant[size].append(offsets[array])
            elif vacant[size]:
                offsets[array] = vacant[size].pop()  # the last one vacated is the likeliest to be in cache
            else:
                offsets[array], length = length, length + size
        for array, offset in offsets.items():
            self._writer.entry.append(f"%array{array} = getelementptr {REAL}, ptr %arena, i64 {offset}")
        return length

    def _lives(self) -> dict[int, tuple[int, int]]:
        """The first and last line at which each array holds anything."""
        writer, mentions = self._writer, collections.defaultdict(list)
        for number, line in enumerate(writer.lines):
            for array in _NAME.findall(line):
                mentions[int(array)].append(number)
        # A sweep over elements, or a single statement, reads and writes its arrays all at once.
        sweeps = sorted(writer.sweeps)
        starts = [start for start, _ in sweeps]

        def around(line: int) -> tuple[int, int]:
            start, end = sweeps[max(bisect.bisect(starts, line) - 1, 0)] if sweeps else (0, 0)
            return (start, end) if start <= line < end else (line, line + 2)

        lives = {}
        for array, lines in mentions.items():
            first, last = around(lines[0])[0], around(lines[-1])[1]
            lives[array] = first, max([last, *(end for start, end in writer.loops if first < start <= lines[-1] < end)])
        return lives

"""Writes a straight-line program as functions of pointers to its arguments and results."""

import bisect
import collections
import itertools

from jgscm.numerics.native.writer import BYTES, Module, Writer, literal
from jgscm.numerics.program import Program

_SEGMENT = 256  # LLVM's time on one block grows faster than its length
_LONGEST_INLINED = 40


def write_program(module: Module, name: str, program: Program) -> tuple[list[str], int]:
    """Returns the functions to call in turn, and the length of the work space that is their last argument."""
    first, instructions = program.first_computed, program.instructions
    starts = [0, *itertools.accumulate(program.sizes)]
    # Where each slot can be loaded from, and where it must be stored.
    homes: dict[int, tuple[str, int]] = {}
    for slot in range(starts[-1]):
        argument = bisect.bisect(starts, slot) - 1
        homes[slot] = f"%in{argument}", slot - starts[argument]
    targets = collections.defaultdict(list)
    for number, group in enumerate(program.results):
        for position, slot in enumerate(group):
            targets[slot].append((f"%out{number}", position))
    work = 0
    for number, (_, args) in enumerate(instructions):
        for slot in args:
            if slot >= first and (slot - first) // _SEGMENT != number // _SEGMENT and slot not in homes:
                if slot not in targets:
                    targets[slot].append(("%work", work))
                    work += 1
                homes[slot] = targets[slot][0]

    def read(writer: Writer, values: dict[int, str], slot: int) -> str:
        if slot in values:
            return values[slot]
        return (
            literal(program.constants[slot - starts[-1]]) if starts[-1] <= slot < first else writer.load(*homes[slot])
        )

    pointers = [f"%in{i}" for i in range(len(program.sizes))] + [f"%out{i}" for i in range(len(program.results))]
    parameters = ", ".join(f"ptr noalias align {BYTES} {pointer}" for pointer in [*pointers, "%work"])
    copied = [slot for slot in targets if slot < first]
    inlined = len(instructions) + len(copied) <= _LONGEST_INLINED
    writers = [Writer(module) for _ in range(1 + (len(instructions) + len(copied)) // _SEGMENT)]
    values: dict[int, str] = {}
    for number, slot in enumerate([*range(first, first + len(instructions)), *copied]):
        writer = writers[number // _SEGMENT]
        if number % _SEGMENT == 0:
            values = {}
        if slot >= first:
            op, args = instructions[number]
            values[slot] = writer.operate(op, *(read(writer, values, arg) for arg in args))
        for target in targets.get(slot, ()):
            writer.store(read(writer, values, slot), *target)
    for number, writer in enumerate(writers):
        writer.define(f"{name}_{number}", parameters, "alwaysinline" if inlined else "noinline")
    return [f"{name}_{number}" for number in range(len(writers))], work

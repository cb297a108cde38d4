"""Writes a straight-line program as functions of pointers to its arguments and results."""

import bisect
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
    # A computed value is stored once. Any further place for it, and any result that is not computed, gets a copy.
    copies = []
    for number, group in enumerate(program.results):
        for position, slot in enumerate(group):
            if slot < first or slot in homes:
                copies.append((slot, (f"%out{number}", position)))
            else:
                homes[slot] = f"%out{number}", position
    work = 0
    for number, (_, args) in enumerate(instructions):
        for slot in args:
            if slot >= first and (slot - first) // _SEGMENT != number // _SEGMENT and slot not in homes:
                homes[slot], work = ("%work", work), work + 1

    def read(writer: Writer, values: dict[int, str], slot: int) -> str:
        if slot in values:
            return values[slot]
        return (
            literal(program.constants[slot - starts[-1]]) if starts[-1] <= slot < first else writer.load(*homes[slot])
        )

    pointers = [f"%in{i}" for i in range(len(program.sizes))] + [f"%out{i}" for i in range(len(program.results))]
    parameters = ", ".join(f"ptr noalias align {BYTES} {pointer}" for pointer in [*pointers, "%work"])
    steps = [*((slot, homes.get(slot)) for slot in range(first, first + len(instructions))), *copies]
    writers = [Writer(module) for _ in range(1 + len(steps) // _SEGMENT)]
    values: dict[int, str] = {}
    for number, (slot, target) in enumerate(steps):
        writer = writers[number // _SEGMENT]
        if number % _SEGMENT == 0:
            values = {}
        if number < len(instructions):
            op, args = instructions[number]
            values[slot] = writer.operate(op, *(read(writer, values, arg) for arg in args))
        if target:
            writer.store(read(writer, values, slot), *target)
    inlined = len(steps) <= _LONGEST_INLINED
    for number, writer in enumerate(writers):
        writer.define(f"{name}_{number}", parameters, "alwaysinline" if inlined else "noinline")
    return [f"{name}_{number}" for number in range(len(writers))], work

"""Translates the jaxpr of one draw's computation into code for a vector of draws.

It covers elementwise operations, broadcasts, sums, programs, and the branches and loops of `numerics.control`. The time
goes to moving arrays, so operations share their passes over the elements, and a result replaces what is no longer read.
"""

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jgscm.numerics.native.arrays import Array, Arrays
from jgscm.numerics.native.callback import write_pivoted_solve
from jgscm.numerics.native.elements import write_element
from jgscm.numerics.native.programs import write_program
from jgscm.numerics.native.schedule import REDUCTIONS, Operation, Schedule, Value, scheduled
from jgscm.numerics.native.writer import Writer, literal


class _Frame:
    """The values of one jaxpr that are still to be read, and the memory that is free for new ones."""

    def __init__(
        self, arrays: Arrays, schedule: Schedule, arguments: Sequence[Array], targets: Sequence[Array]
    ) -> None:
        self._arrays, self._targets = arrays, dict(zip(schedule.outputs, targets, strict=False))
        self._borrowed = {array.memory for array in arguments} - {array.memory for array in targets}
        self.reads = collections.Counter(v for group in schedule.groups for o in group for v in o.inputs)
        self.reads.update(schedule.outputs)
        self.values: dict[Value, Array] = {}
        self._holders: collections.Counter[str | None] = collections.Counter()
        self.bind(schedule.inputs, arguments)

    def bind(self, values: Iterable[Value], arrays: Iterable[Array]) -> None:
        for value, array in zip(values, arrays, strict=True):
            if self.reads[value]:
                self.values[value] = array if array.shape else Array.in_register(array.at(()), array.is_truth)
                self._holders[self.values[value].memory] += 1

    def take(self, value: Value) -> Array:
        """Counts one of its reads as done."""
        self.reads[value] -= 1
        if self.reads[value]:
            return self.values[value]
        self._holders[self.values[value].memory] -= 1
        return self.values.pop(value)

    def places(self, values: Sequence[Value], olds: Sequence[Array | None], spared: Iterable[Array]) -> list[Array]:
        """Memory for each new value: its target if that is free, or else that of the old value that it updates."""
        taken, found = {array.memory for array in spared}, []

        def is_free(array: Array | None) -> bool:
            if array is None or not (array.is_stored and array.shape):
                return False
            return not (self._holders[array.memory] or array.memory in taken or array.memory in self._borrowed)

        for value, old in zip(values, olds, strict=True):
            free = next(filter(is_free, (self._targets.get(value), old)), None)
            found.append(free or self._arrays.allocate(value.shape, value.is_truth))
            taken.add(found[-1].memory)
        return found


class Translator:
    """Writes into one function."""

    def __init__(self, writer: Writer) -> None:
        self.writer, self.arrays = writer, Arrays(writer)
        self._programs: dict[Any, tuple[list[str], int]] = {}

    def run(self, jaxpr: Any, arguments: Sequence[Array], targets: Sequence[Array]) -> None:
        """Leaves the results of a closed jaxpr in `targets`, which may be among the arguments."""
        schedule = scheduled(jaxpr)
        frame = _Frame(self.arrays, schedule, arguments, targets)
        for group in schedule.groups:
            if group[0].span is None:
                frame.bind(group[0].outputs, self._whole(group[0], frame))
            else:
                self._sweep(group, group[0].span, frame)
        self.arrays.assign(targets, [frame.values[value] for value in schedule.outputs])

    def _sweep(self, group: list[Operation], shape: tuple[int, ...], frame: _Frame) -> None:
        """One pass over the elements. Only what is read after it is stored."""
        arrays, made, sources = self.arrays, {operation.outputs[0] for operation in group}, {}
        for value in (value for operation in group for value in operation.inputs):
            if value in made:
                frame.reads[value] -= 1
            else:
                sources[value] = frame.take(value)
        totals = {}
        for name, _, _, (value,) in group:
            if name in REDUCTIONS:
                totals[value] = arrays.allocate(value.shape, value.is_truth)
                arrays.fill(totals[value], arrays.constant(REDUCTIONS[name][1]).view(value.shape))
        kept = [o.outputs[0] for o in group if frame.reads[o.outputs[0]] and o.name not in REDUCTIONS]
        # An element is stored after all its loads, so only a view could see it overwritten.
        views = [array for array in sources.values() if not (array.is_stored and array.shape == shape)]
        places = frame.places(kept, [None] * len(kept), views) if shape else []
        registers: dict[Value, str] = {}
        for position in arrays.positions(shape):
            registers = {}
            for name, params, inputs, (value,) in group:
                registers |= {v: sources[v].view(shape).at(position) for v in inputs if v not in registers}
                args, truths = [registers[v] for v in inputs], [v.is_truth for v in inputs]
                if name in REDUCTIONS:
                    outer = tuple(i for axis, i in enumerate(position) if axis not in params["axes"])
                    args.append(totals[value].at(outer))
                    total = write_element(self.writer, REDUCTIONS[name][0], {}, value.is_truth, truths * 2, args)
                    arrays.store(totals[value], outer, total)
                else:
                    registers[value] = write_element(self.writer, name, params, value.is_truth, truths, args)
            for value, place in zip(kept, places, strict=False):
                arrays.store(place, position, registers[value])
        frame.bind(kept, places if shape else [Array.in_register(registers[v], v.is_truth) for v in kept])
        frame.bind(totals, totals.values())

    def _whole(self, operation: Operation, frame: _Frame) -> list[Array]:
        (name, params, inputs, outputs), writer, arrays = operation, self.writer, self.arrays
        operands, shape = list(map(frame.take, inputs)), outputs[0].shape
        match name:
            case "program":
                return self._call(params["program"], operands)
            case "cond":
                return self._branch(params["branches"], operands, outputs, frame)
            case "while":
                return self._loop(params, operands, outputs, frame)
            case "pivoted":
                result = arrays.allocate(shape)
                write_pivoted_solve(writer, params["pattern"], shape[0], list(map(arrays.pointer, [*operands, result])))
                return [result]
            case "constant":
                return [arrays.constant(params["value"])]
            case "iota":
                return [arrays.constant(np.indices(shape)[params["dimension"]])]
            case "broadcast_in_dim":
                return [operands[0].view(shape, lambda at: tuple(at[axis] for axis in params["broadcast_dimensions"]))]
            case "reshape" | "squeeze":
                return [arrays.in_memory(arrays.pointer(operands[0]), shape, operands[0].is_truth)]
            case "slice" if operands[0].is_stored and params["start_indices"] == (0,) and not params["strides"]:
                return [arrays.in_memory(str(operands[0].memory), shape, operands[0].is_truth)]
            case "slice" if len(shape) == 1 and params["strides"] in (None, (1,)):
                return [operands[0].view(shape, lambda at: (writer.strided(params["start_indices"][0], 1, at[0]),))]
            case "unstack" if params["axis"] == 0:
                return [operands[0].view(shape, lambda at, row=row: (row, *at)) for row in range(len(outputs))]
            case "concatenate" if params["dimension"] == 0:
                whole, start = arrays.allocate(shape, operands[0].is_truth), 0
                for part in operands:
                    for at in arrays.positions(part.shape):
                        arrays.store(whole, (writer.strided(start, 1, at[0]), *at[1:]), part.at(at))
                    start += part.shape[0]
                return [whole]
        raise NotImplementedError(f"The native compiler has no translation of {name!r} with {params}.")

    def _call(self, program: Any, operands: list[Array]) -> list[Array]:
        if program not in self._programs:
            self._programs[program] = write_program(self.writer.module, f"program{len(self._programs)}", program)
        functions, work = self._programs[program]
        results = [self.arrays.allocate((len(group),)) for group in program.results]
        pointers = list(map(self.arrays.pointer, [*operands, *results, self.arrays.allocate((work,))]))
        for function in functions:
            self.writer.do(f"call void @{function}({', '.join(f'ptr {pointer}' for pointer in pointers)})")
        return results

    def _branch(self, branches: Any, operands: list[Array], outputs: list[Value], frame: _Frame) -> list[Array]:
        (index, *operands), writer, idle = operands, self.writer, branches[0].jaxpr
        passed = {id(variable): array for variable, array in zip(idle.invars, operands, strict=True)}
        results = frame.places(outputs, [passed.get(id(atom)) for atom in idle.outvars], ())
        is_second = writer.any_lane(writer.compare("eq", index.at(()), literal(1.0)))
        for branch, _ in zip(branches[::-1], writer.either(is_second), strict=True):
            self.run(branch, operands, results)
        return results

    def _loop(self, params: Any, operands: list[Array], outputs: list[Value], frame: _Frame) -> list[Array]:
        split, fixed, first = params["cond_nconsts"], operands[: -len(outputs)], operands[-len(outputs) :]
        carry, goes_on = frame.places(outputs, first, fixed), self.arrays.allocate((), True)
        self.arrays.assign(carry, first)

        def condition() -> str:
            self.run(params["cond_jaxpr"], fixed[:split] + carry, [goes_on])
            return self.writer.any_lane(goes_on.at(()))

        with self.writer.while_true(condition):
            self.run(params["body_jaxpr"], fixed[split:] + carry, carry)
        return carry

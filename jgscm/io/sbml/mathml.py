"""From libsbml's syntax trees to expressions."""

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import libsbml
import numpy as np

from jgscm.io.expression import (
    FALSE,
    ONE,
    TIME,
    TRUE,
    TWO,
    ZERO,
    Node,
    Task,
    apply,
    as_condition,
    as_number,
    literal,
    select,
    truncated,
)
from jgscm.io.limits import MOST_OPERATIONS
from jgscm.io.source import Source


def _op(name: str) -> Callable[..., Node]:
    return functools.partial(apply, name)


def _fold(step: Callable[[Node, Node], Node], empty: Node) -> Callable[..., Node]:
    return lambda *args: functools.reduce(step, args) if args else empty


_all = _fold(_op("and"), TRUE)


def _relation(holds: Callable[[Node, Node], Node]) -> Callable[..., Node]:
    return lambda *args: _all(*itertools.starmap(holds, itertools.pairwise(args)))


def _root(*args: Node) -> Node:
    degree, x = (TWO, *args)[-2:]
    if degree.equals(2):
        return apply("sqrt", x)
    if degree.op == "literal" and degree.value % 2 == 1:
        return apply("sign", x) * apply("abs", x) ** (ONE / degree)
    return x ** (ONE / degree)


def _log(*args: Node) -> Node:
    base, x = (literal(10), *args)[-2:]
    return apply("log", x) / apply("log", base)


def _factorial(n: Node) -> Node:
    gamma = apply("exp", apply("lgamma", n + ONE))
    return select(apply("eq", n, apply("floor", n)), apply("floor", gamma + literal(0.5)), gamma)


def _piecewise(*args: Node) -> Node:
    result = as_number(args[-1]) if len(args) % 2 else literal(math.nan)
    for value, condition in reversed(list(zip(args[::2], args[1::2], strict=False))):
        result = select(as_condition(condition), as_number(value), result)
    return result


@dataclasses.dataclass(frozen=True)
class _Function:
    build: Callable[..., Node]
    fewest: int = 1
    most: float = 1
    argument: Callable[[Node], Node] = as_number


def _functions() -> dict[int, _Function]:
    table = {
        "PLUS": _Function(_fold(operator.add, ZERO), 0, math.inf),
        "TIMES": _Function(_fold(operator.mul, ONE), 0, math.inf),
        "MINUS": _Function(lambda a, b=None: -a if b is None else a - b, 1, 2),
        "DIVIDE": _Function(operator.truediv, 2, 2),
        "POWER": _Function(operator.pow, 2, 2),
        "FUNCTION_POWER": _Function(operator.pow, 2, 2),
        "FUNCTION_ROOT": _Function(_root, 1, 2),
        "FUNCTION_LOG": _Function(_log, 1, 2),
        "FUNCTION_LN": _Function(_op("log")),
        "FUNCTION_EXP": _Function(_op("exp")),
        "FUNCTION_ABS": _Function(_op("abs")),
        "FUNCTION_FLOOR": _Function(_op("floor")),
        "FUNCTION_CEILING": _Function(_op("ceil")),
        "FUNCTION_FACTORIAL": _Function(_factorial),
        "FUNCTION_QUOTIENT": _Function(lambda a, b: truncated(a / b), 2, 2),
        "FUNCTION_REM": _Function(_op("rem"), 2, 2),
        "FUNCTION_MAX": _Function(_fold(_op("max"), ZERO), 1, math.inf),
        "FUNCTION_MIN": _Function(_fold(_op("min"), ZERO), 1, math.inf),
        "FUNCTION_PIECEWISE": _Function(_piecewise, 1, math.inf, lambda node: node),
        "RELATIONAL_EQ": _Function(_relation(_op("eq")), 1, math.inf),
        "RELATIONAL_NEQ": _Function(_op("ne"), 2, 2),
        "RELATIONAL_LT": _Function(_relation(_op("lt")), 1, math.inf),
        "RELATIONAL_LEQ": _Function(_relation(_op("le")), 1, math.inf),
        "RELATIONAL_GT": _Function(_relation(lambda a, b: apply("lt", b, a)), 1, math.inf),
        "RELATIONAL_GEQ": _Function(_relation(lambda a, b: apply("le", b, a)), 1, math.inf),
        "LOGICAL_AND": _Function(_all, 0, math.inf, as_condition),
        "LOGICAL_OR": _Function(_fold(_op("or"), FALSE), 0, math.inf, as_condition),
        "LOGICAL_XOR": _Function(_fold(_op("ne"), FALSE), 0, math.inf, as_condition),
        "LOGICAL_NOT": _Function(_op("not"), 1, 1, as_condition),
        "LOGICAL_IMPLIES": _Function(lambda a, b: apply("or", apply("not", a), b), 2, 2, as_condition),
    }
    for (direct, reciprocal), h in itertools.product([("sin", "csc"), ("cos", "sec"), ("tan", "cot")], ["", "h"]):
        forward, inverse = _op(direct + h), _op(f"a{direct}{h}")
        table[f"FUNCTION_{direct}{h}"] = _Function(forward)
        table[f"FUNCTION_ARC{direct}{h}"] = _Function(inverse)
        table[f"FUNCTION_{reciprocal}{h}"] = _Function(lambda x, f=forward: ONE / f(x))
        table[f"FUNCTION_ARC{reciprocal}{h}"] = _Function(lambda x, f=inverse: f(ONE / x))
    return {getattr(libsbml, f"AST_{name.upper()}"): function for name, function in table.items()}


_FUNCTIONS = _functions()
_CONSTANTS = {
    libsbml.AST_CONSTANT_E: literal(math.e),
    libsbml.AST_CONSTANT_PI: literal(math.pi),
    libsbml.AST_CONSTANT_TRUE: TRUE,
    libsbml.AST_CONSTANT_FALSE: FALSE,
    libsbml.AST_NAME_AVOGADRO: literal(6.02214179e23),  # SBML fixes the value of 2006
}


@dataclasses.dataclass(frozen=True)
class Scope:
    """What the names in a formula mean.

    Attributes:
        element: The SBML element that holds the formula, for messages.
        local: Local parameters or a function's arguments, which hide the model's own ids.
        time: The value of the time symbol.
    """

    element: Any
    local: Mapping[str, Node] = dataclasses.field(default_factory=dict)
    time: Node = TIME


class Translator:
    """Translates a model's formulas, expanding its function definitions.

    Args:
        symbol: The meaning of one of the model's ids in a formula of the given element.
        slope: The time derivative of an expression in a formula of the given element.
    """

    def __init__(
        self, model: Any, source: Source, symbol: Callable[[str, Any], Task], slope: Callable[[Node, Any], Task]
    ) -> None:
        self._definitions = {definition.getId(): definition for definition in model.getListOfFunctionDefinitions()}
        self._source, self._symbol, self._slope = source, symbol, slope
        self._sizes: dict[str, int | None] = {}
        self._operations, self.reads_time = 0, False

    def number(self, scope: Scope) -> Task:
        """The formula of `scope.element`, as a number."""
        return as_number((yield self._translate(scope.element.getMath(), scope)))

    def _translate(self, tree: Any, scope: Scope) -> Task:
        self._operations += 1
        self._check_room(0, scope)
        kind = tree.getType()
        if kind == libsbml.AST_NAME:
            name = tree.getName()
            return scope.local[name] if name in scope.local else (yield self._symbol(name, scope.element))
        if kind == libsbml.AST_NAME_TIME:
            self.reads_time |= scope.time is TIME
            return scope.time
        if kind == libsbml.AST_FUNCTION_DELAY:
            self._source.refuse(scope.element, "delay")
        if kind in _CONSTANTS:
            return _CONSTANTS[kind]
        if kind == libsbml.AST_REAL_E and math.isfinite(tree.getMantissa()):
            # libsbml's own product of mantissa and power is off in the last digit.
            return literal(float(f"{np.format_float_positional(tree.getMantissa())}e{tree.getExponent()}"))
        if tree.isNumber():
            return literal(tree.getValue())
        args = []
        for position in range(tree.getNumChildren()):
            args.append((yield self._translate(tree.getChild(position), scope)))
        if kind == libsbml.AST_FUNCTION:
            return (yield self._call(tree.getName(), args, scope))
        if kind == libsbml.AST_FUNCTION_RATE_OF and len(args) == 1:
            return (yield self._slope(as_number(args[0]), scope.element))
        name = tree.getName() or tree.getOperatorName()
        if kind not in _FUNCTIONS:
            self._source.refuse(scope.element, f"the function {name!r}")
        function = _FUNCTIONS[kind]
        if not function.fewest <= len(args) <= function.most:
            self._fail(scope, f"calls {name!r} with {len(args)} arguments, which it does not take.")
        return function.build(*map(function.argument, args))

    def _call(self, name: str, args: list[Node], scope: Scope) -> Task:
        definition = self._definitions.get(name)
        if definition is None or definition.getBody() is None:
            self._fail(scope, f"calls the function {name!r}, which is not defined.")
        self._check_room((yield self._size_of_call(name, scope)), scope)
        names = [definition.getArgument(position).getName() for position in range(definition.getNumArguments())]
        if len(names) != len(args):
            self._fail(scope, f"calls {name!r} with {len(args)} arguments, but it takes {len(names)}.")
        inner = Scope(scope.element, dict(zip(names, args, strict=True)), scope.time)
        return (yield self._translate(definition.getBody(), inner))

    def _size_of_call(self, name: str, scope: Scope) -> Task:
        """The operations that a call expands to, counted without expanding it: they can double with each level."""
        if name not in self._sizes:
            self._sizes[name], size = None, 0
            definition = self._definitions.get(name)
            waiting = [] if definition is None or definition.getBody() is None else [definition.getBody()]
            while waiting:
                tree = waiting.pop()
                waiting += map(tree.getChild, range(tree.getNumChildren()))
                size += 1 + ((yield self._size_of_call(tree.getName(), scope)) if tree.isUserFunction() else 0)
            self._sizes[name] = size
        if self._sizes[name] is None:
            self._fail(scope, f"calls the function {name!r}, which calls itself.")
        return self._sizes[name]

    def _check_room(self, operations: int, scope: Scope) -> None:
        if self._operations + operations > MOST_OPERATIONS:
            self._fail(scope, f"takes the model's formulas beyond the limit of {MOST_OPERATIONS:,} operations.")

    def _fail(self, scope: Scope, problem: str) -> NoReturn:
        self._source.fail(scope.element, problem)

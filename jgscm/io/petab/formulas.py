"""PEtab's formulas as expressions. The library parses them with a grammar, and runs none of their text."""

import functools
import operator
from collections.abc import Callable

import sympy
from petab.v1.math import sympify_petab

from jgscm.io.expression import FALSE, ONE, OPERATIONS, TRUE, Node, apply, as_condition, as_number, literal, select
from jgscm.io.limits import check_infix
from jgscm.io.petab.tables import Row

_FOLDS = {"Add": "add", "Mul": "mul", "Max": "max", "Min": "min", "And": "and", "Or": "or"}
_RELATIONS = {"Equality": "eq", "Unequality": "ne", "StrictLessThan": "lt", "LessThan": "le"}
_REVERSED = {"StrictGreaterThan": "lt", "GreaterThan": "le"}
_RECIPROCALS = {"sec": "cos", "csc": "sin", "cot": "tan", "sech": "cosh", "csch": "sinh", "coth": "tanh"}


def expression(row: Row, column: str, symbol: Callable[[str], Node]) -> Node:
    """The formula in a cell, with `symbol` giving the meaning of each name."""
    check_infix(row[column], row.line, row.source)
    try:
        try:
            tree = sympify_petab(row[column], evaluate=False)
        except (ValueError, TypeError, AssertionError, ArithmeticError) as error:
            row.fail(f"cannot read the {column} {row[column]!r} ({str(error).rpartition(chr(39) + ': ')[2]}).")
        return as_number(_translated(tree, row, symbol))
    except RecursionError:
        row.fail(f"the {column} nests too deeply. Move parts of it into assignment rules of the model.")


def _translated(tree: sympy.Basic, row: Row, symbol: Callable[[str], Node]) -> Node:
    kind = type(tree).__name__
    if isinstance(tree, sympy.Symbol):
        return symbol(tree.name)
    if kind in ("BooleanTrue", "BooleanFalse"):
        return TRUE if tree else FALSE
    if isinstance(tree, sympy.Number | sympy.NumberSymbol):
        return literal(float(tree))
    if kind == "Piecewise":
        result = literal(float("nan"))
        for pair in reversed(tree.args):
            value, condition = (_translated(part, row, symbol) for part in pair.args)
            result = select(as_condition(condition), as_number(value), result)
        return result
    convert = as_condition if kind in ("And", "Or", "Not") else as_number
    args = [convert(_translated(arg, row, symbol)) for arg in tree.args]
    if kind in _FOLDS:
        return functools.reduce(functools.partial(apply, _FOLDS[kind]), args)
    if kind in _RELATIONS:
        return apply(_RELATIONS[kind], *args)
    if kind in _REVERSED:
        return apply(_REVERSED[kind], *reversed(args))
    if kind == "log":
        return functools.reduce(operator.truediv, [apply("log", arg) for arg in args])
    if kind in _RECIPROCALS:
        return ONE / apply(_RECIPROCALS[kind], *args)
    if kind[0] == "a" and kind[1:] in _RECIPROCALS:
        return apply(f"a{_RECIPROCALS[kind[1:]]}", ONE / args[0])
    if kind.lower() not in OPERATIONS:
        row.refuse(f"the function {kind!r}")
    return apply(kind.lower(), *args)

"""Expressions and numbers as readable text and as LaTeX."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jgscm.model.names import indexed, listing
from jgscm.model.values import is_random, law_of
from jgscm.numerics.expressions import Node, ancestors
from jgscm.reasoning.symbols import Symbols, support

_LONGEST = 4000  # characters. Shared subexpressions could otherwise double the length at every level.
_OPEN, _CLOSE = r"\left(", r"\right)"
_ARITHMETIC = ("add", "sub", "neg", "mul", "div", "constant")
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_LATEX_SYMBOLS = {"<=": r"\le", ">=": r"\ge", "==": "=", "!=": r"\ne"}
_LATEX_CHARACTERS = {character: f"\\{character}" for character in "_#$%&{}"}
_LATEX_CHARACTERS |= {"\\": r"{\backslash}", "^": r"{\wedge}", "~": r"{\sim}", "<": r"{\lt}", ">": r"{\gt}", "`": "'"}


class _Term(NamedTuple):
    number: float
    powers: dict[Node, int]


def latex_text(text: str) -> str:
    """Text that stays text in mathematics: each character that means something to TeX or HTML becomes a symbol."""
    parts = re.split(f"([{re.escape(''.join(_LATEX_CHARACTERS))}])", printable(text))
    return "".join(_LATEX_CHARACTERS.get(part) or rf"\text{{{part}}}" for part in parts if part)


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(character if character.isprintable() else " " for character in text)


def number_text(value: Any) -> str:
    if is_random(value):
        return f"a draw of {type(law_of(value)).__name__}"
    if not np.ndim(value):
        return "no value" if np.isnan(value) else f"{value:.7g}"
    return np.array2string(np.asarray(value), precision=7, threshold=8, max_line_width=10**6).replace("\n", "")


def point_text(point: Mapping[str, Any]) -> str:
    return listing(f"{printable(name)} = {number_text(value)}" for name, value in point.items())


def latex_symbol(symbol: str) -> str:
    return _LATEX_SYMBOLS.get(symbol) or _LATEX_CHARACTERS.get(symbol, symbol)


class Writer:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols, self._domains = symbols, symbols.signature.domains
        self._shown = symbols.shown
        self._terms: dict[Node, list[_Term]] = {}
        self._written: dict[tuple[Node, bool], str] = {}

    def text(self, node: Node, latex: bool = False) -> str:
        parts = ancestors([node])
        for part in parts:
            if part not in self._terms:
                self._terms[part] = self._flattened(part)
        # Operands first, so that deep expressions need no deep recursion.
        needed = {arg for part in parts if part.op not in ("add", "sub", "neg", "opaque") for arg in part.args}
        for part in parts:
            if part in needed:
                self._write(part, latex)
        return self._write(node, latex)

    def _flattened(self, node: Node) -> list[_Term]:
        """The node as a sum of products, with no bracket multiplied out."""
        if node.op not in _ARITHMETIC:
            return [_Term(1.0, {node: 1})]
        if node.op == "constant":
            return [_Term(node.value, {})]
        if node.op in ("add", "sub", "neg"):
            sign = 1 if node.op == "add" else -1
            last = [_Term(sign * number, powers) for number, powers in self._terms[node.args[-1]]]
            return last if node.op == "neg" else _collected(self._terms[node.args[0]], last)
        a, b = map(self._factor, node.args)
        if node.op == "div" and abs(b.number) != 1:
            b = _Term(1.0, b.powers | {node.graph.constant(b.number): 1})
        sign, powers = 1 if node.op == "mul" else -1, dict(a.powers)
        for atom, power in b.powers.items():
            powers[atom] = powers.get(atom, 0) + sign * power
        return [_Term(a.number * b.number, {atom: power for atom, power in powers.items() if power})]

    def _factor(self, node: Node) -> _Term:
        terms = self._terms[node]
        if len(terms) == 1:
            return terms[0]
        if any(term.number > 0 for term in terms):
            return _Term(1.0, {node: 1})
        self._terms[-node] = [_Term(-number, powers) for number, powers in terms]
        return _Term(-1.0, {-node: 1})

    def _write(self, node: Node, latex: bool) -> str:
        if (node, latex) not in self._written:
            text = self._sum(self._terms[node], latex) if node.op in _ARITHMETIC else self._call(node, latex)
            self._written[node, latex] = text if len(text) < _LONGEST else self._unknown_function(node, latex)
        return self._written[node, latex]

    def _sum(self, terms: list[_Term], latex: bool) -> str:
        variables = self._symbols.variables
        terms = sorted(terms, key=lambda term: (support(term.powers) & variables, support(term.powers)))
        first = next((at for at, term in enumerate(terms) if term.number > 0), 0)
        terms = [terms[first], *terms[:first], *terms[first + 1 :]]
        text = "".join(f" {'-' if term.number < 0 else '+'} {self._product(term, latex)}" for term in terms)
        return text[3:] if text[1] == "+" else f"-{text[3:]}"

    def _product(self, term: _Term, latex: bool) -> str:
        above, below = [], []
        if abs(term.number) != 1:
            number = f"{abs(term.number):.10g}"
            above.append(re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", number) if latex else number)
        variables = self._symbols.variables
        for atom, power in sorted(term.powers.items(), key=lambda item: (item[0].support & variables, item[0].id)):
            base = (
                self._operand(atom, latex) if len(self._terms[atom]) > 1 or abs(power) > 1 else self._write(atom, latex)
            )
            raised = f"{{{base}}}^{{{abs(power)}}}" if latex else f"{base}^{abs(power)}"
            (above if power > 0 else below).append(raised if abs(power) > 1 else base)
        top, bottom = ((r" \, " if latex else "*").join(factors) for factors in (above or ["1"], below))
        if not below:
            return top
        if not latex:
            return f"{top}/{bottom}" if len(below) == 1 else f"{top}/({bottom})"
        top, bottom = (
            text[len(_OPEN) : -len(_CLOSE)] if len(factors) == 1 and text.startswith(_OPEN) else text
            for text, factors in ((top, above), (bottom, below))
        )
        return rf"\frac{{{top}}}{{{bottom}}}"

    def _operand(self, node: Node, latex: bool) -> str:
        is_plain = node.op not in (*_ARITHMETIC, "pow") or node.value >= 0
        return self._write(node, latex) if is_plain else _bracketed(self._write(node, latex), latex)

    def _call(self, node: Node, latex: bool) -> str:
        if node.op == "input":
            return self._name(node, latex)
        if node.op == "opaque":
            return self._unknown_function(node, latex)
        if node.op == "pow":
            base = self._operand(node.args[0], latex)
            return (
                f"{{{base}}}^{{{self._write(node.args[1], True)}}}"
                if latex
                else f"{base}^{self._operand(node.args[1], False)}"
            )
        # The logarithm of a law is that of the absolute value, which only matters outside a positive domain.
        inner = node.args[0].args if node.op == "log" and self._is_size_of_positive(node.args[0]) else node.args
        args = [self._write(arg, latex) for arg in inner]
        if symbol := _COMPARISONS.get(node.op):
            return f"[{args[0]} {latex_symbol(symbol) if latex else symbol} {args[1]}]"
        name = "where" if node.op == "select" else node.op
        if latex and name == "sqrt":
            return rf"\sqrt{{{args[0]}}}"
        return (rf"\operatorname{{{name}}}" if latex else name) + _bracketed(", ".join(args), latex)

    def _is_size_of_positive(self, node: Node) -> bool:
        name = self._symbols.sources.get(node.args[0], [None])[0] if node.op == "abs" else None
        return name in self._domains and self._domains[name].lower >= 0

    def _name(self, node: Node, latex: bool) -> str:
        name, index = self._symbols.sources[node]
        name = indexed(self._shown[name], index) if name in self._shown else self._symbols.label(node)
        if not latex:
            return name if re.fullmatch(r"(?!\d)[\w.]+(\([\w.]+\))?(\[[\d,]+\])?", name) else repr(name)
        if match := re.fullmatch(r"([A-Za-z])(\d*)(\(0\))?", name):
            return match[1] + (f"_{{{match[2]}}}" if match[2] else "") + (match[3] or "")
        return latex_text(name)

    def _unknown_function(self, node: Node, latex: bool) -> str:
        names = sorted(self._symbols.names(node.support))
        listed = printable(listing(self._shown.get(name, name) for name in names))
        return latex_text(f"f({listed})") if latex else f"f({listed})"


def _collected(first: list[_Term], second: list[_Term]) -> list[_Term]:
    terms = list(first)
    for term in second:
        at = next((at for at, other in enumerate(terms) if other.powers == term.powers), len(terms))
        terms[at : at + 1] = [_Term(term.number + sum(other.number for other in terms[at : at + 1]), term.powers)]
    return [term for term in terms if term.number] or [_Term(0.0, {})]


def _bracketed(text: str, latex: bool) -> str:
    return _OPEN + text + _CLOSE if latex else f"({text})"

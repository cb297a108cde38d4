"""Graphviz's DOT language, and dagitty's dialect of it."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import NoReturn

from jgscm.graph.marks import ENDS, SYMBOLS, Mark

Triple = tuple[str, str, str]

_OPERATORS = {"->": "-->", "<-": "<--", "--": "---", "<->": "<->", "@->": "o->", "<-@": "<-o", "@-@": "o-o"}
_OPERATORS |= {"@--": "o--", "--@": "--o"}
_SHAPES = {Mark.TAIL: "none", Mark.ARROW: "normal", Mark.CIRCLE: "odot"}
_TOKEN = re.compile(
    r"(?P<blank>\s+|//[^\n]*|\#[^\n]*|/\*.*?\*/)"
    rf"|(?P<edge>{'|'.join(sorted(_OPERATORS, key=len, reverse=True))})"
    r'|"(?P<quoted>(?:[^"\\]|\\.)*)"|(?P<word>(?:-(?=[\d.]))?[\w.]+)|(?P<sign>[{}\[\]=;,:])'
    r"|(?P<html><(?:[^<>]|<[^<>]*>)*>)",
    re.DOTALL,
)
_KINDS = {"digraph", "graph", "dag", "pdag", "mag", "pag"}
_DEEPEST = 50


def _quoted(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def write_dot(
    nodes: Sequence[str], edges: Sequence[Triple], styles: Mapping[object, Mapping[str, str]] | None = None
) -> str:
    """`styles` has further attributes, by node and by `(a, b)`."""

    def statement(subject: str, key: object, attributes: Mapping[str, str]) -> str:
        pairs = {**attributes, **(styles or {}).get(key, {})}
        listed = ", ".join(f"{name}={_quoted(value)}" for name, value in pairs.items())
        return f"  {subject}{f' [{listed}]' if listed else ''};"

    lines = [statement(_quoted(node), node, {}) for node in nodes]
    for a, symbol, b in edges:
        tail, head = (_SHAPES[mark] for mark in ENDS[symbol])
        ends = {"-->": {}, "---": {"dir": "none"}}.get(symbol, {"dir": "both", "arrowtail": tail, "arrowhead": head})
        lines.append(statement(f"{_quoted(a)} -> {_quoted(b)}", (a, b), ends))
    return "\n".join(["digraph {", *lines, "}\n"])


def write_dagitty(nodes: Sequence[str], edges: Sequence[Triple]) -> str:
    operators = {symbol: operator for operator, symbol in _OPERATORS.items()}
    symbols = "".join(symbol for _, symbol, _ in edges)
    kind = "pag" if "o" in symbols else "pdag" if any(symbol == "---" for _, symbol, _ in edges) else "dag"
    lines = [f"{_quoted(a)} {operators[symbol]} {_quoted(b)}" for a, symbol, b in edges]
    return "\n".join([f"{kind} {{", *map(_quoted, nodes), *lines, "}\n"])


def read(text: str) -> tuple[list[Triple], list[str]]:
    """The edges and the nodes."""
    if not isinstance(text, str):
        raise TypeError(f"Expected the text of a graph, but got {text!r}. Read a file with Path.read_text().")
    parser = _Parser(text.removeprefix("\ufeff"))
    parser.take_word({"strict"})
    if not parser.take_word(_KINDS):
        parser.fail("'digraph {' or 'dag {'")
    parser.take_name()
    nodes = parser.group({}, 0)
    parser.expect("end")
    return parser.edges, nodes


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0
        self.edges: list[Triple] = []
        self.tokens: list[tuple[str, str, int]] = []
        offset = 0
        while match := _TOKEN.match(text, offset):
            kind = match.lastgroup or ""
            if kind != "blank":
                self.tokens.append((match[kind] if kind == "sign" else kind, match[kind], offset))
            offset = match.end()
        self.tokens.append(("end" if offset == len(text) else "unreadable", "", offset))

    def fail(self, expected: str) -> NoReturn:
        offset = self.tokens[self.at][2]
        found = repr(self.text[offset : offset + 20]) if offset < len(self.text) else "the end"
        line = self.text.count("\n", 0, offset) + 1
        raise ValueError(f"Cannot read line {line} of the graph: expected {expected}, but found {found}.")

    def next_is(self, *kinds: str) -> bool:
        return self.tokens[self.at][0] in kinds

    def take(self, *kinds: str) -> str | None:
        if not self.next_is(*kinds):
            return None
        self.at += 1
        return self.tokens[self.at - 1][1]

    def expect(self, kind: str) -> None:
        if self.take(kind) is None:
            self.fail("the end" if kind == "end" else repr(kind))

    def take_word(self, words: set[str]) -> str | None:
        return self.take("word") if self.tokens[self.at][1].lower() in words else None

    def take_name(self) -> str | None:
        name = self.take("word", "quoted", "html")
        return name and re.sub(r'\\(["\\])|\\\r?\n', lambda match: match[1] or "", name)

    def name(self) -> str:
        name = self.take_name()
        return self.fail("a name") if name is None else name

    def attributes(self) -> dict[str, str]:
        found = {}
        while self.take("["):
            while not self.take("]"):
                key = self.name()
                found[key] = self.name() if self.take("=") else ""
                self.take(",", ";")
        return found

    def group(self, defaults: Mapping[str, str], depth: int) -> list[str]:
        """Reads statements in braces, and returns the nodes that they mention."""
        if depth > _DEEPEST:
            self.fail(f"at most {_DEEPEST} nested groups")
        self.expect("{")
        nodes, defaults = [], dict(defaults)
        while not self.take("}"):
            if self.next_is("end", "unreadable"):
                self.fail("a name or '}'")
            following = self.tokens[self.at + 1][0]
            if following == "[" and (subject := self.take_word({"graph", "node", "edge"})):
                attributes = self.attributes()
                defaults |= attributes if subject.lower() == "edge" else {}
            elif following == "=":
                self.at += 2
                self.name()
            elif not self.take(";", ","):
                nodes += self.chain(defaults, depth)
        return list(dict.fromkeys(nodes))

    def chain(self, defaults: Mapping[str, str], depth: int) -> list[str]:
        ends, symbols = [self.operand(defaults, depth)], []
        while operator := self.take("edge"):
            symbols.append(_OPERATORS[operator])
            ends.append(self.operand(defaults, depth))
        attributes = {**defaults, **self.attributes()}
        if "invis" not in attributes.get("style", ""):  # such edges only steer the layout
            for symbol, (left, right) in zip(symbols, itertools.pairwise(ends), strict=True):
                self.edges += [(a, _as_drawn(symbol, attributes), b) for a in left for b in right]
        return [node for end in ends for node in end]

    def operand(self, defaults: Mapping[str, str], depth: int) -> list[str]:
        if self.take_word({"subgraph"}):
            self.take_name()
        if self.next_is("{"):
            return self.group(defaults, depth + 1)
        names = []
        while not names or self.take(","):
            names.append(self.name())
            while self.take(":"):  # a port
                self.name()
        return names


def _as_drawn(symbol: str, attributes: Mapping[str, str]) -> str:
    if symbol not in ("-->", "---"):
        return symbol
    direction = attributes.get("dir", "forward" if symbol == "-->" else "none")
    marks = {shape: mark for mark, shape in _SHAPES.items()}
    first, second = (
        marks.get(attributes.get(end, ""), Mark.ARROW) if direction in (shown, "both") else Mark.TAIL
        for end, shown in (("arrowtail", "back"), ("arrowhead", "forward"))
    )
    return SYMBOLS[first, second]

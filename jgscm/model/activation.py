"""Activation sets: families of intervention targets, held as rules and never enumerated."""

import abc
import dataclasses
from collections.abc import Collection, Iterable

Target = frozenset[str]


def as_target(names: str | Iterable[str]) -> Target:
    target = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) for name in target):
        raise TypeError(f"An intervention target is a set of variable names, but got {names!r}.")
    return frozenset(target)


class ActivationSet(abc.ABC):
    """The intervention targets under which a constraint holds.

    Ask with `{"C"} in active`, and combine with `&`, `|` and `~`.
    """

    @abc.abstractmethod
    def admits(self, target: Target) -> bool: ...

    @property
    @abc.abstractmethod
    def names(self) -> Target:
        """The variables that the rule mentions."""

    @abc.abstractmethod
    def given(self, name: str, held: bool) -> "ActivationSet":
        """The targets among the other variables that belong to this set when `name` is held too, or is not."""

    def example(self, variables: Collection[str]) -> Target | None:
        """A member made of `variables`, or None if there is none. It branches only on names that the rule mentions."""
        stack, seen = [(self, frozenset(), frozenset(variables))], set()
        while stack:
            rule, held, undecided = stack.pop()
            if rule == never or (rule, len(undecided)) in seen:
                continue
            if rule.admits(frozenset()):
                return held
            # An excluded name has one branch only, so it goes first.
            parts = rule.parts if isinstance(rule, _Junction) and rule.symbol == "&" else ()
            excluded = (part.names & undecided for part in parts if isinstance(part, _Unless))
            if names := next(filter(None, excluded), rule.names & undecided):
                name = min(names)
                stack += [(rule.given(name, True), held | {name}, undecided - {name})]
                stack += [(rule.given(name, False), held, undecided - {name})]
            elif undecided and rule.admits(stranger := frozenset([min(undecided)])):
                return held | stranger
            seen.add((rule, len(undecided)))
        return None

    def simplified(self, variables: Collection[str]) -> "ActivationSet":
        """The same targets among `variables`, as `never` or `unless(...)` where they can be written so."""
        if isinstance(self, _Unless):
            return self
        if self.example(variables) is None:
            return never
        plain = unless(*(name for name in self.names if not self.admits(frozenset([name]))))
        return plain if ((self & ~plain) | (plain & ~self)).example(variables) is None else self

    def do(self, target: str | Iterable[str]) -> "ActivationSet":
        """The set after intervening on I (Definition 5): it holds B exactly when this one holds B ∪ I."""
        return _After(self, as_target(target))

    def __contains__(self, target: str | Iterable[str]) -> bool:
        return self.admits(as_target(target))

    def __and__(self, other: "ActivationSet") -> "ActivationSet":
        return _Junction.of("&", self, other) if isinstance(other, ActivationSet) else NotImplemented

    def __or__(self, other: "ActivationSet") -> "ActivationSet":
        return _Junction.of("|", self, other) if isinstance(other, ActivationSet) else NotImplemented

    def __invert__(self) -> "ActivationSet":
        return _Complement(self)


def _written(target: Target) -> str:
    return "{" + ", ".join(map(repr, sorted(target))) + "}" if target else "set()"


@dataclasses.dataclass(frozen=True, repr=False)
class _Unless(ActivationSet):
    excluded: Target

    def admits(self, target: Target) -> bool:
        return self.excluded.isdisjoint(target)

    @property
    def names(self) -> Target:
        return self.excluded

    def given(self, name: str, held: bool) -> ActivationSet:
        return never if held and name in self.excluded else _Unless(self.excluded - {name})

    def __repr__(self) -> str:
        return f"unless({', '.join(map(repr, sorted(self.excluded)))})" if self.excluded else "always"


@dataclasses.dataclass(frozen=True, repr=False)
class _OnlyUnder(ActivationSet):
    targets: frozenset[Target]

    def admits(self, target: Target) -> bool:
        return target in self.targets

    @property
    def names(self) -> Target:
        return frozenset().union(*self.targets)

    def given(self, name: str, held: bool) -> ActivationSet:
        return _OnlyUnder(frozenset(target - {name} for target in self.targets if (name in target) == held))

    def __repr__(self) -> str:
        return f"only_under({', '.join(map(_written, sorted(self.targets, key=sorted)))})"


@dataclasses.dataclass(frozen=True, repr=False)
class _Junction(ActivationSet):
    symbol: str
    parts: tuple[ActivationSet, ...]

    @classmethod
    def of(cls, symbol: str, *sets: ActivationSet) -> ActivationSet:
        # Kept flat, so that a chain of hundreds of `&` does not nest.
        groups = (s.parts if isinstance(s, _Junction) and s.symbol == symbol else (s,) for s in sets)
        neutral, decisive = (always, never) if symbol == "&" else (never, always)
        parts = dict.fromkeys(part for group in groups for part in group if part != neutral)
        if decisive in parts:
            return decisive
        return cls(symbol, tuple(parts)) if len(parts) > 1 else next(iter(parts), neutral)

    def admits(self, target: Target) -> bool:
        return (all if self.symbol == "&" else any)(part.admits(target) for part in self.parts)

    @property
    def names(self) -> Target:
        return frozenset().union(*(part.names for part in self.parts))

    def given(self, name: str, held: bool) -> ActivationSet:
        return _Junction.of(self.symbol, *(part.given(name, held) for part in self.parts))

    def __repr__(self) -> str:
        return "(" + f" {self.symbol} ".join(map(repr, self.parts)) + ")"


@dataclasses.dataclass(frozen=True, repr=False)
class _Complement(ActivationSet):
    inner: ActivationSet

    def admits(self, target: Target) -> bool:
        return not self.inner.admits(target)

    @property
    def names(self) -> Target:
        return self.inner.names

    def given(self, name: str, held: bool) -> ActivationSet:
        inner = self.inner.given(name, held)
        return never if inner == always else always if inner == never else _Complement(inner)

    def __repr__(self) -> str:
        return f"(~{self.inner!r})"


@dataclasses.dataclass(frozen=True, repr=False)
class _After(ActivationSet):
    inner: ActivationSet
    done: Target

    def admits(self, target: Target) -> bool:
        return self.inner.admits(target | self.done)

    @property
    def names(self) -> Target:
        return self.inner.names | self.done

    def given(self, name: str, held: bool) -> ActivationSet:
        inner, done = self.inner.given(name, held or name in self.done), self.done - {name}
        return _After(inner, done) if done and inner not in (always, never) else inner

    def do(self, target: str | Iterable[str]) -> ActivationSet:
        return _After(self.inner, self.done | as_target(target))

    def __repr__(self) -> str:
        return f"{self.inner!r}.do({_written(self.done)})"


def unless(*names: str) -> ActivationSet:
    """Every target that contains none of `names`."""
    return _Unless(as_target(names))


def only_under(*targets: str | Iterable[str]) -> ActivationSet:
    """Exactly the listed targets. `set()` is the system without intervention."""
    return _OnlyUnder(frozenset(map(as_target, targets)))


always = unless()
never = only_under()

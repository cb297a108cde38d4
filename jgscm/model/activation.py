"""Activation sets: families of intervention targets, held as rules and never enumerated."""

import abc
import dataclasses
from collections.abc import Iterable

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

    def __repr__(self) -> str:
        return f"only_under({', '.join(map(_written, sorted(self.targets, key=sorted)))})"


@dataclasses.dataclass(frozen=True, repr=False)
class _Junction(ActivationSet):
    symbol: str
    parts: tuple[ActivationSet, ...]

    @classmethod
    def of(cls, symbol: str, *sets: ActivationSet) -> "_Junction":
        # Kept flat, so that a chain of hundreds of `&` does not nest.
        groups = (s.parts if isinstance(s, _Junction) and s.symbol == symbol else (s,) for s in sets)
        return cls(symbol, tuple(part for group in groups for part in group))

    def admits(self, target: Target) -> bool:
        return (all if self.symbol == "&" else any)(part.admits(target) for part in self.parts)

    @property
    def names(self) -> Target:
        return frozenset().union(*(part.names for part in self.parts))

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

"""The order and the stages of a CStree, and the decision diagram that finds a row's stage."""

import collections
import dataclasses
import functools
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jgscm.cstree.categories import Variable
from jgscm.model.names import checked_names, listing, unknown_name
from jgscm.model.values import namespace

Context = Mapping[str, Hashable]
"""A category for each of some variables."""
Face = tuple[tuple[int, int], ...]
"""A context as sorted pairs of positions: of the variable, and of its category."""

_BLOCK = 2**20  # cells that are looked up at once


class Diagram(NamedTuple):
    """From a node, a row goes on to `branches[first + stride * its category of tested]`.

    The first nodes are the stages of all variables. They have the stride 0 and lead to themselves.
    """

    roots: Any
    tested: Any
    first: Any
    stride: Any
    branches: Any

    def stages(self, variables: Any, codes: Any, depth: int) -> Any:
        """The stage of each of `variables` in each column of `codes`."""
        xp = namespace(codes)
        roots, tested, first, stride, branches = map(xp.asarray, self)
        nodes = xp.broadcast_to(roots[variables][:, None], (len(variables), codes.shape[1]))
        for _ in range(depth):
            nodes = branches[first[nodes] + stride[nodes] * xp.take_along_axis(codes, tested[nodes], 0)]
        return nodes


@dataclasses.dataclass(frozen=True)
class Structure:
    """
    Attributes:
        order: The positions of the variables, causes first.
        stagings: Each variable's contexts, which partition the outcomes of its predecessors.
    """

    variables: tuple[Variable, ...]
    order: tuple[int, ...]
    stagings: tuple[tuple[Face, ...], ...]

    @classmethod
    def of(
        cls, categories: Mapping[str, Any], contexts: Mapping[str, Iterable[Context]], order: Iterable[str] | None
    ) -> "Structure":
        """Checks what a user wrote."""
        for argument, value, content in (("categories", categories, "categories"), ("contexts", contexts, "contexts")):
            if not isinstance(value, Mapping):
                raise TypeError(f"`{argument}` must be a mapping from names to lists of {content}, but is {value!r}.")
        names = checked_names(categories, "variables")
        if not names:
            raise ValueError("A CStree needs a variable.")
        variables = tuple(Variable.of(name, categories[name]) for name in names)
        bare = cls(variables, tuple(range(len(names))), (((),),) * len(names))
        ordered = names if order is None else checked_names(order, "variables of the order")
        positions = tuple(bare.index(name, "The order cannot have") for name in ordered)
        if len(positions) < len(names):
            raise ValueError(f"The order lacks {listing(repr(name) for name in names if name not in ordered)}.")
        stagings = list(bare.stagings)
        for name, own in contexts.items():
            if isinstance(own, Mapping | str) or not isinstance(own, Iterable):
                raise TypeError(f"{name!r} needs a list of contexts, such as [{{'a': 0}}, {{'a': 1}}], not {own!r}.")
            stagings[bare.index(name, "Cannot give contexts to")] = tuple(map(bare.face, own))
        structure = cls(variables, positions, tuple(stagings))
        for node, parents in enumerate(structure.parents):
            for late in (parent for parent in parents if structure.rank[parent] >= structure.rank[node]):
                raise ValueError(
                    f"A context of {names[node]!r} names {names[late]!r}, which does not come before it in the order."
                )
        structure.diagram  # noqa: B018  (building it checks that each staging is a partition)
        return structure

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @functools.cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.variables))

    @functools.cached_property
    def rank(self) -> list[int]:
        """Each variable's place in the order."""
        return np.argsort(self.order).tolist()

    @functools.cached_property
    def parents(self) -> list[list[int]]:
        return [sorted({node for face in staging for node, _ in face}) for staging in self.stagings]

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """Where each variable's stages start among those of all, and then their number."""
        return np.cumsum([0, *map(len, self.stagings)])

    @functools.cached_property
    def cells(self) -> np.ndarray:
        """Which entries count in a table with a row for each stage and a column for each category."""
        return np.arange(max(self.sizes)) < np.repeat(self.sizes, np.diff(self.starts))[:, None]

    def block(self, node: int) -> tuple[slice, slice]:
        """A variable's part of such a table."""
        return slice(self.starts[node], self.starts[node + 1]), slice(self.sizes[node])

    @functools.cached_property
    def _indices(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def index(self, name: str, action: str = "The model has no") -> int:
        if name not in self._indices:
            raise ValueError(unknown_name(action, name, "variables", self.names))
        return self._indices[name]

    def face(self, context: Context) -> Face:
        """Leaves out the variables with one category, which say nothing."""
        if not isinstance(context, Mapping):
            raise TypeError(f"A context is a mapping from names to categories, but got {context!r}.")
        nodes = [self.index(name) for name in context]
        pairs = [(node, self.variables[node].position(context[self.names[node]])) for node in nodes]
        return tuple(sorted(pair for pair in pairs if self.sizes[pair[0]] > 1))

    def context(self, face: Iterable[tuple[int, int]]) -> dict[str, Hashable]:
        pairs = sorted(face, key=lambda pair: self.rank[pair[0]])
        return {self.names[node]: self.variables[node].categories[code] for node, code in pairs}

    def describe(self, face: Iterable[tuple[int, int]], joint: str = ", ") -> str:
        return joint.join(f"{name} = {value}" for name, value in self.context(face).items())

    def restaged(self, stagings: Mapping[int, Sequence[Face]]) -> "Structure":
        changed = tuple(tuple(stagings.get(node, own)) for node, own in enumerate(self.stagings))
        return dataclasses.replace(self, stagings=changed) if stagings else self

    def ancestry(self, nodes: Iterable[int], cut: Collection[int] = ()) -> set[int]:
        """The nodes and their ancestors, if those of `cut` have no parents."""
        found, waiting = set(), list(nodes)
        while waiting:
            if (node := waiting.pop()) not in found:
                found.add(node)
                waiting += [] if node in cut else self.parents[node]
        return found

    @functools.cached_property
    def diagram(self) -> tuple[Diagram, int]:
        """The diagram and its depth. A table over the parents would be exponential in their number."""
        leaves = int(self.starts[-1])
        nodes, branches, depth = [(0, leaf, 0) for leaf in range(leaves)], list(range(leaves)), 0

        def grow(node: int, stages: list[int], path: dict[int, int]) -> int:
            nonlocal depth
            faces = self.stagings[node]
            uses = collections.Counter(other for stage in stages for other, _ in faces[stage] if other not in path)
            if not uses:
                self._require_one(node, stages, path)
                depth = max(depth, len(path))
                return int(self.starts[node]) + stages[0]
            tested = uses.most_common(1)[0][0]
            groups = collections.defaultdict(list)
            for stage in stages:
                groups[dict(faces[stage]).get(tested)].append(stage)
            below = [grow(node, groups[v] + groups[None], path | {tested: v}) for v in range(self.sizes[tested])]
            nodes.append((tested, len(branches), 1))
            branches.extend(below)
            return len(nodes) - 1

        roots = [grow(node, list(range(len(faces))), {}) for node, faces in enumerate(self.stagings)]
        return Diagram(*(np.array(part, np.int32) for part in (roots, *zip(*nodes, strict=True), branches))), depth

    def _require_one(self, node: int, stages: list[int], path: dict[int, int]) -> None:
        name, case = self.names[node], self.describe(path.items(), " and ") or "of any row"
        if not stages:
            raise ValueError(f"No context of {name!r} covers the case {case}. Add one.")
        if len(stages) > 1:
            first, second = (self.context(self.stagings[node][stage]) for stage in stages[:2])
            raise ValueError(f"The contexts {first} and {second} of {name!r} both cover the case {case}.")

    def stages(self, nodes: Sequence[int], codes: Any) -> Iterator[tuple[np.ndarray, Any]]:
        """Some of `nodes` at a time, with their stages in each column of `codes`."""
        diagram, depth = self.diagram
        step = max(1, _BLOCK // codes.shape[1]) if namespace(codes) is np else max(1, len(nodes))
        for start in range(0, len(nodes), step):
            chosen = np.array(nodes[start : start + step])
            yield chosen, diagram.stages(chosen, codes, depth)

    @functools.cached_property
    def _hash(self) -> int:
        # Of numbers only, so that it stays right when another process unpickles it.
        return hash((self.sizes, self.order, self.stagings))

    def __hash__(self) -> int:
        return self._hash


def agree(face: Face, values: Mapping[int, int]) -> bool:
    """Whether some outcome lies in both."""
    return all(values.get(node, code) == code for node, code in face)

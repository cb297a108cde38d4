"""The CStree."""

import itertools
import math
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import equinox as eqx
import jax
import numpy as np

from jgscm.cstree import estimation, independence, laws, sampling
from jgscm.cstree.categories import MISSING, encoded, observations
from jgscm.cstree.inference import Query
from jgscm.cstree.ldag import LDAG
from jgscm.cstree.outcomes import Outcomes
from jgscm.cstree.structure import Context, Face, Structure, agree
from jgscm.data.table import Table
from jgscm.fitting.result import Fit
from jgscm.graph.base import Graph
from jgscm.graph.dag import DAG, as_dag
from jgscm.model.copying import replaced
from jgscm.model.domain import interval
from jgscm.model.names import Named, listing, unknown_name
from jgscm.model.values import Assignments, checked_value, is_traced, namespace, split_joint_laws

if TYPE_CHECKING:
    import pandas as pd

MOST_STAGES = 100_000
_MOST_SHOWN = 30


class CStree(eqx.Module):
    """P(x) = Π_j P(x_j | the context of j that x agrees with): a model of categories with context-specific structure.

    Each variable's contexts partition the outcomes of the variables before it. Results from concrete numbers are NumPy
    doubles; under a JAX transformation they have JAX's default type.

    Args:
        categories: By name, the list of a variable's categories, or their number for 0, 1, ….
        contexts: By name, a list of mappings from earlier variables to categories. Each is a stage, with a
            distribution of its own. A variable that is left out has one stage.
        probabilities: By name, a row for each context: a list, or a mapping by category. Leave them out for a model
            that `fit` is to estimate.
        order: The names, causes first. The default is the order of `categories`.

    Example:
        >>> tree = CStree(
        ...     {"rain": ["no", "yes"], "wet": ["no", "yes"]},
        ...     {"wet": [{"rain": "no"}, {"rain": "yes"}]},
        ...     {"rain": [0.5, 0.5], "wet": [[0.75, 0.25], [0.25, 0.75]]},
        ... )
        >>> print(tree.probability({"rain": "yes"}, given={"wet": "yes"}).round(9))
        0.75
    """

    _structure: Structure = eqx.field(static=True)
    _table: Any
    _doses: dict[str, Any]
    _noises: dict[str, Any]

    def __init__(
        self,
        categories: Mapping[str, Any],
        contexts: Mapping[str, Iterable[Context]] | None = None,
        probabilities: Mapping[str, Any] | None = None,
        *,
        order: Iterable[str] | None = None,
    ) -> None:
        self._structure = Structure.of(categories, {} if contexts is None else contexts, order)
        self._table = None if probabilities is None else laws.table_of(self._structure, probabilities)
        self._doses, self._noises = {}, {}

    @classmethod
    def from_dag(cls, dag: Graph | Iterable[tuple[str, str]], categories: Mapping[str, Any]) -> "CStree":
        """The Bayesian network of a DAG, with a stage for each outcome of the parents and no probabilities yet."""
        graph, named = as_dag(dag, categories), cls(categories).categories
        contexts = {}
        for name in graph.nodes:
            choices = [[(parent, category) for category in named[parent]] for parent in graph.parents(name)]
            if (count := math.prod(map(len, choices))) > MOST_STAGES:
                raise ValueError(
                    f"The parents of {name!r} have {count:,} outcomes, and the limit is {MOST_STAGES:,}. Give it fewer "
                    "parents, or write its contexts."
                )
            contexts[name] = map(dict, itertools.product(*choices))
        return cls(named, contexts, order=graph.topological_order())

    _replace = replaced

    @property
    def variables(self) -> tuple[str, ...]:
        return self._structure.names

    @property
    def order(self) -> tuple[str, ...]:
        return tuple(self.variables[node] for node in self._structure.order)

    @property
    def categories(self) -> dict[str, tuple[Hashable, ...]]:
        return {variable.name: variable.categories for variable in self._structure.variables}

    @property
    def contexts(self) -> Mapping[str, list[Context]]:
        """Each variable's own stages, whatever `do` holds."""
        stagings, context = self._structure.stagings, self._structure.context
        return Named("variables", self.variables, {}, lambda node: list(map(context, stagings[node])))

    @property
    def probabilities(self) -> Mapping[str, Any]:
        """For each variable, a matrix with a row for each of its contexts and a column for each category."""
        return self._by_name(self._parameters())

    def _by_name(self, table: Any) -> Mapping[str, Any]:
        return Named("variables", self.variables, {}, lambda node: table[self._structure.block(node)].copy())

    @property
    def has_parameters(self) -> bool:
        return self._table is not None

    def _parameters(self) -> Any:
        if not self.has_parameters:
            raise ValueError("This CStree has no probabilities yet. Use jgscm.fit(model, data).model, or give them.")
        return self._table

    @property
    def dimension(self) -> int:
        """The number of free probabilities."""
        return int((self._structure.cells.sum(1) - 1).sum())

    @property
    def structure(self) -> Structure:
        """The order and the stages by position, with one stage for each variable that `do` holds."""
        return self._structure.restaged({node: [()] for node in self._held()})

    def _held(self) -> dict[int, Any]:
        return {self._structure.index(name): dose for name, dose in self._doses.items()}

    @property
    def has_own_noises(self) -> bool:
        """Whether `with_exogenous` has replaced none of the noises."""
        return not self._noises

    @property
    def interventions(self) -> Mapping[str, Any]:
        """For each variable that `do` holds, the probabilities of its categories."""
        return dict(self._doses)

    @property
    def exogenous(self) -> Mapping[str, Any]:
        """The uniform "noise(X)" of each variable, which is the quantile of X within its stage."""
        from numpyro.distributions import Uniform

        names = map(sampling.noise_name, self.variables)
        return Named("exogenous variables", names, {}, lambda at: self._noises.get(self.variables[at], Uniform()))

    def with_probabilities(self, probabilities: Mapping[str, Any]) -> Self:
        """The model with other probabilities for some variables, given as in the constructor."""
        old = self.probabilities if self.has_parameters else {}
        return self._replace(_table=laws.table_of(self._structure, {**old, **probabilities}))

    def with_exogenous(self, values: Assignments | None = None, /, **named: Any) -> Self:
        """The model with other numbers, arrays or distributions from 0 to 1 for noises. It can only be sampled."""
        known, noises = {sampling.noise_name(name): name for name in self.variables}, dict(self._noises)
        for key, value in [*split_joint_laws({} if values is None else values), *named.items()]:
            if key not in known:
                raise ValueError(unknown_name("Cannot set", key, "exogenous variables", known))
            noises[known[key]] = checked_value(key, value, interval(0, 1))
        return self._replace(_noises=noises)

    def do(self, doses: Mapping[str, Any] | None = None, /, **named: Any) -> Self:
        """A hard intervention.

        A dose is a category, a list of categories as a batch, a mapping from categories to probabilities, or a
        numpyro distribution on them.
        """
        if not isinstance(doses, Mapping | None):
            raise TypeError(f"Expected a mapping from names to categories, but got {doses!r}.")
        for name in set(doses or ()) & set(named):
            raise ValueError(f"Cannot intervene on {name!r} twice in one call. Give it one value.")
        variables, index = self._structure.variables, self._structure.index
        given = {**(doses or {}), **named}
        new = {name: laws.dose_of(variables[index(name, "Cannot intervene on")], given[name]) for name in given}
        return self._replace(_doses=self._doses | new)

    def soft_do(self, variable: str, dose: Any, when: Context | None = None) -> Self:
        """A context-specific intervention: `variable` follows `dose` where earlier variables agree with `when`.

        Elsewhere it keeps its own distributions, and an earlier hard intervention on it ends.
        """
        old = self._structure
        node, where = old.index(variable, "Cannot intervene on"), old.face(when or {})
        law = laws.dose_of(old.variables[node], dose)
        if law.ndim > 1:
            raise ValueError(f"A soft intervention on {variable!r} takes one dose, not a batch of them.")
        stages = [(where, law)]
        for face, row in zip(old.stagings[node], self.probabilities[variable], strict=True):
            stages += [(part, row) for part in _without(face, where, old.sizes)]
        contexts = {**self.contexts, variable: [old.context(face) for face, _ in stages]}
        probabilities = {**self.probabilities, variable: [row for _, row in stages]}
        changed = CStree(self.categories, contexts, probabilities, order=self.order)
        doses = {name: held for name, held in self._doses.items() if name != variable}
        return self._replace(_structure=changed._structure, _table=changed._table, _doses=doses)

    def _lawful_table(self) -> Any:
        if self._noises:
            raise ValueError(
                f"The noise of {listing(map(repr, self._noises))} was replaced, so the stages no longer give the "
                "probabilities. Use jgscm.sample, or change them with .with_probabilities()."
            )
        return self._parameters()

    def log_prob(self, data: Any) -> Any:
        """The log probability of each row, setting after setting. The targets of a row's setting are taken as given."""
        table, held = self._lawful_table(), self._held()
        codes, own = observations(self._structure.variables, data)
        xp = namespace(table, codes, *held.values())
        total = xp.where((codes == MISSING).any(0), np.nan, 0.0)
        with np.errstate(divide="ignore"):
            for nodes, stages in self._structure.stages([n for n in self._structure.order if n not in held], codes):
                total = total + xp.log(xp.where(own[nodes], xp.asarray(table)[stages, codes[nodes]], 1)).sum(0)
            for node, law in held.items():
                terms = xp.asarray(law)[..., codes[node]]
                terms = xp.log(xp.where(xp.broadcast_to(own[node], terms.shape), terms, 1))
                total = xp.add(*xp.broadcast_arrays(total, terms))
        return total

    def log_likelihood(self, data: Any) -> Any:
        """The sum of `log_prob`."""
        return self.log_prob(data).sum(-1)

    def bdeu(self, data: Any, prior_weight: float = 1.0) -> Any:
        """CS-BDeu: the log probability of the data, averaged over a Dirichlet prior worth `prior_weight` rows."""
        return estimation.bdeu(self._structure, self._counts(data)[0], prior_weight)

    def _counts(self, data: Any) -> tuple[Any, int]:
        if self._doses or self._noises:
            raise ValueError(
                "Use the CStree as it is before .do() or .with_exogenous(), and state interventions with the data, as "
                "in [(table, []), (other_table, ['X'])]."
            )
        return estimation.counts_of(self._structure, data)

    def estimate(self, data: Any, free: Any, method: Any) -> Fit:
        """Serves `jgscm.fit`."""
        if free is not None:
            raise ValueError("All probabilities of a CStree are estimated together, so leave `free` out.")
        if not isinstance(method, estimation.PosteriorMean | None):
            raise TypeError(f"The `method` for a CStree is None or jgscm.cstree.PosteriorMean(), but is {method!r}.")
        counts, rows = self._counts(data)
        table, errors, log_likelihood = estimation.estimates(self._structure, counts, method)
        return Fit(self._replace(_table=table), log_likelihood, self._by_name(errors), rows, self.dimension)

    def generate(self, key: jax.Array, n: int) -> tuple[tuple[int, ...], dict[str, Any], dict[str, Any]]:
        """Serves `jgscm.sample`."""
        return sampling.generate(self._structure, self._parameters(), self._doses, self._noises, key, n)

    def as_solution(self, *fields: Any) -> Outcomes:
        """Serves `jgscm.sample`."""
        return Outcomes(*fields, _variables=self._structure.variables)

    def decode(self, table: Any) -> "pd.DataFrame":
        """A table as a data frame of pandas categories, in place of any numbers that stand for them."""
        import pandas as pd

        table = Table(table)
        variables = [self._structure.variables[self._structure.index(name)] for name in table.names]
        columns = zip(variables, encoded(variables, table), strict=True)
        return pd.DataFrame({variable.name: variable.labelled(codes) for variable, codes in columns})

    def _conditional(self, node: int, codes: np.ndarray) -> Any:
        """The axes are the batch of doses, the columns of `codes`, and the categories."""
        table, held = self._lawful_table(), self._held()
        xp, batch = namespace(table, *held.values()), np.broadcast_shapes(*(law.shape[:-1] for law in held.values()))
        table, held = (table, held) if xp is not np else jax.tree.map(np.asarray, (table, held))
        held = {other: xp.broadcast_to(law, batch + law.shape[-1:]) for other, law in held.items()}
        each = [{other: law[index] for other, law in held.items()} for index in np.ndindex(batch)]
        found = xp.stack([Query(self._structure, table, doses, node).given(codes) for doses in each])
        return found.reshape(batch + found.shape[1:])

    def probability(self, event: Context, given: Context | None = None) -> Any:
        """P(event | given), exactly. Both are mappings from names to categories.

        Raises:
            ValueError: If the part of `given` that bears on the event has probability 0.
        """
        structure, result = self._structure, np.float64(1)
        codes = np.full((len(self.variables), 1), MISSING)
        for node, code in structure.face(given or {}):
            codes[node] = code
        for node, code in sorted(structure.face(event), key=lambda pair: structure.rank[pair[0]]):
            known, codes[node] = codes[node, 0], MISSING
            term = self._conditional(node, codes)[..., 0, code] if known == MISSING else np.float64(known == code)
            result, codes[node] = namespace(result, term).where(result == 0, 0.0, result * term), code
        if not is_traced(result) and np.isnan(result).any():
            raise ValueError(f"The condition {dict(given or {})} has probability 0.")
        return namespace(result).asarray(result)[()]

    def predict_proba(self, data: Any, target: str) -> "pd.DataFrame":
        """The distribution of `target` in each row, given the row's other cells. Cells and columns may be missing.

        Raises:
            ValueError: If the cells of a row that bear on the target have probability 0.
        """
        import pandas as pd

        table, node = Table(data), self._structure.index(target, "Cannot predict")
        if not set(table.names) & set(self.variables):
            raise ValueError(f"{table} has none of the variables {listing(self.variables)}.")
        codes = np.full((len(self.variables), len(table)), MISSING, np.int32)
        for position, variable in enumerate(self._structure.variables):
            if variable.name in table.names and position != node:
                codes[position] = variable.positions(table[variable.name])
        found = self._conditional(node, codes)
        if found.ndim > 2:
            raise ValueError("A prediction takes one dose for each intervention. For a batch, use .probability().")
        for row in np.flatnonzero(np.isnan(found[:, 0])):
            raise ValueError(
                f"Row {row} has probability 0 in this model, so it says nothing about {target!r}. A fit with "
                "method=jgscm.cstree.PosteriorMean() allows every row."
            )
        index = data.index if isinstance(data, pd.DataFrame) else None
        return pd.DataFrame(found, index, pd.Index(self._structure.variables[node].categories, name=target))

    def predict(self, data: Any, target: str) -> "pd.Series":
        """The most probable category of `target` in each row, by `predict_proba`."""
        return self.predict_proba(data, target).idxmax(axis=1).rename(target)  # pyright: ignore

    @property
    def graph(self) -> LDAG:
        """The labelled DAG, without the edges that `do` has cut."""
        return LDAG.of(self.structure)

    def independences(self) -> list[independence.Independence]:
        """What each stage says: in its context, the variable is independent of its other predecessors."""
        return list(independence.independences(self.structure))

    def minimal_contexts(self) -> list[Context]:
        """The empty context, and each in which an edge has no effect although it has one in every wider context."""
        structure = self.structure
        return list(map(structure.context, independence.minimal_contexts(structure)))

    def context_dag(self, context: Context) -> DAG:
        """The DAG, in the model's order, of the other variables among the outcomes that agree with `context`."""
        return independence.context_dag(self.structure, self._structure.face(context))

    def is_equivalent(self, other: "CStree") -> bool:
        """Whether the two structures have the same distributions, so that no observational data tells them apart."""
        if not isinstance(other, CStree):
            raise TypeError(f"Expected a CStree, but got a {type(other).__name__}. See CStree.from_dag for a DAG.")
        return independence.signature(self.structure) == independence.signature(other.structure)

    def __repr__(self) -> str:
        structure, lines = self._structure, []
        shown = isinstance(self._table, np.ndarray | jax.Array) and not is_traced(self._table) and self._table.ndim == 2
        stages = ((node, *entry) for node in structure.order for entry in enumerate(structure.stagings[node]))
        for node, at, face in itertools.islice(stages, _MOST_SHOWN):
            line = structure.names[node] + f" | {structure.describe(face)}" * bool(face)
            if shown:
                pairs = zip(structure.variables[node].categories, self._table[structure.block(node)][at], strict=True)
                line += ":  " + listing(f"{category} {share:.3g}" for category, share in pairs)
            lines.append(line)
        count, held = structure.starts[-1], f", with {listing(self._doses)} held" * bool(self._doses)
        lines += [f"... and {count - _MOST_SHOWN:,} more"] * int(count > _MOST_SHOWN)
        variables = f"{len(self.variables):,} variable{'s' * (len(self.variables) > 1)}"
        return "\n  ".join([f"CStree of {variables} and {count:,} stage{'s' * int(count > 1)}{held}", *lines])


def _without(face: Face, hole: Face, sizes: tuple[int, ...]) -> list[Face]:
    """Faces that partition what is left of `face` outside `hole`."""
    if not agree(face, dict(hole)):
        return [face]
    parts, inside = [], dict(face)
    for node, code in (pair for pair in hole if pair not in face):
        parts += [tuple(sorted((inside | {node: other}).items())) for other in range(sizes[node]) if other != code]
        inside[node] = code
    return parts

"""The coloured Gaussian DAG."""

import functools
import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jgscm.data.settings import Dataset
from jgscm.engine.draws import Sampler
from jgscm.engine.generated import in_chunks
from jgscm.fitting.result import Fit
from jgscm.gaussian import estimation, linear, views
from jgscm.gaussian.coloring import Coloring, Partition
from jgscm.gaussian.moments import Design, are_moments, design_of, summarize
from jgscm.gaussian.parameters import Parameters, assigned, stack
from jgscm.gaussian.precision import in_double
from jgscm.graph.base import Edge, Graph
from jgscm.graph.dag import DAG, as_dag
from jgscm.model.copying import replaced
from jgscm.model.domain import positive, real
from jgscm.model.names import Named, unknown_name
from jgscm.model.values import Assignments, checked_value, is_random, is_traced, shape_of, split_joint_laws

Numbers = Mapping[Any, Any]

_MOST_SUMMARIZED = 300  # columns, beyond which their covariances take longer than each row's density


def noise_name(variable: str) -> str:
    return f"noise({variable})"


class ColoredDAG(eqx.Module):
    """X_j = Σ_i λ_ij X_i + ε_j, with independent ε_j ~ N(μ_j, ω_j). Edges of one colour share λ, and vertices ω.

    Parameters may be arrays, which makes a batch of models. Results from concrete numbers are NumPy doubles; under a
    JAX transformation they are computed in doubles and returned in JAX's default type.

    Args:
        edges: A mapping from `(cause, effect)` to any label of a colour. The label None is a colour of its own, as is
            that of each edge in a list of edges or a `DAG`.
        vertex_colors: Labels by name. A vertex that is left out has a colour of its own.
        nodes: All names, in order. The default is those of `vertex_colors`, then those of `edges`.
        weights: λ, by edge or by label. Leave them out for a model that `fit` is to estimate.
        variances: ω, by name or else by label. The default is 1.
        intercepts: μ, by name. The default is 0.

    Example:
        >>> model = ColoredDAG({("a", "c"): "red", ("b", "c"): "red"}, weights={"red": 2.0})
        >>> print(model.covariance()[model.variables.index("c")])
        [2. 9. 2.]
    """

    coloring: Coloring = eqx.field(static=True)
    _weights: Any
    _variances: Any
    _intercepts: Any
    _doses: dict[str, Any]
    _noises: dict[str, Any]

    def __init__(
        self,
        edges: Mapping[Edge, Hashable] | Iterable[Edge] | Graph = (),
        vertex_colors: Mapping[str, Hashable] | None = None,
        *,
        nodes: Iterable[str] | None = None,
        weights: Numbers | None = None,
        variances: Numbers | None = None,
        intercepts: Numbers | None = None,
    ) -> None:
        if not isinstance(vertex_colors, Mapping | None):
            raise TypeError(f"`vertex_colors` must be a mapping from names to labels, but is {vertex_colors!r}.")
        graph = as_dag(edges, nodes)
        if nodes is None and vertex_colors and not isinstance(edges, Graph):
            graph = as_dag(graph, dict.fromkeys([*vertex_colors, *graph.nodes]))
        if not graph.nodes:
            raise ValueError("A model needs a variable. Give edges, or `nodes`.")
        labels: Any = edges if isinstance(edges, Mapping) else {}
        labels = {
            (edge[-1], edge[0]) if edge[1:-1] == ("<--",) else (edge[0], edge[-1]): labels[edge] for edge in labels
        }
        self.coloring = coloring = Coloring(graph, labels, vertex_colors or {})
        known = weights is not None or not graph.edges
        self._weights = assigned("weight", coloring.edges, weights or {}, {}, real) if known else None
        ones, zeros = dict.fromkeys(graph.nodes, 1.0), dict.fromkeys(graph.nodes, 0.0)
        self._variances = assigned("variance", coloring.vertices, variances or {}, ones, positive)
        self._intercepts = assigned("intercept", Partition(dict.fromkeys(graph.nodes)), intercepts or {}, zeros, real)
        self._doses, self._noises = {}, {}

    _replace = replaced

    @property
    def variables(self) -> tuple[str, ...]:
        return self.coloring.graph.nodes

    @property
    def graph(self) -> DAG:
        """The DAG, with the edges that an intervention has cut still in it."""
        return self.coloring.graph

    @property
    def edge_classes(self) -> tuple[tuple[Edge, ...], ...]:
        """The edges of each colour."""
        return self.coloring.edges.classes

    @property
    def vertex_classes(self) -> tuple[tuple[str, ...], ...]:
        return self.coloring.vertices.classes

    @property
    def dimension(self) -> int:
        """The number of colours."""
        return len(self.edge_classes) + len(self.vertex_classes)

    @property
    def has_parameters(self) -> bool:
        return self._weights is not None

    def _require_parameters(self) -> None:
        if not self.has_parameters:
            raise ValueError("This model has no weights yet. Use jgscm.fit(model, data).model, or give `weights`.")

    @property
    def weights(self) -> Numbers:
        """λ by `(cause, effect)`."""
        self._require_parameters()
        return Parameters(self.coloring.edges.color_of, self._weights)

    @property
    def variances(self) -> Numbers:
        """ω, the variance of the noise, by name."""
        self._require_parameters()
        return Parameters(self.coloring.vertices.color_of, self._variances)

    @property
    def intercepts(self) -> Numbers:
        """μ, the mean of the noise, by name."""
        self._require_parameters()
        return Parameters({name: position for position, name in enumerate(self.variables)}, self._intercepts)

    @property
    def exogenous(self) -> Mapping[str, Any]:
        """The law of each variable's noise, named "noise(X)". Its mean is the intercept."""
        from numpyro.distributions import Normal

        def law(position: int) -> Any:
            name = self.variables[position]
            return self._noises[name] if name in self._noises else Normal(intercepts[name], variances[name] ** 0.5)

        intercepts, variances = self.intercepts, self.variances
        return Named("exogenous variables", map(noise_name, self.variables), {}, law)

    @property
    def has_own_noises(self) -> bool:
        """Whether `with_exogenous` has replaced none of the noises."""
        return not self._noises

    @property
    def interventions(self) -> Mapping[str, Any]:
        """The dose of each variable that `do` holds."""
        return dict(self._doses)

    def with_parameters(
        self, weights: Numbers | None = None, variances: Numbers | None = None, intercepts: Numbers | None = None
    ) -> Self:
        """The model with other values for some colours, keyed as in the constructor."""
        return self._recolored(self.coloring, weights or {}, variances or {}, intercepts or {})

    def _recolored(self, coloring: Coloring, weights: Numbers, variances: Numbers, intercepts: Numbers) -> Self:
        old = self if self.has_parameters else self._replace(_weights=np.zeros(0))
        each = Partition(dict.fromkeys(self.variables))
        return self._replace(
            coloring=coloring,
            _weights=assigned("weight", coloring.edges, weights, self.weights if old is self else {}, real),
            _variances=assigned("variance", coloring.vertices, variances, old.variances, positive),
            _intercepts=assigned("intercept", each, intercepts, old.intercepts, real),
        )

    def uncolored(self) -> "ColoredDAG":
        """The model of the same graph with no shared colour, and no parameters yet."""
        return ColoredDAG(self.graph)

    def do(self, doses: Assignments | None = None, /, **named: Any) -> Self:
        """A hard intervention: holds variables at a number, an array of doses or a distribution."""
        known = {name: name for name in self.variables}
        return self._replace(_doses=self._doses | _checked(doses, named, known, "Cannot intervene on", "variables"))

    def soft_do(
        self, variable: str, *, weights: Numbers | None = None, variance: Any = None, intercept: Any = None
    ) -> Self:
        """A soft intervention: changes parts of one variable's mechanism, which then leave their colours.

        Args:
            variable: The target. An earlier hard intervention on it ends.
            weights: New weights, by the name of the parent.
            variance: The new variance of its noise.
            intercept: The new mean of its noise.
        """
        parents = self.graph.parents(variable)
        for stranger in (name for name in weights or {} if name not in parents):
            raise ValueError(unknown_name("Cannot set the weight from", stranger, f"parents of {variable!r}", parents))
        edges = {(parent, variable): weight for parent, weight in (weights or {}).items()}
        variances, intercepts = ({} if value is None else {variable: value} for value in (variance, intercept))
        if variable in self._noises and (variances or intercepts):
            raise ValueError(f"The noise of {variable!r} has a law of its own. Change it with .with_exogenous().")
        coloring = Coloring(
            self.graph, self.coloring.edges.releasing(edges), self.coloring.vertices.releasing(variances)
        )
        doses = {name: dose for name, dose in self._doses.items() if name != variable}
        return self._recolored(coloring, edges, variances, intercepts)._replace(_doses=doses)

    def with_exogenous(self, values: Assignments | None = None, /, **named: Any) -> Self:
        """The model with other numbers, arrays or distributions for noises, as in `{"noise(X)": dist.Laplace()}`."""
        known = {noise_name(name): name for name in self.variables}
        return self._replace(_noises=self._noises | _checked(values, named, known, "Cannot set", "exogenous variables"))

    def _system(self) -> linear.System:
        self._require_parameters()
        coloring = self.coloring
        kept = ~np.isin(coloring.effects, self.graph.indices(self._doses))
        weights, variances = (
            self._weights[..., coloring.edges.color[kept]],
            self._variances[..., coloring.vertices.color],
        )
        return linear.System(coloring.causes[kept], coloring.effects[kept], weights, self._intercepts, variances)

    def _moment_system(self) -> linear.System:
        """The Gaussian system with the same means and covariances."""
        system, sources = self._system(), self._noises | self._doses
        if not sources:
            return system
        pairs = [
            linear.mean_and_variance(name, sources[name])
            if name in sources
            else (system.intercepts[..., position], system.variances[..., position])
            for position, name in enumerate(self.variables)
        ]
        intercepts, variances = map(stack, zip(*pairs, strict=True))
        return system._replace(intercepts=intercepts, variances=variances)

    def mean(self) -> Any:
        """The means, in the order of `variables`."""
        return in_double(linear.mean, self._moment_system())[0]

    def covariance(self) -> Any:
        """Σ = (I − Λ)⁻ᵀ Ω (I − Λ)⁻¹, in the order of `variables`."""
        return in_double(linear.covariance, self._moment_system())[0]

    def total_effects(self) -> Any:
        """The matrix (I − Λ)⁻¹, whose entry [i, j] is the change in j for each unit by which `do` moves i."""
        return in_double(linear.total_effects, self._system())[0]

    def total_effect(self, cause: str, effect: str) -> Any:
        """The sum, over all directed paths, of the products of their weights."""
        unit = np.arange(len(self.variables)) == self.graph.index(cause)
        (changes,) = in_double(linear.mean, self._system()._replace(intercepts=unit.astype(float)))
        return changes[..., self.graph.index(effect)][()]

    def _counted(self, design: Design) -> np.ndarray:
        """Which variables have a term of the likelihood in each setting."""
        for name in (name for name, noise in self._noises.items() if not hasattr(noise, "log_prob")):
            if name not in self._doses:
                raise ValueError(f"The noise of {name!r} is fixed or joint, so it has no density of its own.")
        held = [name for name, dose in self._doses.items() if not is_random(dose)]
        return ~design.targeted() & ~np.isin(self.variables, held)

    def _laws(self) -> dict[int, Any]:
        laws = {name: law for name, law in (self._noises | self._doses).items() if is_random(law)}
        for name in (name for name, law in laws.items() if not hasattr(law, "log_prob")):
            raise ValueError(f"The law of {name!r} is joint with another, so it has no density of its own.")
        return {self.graph.index(name): law for name, law in laws.items()}

    def log_prob(self, data: Any) -> Any:
        """The log density of each row, setting after setting.

        A variable that is a target of the row's setting, or that `do` holds at a number, is taken as given.
        """
        dataset = Dataset.of(data, self.variables)
        counted = self._counted(design_of(dataset))
        return in_double(linear.log_prob, self._system(), dataset.numbers(), counted, self._laws())[0]

    def log_likelihood(self, data: Any) -> Any:
        """The sum of `log_prob`. `data` may be `Moments`."""
        if self._laws() or (len(self.variables) > _MOST_SUMMARIZED and not are_moments(data)):
            return self.log_prob(data).sum(-1)
        source = summarize(data, self.variables)
        return in_double(linear.log_likelihood, self._system(), source, self._counted(source.design))[0]

    def generate(self, key: jax.Array, n: int) -> tuple[tuple[int, ...], dict[str, Any], dict[str, Any]]:
        """Serves `jgscm.sample`."""
        system, noises = self._system(), tuple(map(noise_name, self.variables))
        sources = {noise_name(name): value for name, value in self._noises.items()} | self._doses
        outer = np.broadcast_shapes(system.batch, *map(shape_of, sources.values()))
        random = {name: law for name, law in sources.items() if is_random(law)}
        sampler, laws = Sampler.of(random, dict.fromkeys(random, ()), len(outer))
        fixed = {name: value for name, value in sources.items() if name not in random}
        samplers = _standard_sampler(noises, len(outer)), sampler
        places = tuple(zip(sources, self.graph.indices([*self._noises, *self._doses]), strict=True))

        def draw(key: Any, n: int) -> list[Any]:
            static = {"samplers": samplers, "replaced": places, "batch": (*outer, n)}
            return in_double(linear.draw, system, key, laws, fixed, **static)

        values, noise, *given = in_chunks(draw, self, key, n, len(noises) * math.prod(outer))
        exogenous = dict(zip(noises, noise, strict=True))
        exogenous |= {name: value for name, value in zip(sources, given, strict=True) if name in exogenous}
        values = values.astype(jnp.result_type(float))
        return (*outer, n), dict(zip(self.variables, values, strict=True)), exogenous

    def estimate(self, data: Any, free: Any, method: Any) -> Fit:
        """Serves `jgscm.fit`."""
        if free is not None:
            raise ValueError("All parameters of a ColoredDAG are estimated together, so leave `free` out.")
        if self._doses or self._noises:
            raise ValueError(
                "Fit the model as it is before .do() or .with_exogenous(), and state interventions with the data, as "
                "in [(table, []), (other_table, ['X'])]."
            )
        return estimation.estimate(self.coloring, data, method, self._fitted)

    def _fitted(self, weights: Any, variances: Any, intercepts: Any) -> Self:
        return self._replace(_weights=weights, _variances=variances, _intercepts=intercepts)

    def to_scm(self) -> Any:
        """The same model as a `jgscm.SCM`, whose exogenous variables are "noise(X)" and "weight(X->Y)"."""
        if batch := self._system().batch:
            raise ValueError(f"This is a batch of models, of shape {batch}. Choose one, or convert under jax.vmap.")
        return views.scm(self.graph, self.weights, self.exogenous).do(self._doses)

    def to_dot(self) -> str:
        """Graphviz text that shows the shared colours."""
        return views.dot(self.coloring)

    def __repr__(self) -> str:
        leaves = [self._weights, self._variances, self._intercepts]
        single = all(isinstance(x, np.ndarray | jax.Array) and not is_traced(x) and x.ndim == 1 for x in leaves)
        return views.summary(self.coloring, (self.weights, self.variances) if single else None, self._doses)


@functools.lru_cache(maxsize=32)
def _standard_sampler(names: tuple[str, ...], rank: int) -> Sampler:
    return Sampler.of(dict.fromkeys(names, linear.StandardNormal()), dict.fromkeys(names, ()), rank)[0]


def _checked(
    given: Assignments | None, named: Mapping[str, Any], known: Mapping[str, str], action: str, kind: str
) -> dict[str, Any]:
    """The values by the variable that each key stands for."""
    checked = {}
    for key, value in [*split_joint_laws({} if given is None else given), *named.items()]:
        if key not in known:
            raise ValueError(unknown_name(action, key, kind, known))
        if known[key] in checked:
            raise ValueError(f"{action} {key!r} twice in one call. Give it one value.")
        checked[known[key]] = checked_value(key, value, real)
    return checked

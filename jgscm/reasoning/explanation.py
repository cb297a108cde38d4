"""`explain`: the constraints that an intervention leaves, and why the model then settles where it does."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jgscm.engine.verbs import solve
from jgscm.model.gscm import GSCM
from jgscm.model.inputs import batch_of, check_concrete, inputs_of, with_inputs
from jgscm.model.names import indexed, listing
from jgscm.model.values import Assignments, is_random
from jgscm.reasoning.clustering import causal_ordering
from jgscm.reasoning.constants import laws_of, new_laws
from jgscm.reasoning.derivation import LIMIT, Derived, as_constraints
from jgscm.reasoning.diagnosis import Outcome, diagnose
from jgscm.reasoning.draws import drawn, one_draw
from jgscm.reasoning.marginalization import Marginal
from jgscm.reasoning.motion import flow_of, is_autonomous
from jgscm.reasoning.ordering import CausalOrdering
from jgscm.reasoning.relations import Relation, theory_of
from jgscm.reasoning.symbols import evaluated, numbers_of
from jgscm.reasoning.writing import Writer, latex_symbol, latex_text, number_text, printable

_DRAWS = 1000  # among which a failed one is looked for
_MOST_TYPESET = 40  # lines of a section


class Equation(NamedTuple):
    name: str
    text: str
    latex: str

    def __repr__(self) -> str:
        return f"Equation({self.name}: {self.text})"


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation:
    """What `explain` returns. It prints as text, and a notebook typesets it.

    Attributes:
        doses: Each target's dose in words.
        active: The constraints that hold under the intervention, as equations.
        inactive: The names of the others.
        gained: The conservation laws of an ODE that hold only because of the intervention.
        lost: Those that it breaks.
        draw: The place in the batch of the draw that `outcome` is about.
        outcome: The verdict and its cause, or None if some exogenous values are random and there is no key.
    """

    doses: dict[str, str]
    active: tuple[Equation, ...]
    inactive: tuple[str, ...]
    gained: tuple[Equation, ...]
    lost: tuple[Equation, ...]
    ordering: CausalOrdering
    draw: tuple[int, ...]
    outcome: Outcome | None
    _shown: dict[str, str]

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON, by id. A missing number is None."""
        outcome = self.outcome and dataclasses.asdict(self.outcome) | {
            "status": self.outcome.status.name,
            "values": {name: np.where(np.isfinite(x), x, None).tolist() for name, x in self.outcome.values.items()},  # pyright: ignore
        }
        lists = {part: [line._asdict() for line in getattr(self, part)] for part in ("active", "gained", "lost")}
        clusters = list(map(dataclasses.asdict, self.ordering.clusters))
        return {"do": self.doses, **lists, "inactive": self.inactive, "clusters": clusters, "outcome": outcome}

    def __repr__(self) -> str:
        lines = []
        for title, rows in self._sections():
            width = min(max((len(row.name) for row in rows), default=0), 24)
            lines += [title, *(f"  {row.name.ljust(width)}{'  ' * bool(width)}{row.text}" for row in rows), ""]
        return "\n".join(map(printable, lines[:-1]))

    def _repr_latex_(self) -> str:
        lines = []
        for title, rows in self._sections():
            lines += [
                latex_text(title) + " &",
                *(rf"\quad {latex_text(r.name)} & {r.latex}" for r in rows[:_MOST_TYPESET]),
            ]
            lines += [latex_text(f"and {len(rows) - _MOST_TYPESET} more") + " &"] * (len(rows) > _MOST_TYPESET)
        return "$$\\begin{array}{ll}\n" + " \\\\\n".join(lines) + "\n\\end{array}$$"

    def _sections(self) -> Iterator[tuple[str, list[Equation]]]:
        def words(name: str, text: str) -> Equation:
            return Equation(name, text, latex_text(text))

        doses = ", ".join(f"{self._shown.get(name, name)} = {dose}" for name, dose in self.doses.items())
        yield f"Active constraints {f'under do({doses})' if doses else 'without intervention'}", list(self.active)
        if self.inactive:
            yield "Inactive", [words("", listing(self.inactive))]
        for title, laws in (("Conservation laws gained", self.gained), ("Conservation laws lost", self.lost)):
            if laws:
                yield title, [law._replace(name="") for law in laws]
        if steps := [words(*cluster.described(self._shown)) for cluster in self.ordering.clusters]:
            yield "Causal order", steps
        if outcome := self.outcome:
            rows = [words(self._shown.get(name, name), number_text(value)) for name, value in outcome.values.items()]
            place = f" of draw {', '.join(map(str, self.draw))}" if self.draw else ""
            yield f"Verdict{place}: {outcome.status.name}", [words("", outcome.reason)]
            if not all(np.isnan(value).all() for value in outcome.values.values()):
                yield "Values", rows


def explain(model: Any, exogenous: Assignments | None = None, *, key: Any = None, draw: Any = None) -> Explanation:
    """Says which constraints hold under the model's interventions, in what order they act, and what comes of it.

    For a draw with no solution it names the constraints that conflict, or the variables that run away.

    Args:
        model: A GSCM, an SCM or an ODE, which is explained through `derive`.
        exogenous: Values in place of the model's own.
        key: The key that was given to `sample`, if some values are random. Without it no draw is examined.
        draw: The index of the draw in the batch. The default is the first that is not solved, or else the first.

    Example:
        >>> from jgscm import paper
        >>> explain(paper.ohms_law().do(V=6.0, I=1.0, R=2.0)).outcome.conflict
        ('ohm',)
    """
    model = as_constraints(model, "explain")
    model = model if exogenous is None else model.with_exogenous(exogenous)
    check_concrete(model, "explain")
    source = model.source if isinstance(model, Marginal) else model
    target = frozenset(source.interventions)
    theory = model.theory([target]) if isinstance(model, Derived) else theory_of(model)
    writer, relations, shown = Writer(theory.symbols), theory.active(target), theory.symbols.shown
    active = [line for relation in relations for line in _equations(writer, relation)]
    names = tuple(relation.name for relation in relations)
    inactive = [relation.name for relation in theory.relations if not relation.active.admits(target)]
    with jax.enable_x64(True):
        place, chosen = _chosen(model, key, draw)
        outcome = chosen and diagnose(chosen, names, shown)
    gained = lost = ()
    if isinstance(source, Derived):
        gained, lost = _changed_laws(
            source, writer, chosen and (chosen.source if isinstance(chosen, Marginal) else chosen)
        )
        text = "the variables equal the limit of the trajectory (Theorem 2)"
        is_proved = source.is_proved()
        active += [] if is_proved else [Equation(LIMIT, text, latex_text(text))]
        inactive += [LIMIT] * is_proved
    doses = {name: number_text(dose) for name, dose in (chosen or model).interventions.items()}
    return Explanation(
        doses, tuple(active), tuple(inactive), gained, lost, causal_ordering(model), place, outcome, shown
    )


def _equations(writer: Writer, relation: Relation) -> Iterator[Equation]:
    pairs = [relation.sides] if relation.sides else [(node, node.graph.zero) for node in relation.residuals]
    for at, sides in enumerate(pairs):
        text = f" {relation.symbol} ".join(map(writer.text, sides))
        latex = f" {latex_symbol(relation.symbol)} ".join(writer.text(side, latex=True) for side in sides)
        yield Equation(indexed(relation.name, (at,) * (len(pairs) > 1)), text, latex)


def _changed_laws(model: Derived, writer: Writer, draw: Any) -> tuple[tuple[Equation, ...], tuple[Equation, ...]]:
    if not is_autonomous(model.ode):
        return (), ()
    flow = flow_of(model.ode)
    before, after, gained = laws_of(flow_of(model.ode, ())), laws_of(flow), []
    for law in new_laws(before, after):
        (line,) = _equations(writer, law.relation(writer))
        if law.drift is not law.drift.graph.zero:
            rate = evaluated([law.drift], numbers_of(flow.symbols, draw))[0] if draw else math.nan
            here = f" (here {rate:.3g})" if math.isfinite(rate) else ""
            text = f"{line.text}, if its drift {writer.text(law.drift)} is zero{here}"
            latex = (
                line.latex
                + latex_text(", if its drift ")
                + writer.text(law.drift, True)
                + latex_text(f" is zero{here}")
            )
            line = Equation(line.name, text, latex)
        gained.append(line)
    lost = [
        line for law in new_laws(after, before, each_alone=True) for line in _equations(writer, law.relation(writer))
    ]
    return tuple(gained), tuple(lost)


def _chosen(model: GSCM, key: Any, draw: Any) -> tuple[tuple[int, ...], GSCM | None]:
    """The place of the draw to examine, and the model at that draw."""
    place: Any = (draw,) if isinstance(draw, int | np.integer) else draw
    if place is not None and not (
        isinstance(place, tuple) and all(isinstance(i, int | np.integer) and i >= 0 for i in place)
    ):
        raise ValueError(f"`draw` must be an index from 0, or a tuple with one for each batch axis, but is {draw!r}.")
    if any(map(is_random, inputs_of(model).values())):
        if key is None and place is not None:
            raise ValueError("To explain a random draw, give the key that `sample` had, as in key=jax.random.key(0).")
        if key is None:
            return (), None
        model = with_inputs(model, drawn(model, key, int(place[-1]) + 1 if place else _DRAWS))
    batch = batch_of(model)
    if not math.prod(batch):
        return (), None
    if place is None:
        place = np.unravel_index(np.argmin(solve(model, outputs=[]).ok), batch) if batch else ()
    if len(place) != len(batch) or any(at >= length for at, length in zip(place, batch, strict=True)):
        raise ValueError(f"There is no draw {draw!r} in a batch of shape {batch}.")
    return tuple(map(int, place)), one_draw(model, tuple(map(int, place)))

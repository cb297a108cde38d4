"""Learning a CStree: order MCMC, then the best staging of each variable."""

import dataclasses
import math
import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from jgscm.cstree.categories import categories_of, observations
from jgscm.cstree.estimation import PosteriorMean, require_own_rows
from jgscm.cstree.model import CStree
from jgscm.data.kinds import columns_have
from jgscm.data.settings import Dataset
from jgscm.discovery.checks import check_counts
from jgscm.discovery.cstree_chain import Chain
from jgscm.discovery.cstree_scores import StageScores
from jgscm.discovery.progress import progress
from jgscm.discovery.result import Discovery
from jgscm.fitting.verb import fit
from jgscm.graph.knowledge import Knowledge, Rules

if TYPE_CHECKING:
    import pandas as pd

MOST_SCORES = 2**29
MOST_SLOTS = 8_000


@dataclasses.dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class CStreeDiscovery(Discovery):
    """`graph` is the LDAG of `model`, which has posterior-mean probabilities. `score` is its CS-BDeu.

    Attributes:
        edge_probabilities: The posterior probability of each edge, with a row for each cause.
        orders: The order after each step of the chain's second half, as positions of columns.
        trace: The log score of the order after every step, which should have levelled off by the second half.
    """

    edge_probabilities: "pd.DataFrame"
    orders: np.ndarray
    trace: np.ndarray


@dataclasses.dataclass(frozen=True)
class CStreeSearch:
    """Learns a CStree from categorical data (Rios, Markham and Solus), with any variable allowed in any context.

    A Gibbs sampler moves one variable at a time, with all stagings summed out. The best order that it meets then gets
    its best stagings, exactly. Whole numbers are taken as categories, and interventions must be hard ones.

    Args:
        context_size: The most variables in a context, 1 or 2.
        steps: Of the chain. Its first half is a warm-up. The default is 20 for each column, and at least 2,000.
        prior_weight: Of CS-BDeu, in imagined rows.
        stage_penalty: The prior probability of a staging falls by the factor exp(−stage_penalty) with each stage. 0 is
            the authors' uniform prior. The default, the logarithm of the number of other columns, pays for the choice
            among them.
        seed: Of the chain.
        knowledge: Forbidden edges and tiers. Required edges are refused.
    """

    context_size: int = 2
    _: dataclasses.KW_ONLY
    steps: int | None = None
    prior_weight: float = 1.0
    stage_penalty: float | None = None
    seed: int = 0
    knowledge: Knowledge | None = None

    def __post_init__(self) -> None:
        PosteriorMean(self.prior_weight)
        if self.context_size not in (1, 2):
            raise ValueError(f"`context_size` must be 1 or 2, but is {self.context_size!r}.")
        check_counts(2, steps=self.steps)
        check_counts(seed=self.seed)
        if not isinstance(self.stage_penalty, numbers.Real | None) or not 0 <= (self.stage_penalty or 0) < math.inf:
            raise ValueError(f"`stage_penalty` must be a number, 0 or more, but is {self.stage_penalty!r}.")
        if getattr(self.knowledge, "required", None):
            raise ValueError("CStreeSearch cannot honour required edges. Put each cause in an earlier tier instead.")

    def search(self, data: Any) -> CStreeDiscovery:
        import pandas as pd

        dataset = Dataset.of(data)
        for position in (
            at for at, setting in enumerate(dataset.settings) if setting.targets and setting.kind == "soft"
        ):
            raise ValueError(f"Setting {position} is a soft intervention, and CStreeSearch takes only hard ones.")
        whole = CStree(categories := categories_of(dataset)).structure
        codes, own = observations(whole.variables, dataset)
        require_own_rows(whole.names, own)
        allowed, varies = Rules.of(self.knowledge, whole.names).allowed, np.ptp(codes, axis=1) > 0
        # The kernels want the largest variables first. Names break ties, so the order of the columns does not matter.
        # A column of one value explains nothing, and simply stands in front.
        ranked = np.lexsort((np.array(whole.names), -np.array(whole.sizes)))
        used, idle = ranked[varies[ranked]], ranked[~varies[ranked]]
        if not len(used):
            raise ValueError(f"{columns_have(whole.names)} only one value, so there is nothing to learn.")
        names, sizes = [whole.names[node] for node in used], np.array(whole.sizes)[used]
        _check_size(sizes, names)
        penalty = math.log(max(1, len(names) - 1)) if self.stage_penalty is None else float(self.stage_penalty)
        with progress("CStreeSearch") as report:
            options = allowed[np.ix_(used, used)], float(self.prior_weight), penalty, self.context_size, report
            scores = StageScores.of(codes[used], own[used], sizes, *options)
            best, orders, trace, shares = self._sample(scores, penalty, report)
        contexts = {
            names[node]: [whole.context((used[k], v) for k, v in face) for face in scores.best_staging(node, best[:at])]
            for at, node in enumerate(best)
        }
        tree = CStree(categories, contexts, order=[whole.names[node] for node in (*idle, *used[best])])
        model = fit(tree, dataset, method=PosteriorMean(self.prior_weight)).model
        edges, labels = np.zeros(allowed.shape), pd.Index(whole.names)
        edges[np.ix_(used, used)] = shares
        return CStreeDiscovery(
            model.graph,
            float(tree.bdeu(dataset, self.prior_weight)),
            model,
            edge_probabilities=pd.DataFrame(edges, labels.rename("cause"), labels.rename("effect")),
            orders=np.hstack([np.tile(idle, (len(orders), 1)), used[orders]]),
            trace=trace,
        )

    def _sample(self, scores: StageScores, penalty: float, report: Callable[[str], None]) -> tuple[np.ndarray, ...]:
        """The best order, the orders of the second half, all scores, and the mean edge probabilities."""
        count, generator = len(scores.sizes), np.random.default_rng(self.seed)
        steps = max(2_000, 20 * count) if self.steps is None else self.steps
        chain = Chain(scores, penalty, self.context_size, generator.permutation(count))
        visits, shares, readings, done = [], np.zeros((count, count)), 0, 0
        for half, length in enumerate((steps // 2, steps - steps // 2)):
            for start in range(0, length, count):
                report(f"step {done:,} of {steps:,}")
                nodes = generator.permutation(count)[: length - start]
                visits.append(chain.run(nodes, generator.random(len(nodes))))
                done += len(nodes)
                if half:
                    shares, readings = shares + chain.edge_probabilities(), readings + 1
        orders, trace = map(np.concatenate, zip(*visits, strict=True))
        return orders[trace.argmax()], orders[steps // 2 :], trace, shares / readings


def _check_size(sizes: np.ndarray, names: list[str]) -> None:
    if sum(sizes) > MOST_SLOTS or len(sizes) ** 2 * sum(sizes) > MOST_SCORES:
        raise ValueError(
            f"{len(sizes):,} columns with {sum(sizes):,} categories in all are too many for CStreeSearch, which takes "
            f"{MOST_SLOTS:,} categories and {MOST_SCORES / 2**27:g} GiB of scores: {int((MOST_SCORES / 2) ** (1 / 3))} "
            f"binary columns. Merge categories, of which {names[0]!r} has the most, drop columns, or use BOSS()."
        )

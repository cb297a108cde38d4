"""A Gibbs sampler of orders, in which each variable's stagings are summed out in closed form.

With z the scores of stages, and k and l ranging over a variable's predecessors, the sum over its stagings is

    Z = z(∅) + Σ_k Π_v [z(k=v) + Σ_{l≠k} Π_w z(k=v, l=w)] − Σ_{k<l} Π_{v,w} z(k=v, l=w).

The brackets and the last sum are kept up to date as predecessors come and go, at one pass over the slots for each.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from jgscm.discovery.compilation import njit
from jgscm.discovery.cstree_scores import NEVER, StageScores

# Subtraction leaves an error of a few roundings of the largest term. A sum this far below it is added up anew.
_CANCELLED = 1e-7
_FOLD = 16  # so many brackets can be multiplied without overflow
_TAYLOR = np.array([1 / math.factorial(power) for power in range(12, -1, -1)])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": True, "no_cfunc_wrapper": True, "_nrt": False}
_kernel = njit(no_cpython_wrapper=True, **_OPTIONS)
_entry = njit(cache=True, nogil=True, **_OPTIONS)


class _State(NamedTuple):
    """The first axis of most is the variable. One more entry behind them is scratch space for a trial.

    Attributes:
        inside: 1 for each predecessor.
        peaks, sums: A bracket is `sums * exp(peaks)`. The last slot is the sum that is subtracted.
        logs: log Z.
        exponents, factors, weights: Scratch space.
        classes, counts, sizes: For the prior: each variable's kind, how many of each kind are among the
            predecessors, and each kind's number of categories.
    """

    starts: Any
    whole: Any
    split: Any
    inside: Any
    peaks: Any
    sums: Any
    logs: Any
    exponents: Any
    factors: Any
    weights: Any
    classes: Any
    counts: Any
    sizes: Any
    penalty: float


class Chain:
    """Its stationary law gives each order the product, over variables, of the mean score of their stagings."""

    def __init__(self, scores: StageScores, penalty: float, context_size: int, order: np.ndarray) -> None:
        count, slots = len(order), scores.split.shape[2]
        sizes, classes = np.unique(scores.sizes, return_inverse=True)
        self.order, self._context_size = order.copy(), context_size
        self._state = _State(
            starts=scores.starts,
            whole=scores.whole,
            split=scores.split,
            inside=np.zeros((count + 1, count)),
            classes=classes,
            counts=np.zeros(len(sizes)),
            sizes=sizes.astype(float),
            penalty=float(penalty),
            **{name: np.zeros((count + 1, slots + 1)) for name in ("peaks", "sums")},
            **{name: np.zeros(count + 1) for name in ("logs", "exponents", "factors", "weights")},
        )
        rank = np.argsort(order)
        self._state.inside[:-1] = rank < rank[:, None]
        _start(self._state)

    def log_sums(self) -> np.ndarray:
        """log Z of each variable."""
        return self._state.logs[:-1].copy()

    def run(self, nodes: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Moves each of `nodes` to a position drawn by its uniform `noise`. Returns the orders and log scores."""
        orders, scores = np.empty((len(nodes), len(self.order)), np.int32), np.empty(len(nodes))
        _run(self._state, self.order, nodes, noise, self._context_size, orders, scores)
        return orders, scores

    def edge_probabilities(self) -> np.ndarray:
        """[k, j] is the probability, given the present order, that k is in a context of j."""
        shares = np.zeros((len(self.order),) * 2)
        _edges(self._state, shares)
        return shares


@_kernel
def _exp(x: float) -> float:
    """exp for x ≤ 0, written out so that loops over it use vector instructions."""
    x = max(x, -700.0)
    whole = np.floor(x * 1.4426950408889634 + 0.5)
    r = x - whole * 0.6931471805599453
    series = 0.0
    for term in range(len(_TAYLOR)):
        series = series * r + _TAYLOR[term]
    return series * np.int64((np.int64(np.int32(whole)) + 1023) << 52).view(np.float64)


@_kernel
def _joined(peak: float, total: float, term: float, amount: float) -> tuple[float, float]:
    """`total * exp(peak) + amount * exp(term)` in the same form."""
    small = _exp(-abs(term - peak))
    return max(peak, term), max(total * small + amount if term > peak else total + amount * small, 0.0)


@_kernel
def _toggle(s: Any, node: int, other: int, source: int, target: int) -> None:
    """Writes to `target` the sums of `node` in `source`, after `other` has joined its predecessors or left them."""
    terms, exponents, count = s.split[node, other], s.exponents, len(s.whole)
    sign, slots = 1 - 2 * s.inside[source, other], len(terms)
    inside, peaks, sums = s.inside[target], s.peaks[target], s.sums[target]
    if source != target:
        for k in range(count):
            inside[k] = s.inside[source, k]
        for slot in range(slots + 1):
            peaks[slot], sums[slot] = s.peaks[source, slot], s.sums[source, slot]
    for slot in range(slots):
        peaks[slot], sums[slot] = _joined(peaks[slot], sums[slot], terms[slot], sign)
    inside[other] = 0.0
    for k in range(count):
        exponents[k] = (1 - inside[k]) * NEVER
    for level in range(len(s.starts) - 1):
        part = terms[s.starts[level] : s.starts[level + 1]]
        for k in range(len(part)):
            exponents[k] += part[k]
    top, grids = _highest(exponents, count, NEVER), 0.0
    for k in range(count):
        grids += _exp(exponents[k] - top)
    peaks[slots], sums[slots] = _joined(peaks[slots], sums[slots], top, sign * grids)
    inside[other] = (1 + sign) / 2


@_kernel
def _highest(values: Any, count: int, top: float) -> float:
    for k in range(count):
        top = values[k] if values[k] > top else top
    return top


@_kernel
def _evaluate(s: Any, node: int, at: int) -> bool:
    """Sets log Z of the entry `at`, and says whether it has kept its digits."""
    inside, exponents, factors, count, lost = s.inside[at], s.exponents, s.factors, len(s.whole), 0
    for k in range(count):
        exponents[k], factors[k] = (1 - inside[k]) * NEVER, 1.0
    for level in range(len(s.starts) - 1):
        start, stop = s.starts[level], s.starts[level + 1]
        peaks, sums = s.peaks[at, start:stop], s.sums[at, start:stop]
        for k in range(len(peaks)):
            exponents[k] += peaks[k]
            factors[k] *= sums[k]
            lost += (sums[k] < _CANCELLED * inside[k]) & (peaks[k] > NEVER / 2)
        if level % _FOLD == _FOLD - 1:
            for k in range(len(peaks)):
                exponents[k], factors[k] = exponents[k] + math.log(factors[k] + 1e-300), 1.0
    top = _highest(exponents, count, max(s.whole[node], s.peaks[at, -1]))
    scale = _exp(s.peaks[at, -1] - top)
    total = _exp(s.whole[node] - top) - s.sums[at, -1] * scale
    for k in range(count):
        total += factors[k] * _exp(exponents[k] - top)
    s.logs[at] = top + math.log(max(total, 1e-300))
    return lost == 0 and total > _CANCELLED * scale


@_kernel
def _clear(s: Any, at: int) -> None:
    for k in range(s.inside.shape[1]):
        s.inside[at, k] = 0.0
    for slot in range(s.peaks.shape[1]):
        s.peaks[at, slot], s.sums[at, slot] = NEVER, 0.0


@_kernel
def _rebuild(s: Any, node: int, at: int) -> None:
    count = len(s.whole)
    for k in range(count):
        s.factors[k] = s.inside[at, k]
    _clear(s, at)
    for k in range(count):
        if s.factors[k]:
            _toggle(s, node, k, at, at)
    _evaluate(s, node, at)


@_kernel
def _change(s: Any, node: int, other: int, source: int, target: int) -> float:
    _toggle(s, node, other, source, target)
    if not _evaluate(s, node, target):
        _rebuild(s, node, target)
    return s.logs[target]


@_kernel
def _log_prior_total(s: Any, context_size: int) -> float:
    """log Z without data, for predecessors of the kinds in `counts`: the number of stagings if there is no penalty."""
    peak, total = -s.penalty, 1.0
    for a in range(len(s.counts)):
        if s.counts[a]:
            bracket = 1.0
            for b in range(len(s.counts) if context_size == 2 else 0):
                others = s.counts[b] - (a == b)
                bracket += others * math.exp(-s.penalty * (s.sizes[b] - 1))
            first = s.sizes[a] * (math.log(bracket) - s.penalty)
            share = 1.0
            for b in range(len(s.counts) if context_size == 2 else 0):
                others = s.counts[b] - (a == b)
                if others:
                    share -= others / 2 * math.exp(-s.penalty * s.sizes[a] * s.sizes[b] - first)
            peak, total = _joined(peak, total, first, s.counts[a] * share)
    return peak + math.log(total)


@_kernel
def _place(order: Any, node: int, position: int) -> None:
    now = 0
    while order[now] != node:
        now += 1
    step = 1 if position > now else -1
    for at in range(now, position, step):
        order[at] = order[at + step]
    order[position] = node


@_kernel
def _weigh(s: Any, order: Any, context_size: int) -> float:
    """Fills `weights` with the log score of the order for each position of its first variable. Returns the highest."""
    count, node, weights = len(order), order[0], s.weights
    for kind in range(len(s.counts)):
        s.counts[kind] = 0.0
    # On its way to the back, the variable passes one other at a time, which then no longer has it as a predecessor.
    start, passed, weights[0] = -_log_prior_total(s, context_size), 0.0, 0.0
    for position in range(1, count):
        other = order[position]
        toggled = _change(s, other, node, other, count)
        before, after = (s.logs[other], toggled) if s.inside[other, node] else (toggled, s.logs[other])
        s.counts[s.classes[node]] += 1
        former = _log_prior_total(s, context_size)
        s.counts[s.classes[node]] -= 1
        s.counts[s.classes[other]] += 1
        start += before - former
        passed += after - before + (former - _log_prior_total(s, context_size) if len(s.counts) > 1 else 0.0)
        weights[position] = passed
    _clear(s, count)
    weights[0] = start + s.whole[node]
    for position in range(1, count):
        weights[position] += start + _change(s, node, order[position], count, count)
    return _highest(weights, count, NEVER)


@_entry
def _start(s: Any) -> None:
    for node in range(len(s.whole)):
        _rebuild(s, node, node)


@_entry
def _run(s: Any, order: Any, nodes: Any, noise: Any, context_size: int, orders: Any, scores: Any) -> None:
    count = len(order)
    for step in range(len(nodes)):
        node = nodes[step]
        _place(order, node, 0)
        top, total, position = _weigh(s, order, context_size), 0.0, 0
        for at in range(count):
            total += _exp(s.weights[at] - top)
        total = total * noise[step] - _exp(s.weights[0] - top)
        while total >= 0 and position < count - 1:
            position += 1
            total -= _exp(s.weights[position] - top)
        scores[step] = s.weights[position]
        _place(order, node, position)
        for at in range(count):
            other = orders[step, at] = order[at]
            if other != node and s.inside[node, other] != (at < position):
                _change(s, other, node, other, other)
                _toggle(s, node, other, node, node)
        if not _evaluate(s, node, node):
            _rebuild(s, node, node)


@_entry
def _edges(s: Any, shares: Any) -> None:
    count = len(s.whole)
    for node in range(count):
        for other in range(count):
            if s.inside[node, other] and s.split[node, other, other] > NEVER / 2:
                # Digits are lost only where the rest is a negligible share.
                _toggle(s, node, other, node, count)
                _evaluate(s, node, count)
                shares[other, node] = max(0.0, 1 - math.exp(s.logs[count] - s.logs[node]))

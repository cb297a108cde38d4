"""Times a screen of every species of BIOMD0000000452 beside libroadrunner, and sparse networks of growing size.

Usage: python benchmarks/large.py [screen] [networks]
"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

from benchmarks.peer import Peer, differences, perturbed, pin_to_one_core, shortest_time

pin_to_one_core()

import jax  # noqa: E402

import jgscm  # noqa: E402
from tests.shared_data import SHARED  # noqa: E402

RECEPTORS = SHARED / "biomodels" / "BIOMD0000000452.xml"


def screen(draws=1000, peer_draws=20, every=4):
    """The peer runs every fourth target with fewer draws, and its times are scaled up."""
    began = time.process_time()
    model = jgscm.read_sbml(RECEPTORS)
    species = [name for name in model.states if any(name in r.species for r in model.reactions.values())]
    interventions = [{name: 0.5 * float(model.exogenous[f"{name}(0)"]) or 1e-3} for name in species]
    found = jgscm.screen(jgscm.vary(model, 0.2), interventions, 0, draws)
    ours = time.process_time() - began
    loading, running, agree, compared = [], [], 0, 0
    for position in range(0, len(species), every):
        began, doses = time.process_time(), interventions[position]
        peer = Peer(RECEPTORS.read_text("utf-8"), 1e8, clamp=doses)
        loading.append(time.process_time() - began)
        own = jax.tree.map(lambda array, at=position: array[min(at, len(array) - 1)], found)
        exogenous = {name: np.asarray(own.exogenous[name], float) for name in perturbed(model.do(doses), 1, np.random)}
        seconds, expected = peer.limits(model, exogenous, peer_draws)
        running.append(seconds * draws / peer_draws)
        agree += np.sum(differences(own, peer, expected)[own.ok[:peer_draws]] < 1e-3)
        compared += int(own.ok[:peer_draws].sum())
    theirs = len(species) * (np.mean(loading) + np.mean(running))
    print(f"Screen of {len(species)} targets: {ours:.0f} s against {theirs:.0f} s, {theirs / ours:.1f}× (goal 5×)")
    print(f"  the peer takes {np.mean(loading):.2f} s to load and {np.mean(running) / draws * 1e3:.1f} ms a draw")
    print(
        f"  {agree} of {compared} solved draws agree; {', '.join(f'{n:,} {s.name}' for s, n in found.counts().items())}"
    )


def network(size):
    """Each species is made and lost, and binds one of its near neighbours to give another."""
    random, reactions, rates = np.random.default_rng(size), {}, {}
    for i in range(size):
        partner, product = (f"x{(i + step) % size}" for step in random.choice(np.arange(1, 8), 2, replace=False))
        for name, scheme in {"make": f"-> x{i}", "lose": f"x{i} ->", "bind": f"x{i} + {partner} -> {product}"}.items():
            reactions[f"{name}{i}"], rates[f"k_{name}{i}"] = (scheme, f"k_{name}{i}"), 10 ** random.uniform(-1, 1)
    return jgscm.reaction_network(reactions, {f"x{i}": 1.0 for i in range(size)}, rates)


def networks():
    for size in (125, 250, 500, 1000):
        began, model = time.process_time(), network(size)
        assert jgscm.solve(model).ok
        first, exogenous = time.process_time() - began, perturbed(model, 1000, np.random.default_rng(0))
        seconds, solution = shortest_time(lambda: jgscm.solve(model, exogenous), 1)  # noqa: B023
        assert solution.ok.all(), solution
        print(
            f"{size} species: first result after {first:.1f} s (goal 60 s),",
            f"then {seconds * 1e3 / size:.2f} µs a draw and species",
        )


if __name__ == "__main__":
    for part in (networks, screen):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()

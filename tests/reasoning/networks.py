"""Random mass-action networks, and a check of points against a derived model's algebraic constraints."""

import jax
import numpy as np

import jgscm


def random_network(seed):
    """A network of 3 to 6 species, its stoichiometric matrix, and a random target."""
    generator = np.random.default_rng(seed)
    names = [f"X{i}" for i in range(generator.integers(3, 7))]
    reactions, columns = {}, []
    for _ in range(generator.integers(2, len(names) + 1)):
        sides = [generator.choice(names, generator.choice(3, p=[0.1, 0.55, 0.35])).tolist() for _ in range(2)]
        for left, right in [sides, sides[::-1]][: 1 + (generator.random() < 0.7)]:
            reactions[f"r{len(reactions)}"] = f"{' + '.join(left)} -> {' + '.join(right)}", f"k{len(reactions)}"
            columns.append([right.count(name) - left.count(name) for name in names])
    ode = jgscm.reaction_network(reactions, dict.fromkeys(names, 1.0), {k: 1.0 for _, k in reactions.values()})
    return ode, np.transpose(columns), generator.choice(names, generator.integers(3), replace=False).tolist()


def random_values(names, seed, count):
    generator = np.random.default_rng(seed)
    return {name: np.exp(generator.normal(0, 0.7, count)) for name in names}


def violations(derived, values, exogenous):
    """Each draw's largest residual, as a share of the size of its terms, which small changes of all numbers reveal.

    An amount counts as at least a millionth of the largest, so that one that has died out has a size too.
    """
    algebraic, generator, step = derived.algebraic, np.random.default_rng(0), 1e-3
    amounts = [*values.values(), *(x for name, x in exogenous.items() if name.endswith("(0)"))]
    least = 1e-6 * np.max(np.abs(amounts), axis=0)

    def jittered(numbers, floor):
        shares = {name: np.r_[0, step * generator.uniform(-1, 1, 8)][:, None] for name in numbers}
        return {name: np.asarray(x) * (1 + shares[name]) + abs(shares[name]) * floor for name, x in numbers.items()}

    residuals = jax.vmap(jax.vmap(algebraic.residuals))(jittered(values, least), jittered(exogenous, 0.0))
    found = np.array([np.zeros((9, len(least))), *residuals.values()])
    terms = np.max(abs(found - found[:, :1]), axis=1) / step
    return np.max(abs(found[:, 0]) / np.where(found[:, 0] == 0, 1.0, terms), axis=0)


def compare(seed, count):
    """For one network under a random clamp: the ODE's solution, the derived model's, and the limits' violations."""
    ode, _, target = random_network(seed)
    doses, exogenous = random_values(target, seed, count), random_values(ode.exogenous, seed + 1, count)
    derived = jgscm.derive(ode).do(doses)
    with jax.enable_x64(True):
        limit = jgscm.solve(ode.do(doses), exogenous)
        missed = violations(derived, limit.values, exogenous)[np.asarray(limit.ok)]
        return limit, jgscm.solve(derived, exogenous), missed

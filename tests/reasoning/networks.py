"""Random mass-action networks, and a check of points against a derived model's algebraic constraints."""

import jax
import jax.numpy as jnp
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
    """Each draw's largest residual, as a share of how much it moves when every number moves by its own size."""
    algebraic = derived.algebraic

    def share(values, exogenous):
        def residuals(values, exogenous):
            return jnp.concatenate([jnp.zeros(1), *map(jnp.ravel, algebraic.residuals(values, exogenous).values())])

        largest = jnp.max(jnp.concatenate([abs(jnp.ravel(x)) for x in [*values.values(), *exogenous.values()]]))
        slopes = jax.tree.leaves(jax.jacfwd(residuals, (0, 1))(values, exogenous))
        sizes = [abs(x) + 1e-6 * largest for x in jax.tree.leaves(values)] + list(map(abs, jax.tree.leaves(exogenous)))
        terms = sum(jnp.nan_to_num(abs(slope), posinf=0.0) * size for slope, size in zip(slopes, sizes, strict=True))
        # A product of amounts that all die out has no size of its own.
        return jnp.max(abs(residuals(values, exogenous)) / (terms + 1e-12 * largest))

    return np.asarray(jax.jit(jax.vmap(share))(dict(values), dict(exogenous)))


def compare(seed, count):
    """For one network under a random clamp: the ODE's solution, the derived model's, and the limits' violations."""
    ode, _, target = random_network(seed)
    doses, exogenous = random_values(target, seed, count), random_values(ode.exogenous, seed + 1, count)
    derived = jgscm.derive(ode).do(doses)
    with jax.enable_x64(True):
        limit = jgscm.solve(ode.do(doses), exogenous)
        missed = violations(derived, limit.values, exogenous)[np.asarray(limit.ok)]
        return limit, jgscm.solve(derived, exogenous), missed

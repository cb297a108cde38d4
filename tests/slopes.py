"""How far derivatives of equilibria lie from independent ones. benchmarks/derivative_checks.py runs all cases."""

import numpy as np

import jgscm
from tests import enzyme


def table_2_error(model, target, seed=0):
    """The largest error in any variable's derivative in any input, against complex steps in the closed forms."""
    inputs = {name: float(value[0]) for name, value in enzyme.random_exogenous(seed, 1).items()}
    inputs |= {name: np.random.default_rng([seed, ord(name)]).uniform(0.2, 3) for name in target}
    is_tied = target in ("C", "CP")

    def split(inputs):
        """Where C must equal k0 / k2, it follows them."""
        inputs = inputs | {"C": inputs["k0"] / inputs["k2"]} if is_tied else inputs
        return {name: x for name, x in inputs.items() if name not in target}, {name: inputs[name] for name in target}

    exogenous, doses = split(inputs)
    table, worst = jgscm.sensitivities(model.with_exogenous(exogenous).do(doses)), 0.0
    for name in inputs:
        moved_exogenous, moved_doses = split(inputs | {name: inputs[name] + 1e-30j})
        exact = enzyme.table_2(moved_exogenous, moved_doses)
        direction = [np.imag((moved_exogenous | moved_doses)[column]) for column in table.columns]
        errors = (table.to_numpy() @ direction - [np.imag(exact[variable]) for variable in table.index]) * 1e30
        worst = np.maximum(worst, abs(errors).max())
    return worst


def difference_error(model, step=1e-4):
    """The largest error of x_j · dy_i/dx_j against central differences, relative to |y_i| plus its own size.

    Variables below a millionth of the median count as having that size. Needs 64-bit types.
    """
    names = [name for name, value in model.exogenous.items() if value != 0]
    point = np.array([model.exogenous[name] for name in names])
    found = jgscm.sensitivities(model, names).to_numpy() * point
    factors = 1 + step * np.array([1, -1, 2, -2])[:, None, None] * np.eye(len(names))
    moved = jgscm.solve(model, dict(zip(names, (point * factors).reshape(-1, len(names)).T, strict=True)))
    values = moved.to_pandas().to_numpy().reshape(4, len(names), -1)
    exact = ((8 * (values[0] - values[1]) - (values[2] - values[3])) / (12 * step)).T
    sizes = abs(values[0, 0])[:, None]
    return (abs(found - exact) / (abs(exact) + np.maximum(sizes, 1e-6 * np.median(sizes[sizes > 0])))).max()

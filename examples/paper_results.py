"""Figure 1 and Tables 1 to 3 of Blom and Mooij, from `jgscm.derive`, each beside the paper's closed form.

Usage: python examples/paper_results.py
"""

import itertools

import jax
import numpy as np

import jgscm
from jgscm import paper


def enzyme_formulas(u, doses):
    """Table 2. Table 1 is a part of it, and swaps S and E under do(C) by mistake."""
    s, c, e = map(doses.get, "SCE")
    total, gap, release, flux = u["E(0)"] + u["C(0)"], u["S(0)"] - u["E(0)"], u["km1"] + u["k2"], u["k0"] / u["k2"]
    if c is None:
        c = flux if s is None else u["k1"] * s * (e / release if e else total / (release + u["k1"] * s))
        e = e or total - c
    elif s is None and e is None:
        if c != flux:
            return dict.fromkeys("SCEP", np.nan)
        e = (np.sqrt(gap**2 + 4 * flux * release / u["k1"]) - gap) / 2
    e = e or release * c / (u["k1"] * s)
    s = s or (u["k0"] + u["km1"] * c) / (u["k1"] * e)
    return {"S": s, "C": c, "E": e, "P": doses.get("P", u["k2"] * c / u["k3"])}


def network_formulas(u, doses):
    x1 = doses.get("X1", u["X1(0)"])
    ratio = u["k1"] * x1 / u["k2"]
    x2 = doses.get("X2", doses["X3"] / ratio if "X3" in doses else (u["X2(0)"] + u["X3(0)"]) / (1 + ratio))
    return {"X1": x1, "X2": x2, "X3": doses.get("X3", ratio * x2)}


def every_target(doses):
    return [dict(chosen) for size in range(len(doses) + 1) for chosen in itertools.combinations(doses.items(), size)]


def table(title, model, interventions, formulas, names):
    """Prints the solutions, and returns their largest relative distance from the formulas."""
    print(f"\n{title:<40}" + "".join(f"{name:>12}" for name in names))
    worst = 0.0
    for doses in interventions:
        solution, expected = jgscm.solve(model.do(doses)), formulas(model.exogenous, doses)
        found, exact = (np.array([values[name] for name in names], float) for values in (solution.values, expected))
        worst = np.max(np.where(np.isnan(found) & np.isnan(exact), 0.0, abs(found / exact - 1)), initial=worst)
        label = ", ".join(f"{name}={dose:.4g}" for name, dose in doses.items())
        print(f"{f'do({label})':<40}" + "".join(f"{x:12.7f}" if solution.ok else f"{'none':>12}" for x in found))
    print(f"Largest relative distance from the paper's formulas: {worst:.0e}")
    return worst


def figure_1():
    from matplotlib.figure import Figure

    ode = paper.enzyme().with_exogenous(
        {f"{name}(0)": np.random.default_rng(ord(name)).uniform(0.5, 2, 10) for name in "SECP"}
    )
    figure, times = Figure(figsize=(12, 3.6), layout="constrained"), np.linspace(0, 20, 201)
    panels = {"(a) no intervention": {}, "(b) do(S = 1)": {"S": 1.0}, "(c) do(E = 1)": {"E": 1.0}}
    for axes, (title, doses) in zip(figure.subplots(1, 3, sharey=True), panels.items(), strict=True):
        for colour, (name, paths) in enumerate(jgscm.simulate(ode.do(doses), times).values.items()):
            axes.plot(times, paths.T, color=f"C{colour}", linewidth=0.8)[0].set_label(name)
        axes.set(title=title, xlabel="time")
    figure.axes[0].set_ylabel("concentration")
    figure.axes[-1].legend()
    return figure


with jax.enable_x64(True):
    enzyme = jgscm.derive(paper.enzyme()).with_exogenous({"S(0)": 1.7, "E(0)": 0.6})
    balanced = enzyme.exogenous["k0"] / enzyme.exogenous["k2"]
    rows = [*every_target({"S": 1.2, "C": 0.5, "E": 0.9, "P": 2.0}), {"C": balanced}, {"C": balanced, "P": 2.0}]
    network = jgscm.derive(paper.network())
    distances = [
        table("Table 1", enzyme, [{}, {"S": 1.2}, {"C": balanced}, {"E": 0.9}], enzyme_formulas, "SCE"),
        table("Table 2", enzyme, rows, enzyme_formulas, "SCEP"),
        table("Table 3", network, every_target({"X1": 2.0, "X2": 0.7, "X3": 1.1}), network_formulas, network.variables),
    ]
figure_1().savefig("figure_1.png", dpi=130)
print("\nSaved figure_1.png")

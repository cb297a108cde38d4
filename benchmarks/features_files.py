"""Times coloured DAGs, CStrees, files, pictures and commands, at a usual size and at ten times that.

Usage: python benchmarks/features_files.py [WORD...], for the features whose names have one of the words.
A command's cold run is a fresh process with no compiled code on disk, and its warm run is another fresh process.
"""

import contextlib
import functools
import gc
import io
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import antimony
import jax
import numpy as np
import pandas as pd

import jgscm
from benchmarks.sweep import Feature, report
from jgscm import cstree, gaussian, plot

ROWS = 2_000


def dag(size):
    return gaussian.random_bpec(size, 3, seed=size)


def tied(size):
    """Colours that span the whole graph, so that the fit has no closed form."""
    graph = dag(size).graph
    return jgscm.ColoredDAG({(a, b): at % 7 for at, (a, _, b) in enumerate(graph.edges)}, nodes=graph.nodes)


def tree(size):
    return cstree.random_cstree({f"v{at}": [f"c{code}" for code in range(2 + at % 3)] for at in range(size)}, size)


def draws(model, n=ROWS):
    return jax.block_until_ready(jgscm.sample(model, 0, n))


@functools.cache
def table(make, size):
    return draws(make(size)).to_pandas()


def network(size):
    """An open network in Antimony: each species is made, decays, and is turned into another by a third."""
    partners = np.random.default_rng(size).integers(-6, 7, (size, 2))
    lines = []
    for at, (product, catalyst) in enumerate((np.arange(size)[:, None] + partners) % size):
        lines += [
            f"-> S{at}; a{at}; S{at} -> ; d{at} * S{at}; a{at} = {1 + at % 3}; d{at} = 0.{5 + at % 4}; S{at} = 1",
            f"S{at} -> S{product}; k{at} * S{at} * S{catalyst} / (1 + S{catalyst}); k{at} = 0.{2 + at % 5}",
        ]
    return "\n".join(lines)


@functools.cache
def sbml(size):
    antimony.loadAntimonyString(network(size))
    Path(f"{size}.xml").write_text(antimony.getSBMLString(antimony.getMainModuleName()))
    return f"{size}.xml"


@functools.cache
def cells(size):
    return jgscm.vary(jgscm.read_sbml(sbml(size)), 0.2)


def petab(size):
    """`size` species and conditions, with ten observables measured in each."""
    names = [f"{letter}{at}" for letter in "ak" for at in range(size)]
    pairs = [(f"y{at}", f"c{other}", 1.0, "inf") for at in range(10) for other in range(size)]
    tables = {
        "parameter": {"parameterId": names, "parameterScale": "log10", "estimate": 1, "nominalValue": 1.0}
        | {"lowerBound": 0.01, "upperBound": 100},
        "condition": {"conditionId": [f"c{at}" for at in range(size)], "d0": np.linspace(0.1, 2, size)},
        "observable": [{"observableId": f"y{x}", "observableFormula": f"S{x}", "noiseFormula": 0.1} for x in range(10)],
        "measurement": pd.DataFrame(pairs, columns=["observableId", "simulationConditionId", "measurement", "time"]),
    }
    for kind, columns in tables.items():
        pd.DataFrame(columns).to_csv(f"{kind}.tsv", sep="\t", index=False)
    files = ", ".join(f"{kind}_files: [{kind}.tsv]" for kind in list(tables)[1:])
    problem = f"format_version: 1\nparameter_file: parameter.tsv\nproblems: [{{sbml_files: [{sbml(size)}], {files}}}]"
    Path("problem.yaml").write_text(problem)
    return "problem.yaml"


def round_trip(subject):
    jgscm.save(subject, "saved.json")
    jgscm.load("saved.json")


def drawn(picture, *arguments):
    return lambda: picture(*arguments).savefig(io.BytesIO())


def dose_response(count):
    doses = np.linspace(0, 5, count)
    return drawn(plot.dose_response, draws(cells(4).do(S0=doses), 100), doses)


def courses_by_dose(count):
    model = cells(4).do(S0=np.linspace(0, 5, count))
    return drawn(plot.trajectories, jgscm.simulate(model, np.linspace(0, 9, 100), key=0, n=100))


def command(line):
    environment = os.environ | {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=Path.cwd())}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    words = [Path(sys.executable).with_name("jgscm"), *line.split()]
    return partial(subprocess.run, words, env=environment, check=True, stdout=subprocess.DEVNULL)


def csv(frame):
    frame.to_csv("data.csv", index=False)
    return "data.csv"


def measured(rows):
    doses = np.linspace(0.5, 3, 20).repeat(rows // 20)
    exact = jgscm.solve(jgscm.read_sbml(sbml(4)).do(S0=doses)).to_pandas().drop(columns="S0")
    return csv((exact + np.random.default_rng(0).normal(0, 0.05, exact.shape)).assign(**{"do(S0)": doses}))


def on(make, call, data=None):
    """`call` of a model, and of its table if `data` makes one."""
    return lambda size: partial(call, make(size), *([table(data, size)] if data else []))


def last_given_first(model):
    """The cost is exponential in how tangled the ancestors are: at 1,000 variables this can be refused."""
    return model.probability({model.order[-1]: "c0"}, {model.order[0]: "c1"})


def prepared(prepare, size):
    call = prepare(size)
    gc.freeze()  # or the collector would charge this call for all that earlier ones have left
    return call


FEATURES = [
    *(
        Feature(f"ColoredDAG: {name}", prepare, usual, "variables")
        for name, prepare, usual in [
            ("build", lambda size: partial(dag, size), 100),
            ("sample", on(dag, draws), 100),
            ("do, then mean", on(dag, lambda model: model.do(x0=1.0).mean()), 100),
            ("soft_do", on(dag, lambda model: model.soft_do("x0", variance=2.0)), 100),
            ("covariance", on(dag, jgscm.ColoredDAG.covariance), 100),
            ("log_prob", on(dag, jgscm.ColoredDAG.log_prob, dag), 100),
            ("fit", on(dag, jgscm.fit, dag), 100),
            ("fit with no closed form", on(tied, jgscm.fit, dag), 20),
            ("likelihood_ratio_test", on(dag, gaussian.likelihood_ratio_test, dag), 100),
            ("is_equivalent", on(dag, lambda model: gaussian.is_equivalent(model, model)), 50),
            ("residuals", on(dag, lambda model: gaussian.residuals(model, model.covariance())), 50),
            ("polynomials", on(partial(gaussian.random_dag, degree=1.5), gaussian.polynomials), 4),
            ("save and load", on(dag, round_trip), 100),
        ]
    ),
    Feature("ColoredDAG: sample rows", lambda n: partial(draws, dag(20), n), 50_000, "draws"),
    Feature(
        "ColoredDAG: bootstrap fits",
        lambda n: lambda: jgscm.fit(dag(20), gaussian.bootstrap(table(dag, 20), 0, n)),
        1_000,
        "resamples",
    ),
    *(
        Feature(f"CStree: {name}", prepare, usual, "variables")
        for name, prepare, usual in [
            ("build", lambda size: partial(tree, size), 100),
            ("sample", on(tree, draws), 100),
            ("do, then probability", on(tree, lambda model: last_given_first(model.do(v1="c0"))), 20),
            ("soft_do", on(tree, lambda model: model.soft_do("v1", "c0")), 100),
            ("log_prob", on(tree, jgscm.CStree.log_prob, tree), 100),
            ("fit", on(tree, jgscm.fit, tree), 100),
            ("predict", on(tree, lambda model, data: model.predict(data, model.order[0]), tree), 100),
            ("graph and contexts", on(tree, lambda model: (model.graph, model.minimal_contexts())), 100),
            ("is_equivalent", on(tree, lambda model: model.is_equivalent(model)), 100),
            ("save and load", on(tree, round_trip), 100),
        ]
    ),
    Feature("CStree: sample rows", lambda n: partial(draws, tree(20), n), 50_000, "draws"),
    Feature("read_sbml", on(sbml, jgscm.read_sbml), 100, "species"),
    Feature("read_antimony", on(network, jgscm.read_antimony), 30, "species"),
    Feature("read_petab", on(petab, jgscm.read_petab), 50, "species and conditions"),
    Feature(
        "PEtab likelihood", lambda n: jgscm.read_petab(petab(n)).negative_log_likelihood, 10, "species and conditions"
    ),
    Feature("write_draws: CSV", lambda n: partial(jgscm.write_draws, cells(4), 0, n, "a.csv"), 20_000, "draws"),
    Feature("write_draws: Parquet", lambda n: partial(jgscm.write_draws, cells(4), 0, n, "a.parquet"), 20_000, "draws"),
    Feature("plot.equilibria", lambda n: drawn(plot.equilibria, draws(cells(4), n)), 20_000, "draws"),
    Feature("plot.dose_response", dose_response, 100, "doses"),
    Feature(
        "plot.trajectories",
        lambda n: drawn(plot.trajectories, jgscm.simulate(cells(4), np.linspace(0, 9, n), key=0, n=100)),
        100,
        "times",
    ),
    Feature("plot.trajectories, by dose", courses_by_dose, 10, "doses"),
    Feature(
        "plot.sensitivities",
        lambda n: drawn(plot.sensitivities, pd.DataFrame(np.random.default_rng(0).normal(size=(n, 3 * n)))),
        30,
        "variables",
    ),
    Feature("plot.ordering", lambda n: drawn(plot.ordering, jgscm.causal_ordering(dag(n))), 10, "clusters"),
    Feature("plot.graph", lambda n: drawn(plot.graph, dag(n)), 20, "nodes"),
    Feature("plot.ldag", lambda n: drawn(plot.ldag, tree(n)), 10, "nodes"),
    Feature(
        "plot.staged_tree", lambda n: drawn(plot.staged_tree, cstree.random_cstree({"a": 4, "b": n})), 6, "categories"
    ),
    Feature("jgscm --help", lambda _: command("--help"), 1, "(no size)"),
    Feature("jgscm solve", lambda n: command(f"solve {sbml(n)} --do S0=1,2"), 10, "species"),
    Feature("jgscm sample", lambda n: command(f"sample {sbml(4)} --vary 0.2 -n {n} -o a.csv"), 20_000, "draws"),
    Feature("jgscm simulate", lambda n: command(f"simulate {sbml(n)} --until 9 -o a.csv"), 10, "species"),
    Feature("jgscm explain", lambda n: command(f"explain {sbml(n)} --do S0=1"), 10, "species"),
    Feature("jgscm fit", lambda n: command(f"fit {sbml(4)} {measured(n)} --free a1,a2,k1"), 200, "rows"),
    Feature("jgscm discover", lambda n: command(f"discover {csv(table(dag, n))}"), 10, "columns"),
]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        report(feature._replace(prepare=partial(prepared, feature.prepare)) for feature in FEATURES)

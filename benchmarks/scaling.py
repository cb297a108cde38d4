"""Measures how `solve`, `sample` and `simulate` scale: down to one draw, across cores, and beyond memory.

Usage: python benchmarks/scaling.py [peer] [single] [troubled] [cores] [streamed]

Each part runs in a process of its own, held to the cores that it names. Run it on an otherwise idle machine.
"""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

from benchmarks.peer import Peer, differences, shortest_time

ENZYME = """
-> S; k0; S + E -> C; k1*S*E - km1*C; C -> E + P; k2*C; P -> ; k3*P
k0 = 0.4; km1 = 0.3; k1 = 1.0; k2 = 1.1; k3 = 0.5; S = 1; E = 1; C = 1; P = 1
"""


def enzyme(random=False):
    import numpyro.distributions as dist

    import jgscm

    model = jgscm.read_antimony(ENZYME)
    return model.with_exogenous({f"{name}(0)": dist.Uniform(0.5, 2.0) for name in "SECP"}) if random else model


def starts(count):
    generator = np.random.default_rng(0)
    return {f"{name}(0)": generator.uniform(0.5, 2, count) for name in "SECP"}


def elapsed(run, repeats=3):
    """The least wall time of several calls after the first."""
    import jax

    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        jax.block_until_ready(run())
        times.append(time.perf_counter() - began)
    return min(times[1:])


def steady_state_peer():
    import antimony

    antimony.loadAntimonyString(ENZYME)
    return Peer(antimony.getSBMLString(antimony.getMainModuleName()), 1e3, moieties=True)


def against_steady_state():
    import jgscm

    model, peer, exogenous = enzyme(), steady_state_peer(), starts(10**6)
    seconds, solution = shortest_time(lambda: jgscm.solve(model, exogenous))
    runs = [peer.limits(model, exogenous, 20_000, peer.runner.steadyState) for _ in range(3)]
    assert solution.ok.all(), solution
    ours, theirs = 10**6 / seconds, 20_000 / min(seconds for seconds, _ in runs)
    agreed = np.mean(differences(solution, peer, runs[0][1]) < 1e-4)
    details = f"{ours:,.0f}/s against {theirs:,.0f}/s; {agreed:.1%} of answers agree"
    return [["Enzyme against steadyState(), one core", f"{ours / theirs:.1f}×", "≥ 5×", details]]


def one_draw():
    import jgscm

    model, exogenous, count = enzyme(), starts(2000), 2000
    draws = [{name: values[at] for name, values in exogenous.items()} for at in range(count)]
    assert jgscm.solve(model, draws[0]).ok
    own, given = (
        1e6 * shortest_time(lambda draws=draws: [jgscm.solve(model, draw).status for draw in draws])[0] / count
        for draws in ([None] * count, draws)
    )
    integrating, rooting = Peer.from_antimony(ENZYME, 1e3), steady_state_peer()
    simulate, steady = (
        1e6 * min(peer.limits(model, exogenous, count, run)[0] for _ in range(3)) / count
        for peer, run in ((integrating, None), (rooting, rooting.runner.steadyState))
    )
    details = f"{own:.0f} µs without them; libroadrunner: simulate {simulate:.0f} µs, steadyState {steady:.0f} µs"
    return [["One warm draw, four new values", f"{given:.0f} µs", "< 1,000 µs", details]]


def troubled_batches():
    import jgscm

    count, generator = 200_000, np.random.default_rng(0)
    is_troubled = generator.permutation(count) < count // 100
    # The Brusselator has a limit cycle for b > 2. The enzyme falls behind its inflow for k0 > k2 (E + C).
    brusselator = jgscm.read_antimony("-> X; 1; 2 X + Y -> 3 X; X^2*Y; X -> Y; b*X; X -> ; X; b = 1; X = 2; Y = 1")
    cases = [
        ("oscillating", jgscm.Status.OSCILLATES, brusselator, {}, "b", (0.5, 1.5), (2.5, 3.5)),
        ("diverging", jgscm.Status.DIVERGES, enzyme(), starts(count), "k0", (0.3, 0.5), (5, 6)),
    ]
    rows = []
    for word, verdict, model, others, name, calm, wild in cases:
        clean = generator.uniform(*calm, count)
        mixed = np.where(is_troubled, generator.uniform(*wild, count), clean)
        (before, solved), (after, judged) = (
            shortest_time(lambda given=others | {name: values}, model=model: jgscm.solve(model, given))
            for values in (clean, mixed)
        )
        assert solved.ok.all() and np.array_equal(judged.status, np.where(is_troubled, verdict, 0)), judged
        details = f"{1e3 * after:.0f} ms against {1e3 * before:.0f} ms"
        rows.append([f"1% of draws {word}, against none", f"{after / before:.2f}×", "≤ 1.5×", details])
    return rows


def batch_times():
    import jax

    import jgscm

    model, random, many, few = enzyme(), enzyme(random=True), starts(10**6), starts(50_000)
    some, portable = {name: values[:200_000] for name, values in many.items()}, jgscm.Options(compiler="xla")

    def substrate(exogenous):
        return jgscm.solve(model, exogenous).values["S"]

    jitted, gradient = jax.jit(substrate), jax.jit(jax.grad(lambda exogenous: substrate(exogenous).sum()))
    on_device, fewer = jax.device_put((many, starts(300_000)))
    calls = {
        "solve": lambda: substrate(many),
        "sample": lambda: jgscm.sample(random, 0, 10**6),
        "solve under jit": lambda: jitted(on_device),
        "gradient under jit": lambda: gradient(fewer),
        "simulate": lambda: jgscm.simulate(model, np.linspace(1, 20, 20), some),
        'solve with compiler="xla"': lambda: jgscm.solve(model, few, options=portable),
    }
    return {name: elapsed(call) for name, call in calls.items()}


def across_cores():
    if len(os.sched_getaffinity(0)) < 2:
        return [["Two cores against one", "-", "≥ 1.7×", "this machine has one core"]]
    one, two = (in_process(batch_times, cores) for cores in (1, 2))
    return [
        [
            f"Two cores against one: {name}",
            f"{one[name] / two[name]:.2f}×",
            "≥ 1.7×",
            f"{two[name]:.3f} s against {t:.3f} s",
        ]
        for name, t in one.items()
    ]


def streamed_draws():
    import jgscm

    model, seconds = enzyme(random=True), {}
    for count in (10**4, 10**7, 10**8):
        began = time.perf_counter()
        summary = jgscm.summarize(model, 0, count, progress=False)
        seconds[count] = time.perf_counter() - began
        assert summary.counts() == {jgscm.Status.SOLVED: count}, summary
    # E settles at E(0) + C(0) - k0 / k2.
    np.testing.assert_allclose([summary.mean["E"], summary.variance["E"]], [2.5 - 0.4 / 1.1, 0.375], 1e-3)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    details = f"{seconds[10**8]:.1f} s against {seconds[10**7]:.1f} s; cores: {len(os.sched_getaffinity(0))}"
    return [
        ["10^8 streamed draws: peak memory", f"{peak:.2f} GB", "< 1 GB", "of the whole process"],
        ["10^8 streamed draws against 10^7", f"{seconds[10**8] / seconds[10**7]:.1f}×", "about 10×", details],
    ]


def in_process(function, cores):
    chosen = sorted(os.sched_getaffinity(0))[-cores:]
    command = [sys.executable, __file__, "--call", function.__name__]
    output = subprocess.check_output(command, preexec_fn=lambda: os.sched_setaffinity(0, chosen), text=True)
    return json.loads(output.splitlines()[-1])


def print_rows(rows):
    for measure, found, goal, details in rows:
        print(f"{measure:<50} {found:>12}  {goal:<11} {details}", flush=True)


PARTS = {
    "peer": lambda: in_process(against_steady_state, 1),
    "single": lambda: in_process(one_draw, 1),
    "troubled": lambda: in_process(troubled_batches, 1),
    "cores": across_cores,
    "streamed": lambda: in_process(streamed_draws, len(os.sched_getaffinity(0))),
}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--call"]:
        print(json.dumps(globals()[sys.argv[2]]()))
    elif set(sys.argv[1:]) - PARTS.keys():
        sys.exit(__doc__)
    else:
        print_rows([["Measure", "Found", "Goal", ""]])
        for part in sys.argv[1:] or PARTS:
            print_rows(PARTS[part]())

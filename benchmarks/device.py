"""Runs the device tests and benchmarks on JAX's default platform, a GPU if there is one, and prints a table.

Usage: python benchmarks/device.py [--no-tests]

diffrax gets one device and float64, as does the library in that comparison. Compilation is not timed.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the tests' processes need the card too

import diffrax  # noqa: E402
import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402

import jgscm  # noqa: E402
from benchmarks.scaling import elapsed, print_rows, starts  # noqa: E402
from benchmarks.scaling import enzyme as enzyme_model  # noqa: E402
from tests import enzyme  # noqa: E402
from tests.shared_data import SHARED  # noqa: E402

ACCURACY = 1e-6
CASCADE = SHARED / "biomodels" / "BIOMD0000000009.xml"


def tests():
    command = [sys.executable, "-m", "pytest", "-q", "tests/engine/test_devices.py"]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if finished.returncode:
        print(finished.stdout, finished.stderr, file=sys.stderr)
    last = finished.stdout.strip().rpartition("\n")[2]
    print_rows([["Device tests", "FAILED" if finished.returncode else "passed", "", last]])
    return finished.returncode


def error_of(values, exogenous):
    """The largest relative difference from the closed form."""
    expected = enzyme.table_2(enzyme.RATES | exogenous, {})
    return max(np.max(abs(np.asarray(values[name]) / expected[name] - 1)) for name in "SECP")


@jax.jit
def by_diffrax(states, tolerance, stillness):
    def rates(_, y, __):
        found = enzyme.rates(type("Draw", (), enzyme.RATES | dict(zip("SECP", y, strict=True))))
        return jnp.stack([found[name] for name in "SECP"])

    def limit(state):
        return diffrax.diffeqsolve(
            diffrax.ODETerm(rates),
            diffrax.Kvaerno5(),
            0.0,
            jnp.inf,
            None,
            state,
            stepsize_controller=diffrax.PIDController(rtol=tolerance, atol=tolerance / 100),
            event=diffrax.Event(diffrax.steady_state_event(rtol=stillness, atol=stillness / 100)),
            adjoint=diffrax.ForwardMode(),  # the plain loop, which keeps no checkpoints
            throw=False,
        ).ys[0]

    return dict(zip("SECP", jax.vmap(limit)(states).T, strict=True))


def against_diffrax(is_cpu):
    """diffrax gets the fastest of several tolerances at which its answers are within `ACCURACY`."""
    ours, theirs = (starts(count) for count in ((10**6, 500) if is_cpu else (10**7, 10**5)))
    options = jgscm.Options(devices=None if is_cpu else jax.local_devices()[:1])
    error = error_of(jgscm.solve(enzyme.ode, ours, options=options).values, ours)
    assert error < ACCURACY, f"the answers are off by {error:.1e}"
    rate = len(ours["S(0)"]) / elapsed(lambda: jgscm.solve(enzyme.ode, ours, options=options))
    states, runs = jnp.stack(list(theirs.values()), axis=1), []
    for tolerance in (1e-3, 1e-5, 1e-8):
        for stillness in (1e-7, 1e-8, 1e-9):
            if (missed := error_of(by_diffrax(states, tolerance, stillness), theirs)) < ACCURACY:
                seconds = elapsed(lambda settings=(tolerance, stillness): by_diffrax(states, *settings), repeats=2)
                runs.append((len(states) / seconds, tolerance, missed))
                break
    peer, tolerance, missed = max(runs)
    details = f"{rate:,.0f}/s within {error:.0e}, against {peer:,.0f}/s within {missed:.0e} at rtol {tolerance:g}"
    print_rows(
        [["Enzyme against vmap of diffrax Kvaerno5", f"{rate / peer:,.0f}×", f"≥ {50 if is_cpu else 10}×", details]]
    )


def throughput(name, model, count, goal):
    counts = jgscm.sample(model, 0, count).counts()
    rate = count / elapsed(lambda: jgscm.sample(model, 0, count), repeats=2)
    verdicts = ", ".join(f"{number:,} {status.name}" for status, number in counts.items())
    print_rows([[f"{name}: sample on all devices", f"{rate:.2e}/s", goal, verdicts]])


def main():
    jax.config.update("jax_enable_x64", True)
    is_cpu, devices = jax.default_backend() == "cpu", jax.local_devices()
    where = f"{len(os.sched_getaffinity(0))} CPU cores" if is_cpu else f"{len(devices)} × {devices[0].device_kind}"
    print(f"JAX {jax.__version__} on {where}")
    print_rows([["Measure", "Found", "Goal", ""]])
    code = 0 if "--no-tests" in sys.argv else tests()
    against_diffrax(is_cpu)
    throughput("Enzyme", enzyme_model(random=True), 10**6 if is_cpu else 10**7, "" if is_cpu else "1e8 on H100")
    if CASCADE.exists():
        cascade = jgscm.vary(jgscm.read_sbml(CASCADE), 0.2)
        throughput("BIOMD0000000009", cascade, 20_000 if is_cpu else 10**6, "" if is_cpu else "1e6 on H100")
    else:
        print(f"BIOMD0000000009 is left out: {CASCADE} is absent.")
    return code


if __name__ == "__main__":
    sys.exit(main())

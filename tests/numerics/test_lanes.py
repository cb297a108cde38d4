import shutil
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jgscm.numerics.control import repeat_while, when
from jgscm.numerics.lanes import run_in_lanes
from jgscm.numerics.native import handler
from jgscm.numerics.native.kernel import NativeKernel

pytestmark = pytest.mark.usefixtures("x64")


class Collatz:
    """Counts the steps to 1, which differ widely between neighbours. The pair swaps places in every step."""

    def start(self, row, shared):
        return row[0], jnp.zeros(()), row * jnp.ones(20), jnp.zeros(20)

    def advance(self, state, row, shared):
        def step(s):
            is_odd = s[0] > 2 * jnp.floor(s[0] / 2)
            return when(is_odd, lambda _: 3 * s[0] + 1, s[0] / 2), s[1] + 1, s[3], s[2]

        return repeat_while(lambda s: (s[0] > 1) & (s[1] < state[1] + 7), step, state)

    def finished(self, state):
        return state[0] == 1

    def result(self, state, row, shared):
        return jnp.concatenate([state[1][None], state[2][:1]])


def expected(number):
    steps, value = 0, number
    while value > 1:
        steps, value = steps + 1, 3 * value + 1 if value % 2 else value // 2
    return [steps, 0 if steps % 2 else number]


@pytest.mark.parametrize("count", [1, 3, 201])
def test_every_draw_gets_its_own_result(count):
    rows, kernel = np.arange(1.0, count + 1)[:, None], NativeKernel(Collatz(), 1)
    in_lanes = jax.jit(lambda rows: run_in_lanes(Collatz(), 16, rows, count, ()))
    for run in (kernel.on_host, jax.jit(kernel.in_xla), in_lanes):
        assert run(rows).tolist() == [expected(number) for number in range(1, count + 1)]


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler to read XLA's header")
def test_the_handler_matches_the_header_of_the_installed_xla(tmp_path):
    facts = {f"offsetof(XLA_FFI_{name.replace('.', ', ', 1)})": offset for name, offset in handler.OFFSETS.items()}
    facts["offsetof(XLA_FFI_Metadata_Extension, extension_base)"] = 0
    facts["XLA_FFI_Extension_Metadata"] = handler.METADATA_EXTENSION
    facts["XLA_FFI_ExecutionStage_EXECUTE"] = handler.EXECUTE_STAGE
    facts["XLA_FFI_API_MAJOR"] = handler.API_VERSION[0]
    facts[f"(XLA_FFI_API_MINOR >= {handler.API_VERSION[1]})"] = 1
    source = tmp_path / "layout.cc"
    checks = [f'static_assert({fact} == {value}, "{fact}");' for fact, value in facts.items()]
    source.write_text("\n".join(['#include "xla/ffi/api/c_api.h"', *checks]))
    subprocess.run(["cc", "-fsyntax-only", f"-I{jax.ffi.include_dir()}", source], check=True)

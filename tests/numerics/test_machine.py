import jax
import numpy as np

from jgscm.numerics.native import machine
from tests.numerics.running import natively


def test_compiled_code_is_kept_and_a_damaged_copy_is_replaced(tmp_path, monkeypatch, x64):
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    compilations, compile_ = [], machine._object_code
    monkeypatch.setattr(machine, "_object_code", lambda *args: compilations.append(1) or compile_(*args))

    def count_after_a_run():
        assert natively(lambda x: x * x, np.array([[3.0]])).item() == 9
        return len(compilations)

    assert [count_after_a_run(), count_after_a_run()] == [1, 1]
    (path,) = tmp_path.glob("jgscm-*")
    path.write_bytes(path.read_bytes()[:100])
    assert [count_after_a_run(), count_after_a_run()] == [2, 2]

"""Checks that need their own process, since JAX fixes its devices when it starts. `test_devices.py` runs them."""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from jax.sharding import Mesh, PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal

import jgscm
from jgscm.engine import devices as engine

jax.config.update("jax_enable_x64", "x64" in sys.argv)

# x settles at k / d, unless a negative d makes it run away.
leaky = jgscm.ODE(lambda v: {"x": v.k - v.d * v.x}, {"x": 0.0}, {"k": dist.LogNormal(), "d": dist.Uniform(-0.1, 1.0)})


def assert_same(found, expected):
    assert found.counts() == expected.counts()
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_array_equal(ours, theirs, strict=True)


def assert_right(solution):
    k, d = (np.asarray(solution.exogenous[name]) for name in "kd")
    assert_allclose(solution.values["x"], np.where(d > 0, k / d, np.nan), rtol=1e-6)


def eager_calls():
    engine._KERNEL_ROWS = 256  # so that a small batch takes several chunks
    everywhere = jgscm.Options(devices=jax.devices())
    dosed = leaky.with_exogenous(k=dist.LogNormal(np.array([0.0, 1.0, 2.0])))
    assert_right(expected := jgscm.sample(dosed, 5, 1001))
    for options in (jgscm.Options(devices=jax.devices()[:1]), everywhere):
        assert_same(jgscm.sample(dosed, 5, 1001, options=options), expected)
    compiled = engine._solved._cache_size()
    pieces = [piece.values["x"] for piece in jgscm.stream(dosed, 5, 1001, chunk=512, options=everywhere)]
    assert_array_equal(np.concatenate(pieces, axis=1), expected.values["x"])
    grid = {"k": np.arange(1.0, 31.0)[:, None], "d": np.linspace(0.5, 1, 29)}
    assert_same(jgscm.solve(leaky, grid, options=everywhere), jgscm.solve(leaky, grid))
    assert jgscm.solve(leaky, {"k": 3.0, "d": 2.0}, options=everywhere).values["x"] == 1.5
    assert engine._solved._cache_size() == compiled, "a new batch shape compiled the solver again"
    course = jgscm.simulate(leaky, [1.0, 2.0], grid, options=everywhere).values["x"]
    k, d = grid["k"][..., None], grid["d"][:, None]
    assert_allclose(course, k / d * (1 - np.exp(-d * [1.0, 2.0])), rtol=1e-6)


def portable_solver():
    """What an accelerator runs. Nothing may come back to the host before the result is read."""
    options = jgscm.Options(compiler="xla", devices=jax.devices())
    with jax.transfer_guard_device_to_host("disallow"):
        solution = jgscm.sample(leaky, 5, 4000, options=options)
    assert_right(solution)


def traced_calls():
    everywhere, key = jgscm.Options(devices=jax.devices()), jax.random.key(5)
    found = jax.jit(lambda key: jgscm.sample(leaky, key, 100, options=everywhere))(key)
    assert_array_equal(found.values["x"], jgscm.sample(leaky, key, 100).values["x"])

    def total(k, d):
        return jgscm.solve(leaky, {"k": k, "d": d}, options=everywhere).values["x"].sum()

    k = jnp.arange(1.0, 8.0)
    by_k, by_d = jax.jit(jax.grad(total, (0, 1)))(k, 2.0)
    assert_allclose([*by_k, by_d], [0.5] * 7 + [-7], rtol=1e-6)
    course = jax.jit(lambda k: jgscm.simulate(leaky, [1.0], {"k": k, "d": 1.0}, options=everywhere))(k)
    assert_allclose(course.values["x"][:, 0], k * (1 - np.exp(-1)), rtol=1e-6)


def shard_map_of_the_caller():
    def halves(k, d):
        return jgscm.solve(model, {"k": k, "d": d}).values["x"]

    model = jgscm.GSCM(["x"], {"law": lambda v: v.k - v.d * v.x}, {"k": 1.0, "d": 1.0})
    k, split = jnp.arange(2.0 * jax.device_count()), PartitionSpec("i")
    mapped = jax.shard_map(mesh=Mesh(jax.devices(), ("i",)), in_specs=(split, PartitionSpec()), out_specs=split)(halves)
    assert_allclose(jax.jit(mapped)(k, 2.0), k / 2)
    by_k, by_d = jax.jit(jax.grad(lambda k, d: mapped(k, d).sum(), (0, 1)))(k, 2.0)
    assert_allclose([*by_k, by_d], [0.5] * len(k) + [-k.sum() / 4], rtol=1e-6)


def one_of_two_hosts(address, rank, folder):
    jax.distributed.initialize(address, 2, int(rank), coordinator_bind_address=address, initialization_timeout=120)
    everywhere, path = jgscm.Options(devices=jax.devices()), Path(folder, "draws.parquet")
    assert (jax.process_count(), jax.device_count()) == (2, 4)
    expected = jgscm.sample(leaky, 5, 1001)
    assert_same(jgscm.sample(leaky, 5, 1001, options=everywhere), expected)
    assert_same(
        *(jgscm.solve(leaky, {"k": np.arange(8.0), "d": 1.0}, options=o) for o in (everywhere, jgscm.Options()))
    )
    shares = []
    summary = jgscm.summarize(leaky, 5, 1001, options=everywhere, progress=lambda _, total: shares.append(total))
    assert summary.counts() == expected.counts() and shares[0] == 500 + int(rank)
    assert_allclose(summary.mean["x"], np.nanmean(np.asarray(expected.values["x"], float)), rtol=1e-12)
    assert jgscm.write_draws(leaky, 5, 1001, path, options=everywhere).counts() == expected.counts()
    assert_array_equal(pd.read_parquet(path)["x"], expected.values["x"])
    with pytest.raises((ValueError, RuntimeError), match="no folder"):
        jgscm.write_draws(leaky, 5, 1001, Path(folder, "absent", "a.parquet"), options=everywhere)


if __name__ == "__main__":
    if sys.argv[1] == "host":
        one_of_two_hosts(*sys.argv[2:])
    else:
        for check in [name for name in sys.argv[1:] if name != "x64"]:
            globals()[check]()

import jax.numpy as jnp

from jgscm.numerics.native.kernel import NativeKernel


class Once:
    """A search that applies one function to its row."""

    def __init__(self, function):
        self.function = function

    def start(self, row, shared):
        return self.function(row)

    def advance(self, state, row, shared):
        return state

    def finished(self, state):
        return jnp.asarray(True)

    def result(self, state, row, shared):
        return state


def natively(function, rows):
    return NativeKernel(Once(function), rows.shape[1]).on_host(rows)

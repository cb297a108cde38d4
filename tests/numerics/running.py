from jgscm.numerics.lanes import Once
from jgscm.numerics.native.kernel import NativeKernel


def natively(function, rows):
    return NativeKernel(Once(function), rows.shape[1]).on_host(rows)

"""Calls by address, through which one compiled search serves every score."""

from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types

intrinsic: Any = extending.intrinsic  # its stubs keep the typing context as an argument


@intrinsic
def call_compiled(_: Any, address: Any, context: Any, node: Any, parents: Any, count: Any, changes: Any) -> Any:
    """`double score(void *context, int64 node, int32 *parents, int64 count, double *changes, int64 exact)`.

    It returns `LocalScore.local` and writes `toggles` to `changes`, of which only the gains need be exact here.
    """

    def generate(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, pointer = ir.IntType(64), cgutils.voidptr_t
        kinds = [pointer, word, pointer, word, pointer, word]
        values = [*arguments[1:], word(0)]
        values = [builder.inttoptr(x, pointer) if kind is pointer else x for x, kind in zip(values, kinds, strict=True)]
        return builder.call(
            builder.inttoptr(arguments[0], ir.FunctionType(ir.DoubleType(), kinds).as_pointer()), values
        )

    return types.float64(*[types.int64] * 6), generate


@intrinsic
def call_python(_: Any, address: Any) -> Any:
    """Calls the Python object with this `id`. Unlike with a ctypes callback, its errors and Ctrl-C propagate."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        result = python.call_function_objargs(builder.inttoptr(arguments[0], python.pyobj), [])
        python.decref(result)
        python.gil_release(lock)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.void(types.int64), generate

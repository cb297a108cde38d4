"""Lets a kernel hand a pivoted solve back to Python."""

import ctypes

import llvmlite.binding as llvm
import numpy as np

from jgscm.numerics.native.writer import LANES, Writer
from jgscm.numerics.pivoting import Pattern, on_host

_NAME = "jgscm_solve_pivoted"
_DOUBLES = ctypes.POINTER(ctypes.c_double)


def write_pivoted_solve(writer: Writer, pattern: Pattern, size: int, pointers: list[str]) -> None:
    """`pointers` are those of the arguments of `solve_pivoted`, and of its result."""
    parts, count = writer.module.parts, len(pattern[0])
    table = f"pattern{len(parts)}"
    parts[table] = (
        f"@{table} = private constant [{2 * count} x i64] [{', '.join(f'i64 {i}' for i in sum(pattern, ()))}]"
    )
    parts[_NAME] = f"declare void @{_NAME}(i64, i64, ptr, ptr, ptr, ptr, ptr)"
    writer.do(f"call void @{_NAME}(i64 {size}, i64 {count}, ptr @{table}, {', '.join(f'ptr {p}' for p in pointers)})")


@ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64), *[_DOUBLES] * 4)
def _solve(size: int, count: int, table: int, entries: int, rhs: int, row_sizes: int, solution: int) -> None:
    matrices = np.ctypeslib.as_array(entries, (count, LANES))
    sides, sizes, found = (np.ctypeslib.as_array(pointer, (size, LANES)) for pointer in (rhs, row_sizes, solution))
    rows, columns = np.ctypeslib.as_array(table, (2, count))
    found[:] = np.nan
    for lane in np.flatnonzero(np.isfinite(sides).all(axis=0) & np.isfinite(matrices).all(axis=0)):
        found[:, lane] = on_host(rows, columns, matrices[:, lane], sides[:, lane], sizes[:, lane])


llvm.add_symbol(_NAME, ctypes.cast(_solve, ctypes.c_void_p).value)

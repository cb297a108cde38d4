"""JAX's operations on one element of each draw."""

import functools
import math
from typing import Any

from jgscm.numerics.expressions import COMPARISONS, OPERATIONS
from jgscm.numerics.native.writer import LANES, REAL, TRUTH, Writer, literal


def write_element(writer: Writer, name: str, params: Any, is_truth: bool, truths: list[bool], args: list[str]) -> str:
    """`is_truth` and `truths` tell whether the result and the arguments are truth values."""
    match name:
        case "and" | "or" | "xor":
            return writer.let(f"{name} {TRUTH} {args[0]}, {args[1]}")
        case "not":
            return writer.let(f"xor {TRUTH} {args[0]}, splat (i1 1)")
        case "select_n" if truths[0]:
            return writer.select(args[0], args[2], args[1], TRUTH if is_truth else REAL)
        case "add_any":
            return writer.operate("add", *args)
        case "integer_pow" if params["y"]:
            power = functools.reduce(functools.partial(writer.operate, "mul"), args * abs(params["y"]))
            return power if params["y"] > 0 else writer.operate("div", literal(1.0), power)
        case "convert_element_type" | "copy" | "stop_gradient":
            return args[0] if is_truth == truths[0] else (writer.as_truth if is_truth else writer.as_real)(args[0])
        case "is_finite":
            return writer.compare("lt", writer.operate("abs", args[0]), literal(math.inf))
        case "unvmap_any":
            return writer.let(f"select i1 {writer.any_lane(args[0])}, {TRUTH} splat (i1 1), {TRUTH} splat (i1 0)")
        case "lane_mean":
            return writer.operate("mul", writer.lane_sum(args[0]), literal(1 / LANES))
    if name in COMPARISONS and not truths[0]:
        return writer.compare(name, *args)
    if name in OPERATIONS and not any(truths):
        return writer.operate(name, *args)
    raise NotImplementedError(f"The native compiler has no translation of {name!r} with {params}.")

"""Solves y = f(u) for u by undoing the operations of f in turn, which proves that there is no other solution."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.core
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal
from jax.scipy import special

_INVERSES: dict[str, Callable[[Any], Any]] = {
    "exp": jnp.log,
    "expm1": jnp.log1p,
    "log": jnp.exp,
    "log1p": jnp.expm1,
    "logistic": special.logit,
    "tanh": jnp.arctanh,
    "sinh": jnp.arcsinh,
    "asinh": jnp.sinh,
    "erf": special.erfinv,
    "cbrt": lambda y: y**3,
    "sqrt": lambda y: jnp.where(y >= 0, y**2, jnp.nan),
    "reciprocal": jnp.reciprocal,
}
_LINEAR = {"add", "sub", "neg", "convert_element_type", "copy", "reshape", "broadcast_in_dim", "squeeze", "slice"}
_LINEAR |= {"concatenate", "reduce_sum", "transpose", "stack"}


class NotInvertible(Exception):
    """It holds the name of the operation that cannot be undone."""


class _Line(NamedTuple):
    """slope · g(inner) + offset, where g is named by `op`. Without an `inner` it is slope · u + offset."""

    slope: Any
    offset: Any
    op: str = ""
    inner: "_Line | None" = None


def inverted(function: Callable[[jax.Array], jax.Array], value: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The u at which an elementwise function has this value, and log |du/dy|. They are NaN where there is none."""
    closed = _inlined(function, value)
    known: dict[Any, Any] = dict(zip(closed.jaxpr.constvars, closed.consts, strict=True))
    known[closed.jaxpr.invars[0]] = _Line(1.0, 0.0)

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, Literal) else known[variable]

    for equation in closed.jaxpr.eqns:
        operands = list(map(read, equation.invars))
        if any(isinstance(operand, _Line) for operand in operands):
            if equation.outvars[0].aval.shape != value.shape:
                raise NotInvertible(equation.primitive.name)
            known[equation.outvars[0]] = _applied(equation, *operands)
        else:
            inputs = list(dict.fromkeys(x for x in equation.invars if not isinstance(x, Literal)))
            alone = closed.jaxpr.replace(constvars=[], invars=inputs, outvars=equation.outvars, eqns=[equation])
            known.update(zip(equation.outvars, jax.core.eval_jaxpr(alone, [], *map(read, inputs)), strict=True))
    line, log_slope = read(closed.jaxpr.outvars[0]), jnp.zeros_like(value)
    if not isinstance(line, _Line):
        raise NotInvertible("a constant")
    while line is not None:
        slope = jnp.broadcast_to(line.slope, value.shape)
        value, log_slope = (value - jnp.broadcast_to(line.offset, value.shape)) / slope, log_slope - jnp.log(abs(slope))
        if line.op:
            value, slope = jax.jvp(_INVERSES[line.op], (value,), (jnp.ones_like(value),))
            log_slope += jnp.log(abs(slope))
        line = line.inner
    return value, log_slope


def is_affine(function: Callable[[jax.Array], jax.Array], example: jax.Array) -> bool:
    """Whether the function's operations show that it is linear, up to a constant."""
    jaxpr = _inlined(function, example).jaxpr
    for equation, moving in _dependent(jaxpr):
        name = equation.primitive.name
        is_scaled = (name in ("mul", "dot_general") and not all(moving)) or (name == "div" and not moving[1])
        if not (is_scaled or name in _LINEAR):
            return False
    return True


def _inlined(function: Callable[[jax.Array], jax.Array], example: jax.Array) -> ClosedJaxpr:
    with jax.disable_jit():
        return jax.make_jaxpr(function)(example)


def _dependent(jaxpr: Jaxpr) -> Iterator[tuple[JaxprEqn, list[bool]]]:
    """The equations that read the input, with those of their operands that do."""
    reached = set(jaxpr.invars)
    for equation in jaxpr.eqns:
        moving = [not isinstance(variable, Literal) and variable in reached for variable in equation.invars]
        if any(moving):
            reached.update(equation.outvars)
            yield equation, moving


def _applied(equation: JaxprEqn, a: Any, b: Any = None, *_: Any) -> _Line:
    name, is_first, is_second = equation.primitive.name, isinstance(a, _Line), isinstance(b, _Line)
    is_real = jnp.issubdtype(equation.params.get("new_dtype", float), jnp.floating)
    if is_real and name in ("convert_element_type", "copy", "broadcast_in_dim"):
        return a
    if name == "neg":
        return _scaled(a, -1.0)
    if name in _INVERSES:
        return _Line(1.0, 0.0, name, a)
    if name in ("add", "sub"):
        b = b if name == "add" else _scaled(b, -1.0) if is_second else -b
        line, other = (a, b) if is_first else (b, a)
        if not (is_first and is_second):
            return line._replace(offset=line.offset + other)
        if a.op == b.op and a.inner is b.inner:
            return a._replace(slope=a.slope + b.slope, offset=a.offset + b.offset)
    if name == "mul" and is_first != is_second:
        return _scaled(a, b) if is_first else _scaled(b, a)
    if name == "div" and is_first != is_second:
        return _scaled(a, 1 / b) if is_first else _Line(a, 0.0, "reciprocal", b)
    raise NotInvertible(name)


def _scaled(line: _Line, factor: Any) -> _Line:
    return line._replace(slope=line.slope * factor, offset=line.offset * factor)

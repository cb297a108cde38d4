"""exp, log and pow on whole vectors, to a few roundings. The C library takes the lanes one at a time."""

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jgscm.numerics.native.writer import Writer

_LN2 = math.log(2)
_LOG2_E = (1.4426950408889634, 2.0355273740931033e-17)  # the nearest double, and what it lacks
_EXP2_SERIES = [_LN2**k / math.factorial(k) for k in range(14)]
_ATANH_SERIES = [2 / (2 * k + 1) for k in range(11)]
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_WHOLE_BITS = 4
_ROUNDER = 1.5 * 2**52  # adding it leaves the nearest whole number in the low bits


class Elementary:
    """Each method writes one function of its arguments' registers. Subnormal numbers count as zero."""

    def __init__(self, writer: "Writer") -> None:
        self._writer = writer

    def exp(self, x: str) -> str:
        x = self._clipped(x, 800.0)
        high = self._do("mul", x, _LOG2_E[0])
        return self._exp2(high, self._do("fma", x, _LOG2_E[1], self._do("fma", x, _LOG2_E[0], self._do("neg", high))))

    def log(self, x: str) -> str:
        exponent, rest = self._log_parts(x)
        found = self._where("lt", x, math.inf, self._do("fma", exponent, _LN2, rest), x)
        return self._where("lt", x, 0.0, math.nan, self._where("eq", x, 0.0, -math.inf, found))

    def pow(self, x: str, y: str) -> str:
        """Most exponents, such as Hill coefficients, are small whole numbers, and need only a few products."""
        writer, product, squares, left = self._writer, self._writer.number(1.0), [x], y
        while len(squares) < _WHOLE_BITS:
            squares.append(self._do("mul", squares[-1], squares[-1]))
        for bit in reversed(range(_WHOLE_BITS)):
            product = self._where("ge", left, 2.0**bit, self._do("mul", product, squares[bit]), product)
            left = self._where("ge", left, 2.0**bit, self._do("sub", left, 2.0**bit), left)
        found, is_other = writer.variable(product), writer.compare("ne", left, writer.number(0.0))
        with writer.only_if(writer.any_lane(is_other)):
            writer.store(writer.select(is_other, self._any_power(x, y), product), found)
        return writer.load(found)

    def _any_power(self, x: str, y: str) -> str:
        size, power = self._do("abs", x), self._clipped(y, 1e300)
        exponent, rest = self._log_parts(size)
        high = self._do("mul", power, exponent)
        rounding = self._do("fma", power, exponent, self._do("neg", high))
        found = self._exp2(high, self._do("fma", power, self._do("mul", rest, _LOG2_E[0]), rounding))
        at_zero, at_infinity = (self._where("gt", y, 0.0, a, self._where("lt", y, 0.0, b, y)) for a, b in _EXTREMES)
        found = self._where("eq", size, 0.0, at_zero, self._where("eq", size, math.inf, at_infinity, found))
        half = self._do("mul", y, 0.5)
        signed = self._where("eq", self._do("floor", half), half, found, self._do("neg", found))
        found = self._where("lt", x, 0.0, self._where("eq", self._do("floor", y), y, signed, math.nan), found)
        return self._where("eq", y, 0.0, 1.0, self._where("eq", x, 1.0, 1.0, self._where("ne", x, x, x, found)))

    def _log_parts(self, x: str) -> tuple[str, str]:
        """(k, r) with log x = k log 2 + r and |r| ≤ log(2) / 2."""
        bits = self._writer.as_bits(x)
        exponent = self._writer.on_bits("ashr", self._writer.on_bits("sub", bits, _ROOT_HALF_BITS), 52)
        mantissa = self._writer.from_bits(self._writer.on_bits("sub", bits, self._writer.on_bits("shl", exponent, 52)))
        s = self._do("div", self._do("sub", mantissa, 1.0), self._do("add", mantissa, 1.0))
        rounder = self._writer.as_bits(self._writer.number(_ROUNDER))
        whole = self._do("sub", self._writer.from_bits(self._writer.on_bits("add", exponent, rounder)), _ROUNDER)
        return whole, self._do("mul", s, self._polynomial(_ATANH_SERIES, self._do("mul", s, s)))

    def _exp2(self, high: str, low: str) -> str:
        """2 to the power high + low."""
        total = self._do("add", high, low)
        whole = self._do("floor", self._do("add", self._clipped(total, 1100.0), 0.5))
        found = self._polynomial(_EXP2_SERIES, self._clipped(self._do("add", self._do("sub", high, whole), low), 1.0))
        half = self._do("floor", self._do("mul", whole, 0.5))
        for part in (half, self._do("sub", whole, half)):  # one factor alone could overflow
            biased = self._writer.as_bits(self._do("add", part, _ROUNDER + 1023))
            found = self._do("mul", found, self._writer.from_bits(self._writer.on_bits("shl", biased, 52)))
        return found

    def _polynomial(self, coefficients: list[Any], x: str) -> str:
        """Estrin's scheme, whose chains of dependent operations are short."""
        while len(coefficients) > 1:
            pairs = zip(coefficients[::2], coefficients[1::2], strict=False)
            odd = coefficients[-1:] * (len(coefficients) % 2)
            coefficients, x = [self._do("fma", b, x, a) for a, b in pairs] + odd, self._do("mul", x, x)
        return coefficients[0]

    def _clipped(self, x: str, bound: float) -> str:
        return self._where("gt", x, bound, bound, self._where("lt", x, -bound, -bound, x))

    def _where(self, op: str, *args: str | float) -> str:
        a, b, yes, no = map(self._writer.number, args)
        return self._writer.select(self._writer.compare(op, a, b), yes, no)

    def _do(self, op: str, *args: str | float) -> str:
        return self._writer.operate(op, *map(self._writer.number, args), exactly=True)


_EXTREMES = ((0.0, math.inf), (math.inf, 0.0))

"""Every MathML function against the standard library, and time derivatives against differences."""

import math

import pytest

from tests.io.documents import assignment, parameter, rate_rule, rates, rule, start

X = 0.6
SMOOTH = {
    "-x + 2 * x - x / 3": X * 2 / 3,
    "3 / x": 3 / X,
    "x^3": X**3,
    "x^-2": X**-2,
    "x^1.5": X**1.5,
    "x^x": X**X,
    "(-x)^2": X**2,
    "sqrt(x)": math.sqrt(X),
    "root(4, x)": X**0.25,
    "root(3, -x)": -math.cbrt(X),
    "exp(x)": math.exp(X),
    "ln(x)": math.log(X),
    "log10(x)": math.log10(X),
    "log(2, x)": math.log2(X),
    "abs(-x)": X,
    "max(x, 0.1, -2)": X,
    "min(1, x)": X,
    "x * pi * exponentiale": X * math.pi * math.e,
    "arccosh(1 + x)": math.acosh(1 + X),
    "arcsech(x)": math.acosh(1 / X),
    "arccot(x)": math.atan(1 / X),
    "arccsch(x)": math.asinh(1 / X),
    "arcsec(1 + x)": math.acos(1 / (1 + X)),
    "arccsc(1 + x)": math.asin(1 / (1 + X)),
    "arccoth(1 + x)": math.atanh(1 / (1 + X)),
    **{f"{f}(x)": getattr(math, f)(X) for f in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{f}(x)": getattr(math, f"a{f}")(X) for f in ("sin", "cos", "tan", "sinh", "tanh")},
    **{
        f"{f}{h}(x)": 1 / getattr(math, g + h)(X)
        for f, g in [("sec", "cos"), ("csc", "sin"), ("cot", "tan")]
        for h in ("", "h")
    },
}
OTHERS = {
    "piecewise(1, x > 1, 2 * x, x > 0, 3)": 2 * X,
    "floor(-x)": -1,
    "ceil(x)": 1,
    "factorial(ceil(x) + 4) == 120": 1,
    "factorial(x)": math.gamma(X + 1),
    "quotient(-7, 3 * x)": -3,
    "rem(-7, 3 * x)": math.fmod(-7, 3 * X),
    "x * avogadro": X * 6.02214179e23,
    "x * 1e-300": X * 1e-300,
    "lt(0, x, 1) + 2 * lt(0, x, 0.5)": 1,
    "(x <= x) + 2 * (x >= x) + 4 * (x > x) + 8 * (x != x) + 16 * (x >= 1)": 3,
    "and(x > 0, true, x < 1) + 2 * or(x < 0, false) + 4 * not(x < 0)": 5,
    "xor(x > 0, x < 1, true) + 2 * xor(x > 0, true)": 1,
    "implies(x < 0, false) + 2 * implies(x > 0, false)": 1,
    "piecewise(5, x, 6) + piecewise(true, x < 0, false)": 5,
    "plus() + times() * x + and() + or()": X + 1,
    "piecewise(1, x < 0)": math.nan,
    "x / 0": math.inf,
    "0 * x / 0": math.nan,
    "ln(-x)": math.nan,
    "(-x)^0.5": math.nan,
    "(0 * x)^-1": math.inf,
    "10^(1000 * x)": math.inf,
}


@pytest.mark.parametrize(("formula", "expected"), (SMOOTH | OTHERS).items())
def test_value_when_traced_and_when_all_numbers_are_literal(read, formula, expected):
    literal = formula.replace("exp", "EXP").replace("max", "MAX").replace("xor", "XOR").replace("x", str(X)).lower()
    declared = [parameter(name, X, constant=False) for name in ("x", "traced", "literal")]
    model = read(*declared, rate_rule("traced", formula), rate_rule("literal", literal))
    assert rates(model) == pytest.approx({"x": 0, "traced": expected, "literal": expected}, 1e-13, 0, nan_ok=True)


@pytest.mark.parametrize("formula", SMOOTH)
def test_time_derivative(read, formula):
    declared = [parameter(name, X, constant=False) for name in ("x", "y", "slope")]
    model = read(*declared, rate_rule("x", "2"), rule("y", formula), assignment("slope", "rateOf(y)"))
    below, above = (start(model.with_exogenous({"x(0)": X + step}))["y"] for step in (-1e-6, 1e-6))
    assert start(model)["slope"] == pytest.approx(2 * (above - below) / 2e-6, rel=1e-7)


def test_e_notation_is_rounded_like_a_decimal(read):
    model = read(parameter("x", 1, constant=False), rate_rule("x", '<cn type="e-notation">3<sep/>-5</cn>'))
    assert rates(model) == {"x": 3e-5}

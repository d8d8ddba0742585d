"""Prints true values of the maths functions at seeded arguments, for the tests in gpu/kernel/src/maths/tests.

    python3 gpu/kernel/scripts/reference.py 24 > gpu/kernel/src/maths/tests/reference.txt

The argument is the number of samples of each function in each type. A section opens with `# name type`. Each of its
lines holds the arguments, a colon, and for each result the nearest float and how many ULPs the true value lies above
it. Values come from mpmath; those of complex functions at zeros, infinities and NaNs come from NumPy.
"""

import itertools
import math
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import mpmath as mp  # type: ignore[import-untyped]
import numpy as np

Real: TypeAlias = mp.mpf
Format: TypeAlias = "np.finfo[Any]"
Draw: TypeAlias = Callable[[], float]
Arguments: TypeAlias = Callable[[], Sequence[float]]

PRECISION = 160
rng = random.Random(0)


def between(low: float, high: float) -> Draw:
    return lambda: rng.uniform(low, high)


def binades(low: int, high: int) -> Draw:
    """Positive, with every exponent in the range as likely."""
    return lambda: math.ldexp(rng.uniform(1, 2), rng.randrange(low, high))


def signed(draw: Draw) -> Draw:
    return lambda: rng.choice((-1, 1)) * draw()


def mixed(*draws: Draw) -> Draw:
    return lambda: rng.choice(draws)()


def each(*draws: Draw) -> Arguments:
    return lambda: [draw() for draw in draws]


def ndtri(p: Real) -> Real:
    if not 0 < p < 1:
        return mp.nan
    if p > 1e-9:
        return mp.sqrt(2) * mp.erfinv(2 * p - 1)
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), -mp.sqrt(-2 * mp.log(p)))


def real_cases(info: Format) -> Iterator[tuple[str, Callable[..., Any], Arguments]]:
    digits, top, bottom = info.nmant + 1, info.maxexp, info.minexp - info.nmant
    positive, small, moderate = binades(bottom, top - 1), signed(binades(-digits - 4, 0)), binades(-4, 4)
    tiny, most, least = signed(binades(bottom, 0)), top * math.log(2), bottom * math.log(2)

    def near(centre: float) -> Draw:
        return lambda: centre + small()

    def power() -> list[float]:
        x = rng.choice((positive, moderate, near(1)))()
        return [x, rng.uniform(least, most) / math.log(x or 2) if x != 1 and rng.random() < 0.6 else rng.uniform(-9, 9)]

    def right_angles() -> float:
        return float(mp.pi / 2 * int(binades(0, digits)()))

    exponent = mixed(between(least - 1, most + 1), between(-3, 3), small, tiny)
    ratio = mixed(positive, between(0, 3), near(1))
    angle = mixed(between(-7, 7), signed(binades(0, 44)), signed(positive), signed(right_angles))
    unit = mixed(between(-1, 1), between(-1, 1), tiny, signed(lambda: 1 - abs(small())))
    anything = signed(mixed(moderate, moderate, positive, binades(-40, 40)))
    shape = mixed(between(0, 3), between(0, 12), between(0, most / 4), binades(-digits - 20, 0), near(1), near(2))

    yield "exp", mp.exp, each(exponent)
    yield "exp2", lambda x: 2**x, each(lambda: exponent() / math.log(2))
    yield "expm1", mp.expm1, each(exponent)
    yield "log", mp.log, each(ratio)
    yield "log2", lambda x: mp.log(x, 2), each(ratio)
    yield "log10", mp.log10, each(ratio)
    yield "log1p", mp.log1p, each(mixed(unit, positive, between(0, 4)))
    for name in ("sin", "cos", "tan"):
        yield name, getattr(mp, name), each(angle)
    yield "sin_cos_turns", lambda t: (mp.sinpi(2 * t), mp.cospi(2 * t)), each(lambda: abs(unit()))
    for name in ("asin", "acos", "atanh", "erfinv"):
        yield name, getattr(mp, name), each(unit)
    for name in ("sinh", "cosh", "tanh"):
        yield name, getattr(mp, name), each(mixed(exponent, between(-20, 20)))
    for name in ("atan", "asinh"):
        yield name, getattr(mp, name), each(anything)
    yield "acosh", mp.acosh, each(lambda: 1 + abs(anything()))
    yield "atan2", mp.atan2, each(anything, anything)
    yield "cbrt", lambda x: mp.sign(x) * mp.cbrt(abs(x)), each(anything)
    yield "hypot", mp.hypot, each(anything, anything)
    yield "pow", mp.power, power
    # These have zeros that move with the arguments, where only the absolute error is small; the samples avoid them.
    yield "logaddexp", lambda x, y: mp.log(mp.exp(x) + mp.exp(y)), each(between(0, 9), between(-30, 30))
    yield "logaddexp2", lambda x, y: mp.log(2**x + 2**y, 2), each(between(0, 9), between(-30, 30))
    yield "erf", mp.erf, each(mixed(between(-7, 7), unit))
    yield "erfc", mp.erfc, each(mixed(between(-3, 3), between(0, math.sqrt(-least)), small))
    yield "ndtri", ndtri, each(mixed(lambda: abs(unit()), near(0.5)))
    yield "gamma", mp.gamma, each(signed(shape))
    yield "gammaln", lambda x: mp.loggamma(x).real, each(mixed(shape, positive, between(-1.9, 0), between(-999, -20)))
    yield "digamma", mp.digamma, each(mixed(shape, positive, near(1.4616321449683622), between(-0.3, 0)))


COMPLEX = [
    "sqrt",
    "exp",
    "log",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "asin",
    "acos",
    "atan",
    "asinh",
    "acosh",
    "atanh",
]


def complex_cases(info: Format) -> Iterator[tuple[str, Callable[..., Any], Arguments]]:
    def precisely(function: Callable[..., Any]) -> Callable[..., Any]:
        def parts(re: Real, im: Real) -> tuple[Real, Real]:
            # mpmath rounds relative to the larger part, so the smaller needs the span of the exponents on top.
            with mp.extraprec(4 * max(abs(mp.mag(re)), abs(mp.mag(im)))):
                value = function(mp.mpc(re, im))
            return value.real, value.imag

        return parts

    everywhere, moderate = signed(binades(info.minexp - info.nmant, info.maxexp - 1)), signed(binades(-12, 4))
    part = mixed(moderate, between(-2, 2), signed(lambda: 1 + moderate() / 64), everywhere)
    growth = mixed(moderate, between(-2, 2), between(-info.maxexp, info.maxexp))
    for name in COMPLEX:
        re = growth if name in ("exp", "sinh", "cosh", "tanh") else part
        im = growth if name in ("sin", "cos", "tan") else part
        yield f"complex::{name}", precisely(getattr(mp, name)), each(re, im)

    # These are compositions, as in NumPy. The samples avoid the curves where a part is zero and so cancels.
    first_quadrant, left = each(binades(-30, -1), binades(-30, -1)), each(between(-2, 0), between(-1, 1))
    yield "complex::exp2", precisely(lambda z: 2**z), left
    yield "complex::expm1", precisely(mp.expm1), left
    yield "complex::log2", precisely(lambda z: mp.log(z, 2)), each(part, part)
    yield "complex::log10", precisely(mp.log10), each(part, part)
    yield "complex::log1p", precisely(mp.log1p), first_quadrant

    def power(*parts: Real) -> tuple[Real, Real]:
        value = mp.mpc(*parts[:2]) ** mp.mpc(*parts[2:])
        return value.real, value.imag

    yield "complex::pow", power, each(between(1, 2), between(0, 1), between(0, 1), between(0, 0.5))


def nearest(value: Real, info: Format) -> str:
    ulp = mp.ldexp(1, max(mp.frexp(value)[1] - 1, info.minexp) - info.nmant)
    steps = mp.nint(value / ulp)
    result = info.dtype.type(math.copysign(float(steps * ulp), -1 if value < 0 else 1))
    return f"{result!s} {float(value / ulp - steps) if np.isfinite(result) else 0:.2f}"


def print_samples(name: str, function: Callable[..., Any], draw: Arguments, info: Format, count: int) -> None:
    rng.seed(f"{name} {info.bits}")
    print(f"# {name} F{info.bits}")
    while count:
        arguments = [info.dtype.type(x) for x in draw()]
        if not all(np.isfinite(x) and x != 0 for x in arguments):
            continue
        try:
            value = function(*(mp.mpf(float(x)) for x in arguments))
        except ValueError:  # A pole.
            continue
        values = value if isinstance(value, tuple) else (value,)
        if all(isinstance(v, mp.mpf) and mp.isfinite(v) for v in values):
            print(*map(str, arguments), ":", *(nearest(v, info) for v in values))
            count -= 1


def print_complex_specials(name: str) -> None:
    """The lower half-plane follows by symmetry, which the tests check. `any` marks a section that serves both types."""
    function = getattr(np, "arc" + name[1:] if name.startswith("a") else name)
    print(f"# complex::{name} any")
    reals = (0.0, -0.0, 1.0, -1.0, 2.0, -2.0, math.inf, -math.inf, math.nan)
    for re, im in itertools.product(reals, (0.0, 2.0, math.inf, math.nan)):
        value = function(np.complex128(complex(re, im)))
        print(re, im, ":", value.real, 0, value.imag, 0)


def main() -> None:
    mp.mp.prec = PRECISION
    np.seterr(all="ignore")
    count = int(sys.argv[1])
    for info in (np.finfo(np.float32), np.finfo(np.float64)):
        for name, function, draw in real_cases(info):
            print_samples(name, function, draw, info, count)
        for name, function, draw in complex_cases(info):
            print_samples(name, function, draw, info, count // 4)
    for name in [*COMPLEX, "exp2", "expm1", "log2", "log10", "log1p"]:
        print_complex_specials(name)


if __name__ == "__main__":
    main()

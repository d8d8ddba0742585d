"""Derives the constants and polynomials of gpu/kernel/src/maths, and writes coefficients.rs there.

Needs mpmath, NumPy and rustfmt. Run it with no arguments.
"""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import mpmath as mp  # type: ignore[import-untyped]
import numpy as np

Real: TypeAlias = mp.mpf
Curve: TypeAlias = Callable[[Real], Real]

OUTPUT = Path(__file__).resolve().parent.parent / "src/maths/coefficients.rs"
SINGLE, DOUBLE = 24, 53
LAWSON_ROUNDS = 8
mp.mp.prec = 320
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)


@dataclass(frozen=True)
class Fit:
    """A polynomial close to `target`. Its error times `weight` is the relative error of the function it serves."""

    name: str
    meaning: str
    target: Curve
    weight: Curve
    interval: tuple[float, float]
    terms: tuple[int, int]
    """For F32 and for F64."""
    single_interval: tuple[float, float] | None = None
    """Where F32 needs less than `interval`."""


def rounded(value: Real, digits: int, mode: str = "n") -> Real:
    return mp.fadd(value, 0, prec=digits, rounding=mode)


def least_squares(xs: list[Real], ys: list[Real], weights: list[Real], powers: range) -> list[Real]:
    """The coefficients of these powers of x that minimise the weighted sum of squared errors."""
    moments, projections, column = [], [], weights
    for _ in range(2 * powers.stop - 1):
        moments.append(mp.fsum(column))
        projections.append(mp.fdot(column, ys))
        column = [w * x for w, x in zip(column, xs)]
    normal = mp.matrix([[moments[i + j] for j in powers] for i in powers])
    return list(mp.lu_solve(normal, [projections[i] for i in powers]))


def minimax(fit: Fit, terms: int, digits: int) -> tuple[list[Real], Real]:
    """Coefficients of `digits` bits, lowest degree first, and their worst weighted error.

    Lawson's reweighting turns least squares into minimax. The coefficients are then rounded one at a time, and those
    that remain are fitted again to make up for it.
    """
    low, high = map(mp.mpf, (digits == SINGLE and fit.single_interval) or fit.interval)
    count = 8 * terms
    xs = [(low + high) / 2 + (high - low) / 2 * mp.cospi((i + mp.mpf(0.5)) / count) for i in range(count)]
    ys, scales = [fit.target(x) for x in xs], [abs(fit.weight(x)) for x in xs]

    def errors(coefficients: list[Real]) -> list[Real]:
        return [abs(mp.polyval(coefficients[::-1], x) - y) * s for x, y, s in zip(xs, ys, scales)]

    weights = [s * s for s in scales]
    for _ in range(LAWSON_ROUNDS):
        misses = errors(least_squares(xs, ys, weights, range(terms)))
        worst = max(misses)
        weights = [w * (miss / worst + 0.01) for w, miss in zip(weights, misses)]

    coefficients, rest = [], ys
    for power in range(terms):
        coefficient = rounded(least_squares(xs, rest, weights, range(power, terms))[0], digits)
        coefficients.append(coefficient)
        rest = [y - coefficient * x**power for x, y in zip(xs, rest)]
    return coefficients, max(errors(coefficients))


def of_square(curve: Curve) -> Curve:
    return lambda z: curve(mp.sqrt(z))


def odd_series(name: str, function: Curve, reach: float, terms: tuple[int, int]) -> Fit:
    return Fit(
        name.upper(),
        f"`{name}(x) = x + x^3 P(x^2)`",
        of_square(lambda x: (function(x) - x) / x**3),
        of_square(lambda x: x**3 / function(x)),
        (0, reach**2),
        terms,
    )


def elementary_fits() -> list[Fit]:
    half_ln2 = (-0.3467, 0.3467)
    # A little over pi/4, since the quotient that picks the quadrant is rounded.
    octant = 0.792
    return [
        Fit("EXP", "`exp(r) = 1 + r + r^2 P(r)`", lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: r**2 / mp.exp(r), half_ln2, (5, 10)),
        Fit("EXPM1", "`expm1(r) = r + r^2 P(r)`", lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: r**2 / mp.expm1(r), half_ln2, (6, 11)),
        Fit("EXP2", "`exp2(r) = 1 + r P(r)`", lambda r: (2**r - 1) / r, lambda r: r / 2**r, (-0.5, 0.5), (6, 11)),
        Fit("LOG1P", "`log1p(f) = f + f^2 P(f)`", lambda f: (mp.log1p(f) - f) / f**2,
            lambda f: f**2 / mp.log1p(f), (-0.293, 0.4143), (9, 21)),
        Fit("LOG_RATIO", "`log((1 + s) / (1 - s)) = 2 s + 2/3 s^3 + s^5 P(s^2)`",
            of_square(lambda s: (2 * mp.atanh(s) - 2 * s - 2 * s**3 / 3) / s**5),
            of_square(lambda s: s**4 / 2), (0, 0.1716**2), (3, 8)),
        Fit("INVERSE_CBRT", "`x^(-1/3) = P(x)`", lambda x: 1 / mp.cbrt(x), mp.cbrt, (0.353, 2.83), (7, 7)),
        odd_series("sin", mp.sin, octant, (3, 6)),
        Fit("COS", "`cos(x) = 1 - x^2 / 2 + x^4 P(x^2)`", of_square(lambda x: (mp.cos(x) - 1 + x**2 / 2) / x**4),
            of_square(lambda x: x**4 / mp.cos(x)), (0, octant**2), (3, 6)),
        odd_series("asin", mp.asin, 0.5, (5, 13)),
        odd_series("atan", mp.atan, 0.5, (5, 12)),
    ]  # fmt: skip


def relative(name: str, meaning: str, target: Curve, interval: tuple[float, float], terms: tuple[int, int]) -> Fit:
    """A polynomial that is a factor of the function it serves."""
    return Fit(name, meaning, target, lambda x: 1 / target(x), interval, terms)


def error_function_fits() -> list[Fit]:
    def erfcx(t: Real) -> Real:
        x = (1 + 2 * t) / (0.5 - t)
        return (x + 2) * mp.exp(x * x) * mp.erfc(x)

    def erfinv(t: Real) -> Real:
        x = mp.sqrt(-mp.expm1(t - 3))
        return mp.erfinv(x) / x

    central = (-3.24, 3.0)
    return [
        Fit("ERF", "`erf(x) = x + x P(x^2)`", of_square(lambda x: mp.erf(x) / x - 1),
            of_square(lambda x: x / mp.erf(x)), (0, 1), (7, 12)),
        # The floor on the weight keeps the fit sane where erfc is too small to matter.
        Fit("LOG_ERFC", "`erf(1 + t) = 1 - exp(P(t))`", lambda t: mp.log(mp.erfc(1 + t)),
            lambda t: mp.erfc(1 + t) + 1e-13, (0, 5), (7, 18), single_interval=(0, 3)),
        Fit("ERFCX", "`exp(x^2) erfc(x) = P(x / (x + 2) - 1/2) / (x + 2)`", erfcx, lambda t: 1 / erfcx(t),
            (-0.5, 0.432), (11, 25), single_interval=(-0.5, 0.337)),
        relative("ERFINV", "`erfinv(x) = x P(log(1 - x^2) + 3)`", erfinv, central, (11, 25)),
        relative("NDTRI", "`ndtri((1 + x) / 2) = x P(log(1 - x^2) + 3)`", lambda t: mp.sqrt(2) * erfinv(t),
                 central, (11, 25)),
    ]  # fmt: skip


def gamma_fits() -> list[Fit]:
    def stirling(u: Real) -> Real:
        return (mp.loggamma(1 / u) + (1 / u - 0.5) * mp.log(u) + 1 / u - mp.log(2 * mp.pi) / 2) / u

    eighth = (-0.125, 0.125)
    return [
        Fit("STIRLING", "`gamma(x) = sqrt(2 pi) x^(x - 1/2) exp(P(1 / x^2) / x - x)`", of_square(stirling),
            mp.sqrt, (0, 1 / 64), (3, 7)),
        relative("GAMMALN_NEAR_1", "`gammaln(1 + t) = t P(t)`", lambda t: mp.loggamma(1 + t) / t, eighth, (7, 14)),
        relative("GAMMALN_NEAR_2", "`gammaln(2 + t) = t P(t)`", lambda t: mp.loggamma(2 + t) / t, eighth, (5, 11)),
        relative("DIGAMMA_NEAR_ROOT", "`digamma(root + t) = t P(t)`", lambda t: mp.digamma(DIGAMMA_ROOT + t) / t,
                 (-0.462, 0.539), (11, 23)),
        Fit("DIGAMMA_FAR", "`digamma(x) = log(x) + P(1 / x) / x`", lambda u: (mp.digamma(1 / u) + mp.log(u)) / u,
            lambda u: u / mp.digamma(1 / u), (0, 0.5), (6, 17)),
    ]  # fmt: skip


def constants() -> list[tuple[str, str, Real]]:
    return [
        ("LN_2", "log(2)", mp.log(2)),
        ("LOG2_E", "1 / log(2)", 1 / mp.log(2)),
        ("LOG10_2", "log10(2)", mp.log10(2)),
        ("LOG10_E", "1 / log(10)", 1 / mp.log(10)),
        ("HALF_PI", "pi / 2", mp.pi / 2),
        ("LN_PI", "log(pi)", mp.log(mp.pi)),
        ("LN_SQRT_TAU", "log(sqrt(2 pi))", mp.log(2 * mp.pi) / 2),
        ("DIGAMMA_ROOT", "x > 0 with digamma(x) = 0", DIGAMMA_ROOT),
        ("TWO_THIRDS", "2 / 3", mp.mpf(2) / 3),
    ]


def parts(value: Real, count: int, digits: int, mode: str = "n") -> list[Real]:
    """Numbers of `digits` bits, largest first, whose sum is close to `value`."""
    result: list[Real] = []
    for _ in range(count):
        result.append(rounded(value - mp.fsum(result), digits, mode))
    return result


def series(name: str, doc: str, single: list[Real], double: list[Real]) -> str:
    singles = ", ".join(str(np.float32(float(c))) for c in single)
    doubles = ", ".join(repr(float(c)) for c in double)
    return f"/// {doc}\npub const {name}: Series = Series {{ single: &[{singles}], double: &[{doubles}] }};\n"


def polynomial(fit: Fit) -> str:
    columns, notes = [], []
    for terms, digits, ty in zip(fit.terms, (SINGLE, DOUBLE), ("F32", "F64")):
        coefficients, error = minimax(fit, terms, digits)
        columns.append(coefficients)
        notes.append(f"2^{float(mp.log(error, 2)):.1f} in {ty}")
    doc = f"{fit.meaning}.\n/// The relative error is {' and '.join(notes)}."
    return series(fit.name, doc, *columns)


def two_over_pi() -> str:
    words = 20
    with mp.workprec(64 * words + 64):
        bits = int(mp.floor(2 / mp.pi * 2 ** (64 * (words - 1))))
    entries = ", ".join(f"{bits >> 64 * i & (2**64 - 1):#018x}" for i in reversed(range(words)))
    return (
        "/// The bits of 2 / pi, after a word of zeros for those before the point.\n"
        f'pub static TWO_OVER_PI: Table = Table {{ name: "two_over_pi", ty: Ty::U64, bits: &[{entries}] }};\n'
    )


def main() -> None:
    items = [
        "//! Constants and polynomials. Written by gpu/kernel/scripts/coefficients.py: change that, and run it.\n",
        "#![allow(clippy::approx_constant, clippy::excessive_precision)]\n",
        "use super::float::Series;\nuse crate::kernel::{Table, Ty};\n",
    ]
    for name, meaning, value in constants():
        items.append(series(name, f"`{meaning}`, in two parts.", parts(value, 2, SINGLE), parts(value, 2, DOUBLE)))
    doc = "`pi / 2`, in three positive parts: taking away zero times each keeps the sign of a zero."
    items.append(series("HALF_PI_BELOW", doc, parts(mp.pi / 2, 3, SINGLE, "d"), parts(mp.pi / 2, 3, DOUBLE, "d")))
    items.append(two_over_pi())
    items += map(polynomial, elementary_fits() + error_function_fits() + gamma_fits())
    OUTPUT.write_text("\n".join(items))
    subprocess.run(["rustfmt", "--edition", "2024", OUTPUT], check=True)


if __name__ == "__main__":
    main()

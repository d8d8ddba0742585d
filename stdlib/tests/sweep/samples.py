"""The sweep's arguments, as source text that both Python and frit run. cases.txt says what each name holds."""

import numpy as np

DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128".split()
FLAVOURS = ["plain", "zero", "huge", "tiny", "infinite", "nan", "empty"]

# The dtype that each is mixed with.
OTHERS = "int8 uint8 float16 float32 uint64 int8 bool int32 int64 int16 float64 int32 float64 float32".split()
PARTNERS = dict(zip(DTYPES, OTHERS))

VECTOR = [3, -1, 4, 1, -5, 9, 2, 4]
MODERATE = [0, 0.3, 0.5, 1, 2, 2.5, 3, 7, 11.25, 20, 40, 100]
WEIGHTS = [2, 7, -1]
MATRIX = [[9, 2, -1, 3], [1, 8, 0, 2], [4, -2, 7, 1], [0, 3, 1, 6]]
DEFINITE = [[9, 2, 1, 3], [2, 8, 0, 2], [1, 0, 7, 1], [3, 2, 1, 6]]


def edges(dtype):
    """The values at which element-wise formulas go wrong."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = [0, 1, 2, 3, 7, 20, 64, 100, high // 2, high - 1, high, -1, -2, -7, -100, low + 1, low]
        return np.array([value for value in values if value >= low], dtype)
    limits = np.finfo(dtype)
    if dtype.kind == "c":
        parts = [0.0, 1, -0.75, 3.5, float(limits.tiny) ** 0.6, float(limits.max) ** 0.6, np.inf, -np.inf, np.nan]
        return np.array([complex(re, im) for re in parts for im in parts], dtype)
    sizes = [0.0, limits.smallest_subnormal, limits.tiny, limits.eps, 0.3, 0.5, 1 - limits.eps, 1, 2, 2.5, 3, 11.25, 40]
    sizes += [200, 1000.5, 1 / limits.eps, float(limits.max) ** 0.6, limits.max, np.inf]
    return np.array(sizes + [-size for size in sizes] + [np.nan], dtype)


def flavoured(numbers, dtype, flavour):
    """Small integers, made into an array of one dtype and one kind of extreme."""
    a = np.array(numbers)
    if flavour == "empty":
        return np.zeros((0,) * a.ndim, dtype)
    if flavour == "zero":
        return np.zeros(a.shape, dtype)
    if dtype.kind == "b":
        return a > 3
    if dtype.kind in "iu":
        a = (abs(a) if dtype.kind == "u" else a).astype(dtype)
        limits = np.iinfo(dtype)
        return np.where(a < 0, limits.min - (a + 1), limits.max - abs(a)).astype(dtype) if flavour == "huge" else a
    a = a * 0.375 + (0.25j * np.roll(a, 1) if dtype.kind == "c" else 0)
    # The squares of huge and tiny numbers are out of range.
    a = a * {"huge": float(np.finfo(dtype).max) ** 0.6, "tiny": float(np.finfo(dtype).tiny) ** 0.6}.get(flavour, 1)
    if flavour in ("infinite", "nan"):
        a.flat[a.size // 3] = np.inf if flavour == "infinite" else np.nan
    return a.astype(dtype)


def source(a):
    items = [f"complex({z.real}, {z.imag})" if a.dtype.kind == "c" else repr(z) for z in a.ravel().tolist()]
    return f"np.array([{', '.join(items)}], '{a.dtype}').reshape({a.shape})"


def definitions():
    """For each dtype and flavour, a function that gives fresh arguments by name."""
    lines = []
    for name in DTYPES:
        dtype = np.dtype(name)
        for flavour in FLAVOURS:
            v, w, m, s = [flavoured(numbers, dtype, flavour) for numbers in (VECTOR, WEIGHTS, MATRIX, DEFINITE)]
            e = edges(dtype) if flavour == "plain" else v[:0]
            o = flavoured(VECTOR[::-1] + [0, 6, 8] * 4, np.dtype(PARTNERS[name]), flavour)
            p, t = flavoured(VECTOR, dtype, "plain"), np.array([0, 0.5, 1, 2, 2.25, 3, 5, 8])[: len(v)]
            g = e[np.isin(abs(e.astype(complex)), np.array(MODERATE).astype(dtype))]
            arrays = dict(e=e, c=e[:, None], g=g, v=v, w=w, o=o, m=m, s=s, p=p, t=t)
            lines.append(f"{name}_{flavour} = lambda: dict({', '.join(f'{k}={source(a)}' for k, a in arrays.items())})")
    return "\n".join(lines) + "\n"

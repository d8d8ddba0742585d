#!/usr/bin/env python3
"""Time everyday operations, the same text in frit and in CuPy, on one GPU.

A time is the median of the last four of six calls. The exit status is 1 if either fails, or if they disagree.
"""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import time

START = """import numpy as np
from scipy import ndimage, signal, sparse, special
def noise(*shape, dtype='f4'):
    k = np.arange(int(np.prod(np.array(shape))))
    return (np.sin(k * 12.9898 + len(shape)) * 437.585453 % 1).astype(dtype).reshape(shape)
def whole(n, top):
    return (noise(n, dtype='f8') * top).astype('i8')
"""
CASES = {  # set-up; the timed lines, which leave `r`
    "argsort_f64": ("x = noise(30_000_001, dtype='f8')", "r = np.argsort(x)"),
    "sort_rows": ("x = noise(20_001, 1500)", "r = np.sort(x, axis=1)"),
    "top_k": ("x = noise(4001, 20_000)", "r = np.sort(np.partition(x, 10, axis=1)[:, :10], axis=1)"),
    "median": ("x = noise(50_000_001)", "r = np.median(x)"),
    "median_stack": ("x = noise(31, 1500, 1500)", "r = np.median(x, axis=0)"),
    "unique_counts": ("k = whole(30_000_001, 10**6)", "r = np.unique(k, return_counts=True)[1]"),
    "searchsorted": ("a = np.sort(noise(10**7)); x = noise(30_000_001)", "r = np.searchsorted(a, x)"),
    "cumsum_columns": ("x = noise(10_001, 5001)", "r = np.cumsum(x, axis=0)"),
    "scatter_add": (
        "k = whole(30_000_001, 10**6); x = noise(30_000_001, dtype='f8')",
        "r = np.zeros(10**6); np.add.at(r, k, x)",
    ),
    "bincount_weights": ("k = whole(30_000_001, 5000); x = noise(30_000_001, dtype='f8')", "r = np.bincount(k, x)"),
    "scatter_assign": (
        "k = np.argsort(noise(30_000_001, dtype='f8')); x = noise(30_000_001)",
        "r = np.zeros_like(x); r[k] = x",
    ),
    "gather_rows": ("x = noise(200_001, 257); k = whole(400_001, 200_001)", "r = x[k]"),
    "histogram2d": (
        "x = noise(20_000_001, dtype='f8'); y = x * 97 % 1",
        "r = np.histogram2d(x, y, 512, [[0, 1], [0, 1]])[0]",
    ),
    "permute_4d": ("x = noise(65, 97, 101, 127)", "r = np.ascontiguousarray(x.transpose(0, 3, 1, 2))"),
    "nanstd_axis": ("x = noise(365, 361, 721); x[x > 0.99] = np.nan", "r = np.nanstd(x, axis=0)"),
    "covariance": ("x = noise(300, 200_001)", "r = np.cov(x)"),
    "matvec": ("a = noise(12_001, 12_001); v = noise(12_001)", "r = a.T @ (a @ v)"),
    "batched_small": ("a = noise(500_001, 6, 6)", "r = a @ a"),
    "attention": (
        "q = noise(32, 2048, 64)",
        "s = q @ q.transpose(0, 2, 1) / 8; p = np.exp(s - s.max(-1, keepdims=True))\n"
        "r = p / p.sum(-1, keepdims=True) @ q",
    ),
    "einsum_4": (
        "t = noise(48, 48, 48, 48, dtype='f8'); c = noise(48, 48, dtype='f8')",
        "r = np.einsum('pqrs,pi,qj,rk,sl->ijkl', t, c, c, c, c, optimize=True)",
    ),
    "batched_solve": (
        "a = noise(100_001, 12, 12, dtype='f8') + 12 * np.eye(12); b = noise(100_001, 12, 1, dtype='f8')",
        "r = np.linalg.solve(a, b)",
    ),
    "eigh": ("a = noise(1500, 1500, dtype='f8'); a = a + a.T", "r = np.linalg.eigh(a)[0]"),
    "spectral_step": (
        "u = noise(192, 192, 192, dtype='f8'); k = noise(192, 192, 97, dtype='f8')",
        "r = np.fft.irfftn(np.fft.rfftn(u * u) * np.exp(-k))",
    ),
    "gaussian_filter": ("x = noise(5001, 5001)", "r = ndimage.gaussian_filter(x, 4)"),
    "median_filter": ("x = noise(3001, 3001)", "r = ndimage.median_filter(x, 5)"),
    "convolve2d": ("x = noise(4001, 4001); w = noise(9, 9)", "r = signal.convolve2d(x, w, 'same')"),
    "map_coordinates": (
        "x = noise(3001, 3001); c = noise(2, 10**7) * 3000",
        "r = ndimage.map_coordinates(x, c, order=1)",
    ),
    "roll_stencil": (
        "u = noise(4001, 4001)",
        "r = u\nfor _ in range(20): "
        "r = (np.roll(r, 1, 0) + np.roll(r, -1, 0) + np.roll(r, 1, 1) + np.roll(r, -1, 1)) / 4",
    ),
    "pad_stencil": (
        "u = noise(4001, 4001)",
        "r = u\nfor _ in range(20): p = np.pad(r, 1, 'edge'); "
        "r = (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2]) / 4",
    ),
    "row_recurrence": (
        "x = noise(2000, 3001, dtype='f8')",
        "r = x.copy()\nfor t in range(1, 2000): r[t] = 0.9 * r[t - 1] + x[t]",
    ),
    "sparse_skewed": (
        "i = (noise(10**7, dtype='f8') ** 8 * 10**6).astype('i4'); j = whole(10**7, 10**6).astype('i4')\n"
        "v = noise(10**6, dtype='f8')\n"
        "a = sparse.coo_matrix((noise(10**7, dtype='f8'), (i, j)), shape=(10**6, 10**6)).tocsr()",
        "r = a @ v",
    ),
    "sparse_dense": (
        "i = whole(5 * 10**6, 200_000).astype('i4'); j = np.arange(5 * 10**6, dtype='i4') % 200_000\n"
        "v = noise(200_000, 64)\n"
        "a = sparse.coo_matrix((noise(5 * 10**6), (i, j)), shape=(200_000, 200_000)).tocsr()",
        "r = a @ v",
    ),
    "interp": ("a = np.linspace(0, 1, 5001); x = noise(30_000_001, dtype='f8')", "r = np.interp(x, a, a * a)"),
    "complex_maths": ("z = noise(30_000_001, dtype='f8') + 1j", "r = np.exp(z) / (1 + z * z)"),
}
DRIVER = """
{setup}
def run():
    {body}
    return r
seconds = []
for _ in range(6):
    start = clock(); r = run(); sync(r); seconds.append(clock() - start)
print([seconds, float(np.abs(r).astype('f8').mean())])
"""


WARM_UP, TOLERANCE = 2, 2e-3

Timing = tuple[list[float], float]  # each call's seconds, and the result's mean magnitude


def script(name: str) -> str:
    setup, body = CASES[name]
    return DRIVER.format(setup=setup, body=body.replace("\n", "\n    "))


def in_frit(binary: str, name: str) -> Timing:
    command = [binary, "--device", "cuda:0", "-c", START + script(name)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    if done.returncode:
        raise RuntimeError(f"frit's status is {done.returncode}: {' '.join(done.stderr.split())}")
    return json.loads(done.stdout)


def in_cupy(name: str) -> Timing:
    wait = importlib.import_module("cupy").cuda.runtime.deviceSynchronize
    printed: list[Timing] = []
    start = START.replace("numpy", "cupy").replace("scipy", "cupyx.scipy")
    exec(start + script(name), {"clock": time.perf_counter, "sync": lambda _: wait(), "print": printed.append})
    return printed[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frit", default="frit", metavar="PATH", help="the frit binary")
    parser.add_argument("--only", help="comma-separated names")
    options = parser.parse_args()
    names, ratios = options.only.split(",") if options.only else list(CASES), []
    print(f"{'ms':18}{'frit':>9}{'CuPy':>9}{'ratio':>8}")
    for name in names:
        try:
            (our_calls, got), (their_calls, expected) = in_frit(options.frit, name), in_cupy(name)
        except Exception as error:  # one failure must not hide the other figures
            print(f"{name:18}{error!r}"[:200], flush=True)
            continue
        if not abs(got - expected) <= TOLERANCE * abs(expected):
            print(f"{name:18}DIFFERS", flush=True)
            continue
        ours, theirs = (statistics.median(calls[WARM_UP:]) * 1e3 for calls in (our_calls, their_calls))
        ratios.append(theirs / ours)
        print(f"{name:18}{ours:9.2f}{theirs:9.2f}{ratios[-1]:8.2f}", flush=True)
    if len(ratios) < len(names):
        return 1
    print(f"CuPy / frit: geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""Calls frit from ordinary Python, in two ways. It needs frit's pip package:

    python examples/python/from_python.py

Both find the diffusion constant of random walkers who take steps of one unit. It should be one half.
"""

import frit
import frit.numpy as fnp
import numpy

WALKERS, STEPS = 20_000, 200

# 1. frit.numpy has NumPy's functions, on frit's arrays. The steps are drawn inside the sum, and never stored.
steps = fnp.where(fnp.random.default_rng(0).random((WALKERS, STEPS)) < 0.5, -1, 1)
by_arrays = float(fnp.mean(steps.sum(axis=1) ** 2)) / (2 * STEPS)


# 2. frit.jit compiles a function's loops. This one fills an array of the real NumPy.
@frit.jit
def walk(ends: numpy.ndarray, seed: int) -> None:
    rng = numpy.random.default_rng(seed)
    for walker in frit.prange(len(ends)):
        place = 0
        for _ in range(STEPS):
            place += -1 if rng.random() < 0.5 else 1
        ends[walker] = place


ends = numpy.zeros(WALKERS)
walk(ends, 0)
by_loop = numpy.mean(ends**2) / (2 * STEPS)

print(f"by arrays: {by_arrays:.2f}, by a loop: {by_loop:.2f}")
assert abs(by_arrays - 0.5) < 0.03 and abs(by_loop - 0.5) < 0.03

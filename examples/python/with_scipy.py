"""Finds two hidden groups in a million samples. It needs frit's pip package, and SciPy:

    frit examples/python/with_scipy.py

frit has no optimiser, so the real SciPy runs the search. The likelihood and its gradient run in frit, and only four
numbers go back and forth at each step.
"""

import json

import numpy as np
from frit import value_and_grad
from scipy.optimize import minimize

rng = np.random.default_rng(0)
count = 1_000_000
samples = np.where(rng.random(count) < 0.3, -1.0, 2.0) + 0.8 * rng.standard_normal(count)


def misfit(guess: np.ndarray) -> float:
    """The mean negative log-likelihood of two normal distributions of one width, apart from a constant."""
    left, right, width, share = guess
    bumps = [np.exp(-0.5 * ((samples - centre) / width) ** 2) for centre in (left, right)]
    return -np.mean(np.log((share * bumps[0] + (1 - share) * bumps[1]) / width))


bounds = [(-5, 5), (-5, 5), (0.5, 5), (0.01, 0.99)]
best = minimize(value_and_grad(misfit), [-0.5, 0.5, 1.0, 0.5], jac=True, bounds=bounds)
print(json.dumps(dict(zip(["left", "right", "width", "share"], best.x.round(2).tolist()))))
assert np.allclose(best.x, [-1.0, 2.0, 0.8, 0.3], atol=0.01)

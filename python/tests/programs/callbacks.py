# frit's functions, objects and classes serve Python.
import dataclasses
import functools
import html.parser
import json
import logging
import pickle
import sys
import unittest

import numpy as np
from scipy import integrate, optimize, sparse, stats
from scipy.sparse.linalg import spsolve

x = np.linspace(0, 1, 50)
y = 3 * x + 1


def misfit(p, x, y):
    return np.sum((p[0] * x + p[1] - y) ** 2)


def model(x, slope, offset=0.0):
    return slope * x + offset


print(optimize.minimize(misfit, [0.0, 0.0], args=(x, y)).x.round(3), optimize.curve_fit(model, x, y)[0].round(6))
print(
    round(integrate.quad(lambda t: np.exp(-t), 0, np.inf)[0], 9),
    round(optimize.brentq(functools.partial(model, 2, offset=-1), 0, 1), 9),
)
history = []


class Decay:
    rate = 2.0

    def __call__(self, t, state):
        history.append(state)
        return -self.rate * state

    def event(self, t, state):
        return state[0] - 0.5


solved = integrate.solve_ivp(Decay(), (0, 1), [1.0], events=Decay().event, rtol=1e-8)
print(solved.t_events[0].round(5), solved.success, len(history) == solved.nfev, history[0], solved["y"].shape[0])


class TooFar(ValueError):
    def __init__(self, where):
        super().__init__(f"at {where}")
        self.where = where


def refuse(t):
    raise TooFar(t)


try:
    optimize.brentq(refuse, 0.25, 1)
except TooFar as error:
    print(error, error.where)
try:
    optimize.brentq(lambda t: json.loads("]"), 0, 1)
except json.JSONDecodeError as error:
    print(error)


class Tags(html.parser.HTMLParser):
    def __init__(self, prefix):
        super().__init__()
        self.prefix, self.tags = prefix, []

    def handle_starttag(self, tag, attributes):
        self.tags.append(self.prefix + tag)

    @property
    def count(self):
        return len(self.tags)


tags = Tags("<")
tags.feed("<a><b>")
print(tags.tags, tags.count, isinstance(tags, html.parser.HTMLParser), type(tags) is Tags)


class Checks(unittest.TestCase):
    def test_passes(self):
        with self.assertRaises(ZeroDivisionError):
            1 / 0

    def test_fails(self):
        self.assertEqual([1], [2])


outcome = unittest.TestResult()
unittest.defaultTestLoader.loadTestsFromTestCase(Checks).run(outcome)
print(outcome.testsRun, len(outcome.failures), len(outcome.errors))


@dataclasses.dataclass
class Run:
    name: str
    values: np.ndarray


print(
    pickle.loads(pickle.dumps({"run": Run("a", np.arange(3)), "f": model}))["run"],
    pickle.loads(pickle.dumps(model)) is model,
)
print(json.dumps([Run("b", 1)], default=vars), json.dumps(list(map(float, (k * k for k in range(3))))))
logging.basicConfig(stream=sys.stdout, format="%(levelname)s %(message)s")
logging.warning("%s of %r", Run("c", 2), np.float32(1.5))

A = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(4, 4), format="csr")
B = A.tolil()
B[0, 0] = 3
print(spsolve(A, np.ones(4)).round(6), (A + B.tocsr()).toarray()[0], B @ np.ones(4))
np.random.seed(3)
print(
    stats.levy.rvs(size=2).round(6),
    stats.norm(1, 2).rvs(2).round(6),
    stats.kstest(x, stats.norm.cdf).statistic.round(6),
)

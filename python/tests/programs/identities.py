"""Values keep their classes and their identities at the border, and in a pickle."""

import argparse
import collections
import dataclasses
import enum
import functools
import gc
import io
import pickle
import pprint
import random
import types
import weakref

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Edge(enum.Enum):
    FIXED = "fixed"


class Metres(float):
    unit = "m"


class Settings(dict):
    def __missing__(self, key):
        return f"no {key}"


Point = collections.namedtuple("Point", "x count")

names = pd.Series(["x", "y"])
print(names.map(collections.defaultdict(lambda: -1, x=1)).tolist(), names.map(collections.Counter("xx")).tolist())
print("{a} {b}".format_map(Settings(a=1)), names.map(Settings(x=1)).tolist())
levels = [Level.LOW, Level.HIGH] * 50
random.shuffle(levels)
print({type(level).__name__ for level in levels}, random.choice([Level.HIGH]) is Level.HIGH)
parser = argparse.ArgumentParser()
parser.add_argument("--level", default=Level.LOW)
print(parser.parse_args([]).level.name, types.SimpleNamespace(length=Metres(2)).length.unit)
pprint.pprint(collections.OrderedDict(b=1, a=2))


class Table(collections.abc.Mapping):
    def __getitem__(self, key):
        return 1

    def __iter__(self):
        return iter("ab")

    def __len__(self):
        return 2


@dataclasses.dataclass(frozen=True)
class Row:
    a: int
    b: float = 2.0


print(pd.Series(Table()).to_dict(), pd.DataFrame([Row(1), Row(3, 4.0)]).to_dict("list"))
print(pd.DataFrame([Point(1, 2)]).to_dict("list"))


class Cached:
    def __init__(self):
        self.size, self.cache = 1, [1, 2]

    def __getstate__(self):
        return {"size": self.size}

    def __setstate__(self, state):
        self.size, self.cache = state["size"], None


class Slotted:
    __slots__ = ("size",)


class Diverged(Exception):
    pass


def reloaded(value):
    return pickle.loads(pickle.dumps(value))


slotted, failure = Slotted(), Diverged("at once")
slotted.size, failure.step = 3, 4
print(reloaded(Edge.FIXED) is Edge.FIXED, reloaded(Level.HIGH) is Level.HIGH, reloaded(Point(1, 2)), reloaded(Row(1)))
print(vars(reloaded(Cached())), reloaded(slotted).size, reloaded(failure).step, reloaded(Settings(a=1))["b"])
print(reloaded(collections.deque([1, 2], 2)), reloaded(collections.Counter("aab"))["z"])
print(reloaded(functools.partial(max, 3))(2), reloaded(collections.defaultdict(list))["new"])
rng = np.random.default_rng(0)
later = reloaded(rng)
print(later.random() == rng.random(), types.SimpleNamespace(rng=rng).rng is rng)
state = reloaded(rng.bit_generator.state)
first = rng.random()
rng.bit_generator.state = state
print(rng.random() == first)

grid = np.arange(3.0)
one, other = reloaded([grid, grid])
one[0] = 7
print(other, types.SimpleNamespace(grid=grid).grid is grid)


class Model(BaseEstimator):
    def __init__(self, alpha=0.5, beta=0.5, name="a name of some length", sizes=(1, 2), weights=None):
        self.alpha, self.beta, self.name, self.sizes, self.weights = alpha, beta, name, sizes, weights


print(clone(clone(Model(0.25, 0.25, sizes=(3, 1000), weights=np.ones(2))).set_params(beta=float("0.25"))))

cached = Cached()
reference, by_name = weakref.ref(cached), weakref.WeakValueDictionary()
by_name["cached"] = cached
print(reference() is cached, len(by_name))
del cached
gc.collect()
print(reference(), len(by_name), io.StringIO("end").read())

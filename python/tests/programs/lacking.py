# What frit's NumPy lacks is done by the real one.
from fractions import Fraction

import numpy as np
import pandas as pd
import scipy.linalg
import xarray as xr
from numpy.polynomial import Polynomial

print(
    Polynomial([1, 2, 3])(np.arange(3)), np.busday_count("2024-01-01", "2024-02-01"), scipy.linalg.helmert(2).round(3)
)
days = np.arange(3).astype("datetime64[D]") + np.timedelta64(1, "D")
records = np.zeros(2, dtype=[("mass", float), ("name", "U2")])
records["mass"][1] = 4
records["name"] = "ab"
print(days, days.dtype, isinstance(days, np.ndarray), records, records["mass"] * 2)
mixed = np.array([1, Fraction(1, 2)])
print(mixed * 2, np.sum(mixed), np.arange(2) + mixed, np.array([None, "a"]), np.empty(2, object), np.array([10**30]))
print(np.arange(3, dtype=np.int16).byteswap(), np.arange(2.0).astype(">f8") + 1, np.array([1.5]).astype(np.longdouble))
target = np.zeros(2)
target[:] = mixed
print(target, np.add(1, [1, 2], subok=True), np.percentile([1, 2, 3, 4], 40, method="median_unbiased").round(6))
for shape in ((2,), (3,)):
    try:
        print(np.ones(2) @ np.ones(shape), np.sum(np.ones(2), axsi=0))
    except (TypeError, ValueError) as error:
        print(type(error).__name__)

masked = np.ma.masked_less(np.arange(4.0), 1)
print(np.mean(masked), np.sqrt(masked + 1).round(2), np.arange(4) - masked, np.concatenate([masked, masked]).shape)
table = pd.DataFrame({"key": list("aba"), "value": np.array([1.0, 2.0, 4.0])})
table["root"] = np.sqrt(table["value"])
print(table.round(2), table.groupby("key")["value"].apply(lambda part: np.max(part) - part.min()), sep="\n")
print(
    np.arange(3) * table.value,
    np.arange(5)[table.index],
    np.asarray(table.value) @ np.ones(3),
    table.value.map(np.exp2).sum(),
)
cube = xr.DataArray(np.arange(6.0).reshape(2, 3), dims=("y", "x"))
print(cube.mean("x").values, np.cos(cube).dims, [float(each) for each in cube[0]])


class Tagged(np.ndarray):
    def __new__(cls, values, tag):
        made = np.asarray(values).view(cls)
        made.tag = tag
        return made

    def __array_finalize__(self, source):
        self.tag = getattr(source, "tag", None)


class Counted(type):
    def __call__(cls, *args):
        cls.count += 1
        return super().__call__(*args)


class Sample(metaclass=Counted):
    count = 0


print(np.sqrt(Tagged([4.0], "m")).tag, (np.ones(1) + Tagged([4.0], "s")).tag, [Sample(), Sample()][0].count)
print(np.random.default_rng(0).choice([{"a": 1}] * 2), np.indices(k for k in (1, 2)).shape)
with np.printoptions(precision=2):
    print(np.ma.array([1 / 3]))
print(np.ma.array([1 / 3]))

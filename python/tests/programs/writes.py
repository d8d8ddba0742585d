# No write is lost, in either direction.
import bisect
import ctypes
import heapq
import io
import json
import operator
import random
import types

import numpy as np
import pandas as pd
from scipy import linalg, ndimage

# Python writes during a call.
grid = np.zeros((4, 4))
before, row = grid + 1, grid[1]
ndimage.grey_dilation(np.eye(4), size=(1, 2), output=grid)
print(grid.sum(), row, before.sum())
large = np.zeros((300, 300))
lazy = large[5] + 2
ndimage.grey_dilation(np.arange(300.0), size=3, output=large[5])
print(large[5, :3], large.sum(), lazy.max())
raw = np.zeros(2, np.uint8)
io.BytesIO(b"ab").readinto(raw)
buffer = bytearray(3)
io.BytesIO(b"xyz").readinto(buffer)
print(raw, buffer)
matrix = np.asfortranarray([[4.0, 2.0], [2.0, 3.0]])
linalg.lapack.dpotrf(matrix, overwrite_a=True)
print(matrix.round(3))

random.seed(1)
for length in (5, 200):
    rows = [[k] for k in range(length)]
    first = rows[0]
    random.shuffle(rows)
    print(rows[:3], any(each is first for each in rows), random.choice(rows), random.sample(rows, 2))
heap = []
for item in (5, 1, 4, 2):
    heapq.heappush(heap, (item, str(item)))
    bisect.insort(first, item)
print(heapq.heappop(heap), heap, first, heapq.nlargest(2, first))

# Python keeps what it was given, and both sides go on writing.
values, items, table, seen, part = np.arange(4.0), [1, [2]], {"a": 1}, {1}, large[7]
kept = types.SimpleNamespace(values=values, items=items, table=table, seen=seen, part=part)
doubled = values * 2
values[0] = 10
items[1].append(3)
table["b"] = 2
seen.add(2)
large[7, 0] = 9
print(repr(kept)[:110], operator.getitem(kept.part, 0))
np.ma.asarray(kept.values).__setitem__(1, 20)
np.ma.asarray(kept.part).fill(1)
print(values, doubled, large[7].sum(), kept.items is items, kept.table is table)
values[:] = values[::-1] + 1
values += 1
print(np.ma.sum(kept.values), kept.values)

# frit keeps what Python has.
masked = np.ma.array([1.0, 2.0, 3.0], mask=[0, 1, 0])
data = masked.data
halves, tail = data / 2, masked.data[1:]
data[0] = 7
masked[2] = 8
tail[0] = 5
masked.mask = False
print(masked, data, halves, tail)


def add(total, more):
    total += more


total, items, members, theirs = (
    np.zeros(3, np.float32),
    [0],
    {0, 1},
    types.SimpleNamespace(**json.loads('{"l": [1, 2, 3]}')),
)
for more in (pd.Series([1.0, 2, 3]), theirs.l, np.ma.masked_array([1.0, 1, 1], [0, 1, 0])):
    add(total, more)
add(items, theirs.l)
same = members
members -= theirs.__dict__.setdefault("s", {1})
print(total, total.dtype, items, same)

# A small part of a large array is a copy in Python.
large = np.zeros((1000, 100))
masked = np.ma.masked_array(large[1])
masked.data[2:5] = 1
large[1, 50] = 7
print(large.sum(), masked.sum())
columns = np.zeros((100, 1000), order="F")
linalg.blas.dgemm(1.0, np.ones((100, 3)), np.ones((3, 2)), c=columns[:, :2], overwrite_c=True)
print(columns.sum())

source, target = np.zeros(1000), np.zeros(1000)
address = source.ctypes.data
source += 1
ctypes.memmove(target.ctypes.data, address, source.nbytes)
print(target.sum())

# Python's objects in expressions, with, for and try.
import argparse
import collections
import contextlib
import copy
import csv
import datetime
import decimal
import io
import json
import numbers
import os
import re
import string
import sys
import tempfile
import time
from fractions import Fraction
from os import path
from pathlib import Path

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int)
parser.add_argument("--names", nargs="*", default=["a", "b"])
args = parser.parse_args()
print(args, args.size * 2, args.names + ["c"], ["z"] + args.names, args.names == ["a", "b"], type(args.names) is list)
print(isinstance(args.names, list), ", ".join(args.names), sorted(args.names, reverse=True), vars(args)["size"])

day = datetime.date(2024, 2, 28) + datetime.timedelta(days=2)
print(day, repr(day), f"{day:%d.%m}", day > datetime.date.min, {day: 1}[datetime.date(2024, 3, 1)], type(day).__name__)
print(isinstance(day, datetime.date), isinstance(3, datetime.date), issubclass(datetime.datetime, type(day)), type(day))
third = Fraction(1, 3)
print(
    third + 1,
    1 - third,
    third**2,
    -third,
    abs(-third),
    round(third, 2),
    float(third),
    sum([third] * 3),
    divmod(2, third),
)
print(
    decimal.Decimal("1.10") * 3, int(decimal.Decimal(7)), bool(Fraction(0)), max(third, 0.25), third in [Fraction(2, 6)]
)
print(re.sub(r"\d+", lambda match: str(int(match[0]) * 2), "a1b22"), re.findall(r"\w", "a b"), re.I | re.M, int(re.I))
print(string.digits, path.splitext("a.b"), os.sep, time.strftime("%Y", time.gmtime(0)), time.gmtime(0)[:3])

with tempfile.TemporaryDirectory() as folder:
    file = Path(folder) / "table.csv"
    with open(file, "w", newline="") as out:
        csv.writer(out).writerows([["x", "y"], [1, 2.5], [3, 4.5]])
    with file.open() as lines:
        print([row["y"] for row in csv.DictReader(lines)], lines.closed)
    print(lines.closed, np.loadtxt(file, delimiter=",", skiprows=1), [each.name for each in Path(folder).iterdir()])
    np.save(file.with_suffix(".npy"), np.eye(2))
    with open(Path(folder, "a.json"), "w") as out:
        json.dump(collections.OrderedDict(b=[1, None], a=(2.5, True)), out)
    with open(Path(folder, "a.json")) as text:
        print(json.load(text), np.load(file.with_suffix(".npy")).trace())
print(os.path.exists(folder))

for text in ("{", "[1]"):
    try:
        print(json.loads(text))
    except json.JSONDecodeError as error:
        print(isinstance(error, ValueError), error.pos, error)
try:
    os.stat("missing")
except FileNotFoundError as error:
    print(type(error) is FileNotFoundError, error.errno, error.filename, repr(error))
with contextlib.suppress(KeyError):
    os.environ["no such variable"]

written = io.StringIO()
with contextlib.redirect_stdout(written):
    parser.print_usage()
    print("own")
print(repr(written.getvalue()))
print(copy.deepcopy({"day": day}), copy.copy(args).size, os.stat is os.stat, memoryview(b"ab").nbytes, sys.stdin.closed)
Point = collections.namedtuple("Point", "x y")
space = argparse.Namespace(point=Point(1, 2), kinds={int, str} - {str}, big=2**80, part=slice(1, None), every=range(3))
print(space, type(space.point) is Point)


def count_in_a_hot_loop(names):
    total = 0
    for i in range(20_000):
        total += isinstance(i, numbers.Integral) + len(names) + isinstance(names, list) + bool(third) + re.I
    return total


print(count_in_a_hot_loop(args.names))

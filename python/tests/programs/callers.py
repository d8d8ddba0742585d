"""Python sees who calls it: the line, the variables, the exception at hand, the warning filters and the modules."""

import contextlib
import doctest
import importlib
import io
import logging
import sys
import traceback
import unittest
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy import integrate

log = logging.getLogger("test")
log.addHandler(logging.StreamHandler(sys.stdout))
log.handlers[0].setFormatter(logging.Formatter("%(module)s %(funcName)s %(lineno)d: %(message)s"))
limit = 0


def select(table):
    """
    >>> select(pd.DataFrame({"a": [1, 2, 3]}))
    [3]
    """
    limit = 2  # noqa: F841
    return table.query("a > @limit").a.tolist()


def divide():
    log.warning("dividing")
    return 1 / 0


try:
    divide()
except ZeroDivisionError:
    print([line.split(", ", 1)[-1] for line in traceback.format_exc().splitlines() if not line.startswith("    ")])
print(select(pd.DataFrame({"a": [1, 2, 3]})), doctest.testmod())
with contextlib.redirect_stdout(io.StringIO()) as caught:
    log.warning("not redirected")
print(repr(caught.getvalue()))

with warnings.catch_warnings():
    warnings.simplefilter("error")
    for _ in range(3):
        try:
            print(integrate.quad(lambda x: 1 / x, 0, 1))
        except integrate.IntegrationWarning:
            print("rejected")
    with np.errstate(all="ignore"):
        print(np.log(pd.Series([0.0])).tolist())
with unittest.TestCase().assertWarns(FutureWarning):
    warnings.warn("old", FutureWarning, stacklevel=1)

Path("beside.py").write_text("print('ran')\nclass Solver:\n    def steps(self): return 1\n")
importlib.invalidate_caches()
import beside  # noqa: E402

beside.size = 5
print(importlib.import_module("beside").size)
with mock.patch.object(beside.Solver, "steps", return_value=2):
    print(beside.Solver().steps())
print(beside.Solver().steps())

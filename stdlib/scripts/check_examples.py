#!/usr/bin/env python3
"""Run the examples of frit's NumPy and SciPy names in the real libraries, and report those whose output differs.

    stdlib/scripts/check_examples.py [PART_OF_A_NAME]

frit's own tests check that it gives each example's stated output; this checks that the statement is right.
"""

import ast
import builtins
import contextlib
import importlib
import io
import math
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

OWNERS = ("numpy.", "scipy.", "ndarray.", "dtype.", "ufunc.", "Generator.")
FRIT_ONLY = ("numpy.bfloat16", "ndarray.get", "ndarray.copy_to_host", "ndarray.copy_to_device")
LIST = "cargo test --quiet -p frit-stdlib --test it examples::list -- --ignored --nocapture"


def examples() -> list[list[str]]:
    """Each name, with its example's input and output."""
    listing = subprocess.run(LIST.split(), cwd=Path(__file__).parent, check=True, stdout=subprocess.PIPE, text=True)
    return [record.split("\x1f")[:3] for record in listing.stdout.split("\x1e")[1:]]


def either(name: str) -> Any:
    """A bare name that is NumPy's for one array, and otherwise Python's."""
    return lambda *args, **keywords: getattr(np if isinstance(args[0], np.ndarray) else builtins, name)(
        *args, **keywords
    )


def bare_names() -> dict[str, Any]:
    names = {name: value for name, value in vars(np).items() if not hasattr(builtins, name)}
    names |= {name: either(name) for name in ("sum", "max", "min", "any", "all", "round")}
    scipy = importlib.import_module("scipy")
    return names | {"np": np, "scipy": scipy, "math": math, "rand": np.random.rand, "randn": np.random.randn}


def output_of(code: str) -> str:
    """What the code prints, and then the value of its last line."""
    tree, names, printed = ast.parse(code), bare_names(), io.StringIO()
    last = ast.Interactive([tree.body.pop()])
    with contextlib.redirect_stdout(printed), warnings.catch_warnings(action="ignore"), np.errstate():
        try:
            exec(compile(tree, "example", "exec"), names)
            exec(compile(last, "example", "single"), names)
        except Exception as error:
            print(f"{type(error).__name__}: {error}")
    return printed.getvalue().rstrip()


def main() -> int:
    wanted = sys.argv[1] if len(sys.argv) > 1 else ""
    chosen = [row for row in examples() if row[0].startswith(OWNERS) and wanted in row[0] and row[0] not in FRIT_ONLY]
    faults = 0
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, code, stated in chosen:
            if (actual := output_of(code)) != stated.rstrip():
                print(f"{name}: {code}\nstates:\n{stated}\nbut NumPy gives:\n{actual}\n")
                faults += 1
    print(f"{len(chosen) - faults} of {len(chosen)} examples agree with NumPy {np.__version__}")
    return 1 if faults or not chosen else 0


if __name__ == "__main__":
    sys.exit(main())

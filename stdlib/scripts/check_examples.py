#!/usr/bin/env python3
"""Run the examples of frit's NumPy and SciPy names in the real libraries, and report those whose output differs.

    stdlib/scripts/check_examples.py PATH/frit [PART_OF_A_NAME]

frit's own tests check that it gives each example's stated output; this checks that the statement is right.
"""

import ast
import builtins
import contextlib
import importlib
import io
import math
import re
import subprocess
import sys
import tempfile
import warnings
from typing import Any

import numpy as np

OWNERS = ("numpy.", "scipy.", "ndarray.", "dtype.", "ufunc.", "Generator.")
FRIT_ONLY = ("numpy.bfloat16", "ndarray.get", "ndarray.copy_to_host", "ndarray.copy_to_device")


def ask(frit: str, *arguments: str, script: str = "") -> str:
    command = [frit, "--device", "cpu", *arguments]
    return subprocess.run(command, input=script, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def examples(frit: str, wanted: str) -> list[tuple[str, str, str]]:
    """Each name in the reference that holds `wanted`, with the input and the output of the example in its help."""
    names: list[str] = []
    for section in ask(frit, "reference").split("\n## ")[1:]:
        owner = section.partition("\n")[0]
        names += [f"{owner}.{name}" for name in re.findall(r"^- `(\w+)", section, re.MULTILINE)]
    names = [name for name in names if name.startswith(OWNERS) and wanted in name and name not in FRIT_ONLY]
    helps = ask(frit, "-", script="".join(f"%help {name}\nprint('\\f')\n" for name in names)).split("\f\n")[:-1]
    found = []
    for name, text in zip(names, helps, strict=True):
        if not (example := re.search(r"^((?:>>> .*\n)+)((?s:.*))", text, re.MULTILINE)):
            sys.exit(f"the help for {name} has no example:\n{text}")
        found.append((name, re.sub(r"(?m)^>>> ", "", example[1]), example[2]))
    return found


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
    chosen = examples(sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "")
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

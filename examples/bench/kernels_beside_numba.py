"""Runs `kernels.py` under frit and under this Python's numba-cuda, checks that they agree, and prints a table.

python3 examples/bench/kernels_beside_numba.py target/release/frit
"""

import ast
import math
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).with_name("kernels.py")

# numba-cuda still asks for a name that NumPy 2.5 has dropped.
WITH_ROW_STACK = """
import numpy, runpy, sys
numpy.row_stack = numpy.vstack
runpy.run_path(sys.argv.pop(), run_name="__main__")
"""


def figures(*runner: str) -> Any:
    # With the driver's cache, a second run would compile nothing.
    environment = os.environ | {"CUDA_CACHE_DISABLE": "1"}
    done = subprocess.run([*runner, PROGRAM], env=environment, stdout=subprocess.PIPE, check=True, text=True)
    return ast.literal_eval(done.stdout)


def main(frit: str) -> None:
    ours, theirs = figures(frit), figures(sys.executable, "-c", WITH_ROW_STACK)
    print("| Kernel | frit, ms | numba-cuda, ms | Speed | frit compiles in, ms | numba-cuda, ms | Times sooner |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for name, own in ours.items():
        other = theirs[name]
        if not all(math.isclose(a, b, rel_tol=1e-5) for a, b in zip(own["result"], other["result"], strict=True)):
            sys.exit(f"{name} gives another result")
        cells = [name]
        for key, digits in ("seconds", 3), ("compile_seconds", 0):
            cells += [f"{1e3 * own[key]:.{digits}f}", f"{1e3 * other[key]:.{digits}f}", f"{other[key] / own[key]:.2f}"]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main(sys.argv[1])

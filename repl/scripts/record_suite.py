#!/usr/bin/env python3
"""Write each NAME.out of repl/suite from what CPython, NumPy and SciPy print for NAME.gpu.

    repl/scripts/record_suite.py [--check] [PROGRAM.gpu ...]

With no programs it takes those that have an .out file. With --check it writes nothing, and fails if a file differs.
As in `frit selftest`, a float of four or more digits may be off by one in its last, and such a file is left as it is.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path

SUITE = Path(__file__).resolve().parents[1] / "suite"

# The Python whose behaviour frit follows. Later ones add floats in another way, and word some messages differently.
PYTHON = (3, 11)

# The programs whose expected output cannot come from CPython, and why. Their .out files are written, not recorded.
NOT_FROM_CPYTHON = {
    "kernels/atomics.gpu": "it launches kernels",
    "kernels/language.gpu": "it launches kernels that use frit's additions to numba.cuda",
    "kernels/mistakes.gpu": "it prints the errors of frit's checks on kernels",
    "kernels/streams.gpu": "it launches kernels; Numba prints the same with NUMBA_ENABLE_CUDASIM=1",
    "kernels/tiles.gpu": "it launches kernels",
    "kernels/warps.gpu": "it launches kernels that use frit's cuda.wmma",
}

# Only what Python prints goes to the file, since LAPACK writes its own complaints to standard output.
RUNNER = """
import contextlib, runpy, sys, numpy
program, output = sys.argv[1:]
del sys.argv[1:]
with open(output, "w", encoding="utf-8") as file, contextlib.redirect_stdout(file):
    runpy.run_path(program, {"np": numpy, "prange": range}, "__main__")
"""

NUMBER = re.compile(r"(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)")


def are_neighbours(a: str, b: str) -> bool:
    """Whether two floats differ by one in the last digit of the finer, which has at least four."""
    _, digits, exponent = min(Decimal(a).as_tuple(), Decimal(b).as_tuple(), key=lambda parts: int(parts.exponent))
    is_float = re.search("[.e]", a + b) is not None
    return is_float and len(digits) >= 4 and abs(Decimal(a) - Decimal(b)) == Decimal(1).scaleb(int(exponent))


def same_line(got: str, wanted: str) -> bool:
    ours, theirs = NUMBER.split(got), NUMBER.split(wanted)
    pieces = enumerate(zip(ours, theirs))
    return len(ours) == len(theirs) and all(a == b or (at % 2 and are_neighbours(a, b)) for at, (a, b) in pieces)


def difference(printed: str, recorded: str) -> str | None:
    lines = zip_longest(printed.splitlines(), recorded.splitlines(), fillvalue="(nothing)")
    for number, (got, wanted) in enumerate(lines, 1):
        if not same_line(got, wanted):
            return f"at line {number}, CPython prints {got!r} and the .out file has {wanted!r}"
    return None


def fault_of(program: Path, may_write: bool) -> str | None:
    with tempfile.TemporaryDirectory() as scratch:
        output, folder = Path(scratch, "printed"), Path(scratch, "work")
        folder.mkdir()
        command = [sys.executable, "-W", "ignore", "-c", RUNNER, str(program), str(output)]
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            return f"it fails in CPython:\n{done.stderr}"
        printed = output.read_text("utf-8")
    recorded = program.with_suffix(".out")
    fault = difference(printed, recorded.read_text("utf-8") if recorded.exists() else "")
    if fault and may_write:
        recorded.write_text(printed, "utf-8")
        print(f"wrote {recorded}")
        return None
    return fault


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("programs", nargs="*", type=Path)
    arguments = parser.parse_args()
    if sys.version_info[:2] != PYTHON:
        print("Left out: the suite's expected outputs come from Python {}.{}, and this is another.".format(*PYTHON))
        return 0 if arguments.check else 1

    marked = {SUITE / name: reason for name, reason in NOT_FROM_CPYTHON.items()}
    recorded = [path.with_suffix(".gpu") for path in sorted(SUITE.rglob("*.out"))]
    faults = {program: "it is in NOT_FROM_CPYTHON, but has no .out file" for program in marked.keys() - recorded}
    named = [path.resolve() for path in arguments.programs]
    faults |= {path: f"CPython cannot run it: {marked[path]}" for path in named if path in marked}
    programs = [path for path in named or recorded if path not in marked]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = list(pool.map(lambda program: fault_of(program, not arguments.check), programs))
    faults |= {program: fault for program, fault in zip(programs, found) if fault}

    for program, fault in faults.items():
        print(f"{program}: {fault}")
    print(f"{found.count(None)} of {len(programs)} expected outputs are CPython's; {len(marked)} others cannot be")
    return 1 if faults or not programs else 0


if __name__ == "__main__":
    sys.exit(main())

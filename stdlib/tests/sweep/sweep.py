#!/usr/bin/env python3
"""Compare frit's library with NumPy and SciPy, over every dtype and at extreme arguments.

    stdlib/tests/sweep/sweep.py PATH/frit [--full] [--seed N] [--only TEXT] [--dtypes NAME ...] [--device DEVICE]

Each expression in cases.txt must give the reference's dtype, shape and values, wherever the reference gives a result.
Every dtype compiles kernels of its own, so without --full an expression takes one dtype, which the seed chooses.
"""

import argparse
import ast
import os
import random
import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT

import numpy as np
from samples import DTYPES, FLAVOURS, definitions

PRELUDE = """\
import numpy as np
from numpy import inf, nan, linalg as la
from scipy import integrate, linalg as sla, ndimage as nd, signal, special as sp, stats
from scipy.spatial import distance
def parts(x): return [p for y in x for p in parts(y)] if isinstance(x, (tuple, list)) else [np.asarray(x)]

def listed(a): return (np.stack([a.real, a.imag], -1) if a.dtype.kind == "c" else a).ravel().tolist()

def show(x): print("=", [(str(a.dtype), a.shape, listed(a)) for a in parts(x)])

"""


@dataclass
class Case:
    expression: str
    dtypes: list
    flavours: list
    options: set

    def flavours_of(self, dtype):
        dtype, lacking = np.dtype(dtype), []
        if dtype.kind in "biu":
            no_limits = "-limits" in self.options or ("-wide-limits" in self.options and dtype.itemsize >= 4)
            lacking = ["tiny", "infinite", "nan"] + ["huge"] * (no_limits or dtype.kind == "b")
        return [flavour for flavour in self.flavours if flavour not in lacking]


def read_cases():
    for line in Path(__file__).with_name("cases.txt").read_text().splitlines():
        if line.startswith("["):
            codes, *words = line.strip("[]").split()
            codes = codes.replace("*", "?ZRC").replace("Z", "bhilBHIL").replace("R", "efd").replace("C", "FD")
            dtypes = [dtype for dtype in DTYPES if np.dtype(dtype).char in codes]
            flavours = [f for f in FLAVOURS if f in words] or [f for f in FLAVOURS if f"-{f}" not in words]
        elif line and not line.startswith("#"):
            for expression in expanded(line):
                yield Case(expression, dtypes, ["plain"] if "edges" in words else flavours, set(words))


def expanded(line):
    """A line stands for each expression between its commas, once for each word in its <...>."""
    found = re.search(r"<([\w. ]+)>", line)
    lines = [line.replace(found[0], word) for word in found[1].split()] if found else [line]
    return dict.fromkeys(ast.unparse(item) for line in lines for item in ast.parse(f"[{line}]").body[0].value.elts)


def run_reference(samples, runs):
    names = {}
    exec(PRELUDE + samples, names)
    for case, dtype, flavour in runs:
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                yield names["parts"](eval(case.expression, names | names[f"{dtype}_{flavour}"]()))
        except (NameError, AttributeError):
            raise  # A typo in the case, and not an argument that NumPy refuses.
        except Exception:
            yield None


def run_frit(command, samples, runs):
    """For each run, its arrays or its error. A session goes on after an error, as a script would not."""
    lines = [PRELUDE, samples]
    for case, dtype, flavour in runs:
        function = f"lambda e, c, g, v, w, o, m, s, p, t: ({case.expression})"
        lines.append(f"print('@@'); show(({function})(**{dtype}_{flavour}()))")
    session = subprocess.run(command, input="\n".join(lines), text=True, stdout=PIPE, stderr=STDOUT)
    before, *outputs = session.stdout.split("@@\n")
    if len(outputs) != len(runs) or "Error" in before:
        sys.exit(f"frit stopped at {runs[max(len(outputs) - 1, 0)]}:\n{before}{session.stdout[-2000:]}")
    for output in outputs:
        shown = re.search("^= (.*)", output, re.M)
        listed = eval(shown[1], {"inf": np.inf, "nan": np.nan}) if shown else None
        yield [rebuilt(*part) for part in listed] if shown else output.strip().split("\n")[0]


def rebuilt(dtype, shape, numbers):
    return np.array(numbers, np.zeros(0, dtype).real.dtype).view(dtype).reshape(shape)


def difference(found, wanted, case, dtype):
    if isinstance(found, str):
        return found
    if len(found) != len(wanted):
        return f"{len(found)} results, not {len(wanted)}"
    for ours, theirs in zip(found, wanted):
        if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
            return f"{ours.dtype}{list(ours.shape)}, not {theirs.dtype}{list(theirs.shape)}"
        with np.errstate(all="ignore"):
            wrong = np.flatnonzero(~agree(ours, theirs, case.options, np.dtype(dtype)))
        if wrong.size:
            examples = [f"{ours.flat[at]!s} for {theirs.flat[at]!s} at {at}" for at in wrong[:3]]
            return f"{wrong.size} of {ours.size} differ: {', '.join(examples)}"
    return None


def agree(ours, theirs, options, given):
    if theirs.dtype.kind in "biu":
        return ours == theirs
    limits = max([np.finfo(d) for d in (ours.dtype, theirs.dtype, given) if d.kind in "fc"], key=lambda of: of.eps)
    ours, theirs = ours.astype(complex), theirs.astype(complex)
    is_finite, size = np.isfinite(theirs), np.maximum(abs(theirs.real), abs(theirs.imag))
    if "normwise" in options:
        size = np.max(size, where=is_finite, initial=0)
    units = 8 if limits.bits == 16 else 4096 if "loose" in options else 64
    is_close = abs(ours - theirs) <= units * (float(limits.eps) * size + float(limits.smallest_subnormal))
    if "where-finite" in options:
        return is_close | ~is_finite
    # Whether a sum or a complex product comes out infinite or NaN depends on the order of the steps.
    if (given.kind == "c" or "normwise" in options) and "exact-infinities" not in options:
        return np.where(is_finite, is_close, ~np.isfinite(ours))
    same = [np.isclose(part(ours), part(theirs), 1e-5, 0, equal_nan=True) for part in (np.real, np.imag)]
    return np.where(is_finite, is_close, same[0] & same[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("frit")
    parser.add_argument("--full", action="store_true", help="take every dtype for every expression")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="take the expressions that match this regular expression")
    parser.add_argument("--dtypes", nargs="+", default=DTYPES)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    runs = []
    for case in read_cases():
        dtypes = [dtype for dtype in case.dtypes if dtype in args.dtypes]
        if dtypes and re.search(args.only, case.expression):
            chosen = dtypes if args.full else [random.Random(f"{args.seed} {case.expression}").choice(dtypes)]
            runs += [(case, dtype, flavour) for dtype in chosen for flavour in case.flavours_of(dtype)]
    samples = definitions()
    answered = [(run, wanted) for run, wanted in zip(runs, run_reference(samples, runs)) if wanted is not None]
    # A process takes whole dtypes, so that it compiles each kernel once.
    shares = [share for dtype in DTYPES if (share := [pair for pair in answered if pair[0][1] == dtype])]
    command = [args.frit, "--device", args.device, "-i"]
    faults = 0
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        results = pool.map(lambda share: list(run_frit(command, samples, [run for run, _ in share])), shares)
        for share, founds in zip(shares, results):
            for ((case, dtype, flavour), wanted), found in zip(share, founds):
                if problem := difference(found, wanted, case, dtype):
                    print(f"{case.expression} | {dtype} {flavour} | {problem}", flush=True)
                    faults += 1
    refused = len(runs) - len(answered)
    print(f"{len(answered) - faults} of {len(answered)} results agree; the reference refused {refused} more")
    return 1 if faults or not answered else 0


if __name__ == "__main__":
    sys.exit(main())

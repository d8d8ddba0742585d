#!/usr/bin/env python3
"""Time large square products on one GPU, by cuBLAS and by frit's own kernels. The status is 1 if they disagree."""

import argparse
import math
import os
import subprocess
import sys

PROGRAM = """
rng = np.random.default_rng(0)
for dtype in float16, bfloat16, float32, float64:
    for n in 4096, 8192:
        a, b = [rng.normal(size=(n, n)).astype(dtype) for _ in range(2)]
        sync(a, b)
        times = []
        for _ in range(6):
            start = clock()
            product = a @ b
            sync(product)
            times.append(clock() - start)
        print(a.dtype, n, sorted(times[1:])[2], (product.astype(float64) * arange(n)).std())
"""


def run(frit: str, settings: dict[str, str]) -> list[list[str]]:
    command = [frit, "--device", "cuda:0", "-c", PROGRAM]
    output = subprocess.run(command, env=os.environ | settings, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [line.split() for line in output.splitlines()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frit", default="frit", metavar="PATH", help="the frit binary")
    frit, all_agree = parser.parse_args().frit, True
    print("| Dtype | Side | frit, ms | cuBLAS, ms | frit's speed over cuBLAS's |\n| --- | --- | --- | --- | --- |")
    for own, vendors in zip(run(frit, {"FRIT_NO_VENDOR_LIBS": "1"}), run(frit, {}), strict=True):
        (ours, our_spread), (theirs, spread) = map(float, own[2:]), map(float, vendors[2:])
        all_agree &= math.isclose(our_spread, spread, rel_tol=1e-5)
        print(f"| `{own[0]}` | {int(own[1]):,} | {ours * 1e3:.3g} | {theirs * 1e3:.3g} | {theirs / ours:.2f} |")
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())

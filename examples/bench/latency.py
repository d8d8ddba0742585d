#!/usr/bin/env python3
"""Time what a user waits for: start-up, a new expression, and one small cached operation."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

SETUP = "x = arange(10**6, dtype=float32)\n"
FIRST_RESULT = SETUP + "print(float(sum(sin(x) * 2 + 1)))\n"
# `sync` lets the first expression's kernel finish compiling, as it would while a user typed the second.
NEW_EXPRESSION = (
    FIRST_RESULT + "sync(0)\nstart = clock()\nfloat(sum(exp(-x) * tanh(x) + sqrt(x)))\nprint(clock() - start)\n"
)
SMALL_OPERATION = """
x = rand(1000)
def seconds(rounds):
    start = clock()
    for _ in range(rounds):
        sync(x * 2 + 1)
    return (clock() - start) / rounds
seconds(100)
print(seconds(20000))
"""
# A hundred operations share one wait, and up to sixteen share a launch.
SMALL_LAUNCH = """
arrays = [rand(1000 + 8 * i) for i in range(100)]
sync(arrays)
def seconds(rounds):
    start, before = clock(), stats()["launches"]
    for _ in range(rounds):
        sync([x * 2 + 1 for x in arrays])
    assert stats()["launches"] - before >= rounds * len(arrays) / 16
    return (clock() - start) / rounds / len(arrays)
seconds(20)
print(seconds(200))
"""
DRIVER_ALONE = """
import ctypes, os
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert cuda.cuInit(0) == 0 and cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
os._exit(0)
"""
RUNS = 5


def run(command: list[str]) -> tuple[float, str]:
    """The wall time and the last line of output, with every kernel cache empty."""
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "FRIT_CACHE_DIR": cache, "CUDA_CACHE_PATH": cache}
        start = time.perf_counter()
        output = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
        return time.perf_counter() - start, output.strip().rpartition("\n")[2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frit", default="frit")
    parser.add_argument("--device", default="cuda:0")
    options = parser.parse_args()
    frit = [options.frit, "--device", options.device, "-c"]

    def wall(command: list[str]) -> float:
        return statistics.median(run(command)[0] for _ in range(RUNS))

    def printed(program: str) -> float:
        return statistics.median(float(run([*frit, program])[1]) for _ in range(RUNS))

    if options.device != "cpu":
        python = [sys.executable, "-S", "-c"]
        driver = wall([*python, DRIVER_ALONE]) - wall([*python, "import ctypes"])
        print(f"the driver alone              {driver:8.3f} s")
    print(f"first result and exit         {wall([*frit, FIRST_RESULT]):8.3f} s")
    print(f"a new expression              {printed(NEW_EXPRESSION) * 1e3:8.1f} ms")
    print(f"a small operation of many     {printed(SMALL_LAUNCH) * 1e6:8.1f} us")
    print(f"a small operation and a wait  {printed(SMALL_OPERATION) * 1e6:8.1f} us")


if __name__ == "__main__":
    main()

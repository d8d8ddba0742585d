"""What a call between frit and Python costs, and whether a million of them leak.

usage: frit crossings.py; python crossings.py

The same program runs in both, so the difference between their lines is the cost of the border.
"""

import os
import resource
import time
from collections.abc import Callable

import numpy as np
from scipy import integrate

calls = 0


def square(x: float) -> float:
    global calls
    calls += 1
    return x * x


def oscillator(t: float, y: np.ndarray) -> np.ndarray:
    global calls
    calls += 1
    return np.array([y[1], -y[0]])


def scalar_callbacks() -> None:
    for _ in range(500):
        integrate.quad(square, 0, 1)


def array_callbacks() -> None:
    integrate.odeint(oscillator, [1.0, 0.0], [0, 3000.0], tfirst=True, mxstep=10**6)


def calls_out() -> None:
    global calls
    for _ in range(10_000):
        calls += 1
        os.getpid()


def peak_kilobytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def report(name: str, batch: Callable[[], None]) -> None:
    global calls
    batch()
    calls, best, before = 0, float("inf"), peak_kilobytes()
    while calls < 10**6:
        made, start = calls, time.perf_counter()
        batch()
        best = min(best, (time.perf_counter() - start) / (calls - made))
    print(f"{name}: {best * 1e6:.2f} µs a call; {peak_kilobytes() - before} kB more after {calls:,}")


report("callback with a number", scalar_callbacks)
report("callback with an array", array_callbacks)
report("call into Python", calls_out)

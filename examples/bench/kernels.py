"""Times four kernels by hand, and prints their figures as a dict. It runs unchanged under frit, and with numba-cuda.

    frit examples/bench/kernels.py [SHRINK]

SHRINK divides each extent, for a small device. `kernels_beside_numba.py` compares the two.
"""

import sys
import time
from typing import Any

import numpy as np
from numba import cuda, float32, int32

TILE = 32
ROWS = 8
BINS = 256
ALL_LANES = 0xFFFFFFFF
LAUNCHES = 20
ROUNDS = 5


@cuda.jit
def product(a: Any, b: Any, c: Any) -> None:
    left = cuda.shared.array((TILE, TILE), float32)
    right = cuda.shared.array((TILE, TILE), float32)
    column, row = cuda.grid(2)
    x, y, total = cuda.threadIdx.x, cuda.threadIdx.y, float32(0)
    for start in range(0, a.shape[1], TILE):
        left[y, x] = a[row, start + x] if row < a.shape[0] and start + x < a.shape[1] else float32(0)
        right[y, x] = b[start + y, column] if start + y < b.shape[0] and column < b.shape[1] else float32(0)
        cuda.syncthreads()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        cuda.syncthreads()
    if row < c.shape[0] and column < c.shape[1]:
        c[row, column] = total


@cuda.jit
def transpose(a: Any, out: Any) -> None:
    tile = cuda.shared.array((32, 33), float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    left, top = cuda.blockIdx.x * TILE, cuda.blockIdx.y * TILE
    for k in range(0, TILE, ROWS):
        if top + y + k < a.shape[0] and left + x < a.shape[1]:
            tile[y + k, x] = a[top + y + k, left + x]
    cuda.syncthreads()
    for k in range(0, TILE, ROWS):
        if left + y + k < out.shape[0] and top + x < out.shape[1]:
            out[left + y + k, top + x] = tile[x, y + k]


@cuda.jit(device=True)
def warp_sum(value: Any) -> Any:
    distance = 16
    while distance > 0:
        value += cuda.shfl_down_sync(ALL_LANES, value, distance)
        distance //= 2
    return value


@cuda.jit
def reduction(x: Any, out: Any) -> None:
    sums, own = cuda.shared.array(32, float32), float32(0)
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        own += x[i]
    own = warp_sum(own)
    if cuda.laneid == 0:
        sums[cuda.threadIdx.x // 32] = own
    cuda.syncthreads()
    if cuda.threadIdx.x < 32:
        own = warp_sum(sums[cuda.laneid] if cuda.laneid < cuda.blockDim.x // 32 else float32(0))
        if cuda.laneid == 0:
            cuda.atomic.add(out, 0, own)


@cuda.jit
def histogram(x: Any, counts: Any) -> None:
    mine = cuda.shared.array(BINS, int32)
    for k in range(cuda.threadIdx.x, BINS, cuda.blockDim.x):
        mine[k] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        cuda.atomic.add(mine, int32(x[i] * float32(BINS)), 1)
    cuda.syncthreads()
    for k in range(cuda.threadIdx.x, BINS, cuda.blockDim.x):
        cuda.atomic.add(counts, k, mine[k])


@cuda.jit
def scatter(x: Any) -> None:
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        x[i] = (i * 40503 >> 5) % 1024 / 1024


def sample(rows: int, columns: int) -> Any:
    """Multiples of 1/1024 in [0, 1), made on the device. This also pays for the compiler's start."""
    x = cuda.device_array(rows * columns, np.float32)
    scatter[512, 256](x)
    return x.reshape(rows, columns)


def measure(launch: Any, *args: Any) -> dict[str, Any]:
    """The last argument is the result."""
    cuda.synchronize()
    start = time.perf_counter()
    launch(*args)
    cuda.synchronize()
    first, result = time.perf_counter() - start, args[-1].copy_to_host().ravel()
    rounds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for _ in range(LAUNCHES):
            launch(*args)
        cuda.synchronize()
        rounds.append((time.perf_counter() - start) / LAUNCHES)
    seconds = sorted(rounds)[ROUNDS // 2]
    shown = [float(result.sum(dtype=np.float64)), *result[:: len(result) // 997 + 1].tolist()]
    return {"seconds": seconds, "compile_seconds": first - seconds, "result": shown}


def main(shrink: int) -> None:
    n, wide, long = 4000 // shrink, 16000 // shrink, 2**28 // shrink**2
    tiles, wide_tiles = -(-n // TILE), -(-wide // TILE)
    a, x, blocks = sample(n, n), sample(1, long).reshape(long), max(2112 // shrink**2, 2)
    figures = {
        "product": measure(product[(tiles, tiles), (TILE, TILE)], a, a, cuda.device_array((n, n), np.float32)),
        "transpose": measure(
            transpose[(wide_tiles, wide_tiles), (TILE, ROWS)],
            sample(wide, wide),
            cuda.device_array((wide, wide), np.float32),
        ),
        "reduction": measure(reduction[blocks, 256], x, cuda.to_device(np.zeros(1, np.float32))),
        "histogram": measure(histogram[blocks, 256], x, cuda.to_device(np.zeros(BINS, np.int32))),
    }
    print(figures)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1)

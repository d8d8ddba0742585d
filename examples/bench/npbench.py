#!/usr/bin/env python3
"""Time NPBench's NumPy programs, unchanged, in frit and its peers, and check frit's results against NumPy's.

    npbench.py FOLDER --frit PATH --systems numpy,numba,frit-cpu --preset M                 # no GPU
    npbench.py FOLDER --frit PATH --systems numpy,numba,cupy,jax,frit --preset L --jobs 8

FOLDER is a copy of spcl/npbench. frit runs the NumPy text, and a peer runs the suite's version for it. Inputs come from
NumPy, through files. A time is the median of the calls after the first, each on fresh copies, the wait included; a run
too slow to repeat counts its first call. The exit status is 1 if frit fails, or differs from NumPy.
"""

import argparse
import importlib.util
import json
import os
import pickle
import select
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

ROUNDS, REPEAT_SECONDS, SAMPLES = 6, 1.5, 2048
HOST_PEERS = ("numpy", "numba")
# At size L these hold gigabytes of input, so they run at size M.
BULKY = {"atax", "bicg", "compute", "gemm", "gesummv", "go_fast", "k2mm", "k3mm", "mlp", "mvt", "trisolv"}
# With --rivals, a peer is timed only if it was within this factor of the best.
RIVAL_FACTOR = 5
IMPORT_SECONDS, INPUT_SECONDS = 4, 90
FRIT_DRIVER = """
import numpy as bench_np
bench_inputs = [{inputs}]
sync(bench_inputs)
bench_seconds = []
while len(bench_seconds) < {rounds} and sum(bench_seconds[1:]) < {repeat} and sum(bench_seconds) < {budget}:
    bench_result = None
    bench_args = [a.copy() if isinstance(a, bench_np.ndarray) else a for a in bench_inputs]
    sync(bench_args)
    bench_start = clock()
    bench_result = {function}(*bench_args)
    sync(bench_result, bench_args)
    bench_seconds.append(clock() - bench_start)
if not isinstance(bench_result, (tuple, list)):
    bench_result = [] if bench_result is None else [bench_result]
for bench_i, bench_x in enumerate([*bench_result, *[bench_args[i] for i in {written}]]):
    bench_x = bench_np.asarray(bench_x).ravel()
    bench_np.save(f"{{bench_i}}.npy", bench_x[:: bench_x.size // {samples} | 1])
print(bench_seconds)
"""

Row = dict[str, Any]  # the `seconds` of each call, or an `error`
Table = dict[str, Row]


def module_at(path: Path) -> Any:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@dataclass
class Program:
    """One of the suite's programs, with a folder for its inputs and for NumPy's results."""

    info: dict[str, Any]
    stem: Path
    preset: str
    scratch: Path

    @staticmethod
    def named(name: str, options: argparse.Namespace) -> "Program":
        info = json.loads((options.folder / "bench_info" / f"{name}.json").read_text())["benchmark"]
        stem = options.folder / "npbench/benchmarks" / info["relative_path"] / info["module_name"]
        preset = "M" if options.preset == "L" and name in BULKY else options.preset
        return Program(info, stem, preset, options.scratch / name)

    def source(self, system: str) -> Path:
        return Path(f"{self.stem}_{'numba_n' if system == 'numba' else system}.py")

    def written(self) -> list[int]:
        """Which of its arguments it writes to."""
        return [i for i, name in enumerate(self.info["input_args"]) if name in self.info["output_args"]]

    def save_inputs(self) -> None:
        data = dict(self.info["parameters"][self.preset])
        if init := self.info.get("init"):
            initialise = getattr(module_at(self.stem.with_suffix(".py")), init["func_name"])
            made = initialise(*[data[name] for name in init["input_args"]])
            data.update(zip(init["output_args"], made if len(init["output_args"]) > 1 else [made]))
        self.scratch.mkdir()
        args = [data[name] for name in self.info["input_args"]]
        for i, arg in enumerate(args):
            if isinstance(arg, np.ndarray):
                args[i] = self.scratch / f"input{i}.npy"
                np.save(args[i], arg)
        (self.scratch / "inputs").write_bytes(pickle.dumps(args))

    def inputs(self) -> list[Any]:
        """Its arguments, with a path for each array."""
        return pickle.loads((self.scratch / "inputs").read_bytes())


def repeat_budget(limit: float) -> float:
    """No further call starts after this long, so that the last one ends within the limit."""
    return limit / 2.5


def time_peer(system: str, program: Program, limit: float) -> Row:
    if not program.source(system).exists():
        return {"error": "no version"}
    xp: Any = importlib.import_module({"numba": "numpy", "jax": "jax.numpy"}.get(system, system))
    if system == "jax":
        sys.modules["jax"].config.update("jax_enable_x64", True)

    def wait(arrays: Any) -> None:
        if system == "jax":
            sys.modules["jax"].block_until_ready(arrays)
        elif system == "cupy":
            xp.cuda.runtime.deviceSynchronize()

    inputs = [xp.asarray(np.load(arg)) if isinstance(arg, Path) else arg for arg in program.inputs()]
    run = getattr(module_at(program.source(system)), program.info["func_name"])
    seconds: list[float] = []
    while len(seconds) < ROUNDS and sum(seconds[1:]) < REPEAT_SECONDS and sum(seconds) < repeat_budget(limit):
        args = [xp.array(arg) if getattr(arg, "ndim", 0) else arg for arg in inputs]
        wait(args)
        start = time.perf_counter()
        result = run(*args)
        wait(result)
        seconds.append(time.perf_counter() - start)
    if system == "numpy":
        results = result if isinstance(result, (tuple, list)) else [] if result is None else [result]
        outputs = [np.ravel(x) for x in (*results, *(args[i] for i in program.written()))]
        (program.scratch / "expected").write_bytes(pickle.dumps([x[:: x.size // SAMPLES | 1] for x in outputs]))
    return {"seconds": seconds}


def spelled(arg: Any) -> str:
    if isinstance(arg, Path):
        return f"bench_np.load({str(arg)!r})"
    return f"bench_{arg!r}" if isinstance(arg, np.generic) else repr(arg)


def agrees(got: Any, expected: Any, tolerance: float) -> bool:
    got, expected = (np.nan_to_num(x.astype(complex), posinf=1e30, neginf=-1e30) for x in (got, expected))
    return got.shape == expected.shape and bool(np.linalg.norm(got - expected) <= tolerance * np.linalg.norm(expected))


def time_frit(binary: Path, system: str, program: Program, limit: float) -> Row:
    folder = program.scratch / system
    folder.mkdir()
    driver = FRIT_DRIVER.format(
        inputs=", ".join(map(spelled, program.inputs())),
        rounds=ROUNDS,
        repeat=REPEAT_SECONDS,
        budget=repeat_budget(limit),
        function=program.info["func_name"],
        written=program.written(),
        samples=SAMPLES,
    )
    (folder / "main.gpu").write_text(program.source("numpy").read_text() + "\n" + driver)
    command = [str(binary.resolve()), "--device", "cpu" if system == "frit-cpu" else "cuda:0", "main.gpu"]
    env = {**os.environ, "FRIT_CACHE_DIR": str(folder / "cache"), "CUDA_CACHE_PATH": str(program.scratch.parent)}
    try:
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=2 * limit)
    except subprocess.TimeoutExpired:
        return {"error": "too slow"}
    if done.returncode:
        return {"error": " ".join(done.stderr.split())[:200]}
    expected, tolerance = program.scratch / "expected", program.info.get("norm_error", 1e-4)
    for i, output in enumerate(pickle.loads(expected.read_bytes()) if expected.exists() else []):
        if not agrees(np.load(folder / f"{i}.npy"), output, tolerance):
            return {"error": f"output {i} differs from NumPy's"}
    return {"seconds": json.loads(done.stdout.splitlines()[-1]), "checked": expected.exists()}


def work(options: argparse.Namespace) -> None:
    """A peer's process, which prints a row for each program."""
    for name in options.only.split(","):
        program, row = Program.named(name, options), {}
        try:
            if options.worker == "inputs":
                program.save_inputs()
            else:
                row = time_peer(options.worker, program, options.limit)
        except Exception as error:  # one failure must not hide the other figures
            row = {"error": repr(error)[:200]}
        print("ROW" + json.dumps(row), flush=True)
        if "cupy" in sys.modules:
            sys.modules["cupy"].get_default_memory_pool().free_all_blocks()


def next_row(worker: "subprocess.Popen[bytes]", seconds: float) -> Row | None:
    assert worker.stdout
    while select.select([worker.stdout], [], [], seconds)[0] and (line := worker.stdout.readline()):
        if line.startswith(b"ROW"):
            return json.loads(line[3:])
    return None


def peer_rows(system: str, names: list[str], limit: float, options: argparse.Namespace) -> Table:
    """Runs the programs in one process, and starts another when one takes too long."""
    rows: Table = {}
    env = {**os.environ, "XLA_PYTHON_CLIENT_PREALLOCATE": "false", "CUPY_CACHE_DIR": str(options.scratch / "cupy")}
    while left := [name for name in names if name not in rows]:
        command = [sys.executable, __file__, str(options.folder), "--worker", system, "--only", ",".join(left)]
        command += ["--scratch", str(options.scratch), "--preset", options.preset, "--limit", str(limit)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0, env=env) as worker:
            for name in left:
                row = next_row(worker, limit + IMPORT_SECONDS * (name == left[0]))
                rows[name] = {"error": "too slow"} if row is None else row
                if row is None:
                    break
            worker.kill()
    return rows


def measure(system: str, names: list[str], options: argparse.Namespace) -> Table:
    if system.startswith("frit"):
        return {name: time_frit(options.frit, system, Program.named(name, options), options.limit) for name in names}
    jobs = options.jobs if system in ("inputs", *HOST_PEERS) else 1
    limit = INPUT_SECONDS if system == "inputs" else options.limit * (2 if system in HOST_PEERS else 1)
    with ThreadPoolExecutor(jobs) as pool:
        shares = pool.map(lambda job: peer_rows(system, names[job::jobs], limit, options), range(jobs))
        return {name: row for share in shares for name, row in share.items()}


def steady_times(results: dict[str, Table], name: str) -> dict[str, float]:
    """Each system's time for one program, if it has one."""
    calls = {system: table.get(name, {}).get("seconds") for system, table in results.items()}
    return {system: statistics.median(seconds[1:] or seconds) for system, seconds in calls.items() if seconds}


def is_rival(peer: str, name: str, earlier: dict[str, Table]) -> bool:
    times = {system: seconds for system, seconds in steady_times(earlier, name).items() if "frit" not in system}
    return not times or times.get(peer, np.inf) <= RIVAL_FACTOR * min(times.values())


def report(ours: str, results: dict[str, Table], programs: dict[str, Program]) -> bool:
    """Prints a table for one of frit's devices; true when every program ran, and agreed."""
    print(f"{'ms':26}{ours:>10}{'first':>8}{'best peer':>18}{'ratio':>9}")
    ratios, firsts = [], []
    for name, program in programs.items():
        row, times = results[ours][name], steady_times(results, name)
        if "error" in row:
            print(f"{name:26}{row['error']}")
            continue
        firsts.append(row["seconds"][0])
        line = f"{name:26}{times[ours] * 1e3:10.3f}{firsts[-1] * 1e3:8.0f}"
        peers = [peer for peer in times if peer in HOST_PEERS or (ours == "frit" and not peer.startswith("frit"))]
        # With no version for any GPU peer, the ratio would be against the CPU alone.
        if peers and (ours == "frit-cpu" or any(program.source(peer).exists() for peer in ("cupy", "jax"))):
            best = min(peers, key=times.__getitem__)
            ratios.append(times[best] / times[ours])
            line += f"{best:>8}{times[best] * 1e3:10.3f}{ratios[-1]:9.2f}"
        print(line + "  not checked" * (not row["checked"]))
    if ratios:
        mean, median = statistics.geometric_mean(ratios), statistics.median(ratios)
        print(f"best peer / frit over {len(ratios)}: geometric mean {mean:.2f}, median {median:.2f}")
        print(f"median first call: {statistics.median(firsts) * 1e3:.0f} ms")
    return len(firsts) == len(programs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frit", type=Path, required="--worker" not in sys.argv, help="the binary to measure")
    parser.add_argument("--systems", default="numpy,frit-cpu", help="numpy first; numba, cupy, jax, frit, frit-cpu")
    parser.add_argument("--preset", default="S", choices=["S", "M", "L"])
    parser.add_argument("--only", help="comma-separated program names")
    parser.add_argument("--limit", type=float, default=7, help="seconds for one program in a peer; twice on the CPU")
    parser.add_argument(
        "--jobs", type=int, default=1, help="processes for inputs, NumPy and Numba; see OMP_NUM_THREADS"
    )
    parser.add_argument("--json", type=Path, help="also write the figures here")
    parser.add_argument("--rivals", type=Path, help="an earlier --json: skip the peers that were far from the best")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        work(options)
        return 0
    names = (
        options.only.split(",") if options.only else sorted(p.stem for p in options.folder.glob("bench_info/*.json"))
    )
    earlier = json.loads(options.rivals.read_text()) if options.rivals else {}
    results: dict[str, Table] = {}
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch = Path(scratch)
        if failed := {name: row for name, row in measure("inputs", names, options).items() if row}:
            print(f"no inputs for {failed}", file=sys.stderr)
            names = [name for name in names if name not in failed]
        for system in options.systems.split(","):
            is_needed = system == "numpy" or system.startswith("frit")
            results[system] = measure(system, [n for n in names if is_needed or is_rival(system, n, earlier)], options)
            if options.json:
                options.json.write_text(json.dumps(results))
    programs = {name: Program.named(name, options) for name in names}
    sound = [report(system, results, programs) for system in results if system.startswith("frit")]
    return 0 if all(sound) and not failed else 1


if __name__ == "__main__":
    sys.exit(main())

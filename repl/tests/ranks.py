#!/usr/bin/env python3
"""Runs frit under mpirun, with every rank on this machine: ranks.py PATH/frit [--device cuda:0] [--large]."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"

# Open MPI's settings: any user, more ranks than cores, and only shared memory and the loopback interface.
SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}

CALLS = """
import mpi
r, n = mpi.rank, mpi.size
assert mpi.allreduce(r + 1) == n * (n + 1) // 2 and mpi.allreduce(2**62) == n * 2**62
assert mpi.allreduce(r == 1, "any") is True and mpi.allreduce(r == 1, "all") is False
assert isnan(mpi.allreduce(nan if r == 1 else 1.0, "max"))
for dtype in (int8, uint64, float16, bfloat16, float32, complex128):
    total = mpi.allreduce({"x": full((2, 3), r + 1, dtype).T}, "prod")["x"]
    assert total.dtype == dtype and total.shape == (3, 2) and all(total == prod(arange(1, n + 1)))
assert array_equal(mpi.allreduce(arange(100003) + r), n * arange(100003) + sum(arange(n)))
assert mpi.allreduce(zeros((0, 2))).shape == (0, 2)
assert mpi.bcast(2.5 if r == 1 else None, root=1) == 2.5
assert mpi.bcast(arange(6)[::-2] if r == 0 else None).tolist() == [5, 3, 1]
gathered = mpi.gather([r, -r], root=1)
assert gathered.tolist() == [[k, -k] for k in range(n)] if r == 1 else gathered is None
assert mpi.scatter(gathered, root=1).tolist() == [r, -r]
assert mpi.allgather(mpi.local_rank).tolist() == list(range(n))
assert mpi.sendrecv(arange(r), (r + 1) % n, (r - 1) % n).tolist() == list(range((r - 1) % n))
assert mpi.allreduce(ones(3).to_device("cpu")).device == "cpu"
assert len(unique(mpi.allgather(np.random.default_rng(1).spawn(n)[r].random()))) == n
mpi.barrier()
"""

LARGE = """
n = 2**31 + 5
def ramp():
    return (arange(n) % 251).astype(uint8)
assert array_equal(mpi.bcast(ramp() if mpi.rank == 0 else None), ramp())
back = mpi.sendrecv(ramp(), dest=0) if mpi.rank == 1 else mpi.sendrecv(None, source=1)
assert mpi.rank == 1 or array_equal(back, ramp())
del back
assert array_equal(mpi.allreduce(ramp() * uint8(mpi.rank)), ramp())
"""

# Each must end the whole job, with this message.
FAULTS = {
    "if mpi.rank == 1:\n    [][0]\nmpi.barrier()": "IndexError",
    "assert mpi.rank != 2, 'two gives up'\nwhile True:\n    pass": "AssertionError: two gives up",
    "mpi.allreduce(zeros(2 + (mpi.rank == 2)))": "rank 2 has float64 of shape (3,)",
    "mpi.allgather(zeros(2, int64 if mpi.rank else float64))": "rank 1 has int64",
    "mpi.bcast(1, root=mpi.rank)": "the ranks disagree",
    "if mpi.rank:\n    mpi.barrier()": "has reached the end of its script",
    "if mpi.rank == 0:\n    mpi.sendrecv(None, source=1)": "waits for it in mpi.sendrecv",
    "mpi.scatter(zeros(4))": "an item for each of 3 ranks",
}

# Stand-ins for what other MPI libraries export, loaded ahead of the real one.
QUERY = "int MPIX_Query_cuda_support(void) { return 1; }"
CRAY = """
#include <stdio.h>
int MPI_Get_library_version(char *text, int *length) {
    *length = sprintf(text, "MPI VERSION    : CRAY MPICH version 8.1.28");
    return 0;
}
"""


def check_cuda_support(run, folder):
    def library(name, source):
        path = folder / name
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=source, text=True, check=True)
        return str(path)

    def is_aware(**settings):
        exports = [word for name, value in settings.items() for word in ("-x", f"{name}={value}")]
        return '"cuda_aware": true' in run(2, "doctor", "--json", launch=exports)

    # The real library's own flag is off, and so is the support, whatever it was built with.
    assert not is_aware(LD_PRELOAD=library("built.so", QUERY))
    turn_on = "extern _Bool opal_cuda_support; int MPIX_Query_cuda_support(void) { return opal_cuda_support = 1; }"
    assert is_aware(LD_PRELOAD=library("on.so", turn_on))
    cray = {"LD_PRELOAD": library("cray.so", CRAY), "LD_LIBRARY_PATH": folder}
    assert not is_aware(**cray, MPICH_GPU_SUPPORT_ENABLED=1)
    library("libmpi_gtl_cuda.so", "int gtl;")
    assert is_aware(**cray, MPICH_GPU_SUPPORT_ENABLED=1)
    assert not is_aware(**cray, MPICH_GPU_SUPPORT_ENABLED=0)
    assert not is_aware(LD_LIBRARY_PATH=folder, MPICH_GPU_SUPPORT_ENABLED=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frit")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 3], help="for the examples")
    parser.add_argument("--large", action="store_true", help="also send more than 2**31 elements; takes 16 GB")
    options = parser.parse_args()

    def run(ranks, *arguments, fault=None, launch=()):
        command = ["mpirun", "-n", str(ranks), *launch, options.frit, "--device", options.device, *arguments]
        # mpirun's own limit ends the ranks too.
        settings = {**os.environ, **SETTINGS, "MPIEXEC_TIMEOUT": "300"}
        job = subprocess.run(command, env=settings, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert job.returncode == (1 if fault else 0) and (fault or "") in job.stderr, job
        return job.stdout

    plates = set()
    for ranks in options.ranks:
        assert f"on {ranks} ranks" in run(ranks, str(EXAMPLES / "mpi_pi.gpu"))
        plates.add(run(ranks, str(EXAMPLES / "mpi_heat.gpu")))
    assert len(plates) == 1 and "the same bits" in plates.pop(), plates
    assert run(2, "doctor").count("CUDA-aware") == 2
    run(3, "-c", CALLS)
    # As under PALS, the launcher tells a rank, but no size.
    as_pals = 'export PALS_RANKID=$OMPI_COMM_WORLD_RANK; unset OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE; exec "$@"'
    run(3, "-c", "assert mpi.allreduce(mpi.rank) == mpi.size == 3", launch=["sh", "-c", as_pals, "sh"])
    with tempfile.TemporaryDirectory() as folder:
        check_cuda_support(run, Path(folder))
    for program, fault in FAULTS.items():
        run(3, "-c", program, fault=fault)
    if options.large:
        run(2, "-c", LARGE)
    print("ranks: ok")


if __name__ == "__main__":
    main()

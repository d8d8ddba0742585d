"""Checks that frit reads what NumPy and safetensors write, and that they read what frit writes.

Usage: check_files.py PATH_TO_FRIT
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

COPY = """
from safetensors.numpy import load_file, save_file
savez("plain_copy", **dict(load("packed.npz").items()))
savez_compressed("packed_copy", **dict(load("plain.npz").items()))
save_file(load_file("tensors.safetensors"), "copy.safetensors", {"by": "frit"})
savetxt("real_copy.txt", loadtxt("real.txt"), header="a\\nb")
savetxt("complex_copy.txt", loadtxt("complex.txt", complex))
"""


def check(frit: Path, folder: Path) -> None:
    grid = np.random.default_rng(0).uniform(0, 100, (3, 4))
    tensors = {f"t{code}": grid.astype(code) for code in "?bBhHiIlLefd"}
    tensors |= {"scalar": np.array(2.5), "empty": np.zeros((0, 3))}
    arrays = tensors | {"z": grid * 1j, "big": grid.astype(">f4"), "fortran": np.asfortranarray(grid)}
    arrays |= {"text": np.array([["a", "bé"], ["", "😀"]]).T, "word": np.array("one"), "key:1": grid}
    np.savez(folder / "plain", allow_pickle=False, **arrays)
    np.savez_compressed(folder / "packed", allow_pickle=False, **arrays)
    save_file(tensors, folder / "tensors.safetensors")
    np.savetxt(folder / "real.txt", grid, header="a\nb")
    np.savetxt(folder / "complex.txt", grid * (1 - 1j))
    subprocess.run([frit, "-c", COPY], cwd=folder, check=True)
    for written, read in [
        (arrays, np.load(folder / "plain_copy.npz")),
        (arrays, np.load(folder / "packed_copy.npz")),
        (tensors, load_file(folder / "copy.safetensors")),
    ]:
        assert set(read) == set(written)
        for name, array in written.items():
            np.testing.assert_array_equal(read[name], array.astype(array.dtype.newbyteorder("=")), name, strict=True)
    for name in "real", "complex":
        assert (folder / f"{name}_copy.txt").read_text() == (folder / f"{name}.txt").read_text(), name


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(sys.argv[1]).resolve(), Path(scratch))

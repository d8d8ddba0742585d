"""The `frit` command."""

import os
import sys

from . import _native


def main() -> None:
    # Set now, while the process has one thread. A user's own choice stands.
    os.environ.setdefault("MPLBACKEND", "module://frit._figures")
    # -P keeps the working folder's files from taking the place of Python's own.
    _native.run_command([sys.executable, "-P", "-m", "frit"], ["frit", *sys.argv[1:]])


if __name__ == "__main__":
    main()

"""These tests need the package to be installed, beside the packages in requirements.txt."""

import subprocess
import sys
import textwrap

import pytest

FRIT = [sys.executable, "-m", "frit"]


@pytest.fixture
def run(tmp_path):
    """Runs a script in a folder of its own, with the frit command unless another is given."""

    def run(text, *arguments, command=FRIT, options=(), name="main.py", status=0):
        (tmp_path / name).write_text(textwrap.dedent(text))
        done = subprocess.run(
            [*command, *options, name, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == status, done.stderr
        return done

    return run

"""Each program prints in frit what it prints in CPython."""

import sys
from pathlib import Path

import pytest

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.py"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_prints_what_cpython_prints(run, program):
    expected = run(program.read_text(), "--size", "3", command=[sys.executable]).stdout
    assert expected
    assert run(program.read_text(), "--size", "3").stdout == expected
